"""Turns one phase of a plan into a graph of jobs, and the sync point that ends it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from ecsjobs.jobs.graph import Job, build_graph
from ecsjobs.native.structs import address_of, pointers_to
from ecsjobs.params.events import Delivery, deliver
from ecsjobs.params.journal import Journal
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.dispatch.job_builder import Merger, Route
from ecsjobs.runtime.recording import Label
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands.playback import play
from ecsjobs.systems.system import System


def _delivery(journals: Sequence[Journal]) -> Delivery:
    return Delivery(journals=pointers_to([journal.native for journal in journals]), count=len(journals))


class BoundPhase:
    def __init__(
        self,
        plan: Plan,
        number: int,
        runs: Sequence[Sequence[BoundSystem]],
        gates: Mapping[System, Any],
        mergers: Mapping[System, Merger] | None,
        workers: int,
    ) -> None:
        self._plan, self._number = plan, number
        self.labels: list[Label] = []
        self.routes: list[Route] = []
        self.in_python: dict[int, BoundSystem] = {}  # by job
        self._jobs: list[Job] = []
        self._edges: set[tuple[int, int]] = set()
        self._first: dict[System, int] = {}  # the jobs with which a system starts and ends
        self._last: dict[System, int] = {}
        self._unsent: dict[Layout, list[Journal]] = {}
        self._delivered: dict[Layout, int] = {}
        for run in runs:
            self._add_run(run, gates[run[0].system], mergers)
        self._edges |= {(self._last[edge.earlier], self._first[edge.later]) for edge in plan.edges[number]}
        self._edges |= set(itertools.pairwise(self.in_python))
        edges = sorted(edge for edge in self._edges if edge[0] != edge[1])
        for earlier, later in edges:
            self.labels[later].predecessors.append(self.labels[earlier].number)
        self.graph = build_graph(self._jobs, edges, workers)
        self.labels.append(Label("sync", plan, number))
        self.commands = [member.host.commands for run in runs for member in run if member.host.commands]
        self.native = frames.Phase(
            graph=self.graph, versions=len(self._last) + 1, label=self.labels[-1].number
        )
        self.address = address_of(self.native)
        if unsent := [journal for journals in self._unsent.values() for journal in journals]:
            self.native.link(
                delivery=_delivery(unsent), deliver=deliver.address, sync=frames.synchronize.address
            )
        if self.commands:
            self.native.link(journals=pointers_to([journal.native for journal in self.commands]))
            self.native.link(
                journal_count=len(self.commands), play=play.address, sync=frames.synchronize.address
            )

    def _add(self, kind: str, members: Sequence[BoundSystem], after: Sequence[int], **fields: Any) -> int:
        names = tuple(member.system.name for member in members)
        spreads = fields.get("staged") and not fields.get("serial")
        label = Label(kind, self._plan, self._number, names, python=not fields["run"], serial=not spreads)
        self._edges.update((earlier, len(self._jobs)) for earlier in after)
        self._jobs.append(Job(label=label.number, **fields))
        self.labels.append(label)
        return len(self._jobs) - 1

    def _add_run(
        self, run: Sequence[BoundSystem], gate: Any, mergers: Mapping[System, Merger] | None
    ) -> None:
        first = run[0]
        system, after = first.system, self._deliveries(first)
        start = len(self._jobs)
        for prelude in first.host.preludes:
            after = [
                self._add(
                    prelude.kind,
                    run,
                    after,
                    run=prelude.run,
                    context=prelude.context,
                    staged=prelude.staged,
                    gate=gate,
                )
            ]
        if first.kernel is None:
            job = self._add("systems", run, after, run=0, gate=gate)
            self.in_python[job] = first
        else:
            route = Route(run, mergers[system] if mergers is not None else Merger())
            serial = bool(system.serial_reason) or system.kind == "job"
            job = self._add(
                "systems",
                run,
                after,
                run=route.function,
                context=route.native,
                staged=1,
                serial=serial,
                gate=gate,
            )
            self.routes.append(route)
        for member in run:
            self._first[member.system], self._last[member.system] = start, job
            for layout, journal in member.host.events.items():
                self._unsent.setdefault(layout, []).append(journal)

    def _deliveries(self, member: BoundSystem) -> list[int]:
        """The jobs that bring a receiver its events. Earlier receivers are done: they precede the senders."""
        received = [term.named()[0] for term in member.system.terms if term.receives_events]
        for layout in received:
            if journals := self._unsent.pop(layout, None):
                senders = [self._last[journal.system] for journal in journals]
                self._delivered[layout] = self._add(
                    "deliver", [member], senders, run=deliver.address, context=_delivery(journals)
                )
        return [self._delivered[layout] for layout in received if layout in self._delivered]
