"""Turns one phase of a plan into a graph of jobs, and the sync point that ends it."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from ecsjobs.jobs.graph import Job, build_graph
from ecsjobs.native.structs import address_of
from ecsjobs.params.journal import Journal
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.job_builder import JobBuilder
from ecsjobs.runtime.merged_loops import MergedLoops
from ecsjobs.runtime.recording import Label
from ecsjobs.runtime.sync_points import BoundSyncPoint, synchronize
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.events.delivery import deliver, delivery_of
from ecsjobs.systems.system import System


class BoundPhase:
    def __init__(
        self,
        plan: Plan,
        number: int,
        runs: Sequence[Sequence[BoundSystem]],
        gates: Mapping[System, Any],
        merged_loops: Mapping[System, MergedLoops] | None,
        workers: int,
    ) -> None:
        self._plan, self._number = plan, number
        self.systems = [bound for run in runs for bound in run]
        self.labels: list[Label] = []
        self.builders: list[JobBuilder] = []
        self.in_python: dict[int, BoundSystem] = {}  # by job
        self._jobs: list[Job] = []
        self._counts: collections.Counter[tuple[str, tuple[str, ...]]] = collections.Counter()
        self._edges: set[tuple[int, int]] = set()
        self._first: dict[System, int] = {}  # the jobs with which a system starts and ends
        self._last: dict[System, int] = {}
        self._unsent: dict[Layout, list[Journal]] = {}
        self._delivered: dict[Layout, int] = {}
        for run in runs:
            self._add_run(run, gates[run[0].system], merged_loops)
        self._edges |= {(self._last[edge.earlier], self._first[edge.later]) for edge in plan.edges[number]}
        self._edges |= set(itertools.pairwise(self.in_python))
        edges = sorted(edge for edge in self._edges if edge[0] != edge[1])
        for earlier, later in edges:
            self.labels[later].predecessors.append(self.labels[earlier].number)
        self.graph = build_graph(self._jobs, edges, workers)
        playback, sync = Label("playback", plan, number), Label("sync", plan, number)
        self.labels += playback, sync
        self.commands = [bound.setup.commands for bound in self.systems if bound.setup.commands]
        unsent = [journal.native for journals in self._unsent.values() for journal in journals]
        self.sync_point = BoundSyncPoint(
            unsent, [each.native for each in self.commands], playback.number, workers
        )
        self.native = frames.PhaseRecord(graph=self.graph, versions=len(self._last) + 1, label=sync.number)
        self.native.link(sync_point=self.sync_point.native, playback_label=playback.number)
        self.address = address_of(self.native)
        if unsent or self.commands:
            self.native.synchronize = synchronize.address

    def _add(self, kind: str, systems: Sequence[BoundSystem], after: Sequence[int], **fields: Any) -> int:
        """Add a job that waits for those in `after`, and return its number."""
        names = tuple(bound.system.name for bound in systems)
        spreads = fields.get("staged") and not fields.get("serial")
        label = Label(kind, self._plan, self._number, names, python=not fields["run"], serial=not spreads)
        self._counts[kind, names] += 1
        label.ordinal = self._counts[kind, names]
        self._edges.update((earlier, len(self._jobs)) for earlier in after)
        self._jobs.append(Job(label=label.number, **fields))
        self.labels.append(label)
        return len(self._jobs) - 1

    def _add_run(
        self, run: Sequence[BoundSystem], gate: Any, merged_loops: Mapping[System, MergedLoops] | None
    ) -> None:
        """Add the jobs of one system, or of several fused ones."""
        first = run[0]
        system, after = first.system, self._deliveries(first)
        start = len(self._jobs)
        for preparing_job in first.setup.preparing_jobs:
            after = [self._add(systems=run, after=after, gate=gate, staged=1, **vars(preparing_job))]
        if first.kernel is None:
            job = self._add("systems", run, after, run=0, gate=gate)
            self.in_python[job] = first
        else:
            builder = JobBuilder(run, merged_loops[system] if merged_loops is not None else MergedLoops())
            serial = bool(system.serial_reason) or system.kind == "job"
            fields = {"run": builder.function, "staged": 1, "serial": serial}
            job = self._add("systems", run, after, context=builder.native, gate=gate, **fields)
            self.builders.append(builder)
        for finishing_job in first.setup.finishing_jobs:
            job = self._add(systems=run, after=[job], gate=gate, staged=1, **vars(finishing_job))
        for bound in run:
            self._first[bound.system], self._last[bound.system] = start, job
            for layout, journal in bound.setup.events.items():
                self._unsent.setdefault(layout, []).append(journal)

    def _deliveries(self, bound: BoundSystem) -> list[int]:
        """The jobs that bring a receiver its events. Earlier receivers are done: they precede the senders."""
        received = [term.named()[0] for term in bound.system.terms if term.receives_events]
        for layout in received:
            if journals := self._unsent.pop(layout, None):
                senders = [self._last[journal.system] for journal in journals]
                delivery = delivery_of([journal.native for journal in journals])
                self._delivered[layout] = self._add(
                    "deliver", [bound], senders, run=deliver.address, staged=1, context=delivery
                )
        return [self._delivered[layout] for layout in received if layout in self._delivered]
