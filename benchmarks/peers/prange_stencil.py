"""The stencil in numba, with two buffers, and the edges apart so that the inner loop vectorizes."""

import numba
import numpy as np

from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import Side
from benchmarks.peers import prange
from benchmarks.reference import heat

FIFTH = np.float32(0.2)


@numba.njit(parallel=True)
def _diffuse(old: np.ndarray, new: np.ndarray) -> None:
    n, m = old.shape
    for line in numba.prange(n):
        i = np.int64(line)
        above, own, below, out = old[i - 1], old[i], old[(i + 1) % n], new[i]
        for j in (0, m - 1):
            out[j] = (own[j] + above[j] + below[j] + own[j - 1] + own[(j + 1) % m]) * FIFTH
        for j in range(m - 2):
            out[j + 1] = (own[j + 1] + above[j + 1] + below[j + 1] + own[j] + own[j + 2]) * FIFTH


def side(size: int) -> Side:
    buffers = [heat.start(size), np.empty((size, size), np.float32)]

    def frame() -> None:
        _diffuse(*buffers)
        buffers.reverse()

    def check(frames: int) -> None:
        require_identical(buffers[0], heat.expected(size, frames))

    return Side(prange.NAME, prange.threaded(frame), check, prange.THREADS)
