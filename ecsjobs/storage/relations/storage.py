"""The arrays that hold one relation's links."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema.errors import CycleError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.relations.linking import list_links
from ecsjobs.storage.relations.records import IN, OUT, Relation
from ecsjobs.storage.table import extended, grown


class RelationStorage:
    def __init__(self, layout: Layout, slot_capacity: int) -> None:
        self.layout, options = layout, layout.declaration
        self.native = Relation(
            used=1,
            data_size=layout.size,
            many=int(options.many),
            acyclic=int(options.acyclic),
            despawns=int(options.on_despawn == "despawn"),
        )
        self.address = address_of(self.native)
        self.ends, self.rings = np.zeros((0, 2), np.int64), np.zeros((0, 4), np.int32)
        self.data = np.zeros(0, layout.dtype)
        self.heads = np.zeros((0, 2), np.int32)
        self.reserve(1)
        self.fit_slots(slot_capacity)

    def reserve(self, extra: int) -> None:
        if self.native.used + extra > len(self.ends):
            capacity = grown(len(self.ends), self.native.used + extra)
            self.ends, self.rings, self.data = (
                extended(a, capacity) for a in (self.ends, self.rings, self.data)
            )
            self.native.link(ends=self.ends, rings=self.rings, data=self.data, capacity=capacity)

    def fit_slots(self, capacity: int) -> None:
        heads, visits = extended(self.heads, max(capacity, len(self.heads))), np.zeros(capacity, np.int64)
        self.heads = heads
        self.native.link(heads=heads, visits=visits)

    @contextlib.contextmanager
    def undone_by_a_cycle(self) -> Iterator[None]:
        """Only making a batch of links shows whether they close a cycle, so the old ones are kept aside."""
        names = ("ends", "rings", "data", "heads") if self.native.acyclic else ()
        arrays = {name: getattr(self, name).copy() for name in names}
        counts = {name: getattr(self.native, name) for name in ("used", "free", "count")}
        try:
            yield
        except CycleError:
            for name, array in arrays.items():
                getattr(self, name)[: len(array)] = array
            self.native.link(**counts)
            raise

    def links_of(self, entity: int, side: int) -> np.ndarray:
        """The numbers of a live entity's links, oldest first."""
        links = np.empty(list_links.call(self.address, entity, side, 0), np.int64)
        list_links.call(self.address, entity, side, address_of(links))
        return links

    def others(self, entity: int, side: int) -> np.ndarray:
        return self.ends[self.links_of(entity, side), IN if side == OUT else OUT]

    def live_links(self) -> np.ndarray:
        return np.flatnonzero(self.ends[: self.native.used, OUT])
