"""The four workloads taken from https://github.com/rust-gamedev/ecs_bench_suite, in NumPy.

A state has a row for each field and a column for each entity. What an entity lacks is NaN.
"""

import numpy as np

# One more than the original's 100, which would leave each matrix as it was, inverted or not.
INVERSIONS = 101


def inserted(count: int) -> np.ndarray:
    """simple_insert: an identity matrix by rows, then a position, a rotation and a velocity along x."""
    values = np.concatenate([np.eye(4).ravel(), np.tile([1, 0, 0], 3)])
    return np.repeat(values[:, None], count, axis=1).astype(np.float32)


def fragments(kinds: int, each: int, frames: int = 0) -> np.ndarray:
    """frag_iter: one value, doubled in each frame. It overflows, as the original's does."""
    with np.errstate(over="ignore"):
        return np.ldexp(np.arange(1, kinds * each + 1, dtype=np.float32)[None], frames)


def letters(each: int, frames: int = 0) -> np.ndarray:
    """schedule: A to E, in the archetypes AB, ABC, ABCD and ABCE."""
    state = np.arange(5 * 4 * each, dtype=np.float32).reshape(5, 4, each)
    state[2, 0] = state[3, [0, 1, 3]] = state[4, :3] = np.nan
    if frames % 2:
        state[[0, 1]] = state[[1, 0]]
        state[[2, 3], 2] = state[[3, 2], 2]
        state[[2, 4], 3] = state[[4, 2], 3]
    return state.reshape(5, -1)


def transforms(count: int, frames: int = 0) -> np.ndarray:
    """heavy_compute: simple_insert's fields, with random rigid motions and positions."""
    rng, state = np.random.default_rng(0), inserted(count)
    matrices = np.tile(np.eye(4), (count, 1, 1))
    matrices[:, :3, :3] = np.linalg.qr(rng.normal(size=(count, 3, 3)))[0]
    matrices[:, :3, 3], positions = rng.uniform(-1, 1, (2, count, 3))
    for _ in range(frames):
        if INVERSIONS % 2:
            matrices = np.linalg.inv(matrices)
        positions = np.einsum("nij,nj->ni", matrices[:, :3, :3], positions)
    state[:16], state[16:19] = matrices.reshape(count, 16).T, positions.T
    return state
