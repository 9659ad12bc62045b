"""A copy or a pickle holds plain values, or is refused. It never shares a world's memory."""

from __future__ import annotations

import copy
import dataclasses
import functools
import gc
import pickle
import weakref

import cloudpickle
import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Query, Read, Write
from ecsjobs.native import structs
from ecsjobs.sweeping import serialization

COPIERS = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
}
copiers = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


@pytest.mark.parametrize(
    "copier",
    [
        *COPIERS.values(),
        dataclasses.replace,
        lambda handle: type(handle)(**dataclasses.asdict(handle)),
        lambda handle: type(handle)(*dataclasses.astuple(handle)),
    ],
)
def test_a_copy_of_a_handle_is_detached_both_ways(world, copier):
    entity = world.spawn(Trail([1, 2]), Body((1, 2, 3), weights=[4, 5, 6]))
    world.set_resource(Notes([7]))
    handles = world.get(entity, Trail), world.get(entity, Body), world.resource(Notes)
    trail, body, noted = map(copier, handles)
    before = world.digest()
    trail.marks.append(3)
    noted.seen.append(8)
    body.place.x = body.weights[0] = 0
    assert world.digest() == before
    world.despawn(entity)
    world.set_resource(Notes())
    gc.collect(0)
    assert (trail, body, noted) == (Trail([1, 2, 3]), Body((0, 2, 3), weights=[0, 5, 6]), Notes([7, 8]))
    assert type(trail.marks) is list


@copiers
def test_a_copy_of_a_field_or_of_columns_is_detached(world, copier):
    entity = world.spawn(Trail([1, 2]), Body((1, 2, 3)), Position(5))
    (columns,) = world.query(Position).arrays()
    live = world.get(entity, Trail).marks, world.get(entity, Body).place, columns
    marks, place, own = map(copier, live)
    marks.append(3)
    place.x = own.x[0] = 0
    assert (marks, place, own.x.tolist()) == ([1, 2, 3], ecs.Vec3(0, 2, 3), [0])
    assert (live[0], world.get(entity, Body).place.x, xs(world)) == ([1, 2], 1, [5])


@copiers
def test_a_query_is_not_copied(world, copier):
    with pytest.raises(TypeError, match=r"A Query .* `column`"):
        copier(world.query(Position))


@pytest.mark.parametrize("copier", list(COPIERS.values())[1:])
def test_parameters_that_point_into_a_frame_are_not_copied(world, copier):
    kept = []

    @ecs.job(python=True)
    def keep(commands: ecs.Commands, hits: ecs.Send[Hit], others: Query[Read[Position]]):
        kept.extend([commands, hits, others])

    ecs.Schedule(keep).run(world)
    assert len(kept) == 3
    for value in kept:
        with pytest.raises(TypeError, match="cannot be copied or pickled"):
            copier(value)


def test_a_resources_handle_outlives_its_world():
    world = ecs.World()
    seen = world.resource(Notes).seen
    seen.extend([1, 2])
    del world
    gc.collect()
    assert seen == [1, 2]


def test_a_struct_never_points_at_a_freed_target():
    class Holder(structs.Struct):
        target: int

    first, second, when_freed = np.zeros(4), np.zeros(4), []
    holder = Holder(target=first)
    weakref.finalize(first, lambda: when_freed.append(holder.target))
    del first
    holder.link(target=second)
    assert when_freed == [second.ctypes.data]


STEP = 1


@ecs.system(python=True)
def walk(position: Write[Position]):
    position.x += STEP


class Rules:
    @ecs.system(ecs.Without[Frozen], Material(0), after=walk, name="twice")
    def double(position: Write[Position]):
        position.x *= 2


def plain(position: Write[Position]):
    position.x += 10


def always(world):
    return True


def add(amount, position: Write[Position]):
    position.x += amount


@copiers
def test_a_copied_schedule_runs_as_the_original_and_copies_again(world, copier):
    again, other = ecs.system(walk, name="again"), ecs.system(functools.partial(add, 100), python=True)
    grouped = ecs.group(ecs.system(plain), again, other, run_if=always)
    schedule = ecs.Schedule(Rules.double, walk, ecs.sync, grouped)
    world.spawn(Position, Material(0))
    schedule.run(world, compiled=False)
    twin = copier(copier(schedule))
    twin.run(world, compiled=False)
    assert xs(world) == [(113 + 1) * 2 + 111] and twin.explain() == schedule.explain()
    assert copier(walk).function is walk.function


def test_a_sweep_sends_a_modules_system_with_its_globals_as_they_are(monkeypatch):
    monkeypatch.setitem(globals(), "STEP", 5)
    parcel = serialization.pack(walk, "It")
    monkeypatch.undo()
    pickle.loads(parcel)(position := Position())
    assert position.x == 5


def test_a_scripts_schedule_reaches_a_new_process_by_name_or_by_value(python):
    printed = python(
        """
        import multiprocessing, pickle, subprocess, sys
        import cloudpickle
        import ecsjobs as ecs

        @ecs.component
        class P:
            x: int

        @ecs.system
        def step(p: ecs.Write[P]):
            p.x += 2

        def run(schedule, world):
            schedule.run(world, workers=1)
            return world.query(P).single().x

        if __name__ == "__main__":
            (world := ecs.World()).spawn(P(1))
            with multiprocessing.get_context("spawn").Pool(1) as processes:
                print(processes.apply(run, (ecs.Schedule(step), world)), flush=True)
            parcel = cloudpickle.dumps((run, step, ecs.Schedule(step), world))
            code = "import pickle, sys; run, step, *rest = pickle.load(sys.stdin.buffer)"
            code += "; print(run(*rest), step.function.__qualname__)"
            subprocess.run([sys.executable, "-c", code], input=parcel, check=True)
        """
    )
    assert printed.split() == ["3", "3", "step"]
