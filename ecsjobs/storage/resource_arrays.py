"""A resource's `NDArray` field: its live buffer, and a spare one for a system that reads the old cells.

Such a system writes into the spare, and the two are swapped. While Python holds the live array it must stay
the live one, so then the old cells are copied to the spare instead.
"""

from __future__ import annotations

import ctypes
import functools
import weakref

import numpy as np

from ecsjobs.native.structs import Many, Struct, address_of
from ecsjobs.storage.borrows import anchored


class ArrayRecord(Struct):
    header: Many[int]  # the resource's column: the live buffer's address, then the extents
    dimensions: int
    item_size: int
    spare: int
    released: Many[int]  # null if the live buffer was never lent; else it holds 0 until Python lets go
    before: int  # while a system that reads the old cells runs: where they are, and where the new ones go
    after: int


class ResourceArray:
    def __init__(self, header: np.ndarray, dtype: np.dtype) -> None:
        self._header = header
        self.native = ArrayRecord(header=header, dimensions=len(header) - 1, item_size=dtype.itemsize)
        self._buffers: dict[int, np.ndarray] = {}  # by address
        self._has_spare = False
        self._lent: weakref.ref[np.ndarray] | None = None
        self._kept: np.ndarray | None = None  # saves making a view for each read, where nothing swaps

    @property
    def live(self) -> np.ndarray:
        """For use within one turn. What a user keeps comes from `lend`."""
        return self._buffers[self._header.item(0)]

    def replace(self, array: np.ndarray) -> None:
        """`array` is in C order, and not shared with the user."""
        self._hold(array)
        self._lent = self._kept = None
        self.native.link(released=0)

    def add_spare(self) -> None:
        if not self._has_spare:
            self._hold(self.live, with_spare=True)
            self._has_spare, self._kept = True, None

    def _hold(self, array: np.ndarray, with_spare: bool = False) -> None:
        spare = np.empty_like(array) if with_spare or self._has_spare else array
        live_address, spare_address = address_of(array), address_of(spare)
        header, buffers = (live_address, *array.shape), {spare_address: spare, live_address: array}
        self._header[:], self.native.spare, self._buffers = (
            header,
            spare_address,
            buffers,
        )  # no Ctrl-C between

    @property
    def is_lent(self) -> bool:
        """Whether a user still holds the live array."""
        self._kept = None
        return self._lent is not None and self._lent() is not None

    def lend(self) -> np.ndarray:
        """The live array, which stays live for as long as Python holds it or any view of it."""
        if (view := self._lent() if self._lent else None) is None:
            view, released = anchored(self.live), ctypes.py_object()
            self.native.link(released=released)
            # The callback is no Python function, in which Ctrl-C would be lost. It stores a nonzero word.
            self._lent = weakref.ref(view, functools.partial(setattr, released, "value"))
            self._kept = None if self._has_spare else view
        return view
