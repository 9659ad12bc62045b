"""Tables: one contiguous column per field, in one block of memory."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.records import TableRecord

CACHE_LINE, PAGE = 64, 4096
ID = np.dtype(np.int64)
COLUMN_BYTES = 16  # of a `Column` record
TableKey = tuple[frozenset[Layout], frozenset[tuple[Layout, bytes]], bool]


def _stride(size: int) -> int:
    """The bytes from one column to the next. Large ones are staggered so as not to share cache sets."""
    if size >= PAGE // 2:
        return -(-size // PAGE) * PAGE + 3 * CACHE_LINE
    return -(-size // CACHE_LINE) * CACHE_LINE


def allocate_columns(dtypes: Sequence[np.dtype], capacity: int) -> list[np.ndarray]:
    """Aligned, uninitialized columns. Each keeps the block alive, so a stale one is still safe to touch."""
    strides = [_stride(dtype.itemsize * capacity) for dtype in dtypes]
    block = np.empty(sum(strides) + CACHE_LINE, np.uint8)
    start, columns = -address_of(block) % CACHE_LINE, []
    for dtype, stride in zip(dtypes, strides, strict=True):
        columns.append(np.ndarray((capacity,), dtype, block, start))
        start += stride
    return columns


def field_array(field: Field, columns: Sequence[np.ndarray]) -> np.ndarray:
    """One field over all rows, without a copy. A vector's columns are evenly spaced, so they make one."""
    first = columns[field.column]
    if not field.type.axes:
        return first
    apart = address_of(columns[field.column + 1]) - address_of(first)
    shape, start = (len(first), field.type.length), address_of(first) - address_of(first.base)
    return np.ndarray(shape, first.dtype, first.base, start, (first.strides[0], apart))


def grown(capacity: int, needed: int) -> int:
    return max(needed, 16, capacity * 2 if capacity < 4096 else capacity * 3 // 2)


def extended(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def all_ids(tables: Iterable[Table]) -> np.ndarray:
    return np.concatenate([np.zeros(0, ID), *(table.ids[: len(table)] for table in tables)])


class Table:
    """The rows of one archetype. A sparse set's dense half and a resource are tables too."""

    def __init__(
        self,
        layouts: Sequence[Layout],
        values: Mapping[Layout, bytes] | None = None,
        dead: bool = False,
        chunk_bytes: int = 16384,
    ) -> None:
        self.layouts, self.values, self.dead = tuple(layouts), dict(values or {}), dead
        self.key: TableKey = (frozenset(layouts), frozenset(self.values.items()), dead)
        self.first: dict[Layout, int] = {}
        self._dtypes: list[np.dtype] = []
        self._constants: dict[int, tuple[np.ndarray, int]] = {}  # a shared value's columns
        for layout in layouts:
            self.first[layout] = len(self._dtypes)
            if layout in self.values:
                value, start = np.frombuffer(self.values[layout], np.uint8), 0
                for number, dtype in enumerate(layout.columns[: layout.value_columns], len(self._dtypes)):
                    self._constants[number] = (value, start)
                    start += dtype.itemsize
            self._dtypes += layout.columns
        self._stored = [number for number in range(len(self._dtypes)) if number not in self._constants]
        self.row_bytes = ID.itemsize + sum(self._dtypes[number].itemsize for number in self._stored)
        self.chunk_shift = max(chunk_bytes // self.row_bytes, 1).bit_length() - 1
        self._directory = np.zeros((len(self._dtypes) + 1, 2), np.int64)  # `Column` records
        self._directory_address = address_of(self._directory)
        self.native = TableRecord(
            serial=1,
            columns=self._directory,
            column_count=len(self._dtypes),
            chunk_shift=self.chunk_shift,
            dead=int(dead),
            sparse_only=int(dead and not layouts),
            shared=len(self.values),
        )
        self.address = address_of(self.native)
        self.number = -1  # its place in the store, which a later table may take over
        self.is_dropped = False  # by a compaction
        self.capacity = 0
        self.ids = np.zeros(0, ID)
        self.versions = np.zeros((0, 0), np.int64)
        self._arrays: list[Any] = [None] * len(self._dtypes)
        self.columns: dict[Layout, list[np.ndarray]] = {}
        self.resize(0)

    def __len__(self) -> int:
        return self.native.count

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"[{', '.join(layout.name for layout in self.layouts)}]{' (despawned)' * self.dead}"

    def column_address(self, layout: Layout, column: int = 0) -> int:
        """Where the `Column` record lies. That never moves, though the column's data does."""
        return self._directory_address + COLUMN_BYTES * (self.first[layout] + column)

    @property
    def views(self) -> int:
        """How many arrays over its memory there are besides its own. Each has the one block as its base."""
        return sys.getrefcount(self.ids.base) - 2 - len(self._stored)

    def chunks(self, rows: int) -> int:
        return (rows + (1 << self.chunk_shift) - 1) >> self.chunk_shift

    def resize(self, capacity: int) -> None:
        count = len(self)
        ids, *stored = allocate_columns([ID, *(self._dtypes[number] for number in self._stored)], capacity)
        self.set_version_columns(self.versions.shape[1], capacity)  # nothing below can run out of memory
        ids[:count] = self.ids[:count]
        for number, column in zip(self._stored, stored, strict=True):
            if count:
                column[:count] = self._arrays[number][:count]
            self._arrays[number] = column
            self._directory[number] = address_of(column), self._dtypes[number].itemsize
        for number, (value, start) in self._constants.items():
            dtype = self._dtypes[number]
            strides = (0, dtype.base.itemsize)[: 1 + dtype.ndim]
            self._arrays[number] = np.ndarray((capacity, *dtype.shape), dtype.base, value, start, strides)
            self._directory[number] = address_of(value) + start, 0
        self.ids, self.capacity = ids, capacity
        self.native.link(ids=ids, capacity=capacity)
        for layout, first in self.first.items():
            self.columns[layout] = self._arrays[first : first + len(layout.columns)]

    def set_version_columns(self, columns: int, capacity: int) -> None:
        if columns:
            versions = np.zeros((self.chunks(capacity) + 1, columns), np.int64)
            versions[: len(self.versions), : self.versions.shape[1]] = self.versions
            self.versions = versions
            self.native.link(versions=versions)
