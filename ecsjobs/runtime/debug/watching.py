"""Finds what changed an entity, by looking at it after every step."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from ecsjobs.runtime.debug.stepping import Step
from ecsjobs.schema.layout import layout_of
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads
from ecsjobs.world.display import Detail, entity_details
from ecsjobs.world.ids import one_id

ABSENT = Detail("absent", b"")


@dataclass(frozen=True)
class Change:
    """`before` and `after` are lines of `world.inspect`, or "absent"."""

    frame: int
    system: str
    sync: str | None
    before: str
    after: str

    def __str__(self) -> str:
        return f"{Step(self.frame, self.system, self.sync)}: {self.before} => {self.after}"


class Changes(list[Change]):
    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No change."


def watch(store: Store, steps: Generator[Step, None, None], entity: int, types: Iterable[type]) -> Changes:
    entity, layouts = one_id(entity), {layout_of(cls, "component", "relation") for cls in types}

    @reads("store")
    def look(store: Store) -> dict[Any, Detail]:
        state, seen = entity_details(store, entity)
        parts = {key: part for key, part in seen.items() if not layouts or key[0] in layouts}
        return {**parts, "state": Detail(state, b"")}

    found, before = Changes(), look(store)
    with contextlib.closing(steps):
        for step in steps:
            after = look(store)
            for key in before | after:
                old, new = before.get(key, ABSENT), after.get(key, ABSENT)
                if old != new:
                    found.append(Change(step.frame, step.system, step.sync, old.text, new.text))
            before = after
    return found
