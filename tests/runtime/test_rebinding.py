"""Catching up with tables that are made, grow or retire costs what follows those tables alone."""

import random
import statistics
import sys
from pathlib import Path

import pytest
from kit import Health, Material, Position, Tally

import ecsjobs as ecs
from ecsjobs import AddTo, Commands, Entity, Query, Read, Sum, Write
from ecsjobs.runtime.bound_schedule import BoundSchedule


@ecs.job
def scatter(commands: Commands):
    for number in range(50):
        commands.spawn(Material(number), Health(1))


@ecs.system
def count(health: Read[Health], tally: Sum[Tally]):
    tally.value += health.points


def test_the_next_system_sees_fifty_new_tables_after_one_refresh(world, run, monkeypatch):
    seen, refresh = [], BoundSchedule.refresh
    monkeypatch.setattr(BoundSchedule, "refresh", lambda binding: (seen.append(len(world)), refresh(binding)))
    run(scatter, ecs.sync, count)
    assert (seen, world.resource(Tally).value) == ([0, 50], 50)


@ecs.system
def heal(health: Write[Health], material: Read[Material]):
    health.points += material.id % 3


@ecs.system
def wear(health: Write[Health]):
    health.points -= 1


@ecs.system
def envy(me: Entity, health: Write[Health], others: Query[Read[Health]], gifts: Query[AddTo[Position]]):
    health.points += others[me].points % 2
    if me in gifts:
        gifts[me].x += 1


GROWING = ecs.Schedule(heal, wear, envy, count)


@pytest.mark.parametrize("seed", range(4))
def test_tables_that_come_grow_and_go_between_frames_give_what_python_gives(seed):
    digests = []
    for compiled in (True, False):
        world, dice, living = ecs.World(chunk_bytes=128), random.Random(seed), []
        for frame in range(150):
            parts = (
                Material(dice.randrange(30 if seed % 2 else 10**6)),
                Health(frame),
                *[Position] * (frame % 3 == 0),
            )
            living.append(world.spawn_batch(dice.choice([1, 1, 20, 40]), *parts))
            for _ in range(min(dice.choice([0, 0, 1, 3]), len(living))):
                world.despawn(living.pop(dice.randrange(len(living))))
            GROWING.run(world, workers=2, compiled=compiled)
        world.check()
        assert world._store.compactions and len(world.query(Health)) == sum(map(len, living))
        digests.append(world.digest())
    assert digests[0] == digests[1]


def test_a_new_or_retired_table_costs_the_same_lines_among_few_tables_or_many():
    def median_lines(tables):
        world, counts = ecs.World(), []
        ids = [world.spawn(Material(number), Health, Position) for number in range(tables)]
        GROWING.run(world)
        for number in range(15):
            counts.append(0)
            sys.settrace(lambda *_: counts.append(counts.pop() + 1) or sys.gettrace())
            try:
                world.spawn(Material(tables + number), Health, Position)
                world.despawn(ids[number])
                GROWING.run(world)
            finally:
                sys.settrace(None)
        return statistics.median(counts)

    assert median_lines(800) <= 1.05 * median_lines(50)


def test_no_frame_compiles_or_loads_anything_after_compile(python):
    output = python(f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        import ecsjobs as ecs
        from kit import *
        from ecsjobs import *
        from ecsjobs.native import linker

        @ecs.system
        def move(pos: Write[Position], vel: Read[Velocity]):
            pos.x += vel.x

        @ecs.system
        def drag(vel: Write[Velocity]):
            vel.x *= 0.5

        @ecs.system
        def age(health: Write[Health]):
            health.points -= 1

        @ecs.system
        def breed(me: Entity, health: Read[Health], commands: Commands):
            if health.points == 9:
                commands.relate(commands.spawn(Burning), ChildOf, me)
            elif health.points == 8:
                commands.despawn(me)

        world, schedule, loaded = ecs.World(), ecs.Schedule(move, drag, age, breed), []
        world.spawn(Position, Velocity(1, 0))
        schedule.compile(world)
        world.spawn_batch(1000, Position, Velocity(1, 0))
        world.spawn_batch(30_000, Velocity, Health)
        linker.observers.append(lambda name, start, end: loaded.append(name))
        schedule.run(world, frames=3)
        print(loaded, len(world), set(xs(world)))
    """)
    assert output == "[] 1001 {1.75}"
