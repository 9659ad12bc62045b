"""`record`, and the trace that it fills."""

from __future__ import annotations

import contextlib
import html
import os
from collections.abc import Iterator
from pathlib import Path

from ecsjobs.profiling import chrome, report
from ecsjobs.profiling.analysis import Analysis, Span
from ecsjobs.profiling.capture import Capture
from ecsjobs.profiling.summary import Summary
from ecsjobs.runtime.recording import Recording, recording
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import BusyError, LimitError

SPANS_PER_WORKER, MOST_SPANS_PER_WORKER = 250_000, 10**9
_NOTEBOOK_SPANS = 20_000  # fewer, since a notebook stores its outputs in its file


class Trace:
    """What `record` has recorded. It can be read between runs as well as afterwards."""

    def __init__(self, source: Recording) -> None:
        self._source: Recording | Analysis = source

    def _analysis(self) -> Analysis:
        if isinstance(source := self._source, Analysis):
            return source
        if not source.writing.acquire(False):
            raise BusyError("A trace cannot be read during a frame that it records. Read it after `run`.")
        try:
            return Analysis(Capture.of(source))
        finally:
            source.writing.release()

    def _close(self, source: Recording) -> None:
        with source.writing:
            self._source = Analysis(Capture.of(source))

    @property
    def spans(self) -> list[Span]:
        """In order of their starts."""
        return self._analysis().spans

    def summary(self) -> Summary:
        """Where the time went, what more workers would give, and what to change."""
        return self._analysis().summary

    def save(self, path: str | os.PathLike[str], title: str | None = None) -> None:
        """Write Chrome's trace format to a `.json` path, or one self-contained report to an `.html` path."""
        target = checked_path(path)
        write = chrome.document if target.suffix.lower() == ".json" else report.page
        target.write_text(write(self._analysis(), title or target.stem), encoding="utf-8")

    def __str__(self) -> str:
        return str(self.summary())

    def __repr__(self) -> str:
        if isinstance(self._source, Recording):
            return "<Trace, recording>"
        return f"<Trace of {len(self._source.capture.whole_frames()):,} frames>"

    def _repr_html_(self) -> str:
        page = html.escape(report.page(self._analysis(), "Trace", _NOTEBOOK_SPANS))
        style = "width:100%;height:800px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


def checked_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in (".json", ".html"):
        raise ValueError(
            f"A trace is saved as `.html` (a report) or `.json` (for Perfetto), not as `{path}`."
        )
    return Path(path)


@contextlib.contextmanager
def record(spans_per_worker: int = SPANS_PER_WORKER) -> Iterator[Trace]:
    """Record the runs that this thread makes inside the `with` block.

    A span takes 64 bytes. Those past `spans_per_worker` are counted and dropped.
    """
    if whole_number("spans_per_worker", spans_per_worker, 1) > MOST_SPANS_PER_WORKER:
        raise LimitError(
            f"`spans_per_worker` is at most {MOST_SPANS_PER_WORKER:,}, not {spans_per_worker:,}."
        )
    with contextlib.ExitStack() as afterwards, recording(int(spans_per_worker)) as source:
        trace = Trace(source)
        afterwards.callback(trace._close, source)
        yield trace
