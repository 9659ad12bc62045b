"""boids as a hand-written cell list: a counting sort by cell, then a `prange` over the sorted boids."""

import numpy as np
from numba import float32, njit, prange, uint64

from benchmarks.harness.side import Side
from benchmarks.peers.prange import NAME, THREADS, threaded
from benchmarks.reference import flock
from benchmarks.reference.flock import CROWDED_SQUARED, Flock

steer, at_cruising_speed, wrapped = map(
    njit(error_model="numpy"), (flock.steer, flock.at_cruising_speed, flock.wrapped)
)
ZERO, ONE = np.float32(0), np.float32(1)


@njit
def sort_by_cell(state, cells, by_cell, boid_at, cell_starts):
    cell_starts[:] = 0
    for boid in range(state.shape[1]):
        cell_starts[int(state[1, boid]) * cells + int(state[0, boid])] += 1
    for cell in range(1, len(cell_starts)):
        cell_starts[cell] += cell_starts[cell - 1]
    for boid in range(state.shape[1]):
        cell = int(state[1, boid]) * cells + int(state[0, boid])
        cell_starts[cell] -= 1
        boid_at[cell_starts[cell]] = boid
        for field in range(4):
            by_cell[field, cell_starts[cell]] = state[field, boid]


@njit(inline="always")
def add_span(sums, by_cell, begin, end, x, y):
    """Add the neighbours among a run of sorted boids. Without branches: most would be mispredicted."""
    count, offset_x, offset_y, velocity_x, velocity_y, crowd_x, crowd_y = sums
    # An unsigned index spares numba's test for negative ones.
    for other in range(uint64(begin), uint64(end)):
        dx, dy = by_cell[0, other] - x, by_cell[1, other] - y
        squared = dx * dx + dy * dy
        seen, crowded = float32(squared <= ONE), float32(squared < CROWDED_SQUARED)
        count += seen
        offset_x += seen * dx
        offset_y += seen * dy
        velocity_x += seen * by_cell[2, other]
        velocity_y += seen * by_cell[3, other]
        crowd_x += crowded * dx
        crowd_y += crowded * dy
    return count, offset_x, offset_y, velocity_x, velocity_y, crowd_x, crowd_y


@njit(fastmath=True)
def sum_neighbours(by_cell, cell_starts, cells, x, y):
    sums = (ZERO, ZERO, ZERO, ZERO, ZERO, ZERO, ZERO)
    column, width = int(x), float32(cells)
    for row in range(int(y) - 1, int(y) + 2):
        # Across a seam, moving the boid once saves wrapping every offset.
        turns = (row >= cells) - (row < 0)
        first, own_y = (row - turns * cells) * cells, y - float32(turns) * width
        begin, end = cell_starts[first + max(column - 1, 0)], cell_starts[first + min(column + 2, cells)]
        sums = add_span(sums, by_cell, begin, end, x, own_y)
        if column == 0 or column == cells - 1:
            far, own_x = (first + cells - 1, x + width) if column == 0 else (first, x - width)
            sums = add_span(sums, by_cell, cell_starts[far], cell_starts[far + 1], own_x, own_y)
    return sums


@njit(parallel=True, error_model="numpy")
def fly(state, cells, by_cell, boid_at, cell_starts):
    for slot in prange(len(boid_at)):
        x, y, boid = by_cell[0, slot], by_cell[1, slot], boid_at[slot]
        sums = sum_neighbours(by_cell, cell_starts, cells, x, y)
        count, offset_x, offset_y, velocity_x, velocity_y, crowd_x, crowd_y = sums
        vx, vy = at_cruising_speed(
            steer(by_cell[2, slot], offset_x, velocity_x, crowd_x, count),
            steer(by_cell[3, slot], offset_y, velocity_y, crowd_y, count),
        )
        state[0, boid], state[1, boid] = wrapped(x + vx, float32(cells)), wrapped(y + vy, float32(cells))
        state[2, boid], state[3, boid] = vx, vy


def side(boids: Flock) -> Side:
    state, cells = boids.start.copy(), int(boids.width)
    index = np.empty_like(state), np.empty(state.shape[1], np.int32), np.empty(cells * cells + 1, np.int32)

    def frame() -> None:
        sort_by_cell(state, cells, *index)
        fly(state, cells, *index)

    run = flock.restarting(threaded(frame), lambda: np.copyto(state, boids.start))
    return Side(NAME, run, lambda frames: boids.check(state, frames), THREADS)
