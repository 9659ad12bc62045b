"""A query in the order of a float32 field, when every value has changed and when none has."""

import itertools
import time
from typing import Annotated

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from ecsjobs import Buffer, Entity, Query, Read, SortedBy, Write, f32, i64


@ecs.component
class Depth:
    value: f32


@ecs.resource
class Wanted:
    count: i64 = 1


@ecs.resource
class Front:
    ids: Buffer[Entity]


@ecs.job
def front(
    things: Annotated[Query[Entity], SortedBy(Depth, "value")], wanted: Read[Wanted], out: Write[Front]
) -> None:
    out.ids.clear()
    for entity in things:
        out.ids.append(entity)
        if len(out.ids) == wanted.count:
            break


def _ours(depths: list[np.ndarray], workers: int) -> Side:
    """A timed frame reads only the first of the order. The check has one more frame read it all."""
    world, schedule, turns = ecs.World(), ecs.Schedule(front), itertools.cycle(depths)
    ids = world.spawn_batch(len(depths[0]), Depth(depths[-1]))

    def run(frames: int, threads: int | None) -> float:
        seconds = 0.0
        for values in itertools.islice(turns, frames):
            if len(depths) > 1:
                world.add(ids, Depth(values))
            start = time.perf_counter()
            schedule.run(world, workers=threads)
            seconds += time.perf_counter() - start
        return seconds

    def check(frames: int) -> None:
        expected = ids[np.argsort(depths[(frames - 1) % len(depths)], kind="stable")]
        require(world.resource(Front).ids[0] == expected[0], "the first of the order is wrong")
        world.set_resource(Wanted(len(ids)))
        schedule.run(world, workers=workers)
        require_identical(np.array(world.resource(Front).ids), expected)
        world.set_resource(Wanted(1))

    return Side(OURS, run, check, (workers,))


def _numpy(name: str, depths: list[np.ndarray], stable: bool) -> Side:
    turns, kind = itertools.cycle(depths), "stable" if stable else "quicksort"

    def check(frames: int) -> None:
        require_identical(depths[0][np.argsort(depths[0], kind=kind)], np.sort(depths[0]))

    return Side(name, timed(lambda: np.argsort(next(turns), kind=kind)), check)


def measure(bench: Bench) -> None:
    count = bench.size(100_000, 1_000)
    depths = list(np.random.default_rng(0).uniform(0, 1000, (4, count)).astype(np.float32))
    for (name, values), workers in itertools.product(
        [("all changed", depths), ("unchanged", depths[:1])], (1, 2)
    ):
        bench.race(
            f"{amount(count)} values, {name}, on {workers} worker{'s' * (workers > 1)}",
            _ours(values, workers),
            _numpy("np.argsort, with ties in any order", values, stable=False),
            _numpy("np.argsort, stable", values, stable=True),
        )
