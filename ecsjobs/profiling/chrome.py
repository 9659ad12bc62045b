"""Chrome's trace format, which Perfetto and chrome://tracing open.

Each span is one `X` event. Frames and compiles, which are no spans, are `B` and `E` pairs.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ecsjobs.profiling import figures
from ecsjobs.profiling.analysis import Analysis
from ecsjobs.profiling.capture import Capture, name_of

Event = dict[str, Any]


def document(analysis: Analysis, title: str) -> str:
    events = list(_Events(analysis.capture).all(title))
    content = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": figures.of(analysis.summary)}
    return json.dumps(content, separators=(",", ":"))


class _Events:
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        starts = [*capture.rows["start"][:1].tolist(), *(start for _, start, _ in capture.compiles)]
        self.origin = min(starts, default=0)
        self.workers = int(capture.rows["worker"].max(initial=0)) + 1
        self.flows = 0

    def event(self, phase: str, name: str, lane: int, ns: int, **more: Any) -> Event:
        return {"ph": phase, "name": name, "pid": 1, "tid": lane + 1, "ts": (ns - self.origin) / 1000, **more}

    def all(self, title: str) -> Iterator[Event]:
        yield self.event("M", "process_name", 0, self.origin, args={"name": title})
        lanes = ["worker 0 (caller)", *(f"worker {number}" for number in range(1, self.workers)), "compiling"]
        for lane, name in enumerate(lanes):
            yield self.event("M", "thread_name", lane, self.origin, args={"name": name})
            yield self.event("M", "thread_sort_index", lane, self.origin, args={"sort_index": lane})
        yield from sorted([*self._compiles(), *self._spans()], key=lambda event: event["ts"])

    def _compiles(self) -> Iterator[Event]:
        for name, start, end in self.capture.compiles:
            yield self.event("B", f"compile {name}", self.workers, start, cat="compile")
            yield self.event("E", f"compile {name}", self.workers, end, cat="compile")

    def _spans(self) -> Iterator[Event]:
        labels = self.capture.labels
        names = {number: name_of(label) for number, label in labels.items()}
        latest: dict[int, tuple[int, int, int]] = {}  # by job, in this phase: (end, start, worker)
        rows = self.capture.rows[["label", "frame", "worker", "items", "start", "end"]]
        for number, frame, worker, items, start, end in rows.tolist():
            kind = labels[number].kind
            if kind == "frame":
                yield self.event("B", f"frame {frame}", worker, start, cat=kind)
                yield self.event("E", f"frame {frame}", worker, end, cat=kind)
                yield self.event("C", "entities", worker, end, args={"alive": items})
                latest.clear()
                continue
            count = {"systems": {"entities": items}, "sync": {"commands": items}}.get(kind, {})
            # A nanosecond short, or rounding `ts + dur` could carry a slice into the next and break nesting.
            length = max(end - start - 1, 0) / 1000
            yield self.event(
                "X", names[number], worker, start, dur=length, cat=kind, args={"frame": frame, **count}
            )
            if kind == "sync":
                awaited = {earlier for job in latest for earlier in labels[job].predecessors}
                causes = [span for job, span in latest.items() if job not in awaited]
                latest.clear()
            else:
                causes = [
                    latest[job]
                    for job in labels[number].predecessors
                    if job in latest and number not in latest
                ]
                latest[number] = max(latest.get(number, (0, 0, 0)), (end, start, worker))
            for cause_end, cause_start, cause_worker in causes:
                self.flows += 1
                flow = {"cat": "dependency", "id": self.flows}
                yield self.event("s", "waits for", cause_worker, (cause_start + cause_end) // 2, **flow)
                yield self.event("f", "waits for", worker, start + min(1, (end - start) // 2), bp="e", **flow)
