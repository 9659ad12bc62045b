"""examples/slow_schedule.py as it is, and with the profiler's advice followed."""

import math

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_close, require_identical
from benchmarks.harness.machine import cpu_count
from benchmarks.harness.side import Side, Unavailable
from benchmarks.harness.units import amount
from benchmarks.ours.scene import runner
from examples import slow_schedule as example


def fields(world: ecs.World, component: type, *names: str) -> np.ndarray:
    return np.array([world.query(component).column(component, name) for name in names])


def side(name: str, schedule: ecs.Schedule, count: int) -> Side:
    world = example.swarm(count)
    start, velocity = fields(world, example.Position, "x", "y"), fields(world, example.Velocity, "x", "y")

    def check(frames: int) -> None:
        position = start.copy()
        for _ in range(frames):
            position += velocity * (1 / 60)
        require_identical(fields(world, example.Position, "x", "y"), position, "Position")
        (x, y), (dx, dy) = position, velocity.astype(float)
        require_close(fields(world, example.Glow, "level")[0], np.sin(x) * np.cos(y) + np.sin(x + y), "Glow")
        loudness = np.sum(np.log1p(np.hypot(dx, dy)) * abs(np.arctan2(dy, dx)))
        require(math.isclose(world.resource(example.Noise).loudness, loudness, rel_tol=1e-5), "Noise differs")

    return Side(name, runner(schedule, world), check, threads=(2,))


def measure(bench: Bench) -> None:
    if cpu_count() < 2 and not bench.quick:
        raise Unavailable("advice for two workers: this machine has one CPU")
    count = bench.size(100_000, 5_000)
    before, after = side("as planted", example.slow, count), side("advice followed", example.fixed, count)
    race = bench.race(f"slow_schedule, {amount(count)} entities", before, after)
    bench.at_least("Speed after following the advice", race.ratio(before.name, after.name), 1.25)
