"""The rows of one table as plain data, for archetypes and sparse sets alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, field_array


@dataclass
class Ragged:
    """A Buffer field over many rows."""

    lengths: np.ndarray
    items: np.ndarray


Values = np.ndarray | Ragged | Callable[[np.ndarray], object]  # the last fills a column from a file


@dataclass
class Block:
    """One component over the rows of a table. A shared one has only its switches here."""

    fields: dict[str, Values]
    objects: list[Any] | None
    switches: np.ndarray | None


@dataclass
class TableImage:
    ids: np.ndarray
    blocks: dict[Layout, Block]
    values: dict[Layout, bytes]  # packed shared values
    dead: bool
    versions: np.ndarray  # by chunk and version column
    chunk_shift: int


def _block_of(store: Store, table: Table, layout: Layout) -> Block:
    count, columns = len(table), table.columns[layout]
    fields: dict[str, Values] = {}
    for name, field in () if layout.shared else layout.fields.items():
        if field in layout.buffers:
            lists = [buffers.items(columns[field.column], row, field.type.dtype) for row in range(count)]
            items = np.concatenate([np.zeros(0, field.type.dtype), *lists])
            fields[name] = Ragged(np.array(list(map(len, lists)), np.int64), items)
        else:
            fields[name] = field_array(field, columns)[:count]
    objects = [store.objects[key] for key in columns[0][:count].tolist()] if layout.is_object else None
    return Block(fields, objects, columns[-1][:count] if layout.enableable else None)


def capture_rows(store: Store, table: Table) -> TableImage:
    blocks = {layout: _block_of(store, table, layout) for layout in table.layouts}
    versions = table.versions[: table.chunks(len(table))]
    return TableImage(
        table.ids[: len(table)], blocks, dict(table.values), table.dead, versions, table.chunk_shift
    )


def restore_rows(store: Store, table: Table, image: TableImage) -> None:
    count = len(image.ids)
    store.reserve_rows(table, count)
    table.ids[:count] = image.ids
    for layout in table.layouts:
        for field in layout.buffers:
            table.columns[layout][field.column][:count] = 0
    table.native.count = count
    for layout, block in image.blocks.items():
        columns = table.columns[layout]
        for name, values in block.fields.items():
            field = layout.fields[name]
            if isinstance(values, Ragged):
                for row, items in enumerate(np.split(values.items, np.cumsum(values.lengths))[:count]):
                    buffers.assign(columns[field.column], row, items)
            elif callable(values):
                values(field_array(field, columns)[:count])
            else:
                field_array(field, columns)[:count] = values
        if block.objects is not None:
            columns[0][:count] = [store.add_object(value) for value in block.objects]
        if block.switches is not None:
            columns[-1][:count] = block.switches
