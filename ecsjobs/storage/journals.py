"""Journals as compiled code reads them: what one system appended as it ran, commands or events.

Each worker appends to its own log. Each call of the kernel marks what it appended under its first unit, so
reading the marks in order gives the same bytes whoever ran what. `params.journal` is the writing side.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Many, Struct, at


class Mark(Struct):
    worker_log: int
    start: int
    end: int  # 0 if nothing was appended


class JournalRecord(Struct):
    worker_logs: Many[Log]
    worker_count: int
    marks: Log
    units: int  # 0 once it has been read
    unit: int  # the first that has not been read
    start: int  # the addresses that `next_run` found
    end: int
    channel: int  # for events, where they go


@inline
def unread_bytes(entries: JournalRecord) -> int:
    """All that it holds, until it has been read to its end."""
    size = 0
    for number in range(entries.worker_count if entries.units else 0):
        size += entries.worker_logs[number].size
    return size


@inline
def unit_after(entries: JournalRecord, unit: int, size: int) -> int:
    """Where the units from `unit` on have come to hold `size` bytes, or have run out."""
    marks = at(Mark, entries.marks.data)
    while unit < entries.units and size > 0:
        unit, size = unit + 1, size - (marks[unit].end - marks[unit].start)
    return unit


@inline
def next_run(entries: JournalRecord, until: int) -> bool:
    """Read on, short of unit `until`, over what one worker appended in a row. False if there is nothing."""
    marks, unit = at(Mark, entries.marks.data), entries.unit
    while unit < until and marks[unit].end == 0:
        unit += 1
    if unit >= until:
        entries.unit = unit
        return False
    first, end, unit = marks[unit], marks[unit].end, unit + 1
    while unit < until and (
        marks[unit].end == 0 or (marks[unit].worker_log == first.worker_log and marks[unit].start == end)
    ):
        end, unit = marks[unit].end or end, unit + 1
    data = entries.worker_logs[first.worker_log].data
    entries.start, entries.end, entries.unit = data + first.start, data + end, unit
    return True
