"""Which consecutive systems can pass over each tile of rows together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ecsjobs.planning.ordering import Groups
from ecsjobs.schema.access import Access
from ecsjobs.systems.system import System


def can_fuse(system: System) -> bool:
    """Whether it visits whole tables, in any order, touching only its own entity."""
    return (
        system.kind == "system"
        and not system.python
        and system.serial_reason is None
        and all(parameter.term.fuses for parameter in system.parameters)
        and not any(layout.sparse for layout in system.selection.required)
    )


def fusion_groups(systems: Sequence[System], groups: Mapping[System, Groups]) -> list[list[System]]:
    """Split a phase into runs of fused systems. One that reads an earlier one's fold starts a new run."""
    runs: list[list[System]] = []
    shared: set[Access] = set()
    for system in systems:
        own = {access for access in system.accesses if access.layout.role != "component"}
        previous = runs[-1][-1] if runs else None
        if (
            previous is not None
            and can_fuse(previous)
            and can_fuse(system)
            and groups[previous] == groups[system]
            and not any(first.conflicts(second) for first in shared for second in own)
        ):
            runs[-1].append(system)
            shared |= own
        else:
            runs.append([system])
            shared = own
    return runs
