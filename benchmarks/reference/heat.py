"""The five-point stencil in NumPy."""

import numpy as np


def start(size: int) -> np.ndarray:
    return np.random.default_rng(0).random((size, size), np.float32)


def expected(size: int, frames: int) -> np.ndarray:
    heat = start(size)
    for _ in range(frames):
        old, heat = heat, heat.copy()
        for axis in (0, 1):
            heat += np.roll(old, 1, axis)
            heat += np.roll(old, -1, axis)
        heat *= np.float32(0.2)
    return heat
