"""A recording's spans, copied out of the workers' buffers into one array."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ecsjobs.jobs.spans import SPAN
from ecsjobs.runtime.recording import Label, Recording, TableUse

ROW = np.dtype([*SPAN.descr, ("worker", np.int64)])


@dataclass(frozen=True)
class Capture:
    rows: np.ndarray  # by start, and a frame before what it holds
    labels: dict[int, Label]  # each "frame" label is followed by its jobs' and sync points', in plan order
    tables: dict[int, list[TableUse]]
    compiles: list[tuple[str, int, int]]
    lost: dict[int, int]  # by worker
    unrecorded_runs: int

    @classmethod
    def of(cls, recording: Recording) -> Capture:
        parts = [np.zeros(0, ROW)]
        for worker, spans in recording.buffers.by_worker().items():
            parts.append(part := np.full(len(spans), worker, ROW))
            part[list(SPAN.names or ())] = spans
        rows, lost = np.concatenate(parts), recording.buffers.lost
        return cls(
            rows[np.lexsort((-rows["end"], rows["start"]))],
            dict(recording.labels),
            dict(recording.tables),
            list(recording.compiles),
            {int(worker): int(lost[worker]) for worker in np.flatnonzero(lost)},
            recording.unrecorded_runs,
        )

    def is_kind(self, rows: np.ndarray, kind: str) -> np.ndarray:
        return np.isin(rows["label"], [label.number for label in self.labels.values() if label.kind == kind])

    def whole_frames(self) -> np.ndarray:
        """The frames that ended before any worker's buffer filled."""
        frames = self.rows[self.is_kind(self.rows, "frame")]
        for worker in self.lost:
            frames = frames[frames["end"] <= self.rows["end"][self.rows["worker"] == worker].max(initial=0)]
        return frames

    def compiling(self) -> list[list[int]]:
        """When anything was being compiled or loaded, as disjoint intervals: one module can need another."""
        merged: list[list[int]] = []
        for start, end in sorted(times for _, *times in self.compiles):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return merged

    def without_compiling(self, rows: np.ndarray) -> np.ndarray:
        """The rows by a clock that stands still during compiles."""
        rows, (starts, ends) = rows.copy(), np.array([[0, 0], *self.compiling()]).T
        spent = np.cumsum(ends - starts)
        for moment in ("start", "end"):
            latest = np.searchsorted(starts, rows[moment], "right") - 1
            rows[moment] -= spent[latest] - np.maximum(ends[latest] - rows[moment], 0)
        return rows


def name_of(label: Label) -> str:
    if label.kind == "sync":
        return label.plan.sync_name(label.phase)
    if label.kind == "worlds":
        return "(from world to world)"
    if label.kind == "playback":
        return f"{label.plan.sync_name(label.phase)} (playback)"
    names, ordinal = " + ".join(label.systems), f" {label.ordinal}" * (label.ordinal > 1)
    return names if label.kind == "systems" else f"{names} ({label.kind}{ordinal})"
