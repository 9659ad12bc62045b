"""Warns of bodies that run as the manual says, but likely not as their authors meant.

Like `mistakes` it reads bytecode. It knows a value only by the variable that holds it, so it guesses.
"""

from __future__ import annotations

import dis
import functools
import inspect
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from ecsjobs.schema.bytecode import instructions, reachable
from ecsjobs.schema.folds import Fold
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.systems.mistakes import outside_uses
from ecsjobs.systems.system import System

_SEARCHES = ("within", "nearest", "k_nearest")


class _Use(NamedTuple):
    """`owner.name`, read or assigned."""

    owner: str | None
    name: str
    is_store: bool
    step: dis.Instruction
    source: str  # for `a.b = c`, the instruction that gives `c`


def _variables(step: dis.Instruction, action: str) -> list[str]:
    if "FAST" not in step.opname and "DEREF" not in step.opname:
        return []
    names = step.argval if isinstance(step.argval, tuple) else (step.argval,)  # 3.13 joins two steps
    return [name for name, word in zip(names, step.opname.split("_FAST"), strict=False) if action in word]


def _uses(function: Any) -> Iterator[_Use]:
    steps = [step for step in instructions(function) if step.opname != "COPY"]
    owners: dict[Any, str | None] = {}  # by where their text begins: in `a.b += c`, `a` is loaded far back
    for number, step in enumerate(steps):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            start = step.positions and (step.positions.lineno, step.positions.col_offset)
            loaded = _variables(steps[number - 1], "LOAD")
            owners[start] = loaded[-1] if loaded else owners.get(start)
            yield _Use(
                owners[start], step.argval, step.opname == "STORE_ATTR", step, steps[number - 2].opname
            )


def _helpers(function: Any, layout: Layout) -> Iterator[tuple[int, Any]]:
    """The helpers, and methods of `layout`, that a function names, and the lines where it does."""
    named = [(use.place.lineno, use.value) for use in outside_uses(function)]
    named += [
        (_line(use.step), inspect.getattr_static(layout.cls, use.name, None)) for use in _uses(function)
    ]
    for line, value in named:
        value = (
            value.function if isinstance(value, System) else inspect.getattr_static(value, "py_func", value)
        )
        if inspect.isfunction(value):
            yield line or 0, value


def _reached(function: Any, layout: Layout) -> list[Any]:
    found = [function]
    for each in found:
        found += {helper for _, helper in _helpers(each, layout) if helper not in found and len(found) < 50}
    return found


def _line(step: dis.Instruction) -> int:
    return (step.positions and step.positions.lineno) or 0


def _warn(function: Any, line: int, problem: str) -> None:
    shown = function.__globals__.setdefault("__warningregistry__", {})
    warnings.warn_explicit(problem, RuntimeWarning, function.__code__.co_filename, line, registry=shown)


@functools.lru_cache(256)
def _holder(system: System, term: Fold) -> tuple[Any, int, str, str] | None:
    """Where a field is set beside another that is folded, and the two fields."""
    layout, own = term.layout, next(p.name for p in system.parameters if p.term == term)
    for function in _reached(system.function, layout):
        uses = [use for use in _uses(function) if use.name in layout.fields]
        for store in uses:
            if (
                not store.is_store
                or store.owner is None
                or (function is system.function and store.owner != own)
            ):
                continue
            read = [use.name for use in uses if use.owner == store.owner and not use.is_store]
            written = [use.name for use in uses if use.owner == store.owner and use.is_store]
            is_flag = store.source in ("LOAD_CONST", "LOAD_SMALL_INT")
            is_id = layout.fields[store.name].type.holds_entities and not store.source.startswith("CALL")
            folded = next((name for name in read if name != store.name and name in written), None)
            if folded and (is_id or not (is_flag or store.name in read)):
                return function, _line(store.step), store.name, folded
    return None


def check_fold(system: System, term: Fold) -> None:
    applies = (
        term.word in ("Min", "Max") and len(term.layout.fields) > 1 and inspect.isfunction(system.function)
    )
    if applies and (found := _holder(system, term)):
        function, line, holder, value = found
        _warn(
            function,
            line,
            f"{system.kind} `{system.name}` keeps `{holder}` with the best `{value}`, but `{term}` folds "
            f"each field by itself, so the two may come from different entities. `ArgMin` and `ArgMax` "
            f"keep a value whole: take `Arg{term}`, with `{value}` as the first field.",
        )


def _other_variables(system: System, term: QueryTerm, layout: Layout) -> set[str]:
    """Variables that hold something other than `layout`: parameters, and the query's other terms."""
    others = {
        p.name for p in system.parameters if getattr(p.term, "layout", None) is not layout and p.term != term
    }
    steps, data = instructions(system.function), term.selection.data
    for number, step in enumerate(steps):
        if step.opname == "UNPACK_SEQUENCE" and step.argval == len(data):
            names = [
                name for later in steps[number + 1 :][: len(data)] for name in _variables(later, "STORE")
            ]
            others |= {
                n for n, t in zip(names, data, strict=False) if getattr(t, "layout", None) is not layout
            }
    return others


def _steps_after(function: Any, lines: set[int]) -> list[dis.Instruction]:
    """The instructions that can run once one of `lines` has."""
    steps = instructions(function)
    last = {
        _line(step): number for number, step in enumerate(steps) if step.opname.startswith(("STORE", "CALL"))
    }
    return [steps[number] for number in reachable(steps, (last[line] for line in lines if line in last))]


@functools.lru_cache(256)
def _search_after_move(system: System, term: QueryTerm) -> int | None:
    assert term.grid is not None
    function, layout, axes = system.function, term.grid.layout, {field.name for field, _ in term.grid.axes}
    others, own = (
        _other_variables(system, term, layout),
        {p.name for p in system.parameters if p.term == term},
    )
    axes |= set() if "x" in axes else set("xyz")  # as in `body.place.x = 0`
    uses = list(_uses(function))
    moves = {_line(use.step) for use in uses if use.is_store and use.name in axes and use.owner not in others}
    searches = {use.step.offset for use in uses if use.name in _SEARCHES and use.owner in own}
    searching = set()
    for line, helper in _helpers(function, layout):
        for use in (use for each in _reached(helper, layout) for use in _uses(each)):
            if use.is_store and use.name in axes:
                moves.add(line)
            elif use.name in _SEARCHES:
                searching.add(line)
    found = [
        step
        for step in _steps_after(function, moves)
        if step.offset in searches or (_line(step) in searching and step.opname.startswith("CALL"))
    ]
    return min(map(_line, found), default=None)


def check_grid(system: System, term: QueryTerm) -> None:
    applies = term.grid and term.grid.layout in term.selection.written and inspect.isfunction(system.function)
    if applies and (line := _search_after_move(system, term)):
        _warn(
            system.function,
            line,
            f"{system.kind} `{system.name}` moves entities and then searches {term.grid}, which still has "
            "their old places: a Grid is built as its system begins. Move them in one system, and search in "
            "a later one.",
        )
