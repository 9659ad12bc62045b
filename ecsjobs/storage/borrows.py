"""Borrows are zero-copy arrays that users hold. They count as writes, and turn read-only when rows move."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ecsjobs.storage.table import Table


class _Anchor:
    """As an array's base, this makes slices of the array keep the array itself alive."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.__array_interface__ = array, array.__array_interface__


def anchored(array: np.ndarray) -> np.ndarray:
    """A view that lives for as long as any slice of it does."""
    return np.asarray(_Anchor(array))


class Borrows:
    def __init__(self) -> None:
        self.held: dict[tuple[Table, Any, int | None], list[weakref.ref[np.ndarray]]] = {}

    def borrow(self, array: np.ndarray, table: Table, component: Any, chunk: int | None = None) -> np.ndarray:
        """A writable view of `array`, which lies in one chunk or all of `component` (its storage)."""
        view = anchored(array)
        others = [held for held in self.held.get((table, component, chunk), ()) if held() is not None]
        self.held[table, component, chunk] = [*others, weakref.ref(view)]
        return view

    def stamp(self, version: int) -> None:
        """Count every borrowed column as written now, including those let go since the last call."""
        for (table, component, chunk), arrays in list(self.held.items()):
            if component.version_column and table.capacity:
                table.versions[slice(None) if chunk is None else chunk, component.version_column] = version
            if all(array() is None for array in arrays):
                del self.held[table, component, chunk]

    def revoke(self, version: int) -> None:
        self.stamp(version)
        for arrays in self.held.values():
            for held in arrays:
                if (array := held()) is not None:
                    array.flags.writeable = False
        self.held.clear()
