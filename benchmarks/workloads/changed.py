"""One body with and without `Changed`. Before each frame, untimed, Python writes 1% of the rows."""

import itertools

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.side import Side
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.particles import Position
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from ecsjobs import Changed, Read, Write, f32

# The default chunk, over the bytes of the fields alone.
MOST_ROWS_IN_A_CHUNK = 16384 // 20


@ecs.component
class Reach:
    distance: f32
    visits: f32


def _measuring(*filters):
    @ecs.system(*filters, name="measure_reach")
    def measure_reach(reach: Write[Reach], pos: Read[Position]) -> None:
        reach.distance = np.sqrt(pos.x * pos.x + pos.y * pos.y + pos.z * pos.z)
        reach.visits += 1.0

    return measure_reach


def side(name: str, count: int, reactive: bool) -> Side:
    position = np.random.default_rng(0).random((3, count), np.float32)
    world = ecs.World()
    ids = world.spawn_batch(count, Position(*position), Reach)
    system = _measuring(Changed[Position]) if reactive else _measuring()
    run_schedule = runner(ecs.Schedule(system), world)
    written = slice(count // 2, count // 2 + count // 100)
    numbers = itertools.count()

    def run(frames: int, workers: int | None) -> float:
        seconds = 0.0
        for number in itertools.islice(numbers, frames):
            position[0, written] = number
            world.add(ids[written], Position(*position[:, written]))
            seconds += run_schedule(1, workers)
        return seconds

    def check(frames: int) -> None:
        distance, visits = columns.read(world, {Reach: ["distance", "visits"]}, ids)
        x, y, z = position
        require_identical(distance, np.sqrt(x * x + y * y + z * z), "distance")
        require((visits[written if reactive else slice(None)] == frames).all(), "a row missed a frame")
        if reactive:
            needless = np.count_nonzero(visits > 1) - count // 100
            require(needless < 2 * MOST_ROWS_IN_A_CHUNK, f"{needless:,} unwritten rows were visited again")

    return Side(name, run, check, DEFAULT_WORKERS)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 10_000)
    full, reactive = side("full pass", count, reactive=False), side("Changed", count, reactive=True)
    race = bench.race(f"{amount(count)} entities", full, reactive)
    bench.at_most("Time as a share of the full pass", 100 * race.ratio(reactive.name, full.name), 5, "%")
