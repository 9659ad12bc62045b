"""Runs numba's parallel loops on a given number of threads."""

from collections.abc import Callable

import numba

from benchmarks.harness.machine import thread_counts
from benchmarks.harness.side import Run, timed

NAME = "numba prange"
THREADS = [count for count in thread_counts() if count <= numba.config.NUMBA_NUM_THREADS]


def threaded(frame: Callable[[], object]) -> Run:
    run = timed(frame)

    def run_on(frames: int, threads: int | None) -> float:
        numba.set_num_threads(threads)
        return run(frames, threads)

    return run_on
