"""What one world keeps for each component, relation and resource that it has met."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema.errors import CycleError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import records
from ecsjobs.storage.relations.linking import IN, OUT, list_links
from ecsjobs.storage.table import Table, grown


def extended(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def _column_kinds(layout: Layout) -> np.ndarray | None:
    """Each value column's kind, then each one's item size; or None if all are plain."""
    kinds = np.zeros((2, layout.value_columns), np.int64)
    if layout.is_object:
        kinds[0] = records.TICKET
    for field in layout.fields.values():
        if field.type.shape is Shape.BUFFER:
            kinds[:, field.column] = records.BUFFER, field.type.dtype.itemsize
        elif field.type.holds_entities:
            kinds[0, field.column] = records.ENTITIES
    return kinds if kinds.any() else None


class ComponentEntry:
    def __init__(self, layout: Layout, slot_capacity: int) -> None:
        self.layout = layout
        self.holds_entities = any(field.type.holds_entities for field in layout.fields.values())
        self.native = records.Component(
            value_columns=layout.value_columns,
            kinds=_column_kinds(layout),
            switched=int(layout.enableable),
            shared=int(layout.shared),
            cleanup=int(layout.cleanup),
        )
        self.address = address_of(self.native)
        self.watch = 0
        self.tables: list[Table] = []
        if layout.sparse:
            self.dense = Table([layout])
            self.positions = np.zeros(0, np.int32)
            self.native.link(dense=self.dense.native)
            self.fit_slots(slot_capacity)

    @property
    def is_only_bytes(self) -> bool:
        """Whether adding and removing it is only a matter of copying bytes."""
        layout, listened = self.layout, self.native.raw("added") or self.native.raw("removed")
        return not (layout.enableable or layout.is_object or layout.buffers or self.watch or listened)

    @property
    def is_plain(self) -> bool:
        return self.is_only_bytes and not self.layout.sparse

    def fit_slots(self, capacity: int) -> None:
        self.positions = extended(self.positions, max(capacity, len(self.positions), 1))
        self.native.link(positions=self.positions)


class RelationEntry:
    def __init__(self, layout: Layout, slot_capacity: int) -> None:
        self.layout, options = layout, layout.declaration
        self.native = records.Relation(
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
        arrays, counts = {name: getattr(self, name).copy() for name in names}, self.counts()
        try:
            yield
        except CycleError:
            for name, array in arrays.items():
                getattr(self, name)[: len(array)] = array
            self.native.link(**counts)
            raise

    def counts(self) -> dict[str, int]:
        return {"used": self.native.used, "free": self.native.free, "count": self.native.count}

    def links_of(self, entity: int, side: int) -> np.ndarray:
        """The numbers of a live entity's links, oldest first."""
        links = np.empty(list_links.call(self.address, entity, side, 0), np.int64)
        list_links.call(self.address, entity, side, address_of(links))
        return links

    def others(self, entity: int, side: int) -> np.ndarray:
        return self.ends[self.links_of(entity, side), IN if side == OUT else OUT]

    def live_links(self) -> np.ndarray:
        return np.flatnonzero(self.ends[: self.native.used, OUT])
