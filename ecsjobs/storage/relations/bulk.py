"""Links among entities that have none yet, written all at once.

They come out as a `relate` for each would leave them. That would search for the link, and perhaps for a
cycle, each time, which in a dense graph costs far more than making it.
"""

from __future__ import annotations

import numpy as np

from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.relations import cycles
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.relations.storage import RelationStorage


class NewLinks:
    """An end is a place among the ids that `add_to` gets. The links must differ, and suit the relation."""

    def __init__(self, layout: Layout, sources: np.ndarray, targets: np.ndarray, data: np.ndarray) -> None:
        ends = np.stack([sources, targets], axis=1)
        if layout.declaration.symmetric:  # each is followed by its opposite, but for a self-link
            is_held = np.stack([np.ones(len(ends), bool), sources != targets], axis=1).ravel()
            ends = np.stack([ends, ends[:, ::-1]], axis=1).reshape(-1, 2)[is_held]
            data = np.repeat(data, 2)[is_held]
        self._ends, self._data = ends, data
        self._rings = np.empty((len(ends), 4), np.int32)  # as the relation's, but of places among these links
        self._firsts = [self._close_rings(side) for side in (OUT, IN)]

    def _close_rings(self, side: int) -> np.ndarray:
        """Returns the first link of each ring."""
        order = np.argsort(self._ends[:, side], kind="stable")
        owners = self._ends[order, side]
        firsts, lasts = (
            np.flatnonzero(np.diff(owners, prepend=-1)),
            np.flatnonzero(np.diff(owners, append=-1)),
        )
        following = np.roll(order, -1)
        following[lasts] = order[firsts]
        self._rings[order, 2 * side], self._rings[following, 2 * side + 1] = following, order
        return order[firsts]

    def add_to(self, storage: RelationStorage, ids: np.ndarray) -> None:
        """Room must have been reserved."""
        native, count = storage.native, len(self._ends)
        reused, free, chain = list[int](), native.free, storage.rings.reshape(-1).data
        while free and len(reused) < count:
            reused.append(free)
            free = chain[4 * free]
        used = native.used + count - len(reused)
        numbers = np.concatenate([np.array(reused, np.int32), np.arange(native.used, used, dtype=np.int32)])
        ends, rings = ids[self._ends], numbers[self._rings]
        slots = ends & INDEX_MASK
        storage.ends[numbers], storage.rings[numbers], storage.data[numbers] = ends, rings, self._data
        for side, firsts in enumerate(self._firsts):
            storage.heads[slots[firsts, side], side] = numbers[firsts]
        if storage._is_forest:  # each entity is a path of its own
            storage._forest[slots[:, OUT] + 1, cycles.UP] = slots[:, IN] + 1
        native.link(free=free, used=used, count=native.count + count)
        native.on_change = 0  # the adjacency lists are out of date
