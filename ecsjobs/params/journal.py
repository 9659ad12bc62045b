"""What a system appends as it runs, commands or events, put back into the order of its rows.

Each worker appends to its own lane. Each call of the kernel marks what it appended under its first unit, so
reading the marks in order gives the same bytes whoever ran what.
"""

from __future__ import annotations

from typing import Any

from numba.core import types

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.native.compiler import allocating, inline, invoke
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, Logs, OwnedLog, reserve
from ecsjobs.native.structs import Many, Pointer, Struct, address_of, at, fetch, size_of
from ecsjobs.native.system import zero_bytes
from ecsjobs.systems.system import System

LOG = Pointer(Log)


class Mark(Struct):
    lane: int
    start: int
    end: int  # 0 if nothing was appended


class Entries(Struct):
    lanes: Many[Log]
    lane_count: int
    marks: Log
    units: int  # 0 once it has been read
    topic: int  # for events, where they go


@entry
def open_journal(entries: Entries, units: int) -> int:
    for lane in range(entries.lane_count):
        entries.lanes[lane].size = 0
    if not reserve(entries.marks, units * size_of(Mark)):
        return -1
    zero_bytes(entries.marks.data, units * size_of(Mark))
    entries.units = units
    return 0


@inline
def _lane(entries: Entries, worker: int) -> Log:
    return entries.lanes[worker]


@inline
def _mark(entries: Entries, worker: int, unit: int, start: int) -> None:
    end = entries.lanes[worker].size
    if end > start:
        mark = at(Mark, entries.marks.data)[unit]
        if mark.end == 0:
            mark.lane, mark.start = worker, start
        mark.end = end


@allocating
def claim(lane: Log, size: int) -> int:
    """The address of `size` more bytes."""
    if not reserve(lane, size):
        raise MemoryError("no memory for more commands or events")
    lane.size += size
    return lane.data + lane.size - size


def enter_lane(scope: LoopScope, entries: Any) -> Any:
    """This worker's lane, for one call of the kernel."""
    context, builder, kinds = scope.context, scope.builder, [Pointer(Entries), types.int64]
    lane = invoke(context, builder, _lane, kinds, [entries, scope.worker])
    marked = [entries, scope.worker, scope.unit, fetch(builder, lane, Log, "size")]
    scope.epilogue.append(lambda: invoke(context, builder, _mark, [*kinds, types.int64, types.int64], marked))
    return lane


class Journal:
    def __init__(self, system: System, workers: int) -> None:
        self.system, self._lanes, self._marks = system, Logs(workers), OwnedLog()
        self.native = Entries(lanes=self._lanes.run, lane_count=workers, marks=self._marks)
        self.address = address_of(self.native)
        self.lane: Log = self._lanes.run[0]  # a Python body's

    def python_begin(self) -> None:
        self.lane.size = 0

    def python_end(self) -> None:
        self._marks.size = 0
        self._marks.append(bytes(Mark(end=self.lane.size)))
        self._marks.size, self.native.units = 0, 1

    def discard(self) -> None:
        self.native.units = 0
