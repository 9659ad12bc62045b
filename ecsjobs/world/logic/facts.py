"""Which entities satisfy the one-entity clauses of a logic query. Entities are slot indices here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.storage.entities import GENERATION, TABLE
from ecsjobs.storage.query.matching import is_hidden
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, all_ids
from ecsjobs.world.logic.clauses import Constant, Has, Link, Place

NOTHING = np.zeros(0, np.int64)


def ids_of(store: Store, slots: np.ndarray) -> np.ndarray:
    return np.abs(store.entities.slots[slots, GENERATION]).astype(np.int64) << INDEX_BITS | slots


def _by_table(store: Store, slots: np.ndarray, test: Callable[[Table], bool]) -> np.ndarray:
    numbers, passes = store.entities.slots[slots, TABLE], np.zeros(len(store.numbered), bool)
    for number in np.flatnonzero(np.bincount(numbers)):
        passes[number] = test(store.numbered[number])
    return passes[numbers]


def holds(store: Store, has: Has, slots: np.ndarray) -> np.ndarray:
    """Which of them have the component, switched on."""
    layout = has.layout
    if layout not in store.components:
        return np.zeros(len(slots), bool)
    if layout.sparse:
        storage = store.sparse[layout]
        positions = storage.positions[slots]
        found = positions != 0
        if layout.enableable:
            found[positions != 0] = storage.dense.columns[layout][-1][positions[found] - 1]
        return found
    found = _by_table(store, slots, lambda t: layout in t.first and has.value in (None, t.values.get(layout)))
    if layout.enableable:
        holders = np.flatnonzero(found)
        for table, places, rows in store.by_table(slots[holders]):
            found[holders[places]] = table.columns[layout][-1][rows]
    return found


class Domain:
    """The entities that a variable or constant may stand for, going by its own clauses."""

    def __init__(self, store: Store, place: Place, needs: Sequence[Has], links: Sequence[Link]) -> None:
        self._store, self._place, self._needs = store, place, needs
        sources = [self._holders(has) for has in needs]
        sources += [self._linked(link, side) for link in links for side in (0, 1) if link.ends[side] == place]
        if isinstance(place, Constant):
            known = np.array([place.entity & INDEX_MASK]) if store.place(place.entity) else NOTHING
            sources = [(len(known), lambda: known)]
        self.size, self._candidates = min(sources, key=lambda source: source[0])  # an upper bound

    def _holders(self, has: Has) -> tuple[int, Callable[[], np.ndarray]]:
        holding = self._store.tables_with(has.layout)
        tables = [table for table in holding if has.value in (None, table.values.get(has.layout))]
        return sum(map(len, tables)), lambda: all_ids(tables) & INDEX_MASK

    def _linked(self, link: Link, side: int) -> tuple[int, Callable[[], np.ndarray]]:
        storage = self._store.relations.get(link.layout)
        if storage is None:
            return 0, lambda: NOTHING
        return storage.native.count, lambda: distinct(storage.ends[storage.live_links(), side] & INDEX_MASK)

    def members(self) -> np.ndarray:
        slots = self._candidates()
        return slots[self.admits(slots)]

    def admits(self, slots: np.ndarray) -> np.ndarray:
        """As in a query, a variable passes over prefabs and the despawned unless its clauses ask for them."""
        if isinstance(self._place, Constant):
            found = np.isin(slots, self._candidates())
        else:
            needed = [has.layout for has in self._needs]
            found = _by_table(self._store, slots, lambda table: not is_hidden(table, needed, needed))
        for has in self._needs:
            found &= holds(self._store, has, slots)
        return found


def distinct(slots: np.ndarray) -> np.ndarray:
    """`np.unique`, without the hashing that it does before it sorts."""
    ordered = np.sort(slots)
    return ordered[np.diff(ordered, prepend=-1) != 0]
