"""`sin(x) * exp(-x) + log(x)` for each entity, on one worker."""

import math
from dataclasses import replace

import numba
import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.scene import Scene
from ecsjobs import Write, f32, f64

NUMPY, SYSTEM_LIBRARY = "NumPy, in place", "numba, with the system's functions"


@ecs.component
class Single:
    x: f32
    y: f32


@ecs.component
class Double:
    x: f64
    y: f64


@numba.njit
def _loop(x: np.ndarray, y: np.ndarray) -> None:
    for number in range(len(x)):
        y[number] = math.sin(x[number]) * math.exp(-x[number]) + math.log(x[number])


def _sides(component: type, x: np.ndarray) -> list[Side]:
    wide = x.astype(np.longdouble)
    expected = np.sin(wide) * np.exp(-wide) + np.log(wide)

    def check(y: np.ndarray) -> None:
        require(
            np.abs(y - expected).max() <= 8 * np.finfo(x.dtype).eps, "a value is off by more than rounding"
        )

    @ecs.system
    def evaluate(own: Write[component]) -> None:
        own.y = math.sin(own.x) * math.exp(-own.x) + math.log(own.x)

    ours = Scene(
        [evaluate],
        lambda world: world.spawn_batch(len(x), component(x, 0)),
        lambda world, *_: check(world.query(component).column(component, "y")),
    )
    y, spare, looped = (np.empty_like(x) for _ in range(3))

    def in_place() -> None:
        np.multiply(np.sin(x, out=y), np.exp(np.negative(x, out=spare), out=spare), out=y)
        np.add(y, np.log(x, out=spare), out=y)

    return [
        replace(ours.side(), threads=(1,)),
        Side(NUMPY, timed(in_place), lambda _: check(y)),
        Side(SYSTEM_LIBRARY, timed(lambda: _loop(x, looped)), lambda _: check(looped)),
    ]


def measure(bench: Bench) -> None:
    x = np.random.default_rng(0).uniform(0.01, 10, count := bench.size(100_000, 1_000))
    singles = bench.race(f"{amount(count)} float32", *_sides(Single, x.astype(np.float32)), pace=FINE_PACE)
    bench.faster_than(singles, NUMPY, 1.2)
    doubles = bench.race(f"{amount(count)} float64", *_sides(Double, x), pace=FINE_PACE)
    bench.faster_than(doubles, SYSTEM_LIBRARY, 2)
