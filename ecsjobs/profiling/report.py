"""The report: one HTML page that holds its styles, scripts and data, and asks the network for nothing."""

from __future__ import annotations

import html
import json
import string
from importlib import resources
from typing import Any

import numpy as np

from ecsjobs.profiling import figures
from ecsjobs.profiling.analysis import Analysis
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.timings import Timings

TIMELINE_SPANS = 400_000
_SCRIPTS = ("common.js", "timeline.js", "strip.js", "graph.js", "panels.js", "page.js")


def page(analysis: Analysis, title: str, most_spans: int = TIMELINE_SPANS) -> str:
    share = min(most_spans / max(sum(len(timings.spans) for timings in analysis.timings), 1), 1.0)
    views = [{**_timeline(timings, share), "graph": _graph(timings)} for timings in analysis.timings]
    return string.Template(_asset("report.html")).substitute(
        title=html.escape(title.encode(errors="replace").decode()),
        style=_asset("report.css"),
        figures=_embedded(figures.of(analysis.summary)),
        views=_embedded(views),
        script="\n".join(map(_asset, _SCRIPTS)),
    )


def _asset(name: str) -> str:
    return (resources.files("ecsjobs.profiling") / "assets" / name).read_text(encoding="utf-8")


def _embedded(data: Any) -> str:
    """JSON for a script element. `<` is escaped, so that no system's name can close the element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _timeline(timings: Timings, share: float) -> dict[str, Any]:
    """The spans of the first `share` of the frames. A span's start counts from the start of its frame."""
    frames = timings.frames[: max(int(len(timings.frames) * share), 1)]
    spans = timings.spans[timings.spans["frame"] < len(frames)]
    lanes = []
    for worker in range(int(spans["worker"].max(initial=0)) + 1):
        own = spans[spans["worker"] == worker]
        columns = {
            "counts": np.bincount(own["frame"], minlength=len(frames)),
            "label": own["label"],
            "start": own["start"] - frames["start"][own["frame"]],
            "length": own["end"] - own["start"],
            "items": own["items"],
        }
        lanes.append({name: column.tolist() for name, column in columns.items()})
    return {
        "labels": [
            {"name": name_of(label), "kind": label.kind, "systems": label.systems} for label in timings.labels
        ],
        "frames": {
            "number": frames["frame"].tolist(),
            "length": timings.frame_ns[: len(frames)].tolist(),
            "alive": frames["items"].tolist(),
        },
        "lanes": lanes,
    }


def _graph(timings: Timings) -> dict[str, Any]:
    plan, columns, phase = timings.plan, [], 0
    for number, stage in enumerate(plan.stages, 1):
        columns.append({"stage": number, "names": stage.systems})
        if stage.sync:
            columns.append({"stage": None, "names": (plan.sync_name(phase),)})
            phase += 1
    signatures = [[name, list(map(str, (*s.parameters, *s.filters)))] for name, s in plan.systems.items()]
    return {"columns": columns, "edges": list(plan.graph.edges(data="reason")), "signatures": signatures}
