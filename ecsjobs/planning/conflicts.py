"""The edges within a phase: who must wait for whom, and why."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ecsjobs.planning.ordering import Constraints
from ecsjobs.schema.access import Access, Mode
from ecsjobs.systems.system import System


@dataclass(frozen=True)
class Edge:
    earlier: System
    later: System
    reason: str
    clashes: tuple[tuple[Access, Access], ...]  # the earlier's access, and the later's


def clashes(earlier: System, later: System) -> Iterator[tuple[Access, Access]]:
    return (
        (first, second) for first in earlier.accesses for second in later.accesses if first.conflicts(second)
    )


def _edge(earlier: System, later: System, asked: Constraints) -> Edge | None:
    found = tuple(clashes(earlier, later))
    reasons = [f"`{earlier.name}` {a.verb} {a.subject}, which `{later.name}` {b.verb}" for a, b in found]
    if (earlier, later) in asked:
        reasons.append(asked[earlier, later])
    if earlier.python and later.python:
        reasons.append("both run in Python, on the calling thread")
    return Edge(earlier, later, "; ".join(dict.fromkeys(reasons)), found) if reasons else None


def reduced_edges(systems: Sequence[System], asked: Constraints) -> list[Edge]:
    """Only the edges that no others imply. A set of systems is an integer's bits, tried latest first."""
    number = {system: place for place, system in enumerate(systems)}
    users: dict[Any, int] = collections.defaultdict(int)  # by (layout, switch, mode)
    required: dict[System, int] = collections.defaultdict(int)
    for earlier, later in asked:
        if earlier in number and later in number:
            required[later] |= 1 << number[earlier]
    ancestors: list[int] = []
    edges, in_python = [], 0
    for place, later in enumerate(systems):
        suspects, reached = required[later] | (in_python if later.python else 0), 0
        for access in later.accesses:
            for mode in Mode:
                if mode is not access.mode or mode is Mode.WRITE:
                    suspects |= users[access.layout, access.switch, mode]
        while suspects:
            latest = suspects.bit_length() - 1
            if edge := _edge(systems[latest], later, asked):
                edges.append(edge)
                reached |= ancestors[latest] | 1 << latest
            suspects &= ~(reached | 1 << latest)
        ancestors.append(reached)
        in_python |= later.python << place
        for access in later.accesses:
            users[access.layout, access.switch, access.mode] |= 1 << place
    return edges
