"""Finds who last changed each value of the selected entity or resource, by comparing its bytes.

After a step the culprit is known. After whole frames it is one of the systems that may write the value.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.explorer.reading import objects
from ecsjobs.explorer.reading.selection import Selected, holdings
from ecsjobs.explorer.reading.values import items_of
from ecsjobs.explorer.running.subjects import Subject
from ecsjobs.planning.plan import Plan
from ecsjobs.schema.access import Mode, Scope
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.states import StateLayout
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads

PAGE, _SCRIPT = "this page", "the script"
MOST_COMPARED_BYTES = 1 << 22  # of one array
# A layout, and a column, an object's attribute, a side of its links, or None for the component itself.
ValueKey = tuple[Layout, Any]


@dataclass(frozen=True)
class Cause:
    frames: tuple[int, int]  # the first and last in which it may have happened
    plans: tuple[Plan, ...]  # whose whole frames may have done it
    other: str | None  # a step, the script or the page; besides those, if there are any
    held: frozenset[Layout]  # the entity's table components, before or after
    has_commands: bool  # whether any were applied


def _values(store: Store, selected: Selected) -> dict[ValueKey, Any]:
    found: dict[ValueKey, Any] = {}
    for layout, columns, row in holdings(store, selected):
        found[layout, None] = layout.enableable and columns[-1].item(row)
        if layout.is_object:
            value = objects.held(store, layout, columns, row)
            found |= {(layout, name): objects.text(item) for name, item in objects.attributes(value).items()}
        for field in layout.fields.values():
            if (shape := field.type.shape) is Shape.SCALAR:
                value = columns[field.column].item(row)
                found[layout, field.name] = value if value == value else "nan"
            else:
                items = items_of(store, layout, field, columns, row)
                is_compared = shape is not Shape.NDARRAY or items.nbytes <= MOST_COMPARED_BYTES
                found[layout, field.name] = is_compared and items.tobytes()
    if isinstance(selected, int) and found:
        for layout, storage in store.relations.items():
            for side in (OUT, IN):
                links: np.ndarray = storage.links_of(selected, side)
                found[layout, side] = storage.ends[links].tobytes() + storage.data[links].tobytes()
    return found


class Watch:
    def __init__(self, subject: Subject, selected: Selected) -> None:
        self.subject, self.member, self.selected = subject, subject.member, selected
        self.since: int | None = None  # the first frame that it has followed
        self.unseen: dict[Plan, None] = {}  # those whose frames have been let pass
        self._values: dict[ValueKey, Any] | None = None
        self._causes: dict[ValueKey, Cause] = {}
        self._frame = self._version = self._played = 0  # as of the last comparison
        self._table = frozenset[Layout]()

    def before_frame(self, store: Store) -> None:
        self.compare(store, None)
        self.since = self._frame if self.since is None else self.since

    @reads("store")
    def compare(self, store: Store, who: str | Plan | None) -> None:
        """Put changes down to a step, a plan's frames or the page; or, given None, to what went unseen."""
        before, after = self._values, _values(store, self.selected)
        place = store.place(self.selected) if isinstance(self.selected, int) else None
        table = place[0].key[0] if place else frozenset()
        frame, version, played = store.frame, store.state.version, store.playback.native.played
        # Until it has followed a frame, one of an unknown plan may have been under way.
        if before is not None and after != before and (who is not None or self.since is not None):
            unseen = tuple(self.unseen) if who is None and version != self._version else ()
            plans, other = ((who,), None) if isinstance(who, Plan) else (unseen, who or _SCRIPT)
            frames = min(self._frame, frame), frame - (frame > self._frame)
            cause = Cause(frames, plans, other, table | self._table, played != self._played)
            for key, value in after.items():
                if before.get(key, b"" if key[0].role == "relation" else None) != value:
                    self._causes[key] = cause
        self._values, self._table = after, table
        self._frame, self._version, self._played = frame, version, played

    def describe(self, layout: Layout, name: Any) -> dict[str, Any] | None:
        """Who may have changed this last, with code in backticks; or None if nobody has."""
        if (cause := self._causes.get((layout, name))) is None:
            return None
        suspects = [each for plan in cause.plans for each in _suspects(plan, cause, layout, name)]
        suspects += filter(None, [cause.other])
        if cause.plans or cause.other not in (_SCRIPT, PAGE):
            if layout is TIME:
                suspects = ["the clock"]
            elif isinstance(layout, StateLayout) and name == "present":
                suspects = ["the frame's start"]
        if not suspects:  # a Python body may write through a handle of its own
            systems = (system for plan in cause.plans for system in plan.systems.values())
            suspects = [f"`{system.name}`" for system in systems if system.python] or ["the frame"]
        return {"by": list(dict.fromkeys(suspects)), "frames": cause.frames}


def _suspects(plan: Plan, cause: Cause, layout: Layout, name: Any) -> list[str]:
    def reaches(scope: Scope) -> bool:
        return all(each in cause.held or each.sparse for each in scope.present)

    systems = plan.systems.values()
    found = [
        f"`{system.name}`"
        for system in systems
        if system.runs_alone
        or any(
            access.layout is layout
            and (access.mode is Mode.WRITE or (layout.is_object and system.python))
            and access.switch == (name is None)
            and reaches(access.scope)
            for access in system.accesses
        )
    ]
    takes_commands = cause.has_commands and (layout.role != "resource" or isinstance(layout, StateLayout))
    if takes_commands and (givers := [system for system in systems if system.gives_commands]):
        found.append(f"a command of `{givers[0].name}`" if len(givers) == 1 else "a command")
    return found
