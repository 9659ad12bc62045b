"""What happens when a notebook cell that declares a class is run again.

If the fields and options are as before, the name gets the class that worlds and systems already know, with
the new methods and defaults. Otherwise it is a new version, and `version_mismatch` says so where two meet.
"""

from __future__ import annotations

import abc
import contextlib
import dataclasses
import inspect
import sys
import traceback
import types
from collections.abc import Container, Iterator
from typing import Any

from ecsjobs.schema.bytecode import instructions, reachable
from ecsjobs.schema.errors import warn
from ecsjobs.schema.fieldtypes import FieldType
from ecsjobs.schema.layout import DECLARATION, Declaration, Layout, alias

_versions: dict[str, list[Layout]] = {}  # by name, with the last declared last


def is_in_a_cell(cls: type) -> bool:
    """Whether a `class` statement at the top level of `__main__`, and in no loop, is being decorated."""
    if cls.__module__ != "__main__" or cls.__qualname__ != cls.__name__:
        return False
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    frame = next((frame for frame in frames if not frame.f_code.co_flags & inspect.CO_OPTIMIZED), None)
    if frame is None:
        return False
    bodies = (c for c in frame.f_code.co_consts if inspect.iscode(c) and c.co_name == cls.__name__)
    spans = ((body.co_firstlineno, max(line or 0 for *_, line in body.co_lines())) for body in bodies)
    if not any(first <= frame.f_lineno <= last for first, last in spans):
        return False
    if cls.__name__ not in _versions:  # which spares a script the reading of all its code
        return True
    steps = instructions(frame.f_code)
    current = sum(step.offset <= frame.f_lasti for step in steps) - 1
    return current not in reachable(steps, [current])


def _stored_as(kind: FieldType) -> tuple[Any, ...]:
    """An enum's cell may have been run again too, so it counts by its members."""
    members = kind.enum and {name: int(member) for name, member in kind.enum.__members__.items()}
    return dataclasses.replace(kind, enum=None), members


def _shape(cls: type, declaration: Declaration) -> tuple[Any, ...]:
    fields = [(name, _stored_as(kind)) for name, kind in declaration.field_types]
    is_object = declaration.storage == "object"
    attributes = is_object and [list(inspect.get_annotations(base)) for base in cls.__mro__]
    ancestry = [(base.__name__, vars(base).get("__slots__"), type(base).__name__) for base in cls.__mro__]
    return dataclasses.replace(declaration, field_types=()), fields, attributes, ancestry


def same_as(cls: type, declaration: Declaration) -> Layout | None:
    """The earlier class that this declaration repeats."""
    shape = _shape(cls, declaration)
    return next((c for c in _versions.get(cls.__name__, ()) if _shape(c.cls, c.declaration) == shape), None)


def note_latest(layout: Layout) -> None:
    layout.versions = _versions.setdefault(layout.name, [])
    layout.versions[:] = [*(other for other in layout.versions if other is not layout), layout]


def _cells(member: Any) -> Iterator[types.CellType]:
    if inspect.isfunction(member):
        yield from member.__closure__ or ()
    if callable(member) or isinstance(member, property | classmethod) or hasattr(member, "attrname"):
        for name in ("fget", "fset", "__func__", "__wrapped__", "func"):
            if inspect.isfunction(inner := getattr(member, name, None)):
                yield from _cells(inner)


def update(layout: Layout, new: type, declaration: Declaration) -> None:
    """Give the old class the body of the new one, which is then dropped."""
    old = layout.cls
    for field, (_, kind) in zip(layout.fields.values(), declaration.field_types, strict=True):
        object.__setattr__(field, "type", kind)
    layout.declaration = declaration
    setattr(new, DECLARATION, declaration)
    if layout.is_object and type(new) not in (type, abc.ABCMeta):
        layout.cls = new  # an enum's or pydantic's metaclass ties what it builds to one class
        return alias(new, layout)
    if old.__bases__ != new.__bases__:
        old.__bases__ = new.__bases__
    # What describes an instance's memory belongs to one class.
    own = (types.MemberDescriptorType, types.GetSetDescriptorType)
    for name in set(vars(old)) - set(vars(new)):
        if not isinstance(vars(old)[name], own):
            delattr(old, name)
    for name, member in vars(new).items():
        if not isinstance(member, own):
            setattr(old, name, member)
        for cell in _cells(member):  # as `super()` has
            with contextlib.suppress(ValueError):  # it is empty
                if cell.cell_contents is new:
                    cell.cell_contents = old


def _differences(old: Layout, new: Layout) -> Iterator[str]:
    for name in dict.fromkeys([*old.fields, *new.fields]):
        if name not in old.fields or name not in new.fields:
            yield f"`{name}` is {'new' if name in new.fields else 'gone'}"
        elif _stored_as(before := old.fields[name].type) != _stored_as(now := new.fields[name].type):
            same_name = str(before) == str(now)
            yield f"{now} has other members" if same_name else f"`{name}` was {before} and is {now}"
    for option, value in vars(new.declaration).items():
        if option != "field_types" and value != getattr(old.declaration, option):
            yield f"{option} is {value!r}"


def version_mismatch(layout: Layout, held: Container[Layout]) -> str:
    """What to say if `held` has another version of the class. Otherwise nothing."""
    for other in reversed(layout.versions):
        if other is not layout and other in held:
            old, new = sorted((layout, other), key=layout.versions.index)
            changes = ", ".join(_differences(old, new)) or "its attributes, their order or its bases differ"
            return (
                f"{layout} was declared again and has changed ({changes}), so the old {layout} and the new "
                f"do not match. Run again the cells that define the systems that use {layout}, and then "
                "those that make the schedule and the world."
            )
    return ""


def warn_if_mixed(layout: Layout, held: Container[Layout]) -> None:
    if problem := version_mismatch(layout, held):
        warn(f"This world knows another {layout}. {problem}")
