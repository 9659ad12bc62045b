"""Sorts a capture's spans by schedule and worker count, then by phase and job."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ecsjobs.planning.plan import Plan
from ecsjobs.profiling.capture import Capture
from ecsjobs.runtime.recording import Label, TableUse
from ecsjobs.runtime.sync_points import PIECES_A_WORKER
from ecsjobs.storage.commands.parallel.job import ROUNDS


@dataclass(frozen=True)
class SyncWork:
    """A sync point's work in all its runs, summed over the workers."""

    serial_ns: int
    shared_ns: int
    units: float  # that a round of what is shared can have, given workers for them


@dataclass(frozen=True)
class PhaseTimes:
    """A matrix has a row for each run of the phase, and a column for each job. Times are in ns."""

    jobs: list[Label]
    sync: Label
    work: np.ndarray  # summed over the workers
    elapsed: np.ndarray  # from its first start to its last end
    units: np.ndarray
    items: np.ndarray
    rounds: np.ndarray
    serial: np.ndarray  # the part of `work` that comes before, between and after its rounds
    applying: int  # elapsed in all, at the sync point
    sync_work: SyncWork
    waiting: float  # in all, for the mean worker, between its last job and the sync point
    commands: int


@dataclass(frozen=True)
class Timings:
    """The frames that one schedule ran with one set of options, on any worlds. Compiling is cut out."""

    plan: Plan
    workers: int
    labels: list[Label]
    frames: np.ndarray
    spans: np.ndarray  # here `label` is a place in `labels`, and `frame` one in `frames`
    phases: list[PhaseTimes]
    tables: list[TableUse]

    @property
    def frame_ns(self) -> np.ndarray:
        return self.frames["end"] - self.frames["start"]

    @cached_property
    def between_jobs_ns(self) -> float:
        """The time in a frame during which no worker has a span."""
        reached = np.maximum.accumulate(self.spans["end"])
        covered = reached - np.maximum(self.spans["start"], np.concatenate([[0], reached[:-1]]))
        return float(self.frame_ns.sum() - covered.sum()) / len(self.frames)


def sort_out(capture: Capture) -> Iterator[Timings]:
    frames = capture.whole_frames()
    if not len(frames):
        return
    spans = capture.rows[~capture.is_kind(capture.rows, "frame")]
    # By time, since a failed frame leaves spans under the next frame's number.
    spans["frame"] = np.searchsorted(frames["start"], spans["start"], "right") - 1
    spans = spans[(spans["frame"] >= 0) & (spans["end"] <= frames["end"][spans["frame"]])]

    bindings: dict[int, list[Label]] = {}
    places = {}
    for label in capture.labels.values():
        if label.kind == "frame":
            own = bindings[label.number] = []
        else:
            places[label.number] = len(own)
            own.append(label)
    spans["label"] = _looked_up(places, spans["label"])
    shapes: dict[Any, int] = {}
    first_alike = {
        number: shapes.setdefault(_shape(capture.labels[number].plan, labels), number)
        for number, labels in bindings.items()
    }
    keys = np.stack([_looked_up(first_alike, frames["label"]), frames["units"]], axis=1)
    for number, workers in np.unique(keys, axis=0).tolist():
        chosen = (keys == (number, workers)).all(axis=1)
        own_frames, own_spans = frames[chosen], spans[chosen[spans["frame"]]]
        own_spans["frame"] = (np.cumsum(chosen) - 1)[own_spans["frame"]]
        own_spans = capture.without_compiling(own_spans)
        yield Timings(
            capture.labels[number].plan,
            workers,
            bindings[number],
            capture.without_compiling(own_frames),
            own_spans,
            list(_phases(bindings[number], own_spans, workers)),
            capture.tables.get(int(own_frames["label"][-1]), []),
        )


def _shape(plan: Plan, labels: list[Label]) -> Any:
    return *plan.systems.values(), *((label.kind, label.systems, label.python) for label in labels)


def _looked_up(table: dict[int, int], keys: np.ndarray) -> np.ndarray:
    distinct, inverse = np.unique(keys, return_inverse=True)
    return np.array([table[key] for key in distinct.tolist()], np.int64)[inverse]


def _phases(labels: list[Label], spans: np.ndarray, most_workers: int) -> Iterator[PhaseTimes]:
    first, workers = 0, np.unique(spans["worker"])
    for place, label in enumerate(labels):
        if label.kind == "sync":  # which follows the phase's jobs, and its "playback"
            own = spans[(spans["label"] >= first) & (spans["label"] < place - 1)]
            own["label"] -= first
            own["worker"] = np.searchsorted(workers, own["worker"])
            playback, syncs = spans[spans["label"] == place - 1], spans[spans["label"] == place]
            work = _sync_work(playback, syncs, most_workers)
            np.minimum.at(syncs["start"], _turns(syncs, playback), playback["start"])
            yield _phase(labels[first : place - 1], label, own, syncs, work, len(workers))
            first = place + 1


def _turns(syncs: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each span, the run of the phase that it is part of."""
    return np.searchsorted(syncs["start"], spans["end"]).clip(max=len(syncs) - 1)


def _sync_work(playback: np.ndarray, syncs: np.ndarray, workers: int) -> SyncWork:
    lengths, rounds = playback["end"] - playback["start"], max(playback["rounds"].sum(), 1)
    shared = int((lengths - playback["serial"])[playback["units"] > 0].clip(min=0).sum())
    serial = int(lengths.sum() + (syncs["end"] - syncs["start"]).sum()) - shared
    units = float(playback["units"].sum() / rounds)
    if units > 0.75 * PIECES_A_WORKER * workers:  # the windows were full, and more workers get larger ones
        units = max(units, playback["units"].sum() / (ROUNDS * len(syncs)))
    return SyncWork(serial, shared, max(units, 1.0))


def _phase(
    jobs: list[Label], sync: Label, spans: np.ndarray, syncs: np.ndarray, sync_work: SyncWork, workers: int
) -> PhaseTimes:
    turn, lengths = _turns(syncs, spans), spans["end"] - spans["start"]

    def gathered(combine: np.ufunc, values: np.ndarray, initial: Any = 0) -> np.ndarray:
        matrix = np.zeros((len(syncs), len(jobs)), np.int64) + initial
        combine.at(matrix, (turn, spans["label"]), values)
        return matrix

    starts = gathered(np.minimum, spans["start"], syncs["start"][:, None])
    last_ends = np.repeat(starts.min(axis=1)[:, None], workers, axis=1)
    np.maximum.at(last_ends, (turn, spans["worker"]), spans["end"])
    return PhaseTimes(
        jobs,
        sync,
        work=gathered(np.add, lengths),
        elapsed=(gathered(np.maximum, spans["end"]) - starts).clip(min=0),
        units=gathered(np.add, spans["units"]),
        items=gathered(np.add, spans["items"]),
        rounds=gathered(np.add, spans["rounds"]),
        serial=gathered(np.add, np.minimum(spans["serial"], lengths)),
        applying=int((syncs["end"] - syncs["start"]).sum()),
        sync_work=sync_work,
        waiting=float((syncs["start"][:, None] - last_ends).sum()) / max(workers, 1),
        commands=int(syncs["items"].sum()),
    )
