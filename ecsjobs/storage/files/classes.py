"""How a file describes the classes of its world, and how `load` finds them among the user's."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ecsjobs.schema.builtin import CHILD_OF, EPISODE, PREFAB, TIME
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout, declared_layouts, find_layout, layout_of
from ecsjobs.schema.redeclaring import version_mismatch
from ecsjobs.schema.states import can_be_state, state_layout

# What a world has of a class: values; only a place in some order, or a receiver; or nothing that matters.
VALUES, TRACES, NOTHING = "values", "traces", "nothing"
Description = dict[str, Any]

_BUILT_IN = (TIME, PREFAB, CHILD_OF, EPISODE)
_OPTIONS = ("role", "storage", "cleanup", "enableable", "many", "on_despawn", "acyclic")
_UNLESS_SAID = {"symmetric": False}  # earlier releases did not write it
# From the surest sign that two classes are the same, to the weakest.
_LIKENESSES = (
    ("module", "qualname", "key"),
    ("module", "qualname"),
    ("qualname", "options", "fields"),
    ("qualname",),
    ("name",),
)


class Mismatch(EcsError):
    """The file is sound, but the caller's classes or options do not fit it."""


def default_of(layout: Layout, field: Field) -> np.ndarray:
    return field.one(getattr(layout.cls, field.name))


def holdings(held: Iterable[tuple[Layout, Any, Any]]) -> dict[Layout, str]:
    """The most that a world has of each class, given each `StorageImage.holdings`."""
    found: dict[Layout, str] = {}
    for layout, values, traces in held:
        if values or found.get(layout) == VALUES:
            found[layout] = VALUES
        else:
            found[layout] = TRACES if traces else found.get(layout, NOTHING)
    return found


def refuse_two_versions(held: dict[Layout, str]) -> None:
    """`load` is given one class of each name, so it could not read such a file."""
    needed = [layout for layout, holding in held.items() if holding != NOTHING]
    for layout in needed:
        if problem := version_mismatch(layout, needed):
            raise EcsError(
                f"Cannot save a world that has had two classes named {layout}. {problem} To keep these "
                f"entities, `remove` the old {layout} from them, and `merge` this world into a new one."
            )


def describe(layout: Layout) -> Description:
    fields, options = layout.fields.items(), {name: getattr(layout.declaration, name) for name in _OPTIONS}
    return {
        "name": layout.name,
        "module": "ecsjobs" if layout in _BUILT_IN else layout.cls.__module__,
        "qualname": layout.cls.__qualname__,
        "key": f"{layout.key:x}",
        "options": options | ({"symmetric": True} if layout.declaration.symmetric else {}),
        "fields": {name: str(dataclasses.replace(field.type, enum=None)) for name, field in fields},
        "enums": {
            name: {label: int(member) for label, member in field.type.enum.__members__.items()}
            for name, field in fields
            if field.type.enum
        },
    }


def listed_classes(types: Any) -> list[type]:
    if isinstance(types, type | str) or not isinstance(types, Iterable):
        raise DeclarationError(f"`types` is a list of classes, as in `[Position]`, not {types!r:.80}.")
    listed = list(types)
    for cls in listed:
        if not isinstance(cls, type):
            raise DeclarationError(f"`types` lists classes, not {cls!r:.80}.")
        _layouts_for(cls)
    return listed


def _layouts_for(cls: type) -> list[Layout]:
    """An enum may be a state, and an object component as well."""
    if can_be_state(cls):
        return [*filter(None, [find_layout(cls)]), state_layout(cls)]
    return [layout_of(cls)]


def resolve(saved: list[Description], listed: list[type]) -> dict[int, Layout]:
    """The layout for each saved class, by number. One that does not matter may be left out."""
    found: dict[int, Layout] = {}
    layouts = dict.fromkeys(layout for cls in listed for layout in _layouts_for(cls))
    offered = [layout for layout in layouts if layout not in _BUILT_IN]
    _pair(saved, found, _BUILT_IN, ("module", "qualname"), lambda described: True)
    # An older or newer version of a class, of which the world had nothing, must not take its place.
    needed = {(d["module"], d["qualname"]) for d in saved if d["holds"] != NOTHING}
    idle = [d for d in saved if d["holds"] == NOTHING and (d["module"], d["qualname"]) in needed]
    passed_over = [d for d in saved if d["module"] == "ecsjobs" or (d["module"] == "__main__" and d in idle)]
    for likeness in _LIKENESSES:
        _pair(saved, found, offered, likeness, lambda d: d not in passed_over)
    if len(found) < len(saved):
        _pair(saved, found, declared_layouts(), ("module", "qualname"), lambda d: d["holds"] == TRACES)
    if missing := [d for number, d in enumerate(saved) if number not in found and d["holds"] != NOTHING]:
        raise Mismatch(_missing(missing, [layout for layout in offered if layout not in found.values()]))
    for number, layout in found.items():
        _compare(saved[number], describe(layout))
    return found


def _pair(
    saved: list[Description],
    found: dict[int, Layout],
    layouts: Iterable[Layout],
    likeness: tuple[str, ...],
    eligible: Callable[[Description], bool],
) -> None:
    """Pair off the classes that are alike, where that leaves no choice."""
    alike: dict[str, tuple[list[int], list[Layout]]] = collections.defaultdict(lambda: ([], []))
    for number, described in enumerate(saved):
        if number not in found and eligible(described):
            alike[repr([described[part] for part in likeness])][0].append(number)
    for layout in set(layouts) - set(found.values()):
        described = describe(layout)
        alike[repr([described[part] for part in likeness])][1].append(layout)
    for numbers, candidates in alike.values():
        if len(numbers) == len(candidates) == 1:
            found[numbers[0]] = candidates[0]


def _missing(missing: list[Description], spare: list[Layout]) -> str:
    for described in missing:
        if twins := [layout.cls for layout in spare if layout.name == described["name"]]:
            return (
                f"its {described['name']} was saved from {described['module']}.{described['qualname']}, and "
                f"cannot be told among classes of that name ({', '.join(map(repr, twins))} in `types`). "
                "List just the one that was saved, or keep each in the module it was saved from."
            )
    names = ", ".join(f"{described['name']} (from {described['module']})" for described in missing)
    return f"its world uses {names}. Add {'it' if len(missing) == 1 else 'them'} to `types`."


def _compare(saved: Description, now: Description) -> None:
    name, fix = now["name"], "Load it with the class as it was, and copy the values over."
    for option, value in (_UNLESS_SAID | now["options"]).items():
        if (before := (_UNLESS_SAID | saved["options"])[option]) != value:
            raise Mismatch(f"{name} was saved with {option}={before!r}, not {value!r}. {fix}")
    for field, kind in saved["fields"].items():
        if field not in now["fields"]:
            raise Mismatch(f"it holds {name}.{field}, a field that {name} no longer has. {fix}")
        if kind != now["fields"][field]:
            raise Mismatch(f"{name}.{field} was saved as {kind}, but is now {now['fields'][field]}. {fix}")
        if field in now["enums"] and field not in saved["enums"]:
            raise Mismatch(f"{name}.{field} was saved as {kind}, but is now an enum. {fix}")
        for label, value in saved["enums"].get(field, {}).items():
            if now["enums"].get(field, {}).get(label) != value:
                raise Mismatch(f"{name}.{field} was saved as an enum with {label} = {value}. {fix}")
