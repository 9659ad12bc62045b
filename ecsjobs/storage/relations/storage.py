"""The arrays that hold one relation's links."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ecsjobs.native.log import OwnedLog
from ecsjobs.native.structs import address_of
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.errors import CycleError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.relations import adjacency, cycles
from ecsjobs.storage.relations.linking import list_links, undo
from ecsjobs.storage.relations.records import IN, OUT, Adjacency, Extent, Relation
from ecsjobs.storage.table import extended, grown


class RelationStorage:
    """Each array is also a field of `native`, or of `adjacency`, where its items are explained."""

    def __init__(self, layout: Layout, slot_capacity: int) -> None:
        self.layout, options = layout, layout.declaration
        self.symmetric, self._is_forest = options.symmetric, options.acyclic and not options.many
        self.native = Relation(
            used=1,
            data_size=layout.size,
            many=int(options.many),
            symmetric=int(options.symmetric),
            despawns=int(options.on_despawn == "despawn"),
            is_hierarchy=layout is CHILD_OF,
        )
        fields = [field for field in layout.fields.values() if field.type.holds_entities]
        offsets = [at for field in fields for at in range(field.offset, field.offset + field.size, 8)]
        self.native.link(entity_offsets=np.array(offsets, np.int64), entity_count=len(offsets))
        if self._is_forest:
            self.native.link(closes_cycle=cycles.is_ancestor.address, reparent=cycles.reparent.address)
        elif options.acyclic:
            self.native.closes_cycle = cycles.is_reachable.address
        self.address = address_of(self.native)
        self.ends, self.rings = np.zeros((0, 2), np.int64), np.zeros((0, 4), np.int32)
        self.data = np.zeros(0, layout.dtype)
        self.heads, self._forest = np.zeros((0, 2), np.int32), np.zeros((0, 3), np.int32)
        self.adjacency: Adjacency | None = None
        self.extents, self.places = np.zeros((0, 2), np.dtype(Extent)), np.zeros((0, 2), np.int32)
        self.entries = OwnedLog()
        self.reserve(1)
        self.fit_slots(slot_capacity)

    def reserve(self, extra: int) -> None:
        """Make room for so many calls of `relate`."""
        if (needed := self.native.used + extra * (1 + self.symmetric)) > len(self.ends):
            capacity = grown(len(self.ends), needed)
            ends, rings, data = (extended(array, capacity) for array in (self.ends, self.rings, self.data))
            self._fit_adjacency(self.adjacency, capacity, len(self.heads))
            self.ends, self.rings, self.data = ends, rings, data
            self.native.link(ends=ends, rings=rings, data=data, capacity=capacity)

    def fit_slots(self, capacity: int) -> None:
        capacity = max(capacity, len(self.heads))
        self.heads = extended(self.heads, capacity)
        self.native.link(heads=self.heads)
        if self._is_forest:
            self._forest = extended(self._forest, capacity + 1)
            self.native.link(forest=self._forest)
        elif self.native.closes_cycle:
            self.native.link(visits=np.zeros((capacity, 2), np.int64))
        self._fit_adjacency(self.adjacency, len(self.ends), capacity)

    def keep_adjacency_lists(self) -> None:
        """For a compiled system. `adjacency.prepare` fills them."""
        if self.adjacency is None:
            lists = Adjacency(entries=self.entries, follow=adjacency.follow.address)
            self._fit_adjacency(lists, len(self.ends), len(self.heads))
            self.native.link(adjacency=lists)
            self.adjacency = lists

    def _fit_adjacency(self, lists: Adjacency | None, links: int, slots: int) -> None:
        if lists is not None:
            places, extents = (
                array if len(array) >= length else extended(array, length)
                for array, length in ((self.places, links), (self.extents, slots))
            )
            self.places, self.extents = places, extents
            lists.link(places=places, extents=extents, slots=slots)

    def restore_forest(self) -> None:
        """After the links were written from Python: each entity is a path of its own."""
        if self._is_forest:
            nodes = (self.ends[self.live_links()] & INDEX_MASK) + 1
            self._forest[nodes[:, OUT], cycles.UP] = nodes[:, IN]

    @contextlib.contextmanager
    def undone_by_a_cycle(self) -> Iterator[None]:
        """Only making a batch of links shows whether they close a cycle, so each is logged."""
        used, log = self.native.used, OwnedLog() if self.native.closes_cycle else None
        try:
            self.native.link(undo=log)
            yield
        except (CycleError, MemoryError):
            if log is not None:
                undo.call(self.address, used)
            raise
        finally:
            self.native.link(undo=None)

    def links_of(self, entity: int, side: int) -> np.ndarray:
        """The numbers of a live entity's links, oldest first."""
        links = np.empty(list_links.call(self.address, entity, side, 0), np.int64)
        list_links.call(self.address, entity, side, address_of(links))
        return links

    def others(self, entity: int, side: int) -> np.ndarray:
        return self.ends[self.links_of(entity, side), IN if side == OUT else OUT]

    def live_links(self) -> np.ndarray:
        return np.flatnonzero(self.ends[: self.native.used, OUT])
