"""Buffer fields. The column holds a pointer for each row: null, or to a header that the items follow."""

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
def length(pointer: Many[int]) -> int:
    return at(Header, pointer[0]).length if pointer[0] else 0


@native
def set_length(pointer: Many[int], count: int, item_size: int) -> bool:
    """New items are not initialized. False, with nothing changed, if memory ran out."""
    size, header = count * item_size, at(Header, pointer[0])
    capacity = header.capacity if header else 0
    if size > capacity:
        capacity = max(size, 2 * capacity, 16)
        block = reallocate(pointer[0], HEADER + capacity)
        if block == 0:
            return False
        pointer[0] = block
        header = at(Header, block)
        header.capacity = capacity
    if header:
        header.length = count
    return True


@native
def fill(pointer: Many[int], source: int, count: int, item_size: int) -> bool:
    if not set_length(pointer, count, item_size):
        return False
    if count:
        copy_bytes(pointer[0] + HEADER, source, count * item_size)
    return True


def items(pointers: np.ndarray, row: int, dtype: np.dtype) -> np.ndarray:
    """A view that is good until the buffer next changes."""
    block = int(pointers[row])
    return view(block + HEADER, Header.from_address(block).length if block else 0, dtype)


def assign(pointers: np.ndarray, row: int, values: np.ndarray, start: int = 0) -> None:
    """Replace the items from `start` on."""
    old = block = int(pointers[row])
    count, dtype = start + len(values), values.dtype
    capacity = Header.from_address(old).capacity if old else 0
    if count * dtype.itemsize > capacity:  # not `realloc`, which would leave the pointer dangling a moment
        capacity = max(count * dtype.itemsize, 2 * capacity, 16)
        block = raw_reallocate(0, HEADER + capacity)
        if not block:
            raise MemoryError(f"No memory for a buffer of {count:,} items.")
        ctypes.memmove(block + HEADER, old + HEADER, start * dtype.itemsize)
    if block:
        header, target = Header.from_address(block), view(block + HEADER, count, dtype)
        # One statement with no call in it, so Ctrl-C cannot come in the middle.
        target[start:], header.length, header.capacity, pointers[row] = values, count, capacity, block
    if block != old:
        raw_free(old)


def release(pointers: np.ndarray) -> None:
    for block in pointers[pointers != 0].tolist():
        raw_free(block)
    pointers[:] = 0
