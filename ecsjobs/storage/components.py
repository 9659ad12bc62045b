"""What a world keeps for each component class: its tables, or its sparse set."""

from __future__ import annotations

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import records
from ecsjobs.storage.table import Table, extended


def _column_kinds(layout: Layout) -> np.ndarray | None:
    """Each value column's kind, then each one's item size, then its ids in an item. None if all are plain."""
    kinds = np.zeros((3, layout.value_columns), np.int64)
    if layout.is_object:
        kinds[0] = records.OBJECT
    for field in layout.fields.values():
        if field.type.shape is Shape.BUFFER:
            kinds[:, field.column] = records.BUFFER, field.type.dtype.itemsize, field.type.holds_entities
        elif field.type.holds_entities:
            kinds[:, field.column] = records.ENTITIES, field.size, field.size // 8
    return kinds if kinds.any() else None


class ComponentStorage:
    def __init__(self, layout: Layout) -> None:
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
        self.version_column = 0
        self.tables: list[Table] = []  # those that have its columns

    @property
    def is_only_bytes(self) -> bool:
        """Whether adding and removing it is only a matter of copying bytes."""
        layout, listened = self.layout, self.native.raw("added") or self.native.raw("removed")
        owns_memory = layout.is_object or layout.buffers
        return not (layout.enableable or owns_memory or self.version_column or listened)

    @property
    def is_plain(self) -> bool:
        return self.is_only_bytes and not self.layout.sparse


class SparseSet(ComponentStorage):
    """The values lie in one table of their own, so adding or removing one moves no entity."""

    def __init__(self, layout: Layout, slot_capacity: int) -> None:
        super().__init__(layout)
        self.dense = Table([layout])
        self.tables = [self.dense]
        self.positions = np.zeros(0, np.int32)  # by entity index, the row in `dense` plus one
        self.native.link(dense=self.dense.native)
        self.fit_slots(slot_capacity)

    def fit_slots(self, capacity: int) -> None:
        self.positions = extended(self.positions, max(capacity, len(self.positions), 1))
        self.native.link(positions=self.positions)
