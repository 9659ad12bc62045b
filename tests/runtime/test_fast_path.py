"""A brief frame that native code repeats by itself gives way whenever Python has something to do."""

import signal
import sys

import pytest
from kit import Health, Material, Position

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


@ecs.system
def multiply(health: Read[Health], time: Read[Time], commands: ecs.Commands):
    commands.spawn(Position(time.frame), Material(time.frame // 7))


MULTIPLY = ecs.Schedule(multiply, ecs.sync, drift)


def test_a_frame_with_commands_goes_on_in_python_when_it_needs_a_table(world):
    world.spawn(Health)
    twin, taken = world.copy(), 0
    for _ in range(200):
        taken += world._runtime.fast_path is not None
        MULTIPLY.run(world, workers=1)
    MULTIPLY.run(twin, frames=200)
    assert taken > 50 and world.digest() == twin.digest()


def test_ctrl_c_after_any_call_lets_such_a_frame_finish(world):
    world.spawn(Health)
    twin, calls, handler = world.copy(), 0, signal.signal(signal.SIGINT, signal.default_int_handler)

    def press(frame, event, _argument):
        nonlocal calls
        if event in ("call", "c_return") and frame.f_globals is not globals():
            calls -= 1
            if calls == -1:
                signal.raise_signal(signal.SIGINT)

    try:
        for place in range(40):
            for _ in range(-world.resource(Time).frame % 7 or 7):  # up to a frame that needs a table
                MULTIPLY.run(world, workers=1)
            calls = place
            with pytest.raises(KeyboardInterrupt):
                sys.setprofile(press)
                MULTIPLY.run(world, workers=1)
            sys.setprofile(None)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    MULTIPLY.run(twin, frames=world.resource(Time).frame)
    assert world.digest() == twin.digest()
