"""One normal draw for each entity, on one worker."""

from dataclasses import replace

import numpy as np
from scipy import stats

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.scene import Scene
from ecsjobs import Rng, Write, f64

NUMPY = "NumPy's standard_normal"


@ecs.component
class Noise:
    value: f64


@ecs.system
def draw(noise: Write[Noise], rng: Rng) -> None:
    noise.value = rng.normal()


def _check(values: np.ndarray) -> None:
    require(stats.kstest(values, "norm").pvalue > 1e-9, "the draws are not normal")


def measure(bench: Bench) -> None:
    count = bench.size(100_000, 1_000)
    scene = Scene(
        [draw],
        lambda world: world.spawn_batch(count, Noise),
        lambda world, *_: _check(world.query(Noise).column(Noise, "value")),
    )
    generator, values = np.random.default_rng(0), np.empty(count)
    peer = Side(NUMPY, timed(lambda: generator.standard_normal(out=values)), lambda _: _check(values))
    race = bench.race(f"{amount(count)} draws", replace(scene.side(), threads=(1,)), peer, pace=FINE_PACE)
    bench.faster_than(race, NUMPY, 1.2)
