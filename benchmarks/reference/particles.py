"""frame8 and mixed8. A state has a row for each field and a column for each entity; NaN means absent."""

import itertools
import math

import numpy as np

from benchmarks.harness.checks import require_close, require_identical

DT = np.float32(1 / 60)
COMPONENTS = {
    "Position": ("x", "y", "z"),
    "Velocity": ("x", "y", "z"),
    "Force": ("x", "y", "z"),
    "Mass": ("inverse",),
    "Health": ("hp", "regen"),
    "Age": ("seconds",),
    "Heat": ("value",),
}
FIELDS = [f"{component}.{field}" for component, fields in COMPONENTS.items() for field in fields]
ROWS = {name: [FIELDS.index(f"{name}.{field}") for field in fields] for name, fields in COMPONENTS.items()}
OPTIONAL = ("Force", "Mass", "Health", "Age", "Heat")
SAMPLES = 1024
# Other rounding can move a bounce to the next frame, and these fields follow it.
BOUNCE_FIELDS = {"Position.y", "Velocity.y", "Force.y", "Heat.value", "Health.hp"}
MOVED_BOUNCES = 0.005


class Particles:
    """Each entity starts as a copy of one sample, so that NumPy need replay only the samples."""

    def __init__(self, count: int, mixed: bool = False) -> None:
        random = np.random.default_rng(0)
        samples = 1 + random.random((len(FIELDS), SAMPLES), np.float32)
        # Some start near the floor, so that even a short run bounces.
        samples[FIELDS.index("Position.y")] = 50 * random.random(SAMPLES, np.float32) ** 4
        samples[FIELDS.index("Velocity.y")] -= 3
        absences = _absences() if mixed else [((), 1.0)]
        self.archetypes: list[tuple[list[str], slice]] = []
        chosen, first = [], 0
        for (absent, share), own in zip(absences, np.split(np.arange(SAMPLES), len(absences)), strict=True):
            for name in absent:
                samples[np.ix_(ROWS[name], own)] = np.nan
            size = math.ceil(count * share)
            chosen.append(random.choice(own, size))
            self.archetypes.append(([c for c in COMPONENTS if c not in absent], slice(first, first + size)))
            first += size
        self._sample_of = np.concatenate(chosen)
        self._replayed = {0: samples}
        self.start = samples.take(self._sample_of, axis=1)

    def check_exact(self, state: np.ndarray, frames: int) -> None:
        for field, actual, expected in zip(FIELDS, state, self._replay(frames), strict=True):
            require_identical(actual, expected[self._sample_of], field)

    def check_close(self, state: np.ndarray, frames: int) -> None:
        for field, actual, expected in zip(FIELDS, state, self._replay(frames), strict=True):
            outliers = MOVED_BOUNCES if field in BOUNCE_FIELDS else 0.0
            require_close(actual, expected[self._sample_of], field, outliers)

    def _replay(self, frames: int) -> np.ndarray:
        nearest = max(known for known in self._replayed if known <= frames)
        samples = self._replayed[nearest].copy()
        for _ in range(frames - nearest):
            _frame(samples)
        self._replayed[frames] = samples
        return samples


def _absences() -> list[tuple[tuple[str, ...], float]]:
    """Each set of absent components, with its share when each is absent one time in four."""
    return [
        (absent, 0.25**size * 0.75 ** (len(OPTIONAL) - size))
        for size in range(len(OPTIONAL) + 1)
        for absent in itertools.combinations(OPTIONAL, size)
    ]


def _frame(state: np.ndarray) -> None:
    position, velocity, force, (inverse, hp, regen, age, heat) = np.split(state, [3, 6, 9])

    def assign(field: np.ndarray, value: np.ndarray) -> None:
        # A NaN on either side is an absent component: the system doesn't match that entity.
        np.copyto(field, value, where=~np.isnan(field + value))

    assign(force, np.float32([[1.0], [-9.8], [0.5]]) - 0.1 * velocity)
    assign(velocity, velocity + force * inverse * DT)
    position += velocity * DT
    velocity[1, position[1] < 0] = 10
    position[1] = abs(position[1])
    x, y, z = velocity
    assign(heat, 0.9 * heat + 0.001 * (x * x + y * y + z * z))
    assign(hp, np.minimum(np.maximum(hp + (regen - heat) * DT, 0), 100))
    assign(age, age + DT)
