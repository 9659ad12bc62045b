"""Keeps the old cells for a system with both `Each[R]` and `Read[R]`; see `storage.resource_arrays`."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import at
from ecsjobs.native.system import copy_bytes
from ecsjobs.storage.array_cells import CellsRecord, size_of_array
from ecsjobs.storage.resource_arrays import ArrayRecord

_PIECE = 1 << 16  # the bytes of each array that one unit copies


@entry
def keep_old_cells(cells: CellsRecord, worker: int, begin: int, end: int) -> int:
    """A job: choose where each array's old and new cells lie. It has units only if Python holds an array."""
    units = 0
    for number in range(0 if worker == FINISH else cells.doubled_count):
        array = at(ArrayRecord, cells.doubled[number])
        live, size = array.header[0], size_of_array(array) * array.item_size
        if worker != PREPARE:
            if array.after == live and begin * _PIECE < size:
                start = begin * _PIECE
                copy_bytes(array.before + start, live + start, min(end * _PIECE, size) - start)
        elif array.released and array.released[0] == 0:
            array.before, array.after = array.spare, live
            units = max(units, (size + _PIECE - 1) // _PIECE)
        else:
            array.before, array.after = live, array.spare
    return units


@entry
def swap(cells: CellsRecord, units: int) -> None:
    """The hook that makes the new cells the live ones."""
    for number in range(cells.doubled_count):
        array = at(ArrayRecord, cells.doubled[number])
        array.header[0], array.spare = array.after, array.before
