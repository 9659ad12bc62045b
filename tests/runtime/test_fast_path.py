"""A brief frame that native code repeats by itself gives way whenever Python has something to do."""

import sys

import pytest
from kit import Health, Position

import ecsjobs as ecs
from ecsjobs import Changed, Read, Time, Write
from ecsjobs.runtime.observers import Observer, observing


@ecs.system
def drift(position: Write[Position]):
    position.x += 1


@ecs.system(Changed[Health])
def count_changes(health: Read[Health], position: Write[Position]):
    position.y += 1


SCHEDULE = ecs.Schedule(drift, count_changes)


@pytest.fixture
def hero(world):
    """In a world whose next run takes the fast path."""
    entity = world.spawn(Position, Health)
    while world._runtime.fast_path is None:
        SCHEDULE.run(world, workers=1)
    return entity


def test_it_leaks_no_reference(world, hero):
    def counts():
        return [sys.getrefcount(held) for held in (float, dt, world._store.turn.token)]

    dt = 0.25
    before = counts()
    for _ in range(1000):
        SCHEDULE.run(world, dt=dt, workers=1)
    assert counts() == pytest.approx(before, abs=100)
    assert world.get(hero, Position).x == world.resource(Time).frame


def test_a_borrowed_column_counts_as_written(world, hero):
    (healths,) = world.query(Write[Health]).arrays()
    points = healths.points
    for expected in range(2, 12):
        points += 1
        SCHEDULE.run(world, workers=1)
        assert world.get(hero, Position).y == expected


def test_an_observer_sees_and_may_change_the_run(world, hero):
    class Tripling(Observer):
        def run(self, proceed, request):
            request.frames *= 3
            proceed(request)

    before = world.get(hero, Position).x
    with observing(Tripling()):
        SCHEDULE.run(world, workers=1)
    SCHEDULE.run(world, workers=1)
    assert world.get(hero, Position).x == before + 3 + 1


def test_a_pause_of_steps_refuses_it(world, hero):
    for _ in SCHEDULE.steps(world):
        with pytest.raises(ecs.BusyError, match="already running"):
            SCHEDULE.run(world, workers=1)


def test_another_schedule_is_not_mistaken_for_it(world, hero):
    before = world.get(hero, Position).x
    ecs.Schedule().run(world, workers=1)
    assert world.get(hero, Position).x == before
