"""add_remove. A state's rows are position (3), velocity (3), charge and boost (NaN when absent).

One frame gives each charged entity a boost; the next adds it to x and takes it away. So x counts the cycles.
"""

import numpy as np

X, CHARGE, BOOST = 0, 6, 7


def start(count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    state = 1 + random.random((8, count), np.float32)
    state[CHARGE, random.permutation(count)[count // 10 :]] = 0
    state[BOOST] = np.nan
    return state


def expected(count: int, cycles: int) -> np.ndarray:
    state = start(count)
    for _ in range(cycles):
        state[X] += state[CHARGE]
    return state
