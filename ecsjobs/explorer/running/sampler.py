"""Records the spans of some frames, and keeps the latest for the report's own code to describe."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ecsjobs.jobs.spans import SPAN
from ecsjobs.native import linker
from ecsjobs.native.log import Log
from ecsjobs.native.system import view
from ecsjobs.profiling.capture import Capture
from ecsjobs.runtime.recording import Recording, active

KEPT_FRAMES = 60  # at least; and at most twice as many
_SPANS_PER_WORKER, _MOST_LABELS = 100_000, 20_000
_LOG = np.dtype(Log)


class _Spans(Recording):
    def note_schedule(self, bound: Any) -> None:
        """Holds no world, since the page needs no list of tables."""
        if bound.label.number not in self.labels:
            self.labels.update({label.number: label for label in bound.labels()})


class FrameSampler:
    def __init__(self) -> None:
        self._spans = _Spans(_SPANS_PER_WORKER)
        self._starts: list[int] = []  # of the frames that it holds
        self.count = 0  # of all that it has recorded

    def record(self, run_frame: Callable[[], None], number: int) -> None:
        """Run one frame, without the lock. If the program records too, its spans are copied afterwards."""
        spans, theirs, thread = self._spans, active.get(), threading.get_ident()

        def note_compile(name: str, start: int, end: int) -> None:
            if threading.get_ident() == thread:
                spans.compiles.append((name, start, end))

        self._starts.append(time.perf_counter_ns())
        self.count += 1
        spans.buffers.span_log.frame = number
        sizes = {} if theirs is None else _sizes(theirs)
        linker.observers.append(note_compile)
        try:
            active.set(theirs or spans)
            run_frame()
        finally:
            active.set(theirs)
            linker.observers.remove(note_compile)
        if theirs and not theirs.buffers.lost.any():  # or the frame is not whole
            self._copy(theirs, sizes, number)

    def _copy(self, theirs: Recording, sizes: dict[int, int], number: int) -> None:
        for worker, size in _sizes(theirs).items():
            log, start = theirs.buffers.logs[worker], sizes.get(worker, 0)
            new = view(log.data + start, (size - start) // SPAN.itemsize, SPAN).copy()
            new["frame"] = number
            self._spans.buffers.add(worker, new)
            if len(new) and new["label"].item(-1) not in self._spans.labels:
                self._spans.labels |= theirs.labels

    def tidy(self) -> None:
        """After `record`, with the lock."""
        if len(self._spans.labels) > _MOST_LABELS or self._spans.buffers.lost.any():
            self._spans, self._starts = _Spans(_SPANS_PER_WORKER), []
        elif len(self._starts) >= 2 * KEPT_FRAMES:
            del self._starts[:-KEPT_FRAMES]
            self._keep_from(self._starts[0])

    def _keep_from(self, start: int) -> None:
        spans = self._spans
        for worker in _sizes(spans):
            log = spans.buffers.logs[worker]
            own, log.size = log.items(SPAN), 0
            spans.buffers.add(worker, own[own["start"] >= start])
        spans.compiles = [each for each in spans.compiles if each[2] >= start]

    def capture(self) -> Capture:
        """Between frames, with the lock."""
        return Capture.of(self._spans)


def _sizes(recording: Recording) -> dict[int, int]:
    """The bytes of each worker that has spans. There are a thousand logs, so NumPy goes through them."""
    sizes = np.frombuffer(recording.buffers.logs, _LOG)["size"]
    return {worker: sizes.item(worker) for worker in np.flatnonzero(sizes).tolist()}
