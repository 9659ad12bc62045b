"""Every entity iterates a logistic map 100 times."""

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.ours import logistic


def measure(bench: Bench) -> None:
    logistic.measure_two_workers(bench, np.full(bench.size(100_000, 5_000), 100, np.int32), speed_up=1.7)
