"""Buffer fields. A cell holds 0, or the address of a header that the items follow."""

from __future__ import annotations

import ctypes

import numpy as np

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.structs import Many, Struct, at
from ecsjobs.native.system import copy_bytes, raw_free, raw_reallocate, reallocate, view


class Header(Struct):
    length: int
    capacity: int  # bytes


HEADER = ctypes.sizeof(Header)


@inline
def length(cell: Many[int]) -> int:
    return at(Header, cell[0]).length if cell[0] else 0


@native
def set_length(cell: Many[int], count: int, item_size: int) -> bool:
    """New items are not initialized. False, with nothing changed, if memory ran out."""
    size, header = count * item_size, at(Header, cell[0])
    capacity = header.capacity if header else 0
    if size > capacity:
        capacity = max(size, 2 * capacity, 16)
        block = reallocate(cell[0], HEADER + capacity)
        if block == 0:
            return False
        cell[0] = block
        header = at(Header, block)
        header.capacity = capacity
    if header:
        header.length = count
    return True


@native
def fill(cell: Many[int], source: int, count: int, item_size: int) -> bool:
    if not set_length(cell, count, item_size):
        return False
    if count:
        copy_bytes(cell[0] + HEADER, source, count * item_size)
    return True


def items(cells: np.ndarray, row: int, dtype: np.dtype) -> np.ndarray:
    """A view that is good until the buffer next changes."""
    block = int(cells[row])
    return view(block + HEADER, Header.from_address(block).length if block else 0, dtype)


def resize(cells: np.ndarray, row: int, count: int, dtype: np.dtype) -> np.ndarray:
    block, size = int(cells[row]), count * dtype.itemsize
    capacity = Header.from_address(block).capacity if block else 0
    if size > capacity:
        capacity = max(size, 2 * capacity, 16)
        block = raw_reallocate(block, HEADER + capacity)
        if not block:
            raise MemoryError(f"No memory for a buffer of {count:,} items.")
        cells[row] = block
        Header.from_address(block).capacity = capacity
    if block:
        Header.from_address(block).length = count
    return items(cells, row, dtype)


def assign(cells: np.ndarray, row: int, values: np.ndarray) -> None:
    resize(cells, row, len(values), values.dtype)[:] = values


def release(cells: np.ndarray) -> None:
    for block in cells[cells != 0].tolist():
        raw_free(block)
    cells[:] = 0
