"""frame8 far beyond the caches. It stands apart because it takes as long as the other sizes together."""

from benchmarks.harness.bench import Bench
from benchmarks.workloads import frame8


def measure(bench: Bench) -> None:
    frame8.measure_large(bench, bench.size(10_000_000, 5_000))
