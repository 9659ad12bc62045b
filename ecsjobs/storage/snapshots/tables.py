"""Tables and sparse sets in a snapshot: the ids, each column, and for a table its versions."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Many, Struct, address, at, size_of, words_at
from ecsjobs.native.system import free, zero_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.records import Component, TableRecord
from ecsjobs.storage.snapshots.protocol import PartKind, plain_part
from ecsjobs.storage.snapshots.sections import (
    CAPTURE,
    CHECK,
    LOST_A_BUFFER,
    NEEDS_ROOM,
    OK,
    RESTORE,
    Part,
    PartList,
    padded,
    transfer,
)
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, TableKey


class RowsContent(Struct):
    count: int
    serial: int
    number: int  # that the slots in this snapshot give the table
    version_width: int


@native
def transfer_buffer(action: int, cursor: int, pointer: Many[int], item_size: int) -> int:
    """Its length and then its items. Returns where the next lies, negated if it was left empty."""
    length = words_at(cursor)[0] if action == RESTORE else buffers.length(pointer)
    end = cursor + 8 + padded(length * item_size)
    if action == CAPTURE:
        words_at(cursor)[0] = length
        transfer(action, cursor + 8, pointer[0] + buffers.HEADER, length * item_size)
    elif action == RESTORE and not buffers.fill(pointer, cursor + 8, length, item_size):
        buffers.set_length(pointer, 0, item_size)
        return -end
    return end


@inline
def _set_count(table: TableRecord, item_sizes: Many[int], count: int) -> None:
    """Rows that stay keep their Buffers' memory."""
    for column in range(table.column_count if item_sizes else 0):
        pointers = words_at(table.columns[column].data)
        for row in range(min(count, table.count), max(count, table.count) if item_sizes[column] else 0):
            if row < table.count:
                free(pointers[row])
            pointers[row] = 0
    table.count = count


@outlined
def _transfer_rows(table: TableRecord, item_sizes: Many[int], action: int, content: int) -> int:
    """Returns where the columns end, negated if a Buffer was left empty."""
    if action == RESTORE:
        _set_count(table, item_sizes, at(RowsContent, content).count if content else 0)
    elif action == CAPTURE:
        at(RowsContent, content).count = table.count
    cursor, count, sign = content + size_of(RowsContent), table.count, 1
    if count == 0:
        return cursor
    cursor = transfer(action, cursor, address(table.ids), 8 * count)
    for number in range(table.column_count):
        column = table.columns[number]
        if not (item_sizes and item_sizes[number]):
            cursor = transfer(action, cursor, column.data, count * column.size)
            continue
        for row in range(count):
            cursor = transfer_buffer(action, cursor, words_at(column.data + 8 * row), item_sizes[number])
            cursor, sign = abs(cursor), -1 if cursor < 0 else sign
    return sign * cursor


@inline
def _chunks(table: TableRecord, rows: int) -> int:
    return rows + (1 << table.chunk_shift) - 1 >> table.chunk_shift


@inline
def _transfer_versions(parts: PartList, table: TableRecord, action: int, cursor: int, width: int) -> int:
    held, columns, chunks = words_at(cursor), parts.state.version_columns, _chunks(table, table.count)
    if action == CAPTURE:
        zero_bytes(cursor, 8 * chunks * width)
    elif action == RESTORE:  # a version from the future would count as a change for too long
        zero_bytes(address(table.versions), 8 * columns * _chunks(table, table.capacity))
    else:
        return cursor + 8 * chunks * width
    for column in range(columns):
        place = parts.version_places[column]
        for chunk in range(chunks if place < width else 0):
            if action == CAPTURE:
                held[chunk * width + place] = table.versions[chunk * columns + column]
            else:
                table.versions[chunk * columns + column] = held[chunk * width + place]
    return cursor + 8 * chunks * width


@entry
def _transfer_table(parts: PartList, part: Part, action: int, content: int) -> int:
    table, held, state = at(TableRecord, part.target), at(RowsContent, content), parts.state
    if action == CHECK:
        return OK if held.count <= table.capacity else NEEDS_ROOM
    if table.serial == 0 and not (action == RESTORE and content):
        return 0
    width = parts.version_width
    if action == CAPTURE:
        held.serial, held.number, held.version_width = table.serial, table.number, width
    elif action == RESTORE:
        serial, width = held.serial if held else 0, held.version_width if held else 0
        state.order += serial != table.serial
        table.serial = serial
    end = _transfer_rows(table, part.details, action, content)
    cursor = _transfer_versions(parts, table, action, abs(end), width) if state.version_columns else abs(end)
    if action != RESTORE:
        return cursor - content
    for row in range(table.count if held and held.number != table.number else 0):
        state.slots[table.ids[row] & INDEX_MASK].table = table.number
    return OK if end > 0 else LOST_A_BUFFER


@entry
def _transfer_sparse(parts: PartList, part: Part, action: int, content: int) -> int:
    component = at(Component, part.target)
    dense, positions = component.dense, component.positions
    if action == CHECK:
        return OK if at(RowsContent, content).count <= dense.capacity else NEEDS_ROOM
    if action != RESTORE:
        return _transfer_rows(dense, part.details, action, content) - content if dense.count else 0
    for row in range(dense.count):
        positions[dense.ids[row] & INDEX_MASK] = 0
    end = _transfer_rows(dense, part.details, action, content)
    for row in range(dense.count):
        positions[dense.ids[row] & INDEX_MASK] = row + 1
    return OK if end > 0 else LOST_A_BUFFER


def _item_sizes(table: Table) -> np.ndarray | None:
    """For each column, the size of its Buffer's items, or 0. None if there is no Buffer."""
    sizes = np.zeros(table.native.column_count, np.int64)
    for layout, first in table.first.items():
        for field in layout.buffers:
            sizes[first + field.column] = field.type.dtype.itemsize
    return sizes if sizes.any() else None


def _fit_rows(store: Store, table: Table, content: int) -> None:
    store.reserve_rows(table, RowsContent.from_address(content).count - len(table))


class TableParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[TableKey]:
        return store.by_key

    @staticmethod
    def part(store: Store, name: TableKey) -> Part:
        table = store.by_key[name]
        return Part(function=_transfer_table.address, target=table.native, details=_item_sizes(table))

    @staticmethod
    def make_room(store: Store, name: TableKey, content: int) -> None:
        layouts, values, dead = name
        _fit_rows(
            store, store.by_key.get(name) or store.add_retired_table(layouts, dict(values), dead), content
        )


class SparseParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[Layout]:
        return store.sparse

    @staticmethod
    def part(store: Store, name: Layout) -> Part:
        sparse = store.sparse[name]
        return Part(
            function=_transfer_sparse.address, target=sparse.native, details=_item_sizes(sparse.dense)
        )

    @staticmethod
    def make_room(store: Store, name: Layout, content: int) -> None:
        _fit_rows(store, store.component(name).tables[0], content)


class TrackedParts(PartKind):
    """Their sections are empty. They only make a store keep the versions that the tables' sections hold."""

    @staticmethod
    def names(store: Store) -> Iterable[Layout]:
        return store.tracked

    @staticmethod
    def part(store: Store, name: Layout) -> Part:
        return plain_part([], b"")

    @staticmethod
    def make_room(store: Store, name: Layout, content: int) -> None:
        store.track_changes(name)
