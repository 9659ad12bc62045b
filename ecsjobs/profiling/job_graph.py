"""The graph that the report draws: the jobs that were timed, which of them wait for which, and why.

It is the graph in which the summary finds its critical path. The plan's own has a node for each system, so it
lacks jobs such as a Grid's build, and splits fused systems, which have one time.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ecsjobs.planning.plan import Plan
from ecsjobs.profiling.replay import Model
from ecsjobs.profiling.timings import PhaseTimes, Timings
from ecsjobs.runtime.recording import Label


def of(timings: Timings) -> dict[str, Any]:
    """Jobs and sync points go by their places in `timings.labels`."""
    plan, places = timings.plan, {label: place for place, label in enumerate(timings.labels)}
    edges, opening = [], None
    for phase in timings.phases:
        for earlier, later, critical in _edges(phase, opening):
            ends = {"earlier": places[earlier], "later": places[later]}
            edges.append({**ends, "reason": _reason(earlier, later), "critical": critical})
        opening = phase.sync
    return {
        "edges": edges,
        "signatures": [
            [name, list(map(str, (*s.parameters, *s.filters)))] for name, s in plan.systems.items()
        ],
        "inside": [_conflicts(plan, label.systems, label.systems) for label in timings.labels],  # if fused
    }


def _edges(phase: PhaseTimes, opening: Label | None) -> Iterator[tuple[Label, Label, bool]]:
    """Each with whether it is on the critical path. `opening` is the sync point before the phase."""
    model, jobs = Model.of(phase), phase.jobs
    path = [opening, *(jobs[place] for place in model.critical_path(phase)), phase.sync]
    critical = set(itertools.pairwise(path))
    waiting = set(itertools.chain.from_iterable(model.successors))
    for place, job in enumerate(jobs):
        if opening and place not in waiting:
            yield opening, job, (opening, job) in critical
        following = [jobs[later] for later in model.successors[place]]
        if not following or job is path[-2]:  # only idle jobs can follow the path's last
            following.append(phase.sync)
        yield from ((job, later, (job, later) in critical) for later in following)


def _reason(earlier: Label, later: Label) -> str:
    if sync := next((label for label in (earlier, later) if label.kind == "sync"), None):
        return f"a sync point: {sync.plan.phases[sync.phase].sync_reason}"
    if earlier.kind == "worlds":
        return "a worker takes up a world before it runs its systems"
    if earlier.systems[0] == later.systems[0]:
        return f"both are steps of `{later.systems[0]}`, which run in order"
    conflicts = _conflicts(later.plan, earlier.systems, later.systems)
    return "; ".join(conflicts) or "both run in Python, on the calling thread"


def _conflicts(plan: Plan, earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    return [reason for name, _, reason in plan.graph.in_edges(later, data="reason") if name in earlier]
