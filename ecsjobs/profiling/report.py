"""The report: one HTML page that holds its styles, scripts and data, and asks the network for nothing."""

from __future__ import annotations

import html
import json
import string
from importlib import resources
from typing import Any

import numpy as np

from ecsjobs.profiling import figures, job_graph
from ecsjobs.profiling.analysis import Analysis
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.timings import Timings

TIMELINE_SPANS = 400_000
_SLOWEST_SHARE = 0.1  # of the timeline's spans, when not all fit
_SCRIPTS = ("common", "timeline", "gestures", "strip", "layout", "graph", "panels", "page")


def page(analysis: Analysis, title: str, most_spans: int = TIMELINE_SPANS) -> str:
    return string.Template(_asset("report.html")).substitute(
        {name: _embedded(part) for name, part in page_data(analysis, most_spans).items()},
        title=html.escape(title.encode(errors="replace").decode()),
        style=_asset("report.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )


def page_data(analysis: Analysis, most_spans: int = TIMELINE_SPANS) -> dict[str, Any]:
    """What the page's `showReport` takes: the summary's figures, and a view for each of its profiles."""
    share = min(most_spans / max(sum(len(timings.spans) for timings in analysis.timings), 1), 1.0)
    views = [{**_timeline(timings, share), "graph": job_graph.of(timings)} for timings in analysis.timings]
    return {"figures": figures.of(analysis.summary), "views": views}


def _asset(name: str) -> str:
    return (resources.files("ecsjobs.profiling") / "assets" / name).read_text(encoding="utf-8")


def _embedded(data: Any) -> str:
    """JSON for a script element. `<` is escaped, so that no system's name can close the element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _kept_frames(timings: Timings, share: float) -> np.ndarray:
    """A mask of the frames that hold `share` of the spans: the slowest, and then the first."""
    counts = np.bincount(timings.spans["frame"], minlength=len(timings.frames))
    room, slowest = round(share * len(timings.spans)), np.argsort(-timings.frame_ns, kind="stable")
    kept = np.zeros(len(counts), bool)
    kept[slowest[: max((counts[slowest].cumsum() <= _SLOWEST_SHARE * room).sum(), 1)]] = True
    return kept | (np.where(kept, 0, counts).cumsum() <= room - counts[kept].sum())


def _timeline(timings: Timings, share: float) -> dict[str, Any]:
    """A span's start counts from the start of its frame."""
    frames, kept = timings.frames, _kept_frames(timings, share)
    spans = timings.spans[kept[timings.spans["frame"]]]
    lanes = []
    for worker in range(timings.workers):
        own = spans[spans["worker"] == worker]
        columns = {
            "counts": np.bincount(own["frame"], minlength=len(frames))[kept],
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
            "number": frames["frame"][kept].tolist(),
            "length": timings.frame_ns[kept].tolist(),
            "alive": frames["items"][kept].tolist(),
            "unbroken": int(kept.cumprod().sum()),  # how many come before the first that is left out
        },
        "lanes": lanes,
    }
