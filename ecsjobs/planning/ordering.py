"""Puts a schedule's items in their final order, and cuts it into phases at the sync points."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from ecsjobs.planning.items import Group, Sync
from ecsjobs.schema.errors import ScheduleError, suggestion, warn
from ecsjobs.systems.system import System

LISTED_SYNC = "`sync` is listed here"

Groups = tuple[Group, ...]
Constraints = dict[tuple[System, System], str]  # (earlier, later), and who asked for it


@dataclass
class Phase:
    """The systems between two sync points."""

    systems: list[System] = field(default_factory=list)
    sync_reason: str = ""


@dataclass
class Loop:
    """What runs once a frame (with no groups), or once a step of the last of `groups`."""

    groups: Groups
    body: list[Phase | Loop] = field(default_factory=list)

    def phases(self) -> Iterator[Phase]:
        for part in self.body:
            yield from part.phases() if isinstance(part, Loop) else [part]


def enclosing_groups(items: Sequence[System | Sync | Group]) -> dict[System, Groups]:
    listed = list(_walk(items, (), into_steps=True))
    names = collections.Counter(item.name for item, _ in listed if isinstance(item, System))
    for system in (item for item, _ in listed if isinstance(item, System) and names[item.name] > 1):
        name = system.name
        raise ScheduleError(
            f"Two systems of this schedule are named `{name}`. Give one another name, as in "
            f'`ecs.{system.kind}({name if name.isidentifier() else "f"}, name="{name}_again")`.'
        )
    enclosing = {item: groups for item, groups in listed if isinstance(item, System)}
    for system, groups in enclosing.items():
        _check_states(system, groups)
    return enclosing


def _check_states(system: System, groups: Groups) -> None:
    """Warn of groups that ask for two members of a state at once, as `on_exit` in its own `during` does."""
    possible: dict[type, set[int]] = {}
    for group in groups:
        entered = [] if group.on_enter is None else [group.on_enter]
        others = [] if group.on_exit is None else [m for m in type(group.on_exit) if m != group.on_exit]
        for members in (group.during, entered, others):
            if len(states := set(map(type, members))) == 1:
                left = possible.setdefault(states.pop(), set(members))
                left.intersection_update(members)
    for state in (state for state, members in possible.items() if not members):
        warn(
            f"`{system.name}` will never run: it is in {' in '.join(map(str, reversed(groups)))}, and no "
            f"member of {state.__name__} suits all of that. List the groups side by side."
        )


def _walk(
    items: Sequence[System | Sync | Group], groups: Groups, into_steps: bool
) -> Iterator[tuple[System | Sync | Group, Groups]]:
    for item in items:
        if isinstance(item, Group) and (into_steps or item.step is None):
            yield from _walk(item.items, (*groups, item), into_steps)
        else:
            yield item, groups


def constraints(systems: Sequence[System]) -> Constraints:
    """The `before` and `after` pairs. An unlisted system is ignored, but an unlisted name may be a typo."""
    named, found = {system.name: system for system in systems}, {}
    for system in systems:
        for word, others in (("after", system.after), ("before", system.before)):
            for other in others:
                if isinstance(other, str) and other not in named:
                    raise ScheduleError(
                        f"`{system.name}` is to run {word} `{other}`, which this schedule does not list. "
                        + suggestion(other, named, "systems")
                    )
                if (listed := named.get(other if isinstance(other, str) else other.name)) is not None:
                    pair = (listed, system) if word == "after" else (system, listed)
                    found[pair] = f"`{system.name}` runs {word} `{listed.name}`"
    return found


def _sorted(level: list[tuple[System | Sync | Group, Groups]], asked: Constraints) -> list[int]:
    """The listed order, moving only a system with `before` or `after`. A stepped group moves whole."""
    place: dict[Any, int] = {}
    for number, (item, _) in enumerate(level):
        place |= dict.fromkeys(item.systems() if isinstance(item, Group) else [item], number)
    graph = nx.empty_graph(len(level), nx.DiGraph)
    for (earlier, later), reason in asked.items():
        if earlier in place and later in place and (earlier is later or place[earlier] != place[later]):
            moves_up = any(getattr(other, "name", other) == later.name for other in earlier.before)
            graph.add_edge(place[earlier], place[later], reason=reason, moves_up=moves_up)
    if not nx.is_directed_acyclic_graph(graph):
        cycle = nx.find_cycle(graph)
        reasons = [graph.edges[edge]["reason"] for edge in cycle]
        reasons += [
            f"{item} moves as a whole" for node, _ in cycle if isinstance(item := level[node][0], Group)
        ]
        raise ScheduleError(f"These form a cycle: {'; '.join(reasons)}. Remove one `after` or `before`.")
    # A system takes the rank of one that it must precede, if it asked to or if that one was itself moved up.
    rank = list(range(len(level)))
    for node in reversed(list(nx.topological_sort(graph))):
        for later_node, edge in graph[node].items():
            if edge["moves_up"] or rank[later_node] < later_node > node:
                rank[node] = min(rank[node], rank[later_node])
    return list(nx.lexicographical_topological_sort(graph, key=lambda node: (rank[node], node)))


def arrange(items: Sequence[System | Sync | Group], asked: Constraints, groups: Groups = ()) -> Loop:
    loop, level = Loop(groups), list(_walk(items, groups, into_steps=False))
    behind = collections.defaultdict(list)
    for earlier, later in asked:
        if earlier.gives_commands:
            behind[later].append(earlier)
    phase = Phase()

    def close(reason: str) -> None:
        nonlocal phase
        if phase.systems:
            phase.sync_reason = reason
            loop.body.append(phase)
            phase = Phase()

    for item, enclosing in (level[number] for number in _sorted(level, asked)):
        if isinstance(item, Sync):
            close(LISTED_SYNC)
        elif isinstance(item, Group):
            close(f"{item} starts")
            loop.body.append(arrange(item.items, asked, (*enclosing, item)))
        else:
            if item.runs_alone:
                close(f"`{item.name}` takes the World")
            for earlier in (earlier for earlier in behind[item] if earlier in phase.systems):
                close(f"{asked[earlier, item]}, and `{earlier.name}` has Commands")
            phase.systems.append(item)
            if item.runs_alone:
                close(f"`{item.name}` took the World")
    close(f"a step of {groups[-1]} ends" if groups else "the frame ends")
    return loop
