"""boids. A state's rows are x, y and the velocity's x and y, in units of the radius of sight and a frame.

Every value is a multiple of 1/1024, which makes distances and sums over neighbours exact in float32.
So all sides agree bit for bit, in whatever order they visit neighbours. A boid is its own neighbour.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import Run

RADIUS = 1.0
NEIGHBOURS = 20
CROWDED_SQUARED = np.float32(1 / 16)
COHESION, ALIGNMENT, SEPARATION = np.float32(0.01), np.float32(0.5), np.float32(0.02)
LATTICE = np.float32(1 / 1024)
SPEED_IN_LATTICE_STEPS = np.float32(64)
NEVER_ZERO = np.float32(1e-12)
# Flocks grow denser and dearer, so every side starts over this often and does the same work.
RESTART_EVERY = 4


def steer(velocity, offsets, velocities, crowding, neighbours):
    """One axis of the new heading, from sums over the neighbours."""
    return velocity + (COHESION * offsets + ALIGNMENT * velocities) / neighbours - SEPARATION * crowding


def at_cruising_speed(x, y):
    scale = SPEED_IN_LATTICE_STEPS / np.sqrt(x * x + y * y + NEVER_ZERO)
    return np.rint(x * scale) * LATTICE, np.rint(y * scale) * LATTICE


def wrapped(coordinate, width):
    return coordinate - width * np.floor(coordinate / width)


class Flock:
    def __init__(self, count: int) -> None:
        random = np.random.default_rng(0)
        self.width = np.float32(round(math.sqrt(count * math.pi / NEIGHBOURS)))
        position = random.integers(0, int(self.width / LATTICE), (2, count)).astype(np.float32) * LATTICE
        velocity = at_cruising_speed(*random.standard_normal((2, count), np.float32))
        self.start = np.stack([*position, *velocity])
        self._states = [self.start]

    def check(self, state: np.ndarray, frames: int) -> None:
        since_restart = (frames - 1) % RESTART_EVERY + 1
        while len(self._states) <= since_restart:
            self._states.append(self._frame(self._states[-1]))
        require_identical(state, self._states[since_restart])

    def _frame(self, state: np.ndarray) -> np.ndarray:
        position, velocity = state[:2], state[2:]
        boid, other = _candidate_pairs(position, int(self.width))
        offset = position[:, other] - position[:, boid]
        offset -= self.width * np.rint(offset / self.width)
        squared = (offset * offset).sum(axis=0)
        seen, crowded = squared <= RADIUS**2, squared < CROWDED_SQUARED

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(boid, values * seen).astype(np.float32)

        heading = [
            steer(own, total(along), total(own[other]), total(along * crowded), total(seen))
            for own, along in zip(velocity, offset, strict=True)
        ]
        velocity = np.stack(at_cruising_speed(*heading))
        return np.concatenate([wrapped(position + velocity, self.width), velocity])


def restarting(run: Run, restart: Callable[[], object]) -> Run:
    """`run`, with an untimed `restart` before every few frames."""
    numbers = itertools.count()

    def run_and_restart(frames: int, threads: int | None) -> float:
        seconds = 0.0
        for number in itertools.islice(numbers, frames):
            if number % RESTART_EVERY == 0:
                restart()
            seconds += run(1, threads)
        return seconds

    return run_and_restart


def _candidate_pairs(position: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of boids in the same or adjacent unit cells."""
    column, row = position.astype(np.int64)
    order = np.argsort(row * cells + column)
    sizes = np.bincount(row * cells + column, minlength=cells * cells)
    ends = np.cumsum(sizes)
    boids, others = [], []
    for down, across in itertools.product((-1, 0, 1), repeat=2):
        cell = (row + down) % cells * cells + (column + across) % cells
        boid = np.repeat(np.arange(len(cell)), sizes[cell])
        boids.append(boid)
        others.append(order[np.arange(len(boid)) + (ends[cell] - np.cumsum(sizes[cell]))[boid]])
    return np.concatenate(boids), np.concatenate(others)
