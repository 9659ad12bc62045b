"""`Plan`: a schedule's order, graph and stages."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import networkx as nx

from ecsjobs.planning.conflicts import Edge, reduced_edges
from ecsjobs.planning.fusion import fusion_groups
from ecsjobs.planning.items import Group, Sync
from ecsjobs.planning.ordering import arrange, constraints, enclosing_groups
from ecsjobs.systems.system import System


@dataclass(frozen=True)
class Stage:
    """Systems that are free of conflicts with each other, and whether a sync point follows them."""

    systems: tuple[str, ...]
    sync: bool


class Plan:
    """What the runtime follows. Users get a `PlanView` of it."""

    def __init__(self, items: Sequence[System | Sync | Group]) -> None:
        self.groups = enclosing_groups(items)
        self.asked = constraints(list(self.groups))
        self.frame = arrange(items, self.asked)
        self.phases = list(self.frame.phases())
        self.systems = {system.name: system for phase in self.phases for system in phase.systems}
        self.edges: list[list[Edge]] = [reduced_edges(phase.systems, self.asked) for phase in self.phases]
        self.fused = [fusion_groups(phase.systems, self.groups) for phase in self.phases]

    def sync_name(self, phase: int) -> str:
        """The node of the sync point that ends a phase."""
        name = f"sync {phase + 1}"
        while name in self.systems:
            name += "'"
        return name

    @cached_property
    def graph(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        for number, (phase, edges) in enumerate(zip(self.phases, self.edges, strict=True)):
            names, point = [system.name for system in phase.systems], self.sync_name(number)
            graph.add_nodes_from((system.name, {"kind": system.kind}) for system in phase.systems)
            graph.add_edges_from((e.earlier.name, e.later.name, {"reason": e.reason}) for e in edges)
            graph.add_node(point, kind="sync", reason=phase.sync_reason)
            for name in names:
                if number and not graph.in_degree(name):
                    before = self.phases[number - 1].sync_reason
                    graph.add_edge(self.sync_name(number - 1), name, reason=f"a sync point: {before}")
                if not graph.out_degree(name):
                    graph.add_edge(name, point, reason=f"a sync point: {phase.sync_reason}")
        return graph

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        order = {name: place for place, name in enumerate(self.systems)}
        generations = list(nx.topological_generations(self.graph))
        return tuple(
            Stage(tuple(sorted(names, key=order.__getitem__)), sync=following[0] not in order)
            for names, following in zip(generations, generations[1:], strict=False)  # noqa: RUF007
            if names[0] in order
        )

    def explain(self) -> str:
        return "\n".join(self._lines()) or "An empty schedule."

    def _lines(self) -> Iterator[str]:
        phase = 0
        for number, stage in enumerate(self.stages, 1):
            yield f"Stage {number}: {', '.join(stage.systems)}"
            for name in stage.systems:
                yield from (f"  {line}" for line in self._remarks(self.systems[name]))
            if stage.sync:
                yield f"Sync point {phase + 1}: {self.phases[phase].sync_reason}"
                phase += 1
        for run in (run for runs in self.fused for run in runs if len(run) > 1):
            yield f"Fused into one pass over the rows: {', '.join(system.name for system in run)}"

    def _remarks(self, system: System) -> Iterator[str]:
        for earlier, _, reason in self.graph.in_edges(system.name, data="reason"):
            if earlier in self.systems:
                yield f"{system.name} waits for {earlier}: {reason}"
        if system.python:
            yield f"{system.name} runs on one worker, the calling thread: it has python=True"
        elif system.kind == "job":
            yield f"{system.name} runs on one worker: {system.serial_reason or 'it is a job'}"
        elif system.serial_reason:
            yield f"{system.name} runs on one worker: {system.serial_reason}"
        if groups := self.groups[system]:
            yield f"{system.name} is in {' in '.join(map(str, reversed(groups)))}"


class PlanView:
    """A schedule's plan. It prints as `schedule.explain()` does."""

    def __init__(self, plan: Plan, explain: Callable[[], str]) -> None:
        self._plan, self._explain = plan, explain

    @property
    def graph(self) -> nx.DiGraph:
        """Systems and sync points, transitively reduced. A node has a `kind`, an edge a `reason`."""
        return self._plan.graph

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The graph's topological generations. Only sync points are barriers."""
        return self._plan.stages

    def __repr__(self) -> str:
        return self._explain()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
