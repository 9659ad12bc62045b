"""solve: which dwarves wield an axe? Creatures and weapons are each numbered from 0."""

import numpy as np

from benchmarks.harness.checks import require_identical


class Armoury:
    def __init__(self, links: int) -> None:
        random = np.random.default_rng(0)
        self.is_dwarf = random.random(links) < 1 / 2
        self.is_axe = random.random(links // 4) < 1 / 4
        self.weapon_of = random.integers(0, len(self.is_axe), links)

    def check(self, dwarves: np.ndarray, weapons: np.ndarray) -> None:
        expected = np.flatnonzero(self.is_dwarf & self.is_axe[self.weapon_of])
        order = np.argsort(dwarves)
        require_identical(dwarves[order], expected, "dwarf")
        require_identical(weapons[order], self.weapon_of[expected], "weapon")
