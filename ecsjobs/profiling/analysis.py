"""Works out a trace's spans, timings and summary from what was recorded."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ecsjobs.profiling.capture import Capture, name_of
from ecsjobs.profiling.profile import profile
from ecsjobs.profiling.summary import Summary, summarize
from ecsjobs.profiling.timings import Timings, sort_out
from ecsjobs.runtime.recording import Label


@dataclass(frozen=True, slots=True)
class Span:
    """One stretch of work by one worker. Times are those of `time.perf_counter_ns`."""

    frame: int  # from 0, across all the runs recorded
    worker: int  # 0 is the caller
    systems: tuple[str, ...]  # several when fused, none for a sync point or a delivery of events
    entities: int
    start_ns: int
    end_ns: int
    kind: str  # "systems", "sync" or "playback"; or that of a job that goes with a system, such as "grid"
    name: str
    commands: int  # that a sync point applied


class Analysis:
    """Each part is worked out when it is first needed."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture

    @cached_property
    def spans(self) -> list[Span]:
        return [span for _, span in self.labelled_spans() if span.kind != "frame"]

    def labelled_spans(self) -> Iterator[tuple[Label, Span]]:
        """Whole frames too, whose `entities` are those alive at the end."""
        labels = self.capture.labels
        names = {number: name_of(label) for number, label in labels.items()}
        rows = self.capture.rows[["label", "frame", "worker", "items", "start", "end"]]
        for number, frame, worker, items, start, end in rows.tolist():
            label, kind = labels[number], labels[number].kind
            systems = () if kind == "deliver" else label.systems
            entities, commands = items * (kind in ("systems", "frame")), items * (kind == "sync")
            yield label, Span(frame, worker, systems, entities, start, end, kind, names[number], commands)

    @cached_property
    def timings(self) -> list[Timings]:
        """The schedule that took longest comes first, and of its worker counts the highest."""
        found = list(sort_out(self.capture))
        spent: dict[object, int] = collections.defaultdict(int)
        for timings in found:
            spent[timings.plan] += int(timings.frame_ns.sum())
        return sorted(found, key=lambda timings: (-spent[timings.plan], -timings.workers))

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.capture, [profile(timings) for timings in self.timings])
