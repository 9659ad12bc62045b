"""seven_systems, after https://github.com/abeimler/ecs_benchmark, in NumPy.

A state is float64, which holds every field exactly. It has a row for each of `FIELDS`, and a last row with
the character that the screen shows at the entity's position.
"""

from enum import IntEnum
from types import SimpleNamespace

import numpy as np

# A power of two, so that a step is exact and fused multiply-adds change no bit.
DT = 1 / 64
WIDTH, HEIGHT, MARGIN = 320, 240, 100
FIELDS = {
    **dict.fromkeys(["x", "y", "vx", "vy"], np.float32),
    **{"ticks": np.int32, "clock": np.float64, "flag": np.bool_},
    **dict.fromkeys(["drawn", "s0", "s1", "s2", "s3"], np.uint32),
    **dict.fromkeys(["role", "hp", "most", "status", "attack", "defence"], np.int32),
    "character": np.uint8,
}


class Role(IntEnum):
    BYSTANDER, MONSTER, HERO = range(3)


class Status(IntEnum):
    SPAWNING, DEAD, ALIVE = range(3)


CHARACTERS = tuple(b"___"), tuple(b"|||"), tuple(b"hk@")  # by status, then role
SHARES = 0.03, 0.70, 0.27
# For each role, the least and the greatest.
RANGES = {
    "most": [(6, 12), (4, 12), (5, 15)],
    "attack": [(0, 0), (3, 9), (4, 10)],
    "defence": [(3, 8), (2, 8), (2, 6)],
}


class Fighters:
    def __init__(self, count: int) -> None:
        rng = np.random.default_rng(0)
        self.first = {name: np.zeros(count, kind) for name, kind in FIELDS.items()}
        own = SimpleNamespace(**self.first)
        own.x[:], own.y[:] = (rng.integers(-MARGIN, side, count) for side in (WIDTH, HEIGHT))
        own.vx[:] = own.vy[:] = 1
        own.s0[:], own.s1[:], own.s2[:], own.s3[:] = rng.integers(1, 2**32, (4, count))
        own.role[:] = rng.choice(len(Role), count, p=SHARES)
        for name, ranges in RANGES.items():
            self.first[name][:] = rng.integers(*np.array(ranges)[own.role].T, endpoint=True)
        self.start = state(self.first, np.zeros((HEIGHT, WIDTH), np.uint8))
        self._known: dict[int, tuple[dict[str, np.ndarray], np.ndarray]] = {}

    def after(self, frames: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The fields and the screen."""
        if frames not in self._known:
            own = SimpleNamespace(**{name: column.copy() for name, column in self.first.items()})
            screen = np.zeros((HEIGHT, WIDTH), np.uint8)
            for _ in range(frames):
                _frame(own, screen)
            self._known[frames] = vars(own), screen
        return self._known[frames]


def state(fields: dict[str, np.ndarray], screen: np.ndarray) -> np.ndarray:
    shown, (seen, cells) = np.zeros(len(fields["x"])), _on_screen(fields["x"], fields["y"])
    shown[seen] = screen[cells]
    return np.array([*(fields[name] for name in FIELDS), shown], np.float64)


def _on_screen(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    column, row = x.astype(np.int32), y.astype(np.int32)
    seen = np.flatnonzero((column >= 0) & (column < WIDTH) & (row >= 0) & (row < HEIGHT))
    return seen, (row[seen], column[seen])


def _draw(own: SimpleNamespace, rows: slice | np.ndarray) -> np.ndarray:
    """Blackman and Vigna's xoshiro128**."""
    a, b, c, d = own.s0[rows], own.s1[rows], own.s2[rows], own.s3[rows]
    drawn = _rotated(b * 5, 7) * 9
    after = a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), _rotated(b ^ d, 11)
    own.s0[rows], own.s1[rows], own.s2[rows], own.s3[rows] = after
    return drawn


def _rotated(words: np.ndarray, bits: int) -> np.ndarray:
    return words << bits | words >> 32 - bits


def _frame(own: SimpleNamespace, screen: np.ndarray) -> None:
    own.x += own.vx * DT
    own.y += own.vy * DT

    own.ticks = (own.ticks + 1) % 1_000_000
    own.clock += 0.0001 * DT
    own.flag = ~own.flag
    own.drawn = _draw(own, slice(None))

    turning = np.flatnonzero(own.ticks % 10 == 0)
    below = own.x[turning] > own.y[turning]
    for speed, wide in (own.vx, below), (own.vy, ~below):
        drawn = _draw(own, turning).astype(np.int64)
        speed[turning] = np.where(wide, drawn % 17 - 7, drawn % 6)

    dead = own.status == Status.DEAD
    dying, reborn = (own.hp <= 0) & ~dead, (own.hp == 0) & dead
    full = reborn | (own.hp >= own.most) & (own.status != Status.ALIVE)
    own.hp = np.select([dying, full], [0, own.most], own.hp)
    own.status[:] = np.select([dying, reborn], [Status.DEAD, Status.SPAWNING], Status.ALIVE)

    own.hp -= np.clip(own.attack - own.defence, 0, own.hp)

    own.character[:] = np.array(CHARACTERS)[own.status, own.role]

    # Where entities share a cell, the last is seen.
    seen, cells = _on_screen(own.x, own.y)
    screen[cells] = own.character[seen]
