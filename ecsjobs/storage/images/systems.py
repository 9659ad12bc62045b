"""What a world remembers of systems and of groups, as plain data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

from ecsjobs.storage.files.checks import require, whole
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import StorageImage
from ecsjobs.storage.memories import GroupState
from ecsjobs.storage.store import Store


@dataclass
class SystemsImage(StorageImage):
    systems: dict[str, tuple[int, int]]  # runs, and the version last seen
    groups: dict[str, dict[str, float]]

    @classmethod
    def capture(cls, store: Store) -> Self:
        systems = {name: (state.runs, state.seen) for name, state in store.system_states.items()}
        groups = {
            name: {field: getattr(state, field) for field in GroupState.__annotations__}
            for name, state in store.group_states.items()
        }
        return cls(systems, groups)

    def restore(self, store: Store) -> None:
        for name, (runs, seen) in self.systems.items():
            store.system_state(name).link(runs=runs, seen=seen)
        for name, held in self.groups.items():
            store.group_state(name).link(**held)

    def write(self, file: Output) -> dict[str, Any]:
        systems = {name: {"runs": runs, "seen": seen} for name, (runs, seen) in self.systems.items()}
        return {"systems": systems, "groups": self.groups}

    @classmethod
    def read(cls, file: Input) -> Self:
        systems, groups, clock = (file.manifest[key] for key in ("systems", "groups", "clock"))
        for name, value in (item for group in groups.values() for item in group.items()):
            if name in ("turns", "steps", "was_in_member"):
                whole(value)
            require(name in GroupState.__annotations__, f"a group has a `{name}`")
            require(math.isfinite(value), f"a group's `{name}` is {value}")
        return cls(
            {name: (whole(s["runs"]), whole(s["seen"], -1, clock)) for name, s in systems.items()}, groups
        )
