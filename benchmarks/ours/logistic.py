"""A system that computes much and reads little. It is chaotic, so one skipped step changes the result."""

from dataclasses import replace

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.machine import cpu_count
from benchmarks.harness.side import Unavailable
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from ecsjobs import Write, f32, i32


@ecs.component
class Orbit:
    x: f32
    steps: i32


@ecs.system
def iterate(orbit: Write[Orbit]) -> None:
    x = orbit.x
    for _ in range(orbit.steps):
        x = 3.9 * x * (1.0 - x)
    orbit.x = x


def scene(steps: np.ndarray) -> Scene:
    start = np.random.default_rng(0).uniform(0.1, 0.9, len(steps)).astype(np.float32)

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        expected = start.copy()
        for per_frame in np.unique(steps):
            x = start[steps == per_frame]
            for _ in range(int(per_frame) * frames):
                x = 3.9 * x * (1.0 - x)
            expected[steps == per_frame] = x
        require_identical(columns.read(world, {Orbit: ["x"]}, ids)[0], expected)

    return Scene([iterate], lambda world: world.spawn_batch(len(steps), Orbit(start, steps)), check)


def measure_two_workers(bench: Bench, steps: np.ndarray, speed_up: float) -> None:
    if cpu_count() < 2 and not bench.quick:
        raise Unavailable("two workers against one: this machine has one CPU")
    race = bench.race(f"{amount(len(steps))} entities", replace(scene(steps).side(), threads=(1, 2)))
    bench.at_least("Speed on 2 workers against 1", race.seconds_on(1) / race.seconds_on(2), speed_up)
