"""The CPU time that the process uses while it sleeps after a parallel frame."""

import time

from benchmarks.harness.bench import Bench
from benchmarks.harness.machine import cpu_count
from benchmarks.ours import logistic
from benchmarks.workloads import uneven

FRAMES = 3


def measure(bench: Bench) -> None:
    # Heavy enough to wake every worker.
    side = logistic.scene(uneven.steps(bench.size(100_000, 5_000))).side()
    side.run(FRAMES, max(2, cpu_count()))
    cpu_before, before = time.process_time(), time.perf_counter()
    time.sleep(bench.size(2.0, 0.05))
    share = (time.process_time() - cpu_before) / (time.perf_counter() - before)
    side.check(FRAMES)
    bench.at_most("Share of a core", 100 * share, 1, "%")
