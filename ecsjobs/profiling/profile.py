"""The figures of one schedule on one worker count. Times are nanoseconds a frame, unless named otherwise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ecsjobs.jobs.pool import available_cpus
from ecsjobs.profiling import caps, replay
from ecsjobs.profiling.advice import Advice, Adviser
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.replay import Model
from ecsjobs.profiling.timings import PhaseTimes, Timings
from ecsjobs.runtime.recording import Label

PREDICTED_WORKERS = (1, 2, 4, 8, 16, 32, 64)
_EXTRA_JOBS = {
    "copy": "copies what its Query reads",
    "grid": "builds its Grid",
    "cells": "builds its Cells",
    "sort": "sorts its Query",
    "worlds": "the batch's own work",
    "deliver": "delivers its events",
    "filter": "finds the entities that its fold may write",
    "fold": "combines and writes what it folded",
    "old cells": "copies the arrays that Python holds",
}


@dataclass(frozen=True)
class SystemTime:
    """A system, a fused group, or a job that goes with one, such as the build of its Grid."""

    name: str
    systems: tuple[str, ...]
    work_ns: float  # summed over the workers
    elapsed_ns: float
    entities: float
    ns_per_entity: float | None
    critical: bool
    note: str


@dataclass(frozen=True)
class SyncTime:
    name: str
    reason: str
    commands: float
    applying_ns: float
    waiting_ns: float  # the mean worker's, between its last job and the sync point


@dataclass(frozen=True)
class Profile:
    workers: int
    frames: int
    entities: int  # alive at the end
    frame_ns: dict[str, float]  # "mean", "p50", "p90", "p99" and "max"
    worker_use: list[float]  # the share of the frames' time that each spent in spans
    systems: list[SystemTime]  # in plan order
    syncs: list[SyncTime]
    critical_path: list[str]
    critical_ns: float
    predicted_ns: dict[int, float]  # by worker count
    advice: list[Advice]
    advice_workers: int  # the count for which stakes are predicted
    verdict: str  # what to say when there is no advice
    cap: str  # what holds the speed-up on many workers down, and how to lift it; or ""

    @property
    def predicted_speed_up(self) -> dict[int, float]:
        return {count: self.predicted_ns[1] / ns if ns else 1.0 for count, ns in self.predicted_ns.items()}


def profile(timings: Timings) -> Profile:
    frames, frame_ns, spans, phases = len(timings.frames), timings.frame_ns, timings.spans, timings.phases
    models = [Model.of(phase) for phase in phases]
    paths = [model.critical_path(phase) for model, phase in zip(models, phases, strict=True)]
    systems: list[SystemTime] = []
    steps = []
    for phase, path in zip(phases, paths, strict=True):
        systems += (rows := list(_system_times(phase, path, frames)))
        steps += [(row.name, row.elapsed_ns) for row in rows if row.critical]
        steps.append((name_of(phase.sync), phase.applying / frames))
    busy = np.bincount(spans["worker"], spans["end"] - spans["start"], timings.workers)
    p50, p90, p99, longest = np.percentile(frame_ns, [50, 90, 99, 100]).tolist()
    # On one worker every order takes as long, so the advice is then for all of the machine's CPUs.
    advice_workers = timings.workers if timings.workers > 1 else max(available_cpus(), 2)
    counts = sorted({*PREDICTED_WORKERS, timings.workers, advice_workers})
    predicted = {count: replay.frame_ns(timings, models, count) for count in counts}
    advice = Adviser(timings, models, paths, advice_workers, float(frame_ns.mean())).advice()
    cap = caps.sentence(timings, models, paths)
    return Profile(
        workers=timings.workers,
        frames=frames,
        entities=int(timings.frames["items"][-1]),
        frame_ns={"mean": float(frame_ns.mean()), "p50": p50, "p90": p90, "p99": p99, "max": longest},
        worker_use=(busy / max(frame_ns.sum(), 1)).tolist(),
        systems=systems,
        syncs=[_sync_time(phase, frames) for phase in phases],
        critical_path=[name for name, _ in steps],
        critical_ns=sum(ns for _, ns in steps),
        predicted_ns=predicted,
        advice=advice,
        advice_workers=advice_workers,
        verdict=_verdict(systems, cap),
        cap=cap,
    )


def _verdict(systems: list[SystemTime], cap: str) -> str:
    if not (total := sum(row.work_ns for row in systems)):
        return "No system had anything to do."
    top = max(systems, key=lambda row: row.work_ns)
    share = top.work_ns / total
    look = f"at `{top.name}`, with {share:.0%} of the work."
    return f"{cap} On few workers, look {look}" if cap else f"Nothing in the schedule stands out. Look {look}"


def _system_times(phase: PhaseTimes, path: list[int], frames: int) -> Iterator[SystemTime]:
    totals = (matrix.sum(axis=0).tolist() for matrix in (phase.work, phase.elapsed, phase.items))
    for place, (job, work, elapsed, items) in enumerate(zip(phase.jobs, *totals, strict=True)):
        entities = items if job.kind == "systems" else 0
        yield SystemTime(
            name_of(job),
            job.systems,
            work / frames,
            elapsed / frames,
            entities / frames,
            work / entities if entities else None,
            critical=place in path and elapsed > 0,
            note=_note(job),
        )


def _sync_time(phase: PhaseTimes, frames: int) -> SyncTime:
    reason = phase.sync.plan.phases[phase.sync.phase].sync_reason
    totals = phase.commands, phase.applying, phase.waiting
    return SyncTime(name_of(phase.sync), reason, *(total / frames for total in totals))


def _note(job: Label) -> str:
    system = job.plan.systems[job.systems[0]]
    if job.kind != "systems":
        return _EXTRA_JOBS[job.kind]
    if len(job.systems) > 1:
        return "fused; `fuse=False` times them apart"
    if job.python:
        return "one worker: Python"
    if system.kind == "job":
        return "one worker: a job"
    return f"one worker: {system.serial_reason}" if job.serial else ""
