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


def assign(cells: np.ndarray, row: int, values: np.ndarray, start: int = 0) -> None:
    """Replace the items from `start` on."""
    old = block = int(cells[row])
    count, dtype = start + len(values), values.dtype
    capacity = Header.from_address(old).capacity if old else 0
    if count * dtype.itemsize > capacity:  # a new block: `realloc` would free the old before the cell changed
        capacity = max(count * dtype.itemsize, 2 * capacity, 16)
        block = raw_reallocate(0, HEADER + capacity)
        if not block:
            raise MemoryError(f"No memory for a buffer of {count:,} items.")
        ctypes.memmove(block + HEADER, old + HEADER, start * dtype.itemsize)
    if block:
        header, target = Header.from_address(block), view(block + HEADER, count, dtype)
        # One statement with no call in it, so Ctrl-C cannot come in the middle.
        target[start:], header.length, header.capacity, cells[row] = values, count, capacity, block
    if block != old:
        raw_free(old)


def release(cells: np.ndarray) -> None:
    for block in cells[cells != 0].tolist():
        raw_free(block)
    cells[:] = 0
