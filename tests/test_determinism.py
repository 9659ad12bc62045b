"""The promise: the same bits on any number of workers, fused or not, in any process."""

import os
import pickle
import random
from pathlib import Path

import pytest
from kit import rows
from schedules import NATIVE_SYSTEMS, SYSTEMS, Diary, random_case, random_items, random_schedule, random_world

import ecsjobs as ecs

ROOT = Path(__file__).parent.parent


def outcome(schedule, world, frames=5, **options):
    schedule.run(world, frames=frames, **options)
    world.check()
    return world.digest(), world.dropped_commands


@pytest.mark.parametrize("seed", range(16))
def test_random_schedules_give_what_plain_python_gives_one_system_after_another(seed):
    schedule = random_schedule(seed)
    expected = outcome(schedule, random_world(seed), workers=1, compiled=False)
    assert expected[0] != random_world(seed).digest()
    for workers in (1, 2, 16):
        for fuse in (True, False):
            assert outcome(schedule, random_world(seed), workers=workers, fuse=fuse) == expected, (
                workers,
                fuse,
            )


def test_every_system_at_once_on_up_to_64_workers():
    schedule = ecs.Schedule(SYSTEMS)
    results = {outcome(schedule, random_world(0), frames=12, workers=workers) for workers in (1, 3, 64)}
    assert results == {outcome(schedule, random_world(0), frames=12, compiled=False)}


@pytest.mark.parametrize("seed", range(8))
def test_a_copy_goes_on_as_the_original_would(seed):
    schedule, world = random_case(seed)
    schedule.run(world, frames=3)
    twins = world.copy(), pickle.loads(pickle.dumps(world))
    expected = outcome(schedule, world)
    assert [outcome(schedule, twin) for twin in twins] == [expected] * 2


def state(world):
    world.check()
    return world.digest(), world.dropped_commands, rows(world)


@pytest.mark.parametrize("seed", range(10))
def test_a_restored_world_goes_on_as_a_copy_made_then_would(seed):
    choose, world = random.Random(seed), random_world(seed, count=40)
    schedules = [random_schedule(100 * seed + number) for number in range(3)]
    taken = [(world.snapshot(), world.copy())]
    for _ in range(6):
        snapshot, twin = choose.choice(taken)
        world.restore(snapshot)
        twin = twin.copy()
        for schedule in choose.sample(schedules, 2):
            for each in (world, twin):
                schedule.run(each, frames=3, workers=choose.choice([1, 3]))
            assert state(world) == state(twin)
            taken.append((world.snapshot(), twin.copy()))


@pytest.mark.parametrize("seed", range(12))
def test_each_of_many_worlds_ends_as_it_would_alone(seed):
    choose, is_native = random.Random(seed), seed % 3 > 0  # such worlds share hosts
    template, seeds = random_world(seed, count=30), range(7)
    if is_native:
        template.remove(template.query(Diary).entities(), Diary)
    items = (random_items(100 * seed + n, *[NATIVE_SYSTEMS] * is_native) for n in range(2))
    schedules = [ecs.Schedule(each) for each in items]
    worlds, alone = ecs.Worlds(template, seeds), [template.copy(seed=each) for each in seeds]
    for turn in range(5):
        schedule, some = choose.choice(schedules), choose.sample(seeds, choose.randint(3, 7))
        schedule.run(worlds[some], frames=3, workers=choose.choice([1, 2, 3, 64]), fuse=turn != 2)
        for index in some:
            schedule.run(alone[index], frames=3, workers=1)
        index, root = choose.choice(seeds), choose.choice([None, choose.choice(alone)])
        worlds[[index]].reset([50 + turn], root)
        alone[index] = (root or template).copy(seed=50 + turn)
        if turn == 3:
            assert state(held := worlds[2]) == state(alone[2])
    assert not is_native or list(worlds._members.live.values()) == [held]
    assert list(map(state, worlds)) == list(map(state, alone))


def test_one_call_of_many_frames_equals_many_calls():
    schedule, world = random_case(3)
    for _ in range(4):
        schedule.run(world)
    assert outcome(schedule, world, frames=1) == outcome(schedule, random_world(3))


BIRTH_AND_DEATH = """
import numpy as np
import ecsjobs as ecs
from ecsjobs import *

@ecs.component
class Cell:
    energy: f32

@ecs.resource
class Biomass:
    value: f32

@ecs.resource
class Soil:
    richness: f32

@ecs.event
class Died:
    energy: f32

@ecs.system
def live(entity: Entity, cell: Write[Cell], soil: Read[Soil], rng: Rng, commands: Commands,
         deaths: Send[Died]):
    cell.energy += rng.normal(soil.richness, 0.3)
    if cell.energy < 0:
        commands.despawn(entity)
        deaths.send(Died(cell.energy))
    elif cell.energy > 2:
        cell.energy /= 2
        commands.spawn(Cell(cell.energy * rng.random()))

@ecs.system
def weigh(cell: Read[Cell], biomass: Sum[Biomass]):
    biomass.value += cell.energy

@ecs.job
def rot(deaths: Receive[Died], soil: Write[Soil], biomass: Read[Biomass]):
    for death in deaths:
        soil.richness = 0.9 * soil.richness - death.energy * 1e4 / biomass.value

def simulate(workers):
    world = ecs.World(seed=7)
    world.spawn_batch(1_000_000, Cell(np.linspace(0, 2, 1_000_000)))
    ecs.Schedule(live, weigh, rot).run(world, frames=10, workers=workers)
    world.check()
    assert len(world) != 1_000_000 and world.resource(Soil).richness > 0
    return world.digest()

print(*{simulate(workers) for workers in WORKERS})
"""


def test_a_million_births_and_deaths_have_one_digest_in_any_process(python):
    first = python("WORKERS = 1, 2, 16" + BIRTH_AND_DEATH, PYTHONHASHSEED=1)
    assert len(first.split()) == 1
    assert python("WORKERS = (2,)" + BIRTH_AND_DEATH, PYTHONHASHSEED=2) == first


def test_the_hash_seed_decides_nothing(python):
    script = """
        from schedules import random_case
        for seed in range(6):
            schedule, world = random_case(seed)
            schedule.run(world, frames=5, workers=int(__import__("os").environ["PYTHONHASHSEED"]))
            print(world.digest())
    """
    expected = "\n".join(outcome(*random_case(seed))[0] for seed in range(6))
    path = os.pathsep.join(map(str, (ROOT / "tests", ROOT)))
    assert {python(script, PYTHONHASHSEED=n, PYTHONPATH=path) for n in (1, 5)} == {expected}
