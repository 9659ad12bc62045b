"""A run of bytes that grows without Python, for whatever a running body appends."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ecsjobs.native.compiler import inline, native, prebuilt
from ecsjobs.native.structs import Padding, Struct, words_at
from ecsjobs.native.system import copy_bytes, raw_free, raw_reallocate, reallocate, view


class Log(Struct):
    data: int
    size: int
    capacity: int
    _apart: Padding  # each worker appends to its own log

    def room(self, extra: int) -> None:
        if self.size + extra > self.capacity:
            capacity = max(2 * self.capacity, self.size + extra, 256)
            data = raw_reallocate(0, capacity)  # new, so that Ctrl-C never leaves `self.data` freed
            if not data:
                raise MemoryError(f"No memory for a log of {capacity:,} bytes.")
            ctypes.memmove(data, self.data, self.size)
            old, self.data, self.capacity = self.data, data, capacity
            raw_free(old)

    def append(self, content: bytes) -> None:
        self.room(len(content))
        ctypes.memmove(self.data + self.size, content, len(content))
        self.size += len(content)

    def items(self, dtype: Any) -> np.ndarray:
        """A copy of the content."""
        return view(self.data, self.size // np.dtype(dtype).itemsize, dtype).copy()

    def release(self, free: Any = raw_free) -> None:
        data, self.data, self.size, self.capacity = self.data, 0, 0, 0
        free(data)


class OwnedLog(Log):
    def __del__(self) -> None:
        self.release()


def owned_logs(struct: type[Struct]) -> dict[str, OwnedLog]:
    """A new one for each of the struct's `Log` fields, by name."""
    return {name: OwnedLog() for name, kind in struct.__annotations__.items() if kind == "Log"}


class Logs:
    """`count` logs side by side, freed together."""

    run: Any = ()  # all there is to free, if Ctrl-C or a lack of memory cuts `__init__` short

    __reduce__ = Struct.__reduce__

    def __init__(self, count: int) -> None:
        self.run = (Log * count)()

    def __del__(self) -> None:
        for log in self.run:
            log.release()


@native
def _grow(log: Log, extra: int) -> bool:
    capacity = max(2 * log.capacity, log.size + extra + 256)
    data = reallocate(log.data, capacity)
    if data == 0:
        return False
    log.data, log.capacity = data, capacity
    return True


@inline
def reserve(log: Log, extra: int) -> bool:
    """Make room for `extra` more bytes. False if memory ran out."""
    return log.size + extra <= log.capacity or _grow(log, extra)


@prebuilt
@inline
def claim(log: Log, size: int) -> int:
    """The address of `size` more bytes, or 0 if memory ran out."""
    if not reserve(log, size):
        return 0
    log.size += size
    return log.data + log.size - size


@inline
def push(log: Log, word: int) -> None:
    """Append a word for which there is room."""
    words_at(log.data + log.size)[0] = word
    log.size += 8


@native
def extend(log: Log, source: int, size: int) -> None:
    """Append bytes for which there is room."""
    copy_bytes(log.data + log.size, source, size)
    log.size += size
