"""Finds lines of a body that would run and silently do the wrong thing.

It reads bytecode, since bodies come from REPLs and notebooks too, and only the body's own: not its helpers'.
"""

from __future__ import annotations

import contextlib
import dis
import inspect
import itertools
import linecache
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ecsjobs.schema import terms
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.bytecode import instructions
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.layout import find_layout
from ecsjobs.systems.system import System

_UNKNOWN = object()


class Outside(NamedTuple):
    """A use of something from outside the body, such as `world` or `ecs.Time`."""

    text: str
    value: Any
    attribute: str | None  # what is read from it next
    place: dis.Positions


def located(problem: str, path: str, line: int | None, fix: str) -> str:
    source = linecache.getline(path, line or 0).strip()
    return f"{problem}\n  {os.path.basename(path)}:{line}    {source}\n{fix}"


def outside_uses(function: Any) -> Iterator[Outside]:
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            enclosed[name] = cell.cell_contents
    scopes = {"LOAD_GLOBAL": function.__globals__, "LOAD_DEREF": enclosed}
    text, value, place = "", _UNKNOWN, dis.Positions()
    for step in instructions(function):
        attribute = step.argval if step.opname in ("LOAD_ATTR", "LOAD_METHOD") else None
        if value is not _UNKNOWN:
            yield Outside(text, value, attribute, place)
        if step.opname in scopes:
            text, value = step.argval, scopes[step.opname].get(step.argval, _UNKNOWN)
            place = step.positions or dis.Positions()
        elif attribute and inspect.ismodule(value):
            text, value = f"{text}.{attribute}", vars(value).get(attribute, _UNKNOWN)
        else:
            value = _UNKNOWN


Mistake = tuple[str, int | None, str]  # the problem, its line, and a fix


def _class_for_parameter(system: System, uses: list[Outside]) -> Iterator[Mistake]:
    taken = {layout for term in system.terms for layout in term.reached()} - {TIME}
    for text, cls, attribute, place in uses:
        if not isinstance(cls, type) or attribute is None or attribute.startswith("_"):
            continue
        layout, name = find_layout(cls), cls.__name__.lower()
        if (term := terms.as_term(cls)) and term.only_once:  # `Commands` or `Rng`
            fix = f"Take a parameter `{name}: {cls.__name__}` and call `{name}.{attribute}`."
            yield f"`{text}.{attribute}` is called on the class", place.lineno, fix
        # Beside the resource itself, its default may well be meant: `score.points = Score.points` resets it.
        elif layout and layout.role == "resource" and attribute in layout.fields and layout not in taken:
            fix = f"Take a parameter `{name}: Read[{layout}]` and use `{name}.{attribute}`."
            yield f"`{text}.{attribute}` is the class's default, not the world's value", place.lineno, fix


def _lost_assignment(system: System, steps: list[dis.Instruction]) -> Iterator[Mistake]:
    writable = {
        parameter.name: layout
        for parameter in system.parameters
        for layout, writes in parameter.term.reached().items()
        if writes and not layout.is_object and not parameter.term.writes_other_entities()
    }
    used_later = set()
    for step in reversed(steps):
        if "BACKWARD" in step.opname:  # in a loop, an earlier line may use the new value
            return
        if "FAST" not in step.opname:
            continue
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # 3.13 joins two steps
        for name, action in reversed(list(zip(names, step.opname.split("_FAST"), strict=False))):
            if action.endswith("STORE") and name in writable and name not in used_later:
                field = next(iter(writable[name].fields), "field")
                yield (
                    f"assigning to `{name}` changes a variable, and not the world's {writable[name]}",
                    step.positions and step.positions.lineno,
                    f"Assign each field, as in `{name}.{field} = ...`.",
                )
            used_later.add(name)


def _returned_record(steps: list[dis.Instruction], uses: list[Outside]) -> Iterator[Mistake]:
    calls = {
        (call.positions.lineno, call.positions.col_offset)
        for call, following in itertools.pairwise(steps)
        if call.opname.startswith("CALL") and following.opname == "RETURN_VALUE" and call.positions
    }
    for _, cls, attribute, place in uses:
        starts_call = place.col_offset is not None and (place.lineno, place.col_offset) in calls
        if starts_call and isinstance(cls, type) and attribute is None and (layout := find_layout(cls)):
            fix = f"Assign the fields of a `Write[{layout}]` parameter instead."
            if layout.role == "event":
                fix = f"Take a parameter `out: Send[{layout}]` and call `out.send(...)`."
            yield f"it returns a {layout}, but what a body returns is ignored", place.lineno, fix


def check(system: System) -> None:
    if not inspect.isfunction(system.function):
        return
    steps, uses = instructions(system.function), list(outside_uses(system.function))
    for problem, line, fix in (
        *_class_for_parameter(system, uses),
        *_lost_assignment(system, steps),
        *_returned_record(steps, uses),
    ):
        raise DeclarationError(located(problem, system.function.__code__.co_filename, line, fix))
