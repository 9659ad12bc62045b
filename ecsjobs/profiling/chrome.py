"""Chrome's trace format, which Perfetto and chrome://tracing open.

A span is one complete (`X`) event. A frame or a compile is a pair, begin (`B`) and end (`E`). An arrow is a
pair of flow events, `s` and `f`.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any

from ecsjobs.profiling import figures
from ecsjobs.profiling.analysis import Analysis, Span

Event = dict[str, Any]
Compile = tuple[str, int, int]  # a module's name, and when it began and ended
Maker = Callable[..., Event]  # takes an event's type, name, lane and time, and any other keys


def document(analysis: Analysis, title: str) -> str:
    rows, compiles = analysis.capture.rows, analysis.capture.compiles
    origin = min([*rows["start"][:1].tolist(), *(start for _, start, _ in compiles)], default=0)
    workers = int(rows["worker"].max(initial=0)) + 1

    def event(phase: str, name: str, lane: int, ns: int = origin, **more: Any) -> Event:
        return {"ph": phase, "name": name, "pid": 1, "tid": lane + 1, "ts": (ns - origin) / 1000, **more}

    events = [event("M", "process_name", 0, args={"name": title})]
    lanes = ["worker 0 (caller)", *(f"worker {number}" for number in range(1, workers))]
    apart = _without_overlaps(compiles)
    lanes += ["compiling"] * len(apart)
    for lane, name in enumerate(lanes):
        events.append(event("M", "thread_name", lane, args={"name": name}))
        events.append(event("M", "thread_sort_index", lane, args={"sort_index": lane}))
    for lane, own in enumerate(apart, workers):
        for name, start, end in own:
            events.append(event("B", f"compile {name}", lane, start, cat="compile"))
            events.append(event("E", f"compile {name}", lane, end, cat="compile"))
    events = sorted([*events, *_spans(analysis, event)], key=lambda each: each["ts"])
    content = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": figures.of(analysis.summary)}
    return json.dumps(content, separators=(",", ":"))


def _without_overlaps(compiles: list[Compile]) -> list[list[Compile]]:
    """Deals them into lanes, since several modules are compiled at once."""
    lanes: list[list[Compile]] = [[]]
    for each in sorted(compiles, key=lambda each: each[1]):
        if (free := next((lane for lane in lanes if not lane or lane[-1][2] <= each[1]), None)) is None:
            lanes.append(free := [])
        free.append(each)
    return lanes


def _spans(analysis: Analysis, event: Maker) -> Iterator[Event]:
    """The spans and frames, and an arrow to each job's first span from those that it waited for."""
    last: dict[int, Span] = {}  # by the label of each job so far in this phase: its span that ended last
    arrows = itertools.count(1)
    for label, span in analysis.labelled_spans():
        kind, worker, start, end = span.kind, span.worker, span.start_ns, span.end_ns
        if kind == "frame":
            yield event("B", f"frame {span.frame}", worker, start, cat=kind)
            yield event("E", f"frame {span.frame}", worker, end, cat=kind)
            yield event("C", "entities", worker, end, args={"alive": span.entities})
            last.clear()
            continue
        count = {"systems": {"entities": span.entities}, "sync": {"commands": span.commands}}.get(kind, {})
        # A nanosecond short, or rounding `ts + dur` could carry a slice into the next and break nesting.
        length = max(end - start - 1, 0) / 1000
        yield event("X", span.name, worker, start, dur=length, cat=kind, args={"frame": span.frame, **count})
        if kind in ("playback", "sync"):
            awaited = {earlier for job in last for earlier in analysis.capture.labels[job].predecessors}
            causes = [cause for job, cause in last.items() if job not in awaited]
            last.clear()
        else:
            causes = [last[job] for job in label.predecessors if job in last and label.number not in last]
            last[label.number] = max(span, last.get(label.number, span), key=lambda each: each.end_ns)
        for cause in causes:
            flow = {"cat": "dependency", "id": next(arrows)}
            yield event("s", "waits for", cause.worker, (cause.start_ns + cause.end_ns) // 2, **flow)
            yield event("f", "waits for", worker, start + min(1, (end - start) // 2), bp="e", **flow)
