"""Spans: what each worker did when. A worker writes only its own bounded buffer."""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.native.compiler import native, outlined
from ecsjobs.native.log import Log, Logs, reserve
from ecsjobs.native.structs import Many, Struct, at, size_of
from ecsjobs.native.system import prefetch


class SpanRecord(Struct):
    label: int
    frame: int
    start: int
    end: int
    items: int
    units: int
    rounds: int  # of the job, that this worker ended
    serial: int  # nanoseconds of the span in which no other worker could have helped


SPAN = np.dtype([(name, np.int64) for name in SpanRecord.__annotations__])
FIRST_BYTES = 1 << 16  # growing in small steps would cost a short trace more than its spans do


class SpanLog(Struct):
    logs: Many[Log]
    lost: Many[int]
    limit: int  # bytes a worker
    frame: int


@native
def expect_note(span_log: SpanLog, worker: int) -> None:
    """Prefetch the buffer during a job's last task, since a long job pushes it out of the cache."""
    log = span_log.logs[worker]
    prefetch(log.data + log.size)
    prefetch(log.data + log.size + 2 * size_of(SpanRecord))


@outlined
def note(
    span_log: SpanLog,
    worker: int,
    label: int,
    start: int,
    end: int,
    items: int,
    units: int,
    rounds: int,
    serial: int,
) -> None:
    log = span_log.logs[worker]
    if log.size >= span_log.limit or not reserve(log, size_of(SpanRecord) if log.size else FIRST_BYTES):
        span_log.lost[worker] += 1
        return
    span = at(SpanRecord, log.data + log.size)
    span.label, span.frame, span.start, span.end = label, span_log.frame, start, end
    span.items, span.units, span.rounds, span.serial = items, units, rounds, serial
    log.size += size_of(SpanRecord)


class SpanBuffers:
    def __init__(self, workers: int, spans_per_worker: int) -> None:
        self._logs, self.lost = Logs(workers), np.zeros(workers, np.int64)
        self.logs = self._logs.run
        self.span_log = SpanLog(logs=self._logs.run, lost=self.lost, limit=spans_per_worker * SPAN.itemsize)

    def note_on_caller(self, label: int, start: int, end: int, items: int) -> None:
        log: Any = self._logs.run[0]
        if log.size >= self.span_log.limit:
            self.lost[0] += 1
        else:
            span = SpanRecord(label=label, frame=self.span_log.frame, start=start, end=end, items=items)
            span.units = span.rounds = 1
            log.append(bytes(span))

    def add(self, worker: int, spans: np.ndarray) -> None:
        if self.logs[worker].size + spans.nbytes > self.span_log.limit:
            self.lost[worker] += len(spans)
        else:
            self.logs[worker].append(spans.tobytes())

    def by_worker(self) -> dict[int, np.ndarray]:
        return {worker: log.items(SPAN) for worker, log in enumerate(self._logs.run) if log.size}
