"""Collects the arrays that each kind of storage adds to a file. A class's arrays share a folder."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.images.rows import TableImage


class Output:
    def __init__(self, layouts: Iterable[Layout]) -> None:
        self.numbers = {layout: number for number, layout in enumerate(layouts)}
        self.arrays: list[tuple[Any, ...]] = []  # the arguments of `Writer.array`

    def numbered(self, layouts: Iterable[Layout]) -> list[int]:
        return [self.numbers[layout] for layout in layouts]

    def array(self, layout: Layout | None, name: str, dtype: Any, pieces: list[Any], item: Any = ()) -> None:
        folder = f"{self.numbers[layout]}.{layout.name}/" if layout else ""
        self.arrays.append((folder + name, dtype, pieces, item))

    def records(self, layout: Layout, pieces: Sequence[np.ndarray]) -> None:
        for name, field in layout.fields.items():
            self.array(layout, name, field.type.dtype, [piece[name] for piece in pieces], field.item_shape)

    def components(self, tables: list[TableImage]) -> None:
        by_class = collections.defaultdict(list)
        for table in tables:
            for layout in table.blocks:
                by_class[layout].append(table)
        for layout, holding in by_class.items():
            self._component(layout, holding)

    def _component(self, layout: Layout, tables: list[TableImage]) -> None:
        blocks: list[Any] = [table.blocks[layout] for table in tables]
        if layout.enableable:
            self.array(layout, ".enabled", np.bool_, [block.switches for block in blocks])
        if layout.shared:
            return self.records(layout, [np.ndarray(1, layout.dtype, t.values[layout]) for t in tables])
        for name, field in layout.fields.items():
            pieces = [block.fields[name] for block in blocks]
            if field in layout.buffers:
                self.array(layout, f"{name}.lengths", np.int64, [piece.lengths for piece in pieces])
                pieces = [piece.items for piece in pieces]
            self.array(layout, name, field.type.dtype, pieces, field.item_shape)
