"""The first tenth of the entities iterate a logistic map 1,000 times, and the rest 10 times."""

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.ours import logistic


def steps(count: int) -> np.ndarray:
    return np.where(np.arange(count) < count // 10, 1000, 10).astype(np.int32)


def measure(bench: Bench) -> None:
    logistic.measure_two_workers(bench, steps(bench.size(100_000, 5_000)), speed_up=1.8)
