"""Records spans while `record` is open, and labels them with what they were spent on."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ecsjobs.jobs.spans import SpanBuffers
from ecsjobs.native import linker
from ecsjobs.native.structs import address_of
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime.observers import Observer, observing
from ecsjobs.schema import limits
from ecsjobs.schema.errors import BusyError

_label_numbers = itertools.count(1)
_WORLDS_HELD = 8  # tables are listed as recording ends, and a world waiting for that stays in memory


@dataclass(eq=False)
class Label:
    """What a span was spent on. `items` and `units` are the span's.

    "systems": a system, or a fused run; items are the entities visited, units the chunks.
    "playback": the work of a sync point up to the last that it shares. Spans with no units are the caller's.
    "sync": the sync point that ends `phase`; items are the commands applied.
    "frame": a whole frame; items are the entities alive at its end, units the most workers allowed.
    "worlds": in a `Worlds`, going from one to the next; units are the worlds.
    Any other kind is a job that goes with `systems[0]`, such as "grid" or "fold".
    """

    kind: str
    plan: Plan
    phase: int = -1
    systems: tuple[str, ...] = ()
    ordinal: int = 1  # among the jobs of its kind that go with its systems
    python: bool = False
    serial: bool = False  # its units cannot be spread over workers
    predecessors: list[int] = field(default_factory=list)  # the numbers of the jobs that it waits for
    number: int = field(default_factory=lambda: next(_label_numbers))


@dataclass(frozen=True)
class TableUse:
    """A table as a run left it."""

    components: tuple[str, ...]
    rows: int
    chunk_rows: int
    systems: tuple[str, ...]  # those whose own entities it holds


class Recording(Observer):
    """Raw spans. Frames count from 0 across all the runs recorded; times are `time.perf_counter_ns`.

    It does not stand in for runs: those few calls would add 7% to a frame that leaves the caches cold.
    `Driver.run` finds it in `active`.
    """

    steers = False

    def __init__(self, spans_per_worker: int) -> None:
        self.buffers = SpanBuffers(limits.WORKERS, spans_per_worker)
        self.span_log_address = address_of(self.buffers.span_log)
        # Held by the run being recorded. Another run's pool would write the same buffers from other threads.
        self.writing = threading.Lock()
        self.unrecorded_runs = 0
        self.labels: dict[int, Label] = {}
        self.summed: dict[Any, list[Label]] = {}  # those of them that stand for many worlds' jobs
        self.compiles: list[tuple[str, int, int]] = []  # what was compiled or loaded, and from when to when
        self.tables: dict[int, list[TableUse]] = {}  # by the number of a "frame" label, once recording ends
        self._surveys: dict[int, Callable[[], list[TableUse]]] = {}

    def note_schedule(self, bound: Any) -> None:
        """Learn the labels of a `BoundSchedule` that is about to run."""
        if bound.label.number not in self.labels:
            self.labels.update({label.number: label for label in bound.labels()})
            self._surveys[bound.label.number] = bound.table_uses
            while len(self._surveys) > _WORLDS_HELD:
                bound.store.turn.lend(self._survey, next(iter(self._surveys)))

    def _survey(self, number: int) -> None:
        try:
            self.tables[number] = self._surveys.pop(number)()
        except BusyError:  # another thread is running that world now; the spans are worth more
            self.tables[number] = []

    def finish(self) -> None:
        for number in list(self._surveys):
            self._survey(number)


active: ContextVar[Recording | None] = ContextVar("ecsjobs_recording", default=None)


@contextlib.contextmanager
def recording(spans_per_worker: int) -> Iterator[Recording]:
    """Record the runs that this thread makes meanwhile."""
    started = Recording(spans_per_worker)

    def observe(name: str, start: int, end: int) -> None:
        if active.get() is started:
            started.compiles.append((name, start, end))

    token = active.set(started)
    linker.observers.append(observe)
    try:
        with observing(started):
            yield started
    finally:
        linker.observers.remove(observe)
        active.reset(token)
        started.finish()
