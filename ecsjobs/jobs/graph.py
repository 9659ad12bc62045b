"""A graph of jobs, as the flat records that workers read.

A job is some number of units of work, behind one function:

    run(context, PREPARE, 0, 0) -> units              once its predecessors have ended
    run(context, worker, begin, end) -> items done    for disjoint ranges of units, on any workers
    run(context, FINISH, 0, 0) -> units of a further round, or 0

It returns a negative number to fail the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ecsjobs.native.structs import Atomic, Many, Padding, Struct, run_of

PREPARE, FINISH = -1, -2
UNMEASURED = -1.0


class WorkRange(Struct):
    """One worker's units, as `begin << 32 | end`. It takes from the front, and others steal from the back."""

    units: Atomic
    _apart: Padding


class Job(Struct):
    run: int  # 0 for a job that the caller runs in Python
    staged: int  # if 0, it is one unit, and is not called to prepare or finish
    context: int
    label: int  # what spans call it
    timed: int  # a trace times its rounds apart from what lies between them, however few units they have
    serial: int  # its units run on one worker, in order
    gate: Many[int]  # if set, the job is skipped while this holds 0
    predecessors: int
    successors: Many[int]
    successor_count: int
    ranges: Many[WorkRange]
    unit_cost: float  # nanoseconds, as last measured
    grain: int  # units in one task
    units: int
    _apart: Padding
    state: Atomic
    waiting: Atomic  # predecessors that have not ended
    remaining: Atomic  # units of this round
    busy: Atomic  # nanoseconds, on all workers
    _end: Padding


class ReadySlot(Struct):
    value: Atomic


class Graph(Struct):
    jobs: Many[Job]
    count: int
    width: int  # workers in this run, or 0 between runs
    position: int  # the job that the caller is at
    cost: float  # nanoseconds of native work in a run, as last measured
    spent: int  # on all workers
    waited: int  # by the caller
    alone: int  # what the last run on the caller alone took, or 0
    losses: int  # shared runs in a row that were no faster than that
    alone_until: int
    ready: Many[ReadySlot]  # job numbers plus one, in the order that they became ready
    _apart: Padding
    ready_count: Atomic
    left: Atomic  # jobs that have not ended
    failed: Atomic
    for_caller: Atomic  # a ready Python job's number plus one
    _end: Padding


def run_here(run: Callable[..., int], context: int) -> bool:
    """Run a job from Python, outside any graph. False if preparing or finishing a round failed."""
    units = run(context, PREPARE, 0, 0)
    while units >= 0:
        run(context, 0, 0, units)
        if (units := run(context, FINISH, 0, 0)) == 0:
            return True
    return False


def build_graph(jobs: Sequence[Job], edges: Iterable[tuple[int, int]], workers: int) -> Graph:
    """`jobs` are in an order that respects `edges`, and Python jobs lie on one path."""
    successors: list[list[int]] = [[] for _ in jobs]
    for earlier, later in edges:
        successors[earlier].append(later)
        jobs[later].predecessors += 1
    for job, following in zip(jobs, successors, strict=True):
        job.link(successors=np.array(following, np.int64), successor_count=len(following))
        job.link(ranges=(WorkRange * workers)(), unit_cost=UNMEASURED)
    return Graph(jobs=run_of(Job, jobs), count=len(jobs), ready=(ReadySlot * len(jobs))(), cost=UNMEASURED)
