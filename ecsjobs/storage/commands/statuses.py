"""Compiled steps on single rows, and the statuses with which playback hands back to Python."""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.structs import bytes_at, int32s_at, words_at
from ecsjobs.native.system import copy_bytes
from ecsjobs.storage.records import TableRecord

OK = 0
# A command that returns one of these has changed nothing, and can be played again.
NEEDS_TRANSITION, NEEDS_ROWS, NEEDS_SLOTS, NEEDS_LINKS, NEEDS_PYTHON, NEEDS_BATCH = range(-1, -7, -1)
NO_MEMORY, DEAD, CYCLE = range(-7, -10, -1)
CHORES = -10  # all played; Python has objects to release or tables to retire


@inline
def copy_item(target: int, source: int, size: int) -> None:
    if size == 4:
        int32s_at(target)[0] = int32s_at(source)[0]
    elif size == 8:
        words_at(target)[0] = words_at(source)[0]
    elif size == 1:
        bytes_at(target)[0] = bytes_at(source)[0]
    else:
        copy_bytes(target, source, size)


@inline
def close_gap(table: TableRecord, row: int) -> int:
    """Drop a row by moving the last one into it. Returns the entity that moved, or 0."""
    last = table.count - 1
    table.count = last
    if row == last:
        return 0
    columns = table.columns
    for number in range(table.column_count):
        data, size = columns[number].data, columns[number].size
        copy_item(data + row * size, data + last * size, size)
    moved = table.ids[last]
    table.ids[row] = moved
    return moved
