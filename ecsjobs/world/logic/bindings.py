"""A table of bindings, a column of slot indices for each place, and its joins."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.errors import LimitError
from ecsjobs.world.logic.clauses import Place


def within_limit(rows: int) -> int:
    if rows > limits.SOLVE_ROWS:
        raise LimitError(
            f"`solve` would hold over {limits.SOLVE_ROWS:,} bindings. Narrow a variable with another clause, "
            "put an entity's id in its place, or solve unrelated clauses apart."
        )
    return rows


class Bindings:
    """Its rows are distinct. With no columns it has one row or none: true or false."""

    def __init__(self, columns: dict[Place, np.ndarray], count: int) -> None:
        self.columns, self.count = columns, count

    def take(self, rows: np.ndarray) -> Bindings:
        return Bindings({place: column[rows] for place, column in self.columns.items()}, len(rows))

    def where(self, kept: np.ndarray) -> Bindings:
        return self.take(np.flatnonzero(kept))

    def extend(self, known: Place, keys: np.ndarray, new: Place, values: np.ndarray) -> Bindings:
        """Join with the pairs (`keys`, `values`), which stand for (`known`, `new`)."""
        order = np.argsort(keys, kind="stable")
        keys, column = keys[order], self.columns[known]
        first = np.searchsorted(keys, column, "left")
        counts = np.searchsorted(keys, column, "right") - first
        total = within_limit(int(counts.sum()))
        joined = self.take(np.repeat(np.arange(self.count), counts))
        pairs = np.arange(total) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        joined.columns[new] = values[order[pairs]]
        return joined

    def times(self, other: Bindings) -> Bindings:
        """Every row with every row of `other`."""
        count = within_limit(self.count * other.count)
        columns = {place: np.repeat(column, other.count) for place, column in self.columns.items()}
        return Bindings(columns | {p: np.tile(c, self.count) for p, c in other.columns.items()}, count)

    def keys(self, places: Sequence[Place]) -> np.ndarray:
        """A number for each row, equal where the rows agree on `places`."""
        keys = np.zeros(self.count, np.int64)
        for number, place in enumerate(places):
            if number > 1:  # two slot indices fill a word, so the earlier ones give way to their rank
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys << 32 | self.columns[place]
        return keys

    def project(self, places: Sequence[Place]) -> Bindings:
        narrow = Bindings({place: self.columns[place] for place in places}, self.count)
        return narrow.take(np.unique(self.keys(places), return_index=True)[1])

    def without(self, other: Bindings, places: Sequence[Place]) -> Bindings:
        """The rows that agree on `places` with no row of `other`."""
        both = {place: np.concatenate([self.columns[place], other.columns[place]]) for place in places}
        keys = Bindings(both, self.count + other.count).keys(places)
        return self.where(~np.isin(keys[: self.count], keys[self.count :]))
