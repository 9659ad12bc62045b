"""churn. A state's rows are position (3), velocity (3) and the frames left to live.

An entity's successor starts at the origin with the same velocity, whose x names the lineage.
"""

import numpy as np

from benchmarks.reference.particles import DT

LIFETIME = 10


def start(count: int) -> np.ndarray:
    state = np.zeros((7, count), np.float32)
    state[3] = np.arange(count)
    state[4:6] = np.random.default_rng(0).random((2, count), np.float32)
    state[6] = 1 + np.arange(count) % LIFETIME
    return state


def expected(count: int, frames: int) -> np.ndarray:
    state = start(count)
    position, velocity, left = state[:3], state[3:6], state[6]
    # Once every entity has been replaced, the state repeats.
    for _ in range(min(frames, LIFETIME + frames % LIFETIME)):
        position += velocity * DT
        left -= 1
        position[:, left <= 0] = 0
        left[left <= 0] = LIFETIME
    return state


def marked(state: np.ndarray) -> np.ndarray:
    """With one more row, for a component that repeats the lineage."""
    return np.vstack([state, state[3]])


def by_lineage(state: np.ndarray) -> np.ndarray:
    return state.take(np.argsort(state[3]), axis=1)
