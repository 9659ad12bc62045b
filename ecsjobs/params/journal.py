"""The writing side of a journal: where a body's commands or events go. See `storage.journals`."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.native.compiler import inline, invoke, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import BYTES, raise_if
from ecsjobs.native.log import Log, Logs, OwnedLog, reserve
from ecsjobs.native.structs import Pointer, address_of, at, fetch, size_of
from ecsjobs.native.system import zero_bytes
from ecsjobs.storage.journals import JournalRecord, Mark
from ecsjobs.systems.system import System

LOG = Pointer(Log)


@entry
def open_journal(entries: JournalRecord, units: int) -> int:
    for worker_log in range(entries.worker_count):
        entries.worker_logs[worker_log].size = 0
    if not reserve(entries.marks, units * size_of(Mark)):
        return -1
    zero_bytes(entries.marks.data, units * size_of(Mark))
    entries.units, entries.unit = units, 0
    return 0


@inline
def _worker_log(entries: JournalRecord, worker: int) -> Log:
    return entries.worker_logs[worker]


@prebuilt
@inline
def _mark(entries: JournalRecord, worker: int, unit: int, start: int) -> None:
    end = entries.worker_logs[worker].size
    if end > start:
        mark = at(Mark, entries.marks.data)[unit]
        if mark.end == 0:
            mark.worker_log, mark.start = worker, start
        mark.end = end


def claimed(context: Any, builder: Any, address: Any) -> Any:
    """In a body: what `log.claim` gave, as a pointer. It raises if that was nothing."""
    is_refused = cgutils.is_null(builder, address)
    raise_if(context, builder, is_refused, MemoryError, "no memory for more commands or events")
    return builder.inttoptr(address, BYTES)


def enter_journal(scope: LoopScope, entries: Any) -> Any:
    """This worker's log, for one call of the kernel."""
    context, builder, kinds = scope.context, scope.builder, [Pointer(JournalRecord), types.int64]
    worker_log = invoke(context, builder, _worker_log, kinds, [entries, scope.worker])
    marked = [entries, scope.worker, scope.unit, fetch(builder, worker_log, Log, "size")]
    scope.epilogue.append(lambda: invoke(context, builder, _mark, [*kinds, types.int64, types.int64], marked))
    return worker_log


class Journal:
    def __init__(self, system: System, workers: int) -> None:
        self.system, self._worker_logs, self._marks = system, Logs(workers), OwnedLog()
        self.native = JournalRecord(
            worker_logs=self._worker_logs.run, worker_count=workers, marks=self._marks
        )
        self.address = address_of(self.native)
        self.worker_log: Log = self._worker_logs.run[0]  # a Python body's

    def python_begin(self) -> None:
        self.worker_log.size = 0

    def python_end(self) -> None:
        self._marks.size = 0
        self._marks.append(bytes(Mark(end=self.worker_log.size)))
        self._marks.size, self.native.units, self.native.unit = 0, 1, 0

    def discard(self) -> None:
        self.native.units = 0
