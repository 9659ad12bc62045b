"""Turns numba's account of a failed compile into one that names the user's line and a fix."""

from __future__ import annotations

import linecache
import os
import re
from typing import Any

from ecsjobs.kernels.fields import ReadOnly
from ecsjobs.native.extension import Refusal
from ecsjobs.schema import terms
from ecsjobs.schema.errors import CompileError
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.systems.system import Parameter, System

_PLACE = re.compile(r'File "(.+?)", line (\d+)|During: [^\n]*? at (.+?) \((\d+)\)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GENERAL_FIX = (
    "A compiled body takes numba's subset of Python (docs/bodies.md). Rewrite the line, or add `python=True`."
)
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _is_users(path: str) -> bool:
    path = os.path.abspath(path)
    return not path.startswith(_OURS) and f"{os.sep}numba{os.sep}" not in path


def _place(system: System, error: BaseException, text: str, refusal: Refusal | None) -> tuple[str, int]:
    """The innermost line of the user's that numba mentions."""
    places = [(m[1] or m[3], int(m[2] or m[4])) for m in _PLACE.finditer(text)]
    for known in (getattr(error, "loc", None), refusal and refusal.loc):
        if known is not None and getattr(known, "filename", None):
            places.insert(
                0 if refusal and known is refusal.loc else len(places), (known.filename, known.line)
            )
    code = system.function.__code__
    return next((place for place in places if _is_users(place[0])), (code.co_filename, code.co_firstlineno))


def _readers(system: System) -> list[tuple[Parameter, Any]]:
    found = []
    for parameter in system.parameters:
        term = parameter.term
        for inner in term.selection.components if isinstance(term, QueryTerm) else [term]:
            if isinstance(inner, terms.Data | terms.Resource | terms.ParentData | terms.Receiver):
                found += [] if getattr(inner, "writes", False) else [(parameter, inner)]
    return found


def _write_through_read(system: System, owner: str | None, field: str, line: str) -> tuple[str, str] | None:
    suspects = [(p, term) for p, term in _readers(system) if owner in (None, term.layout.name)]
    named = [(p, term) for p, term in suspects if re.search(rf"\b{re.escape(p.name)}\.", line.split("=")[0])]
    for parameter, term in named or (suspects if owner else ()):
        layout = term.layout
        if owner is None:
            field = re.findall(rf"\b{re.escape(parameter.name)}\.(\w+)", line)[0]
        if layout.shared:
            fix = f"{layout} is shared. Give the entity another value with `commands.add`."
        elif isinstance(term, terms.ParentData | terms.Receiver) or layout.name == "Time":
            fix = "It can only be read. Copy the value to a variable and change that."
        else:
            declared = str(parameter).replace(f"Read[{layout}]", f"Write[{layout}]")
            fix = f"Declare it as `{declared}`."
        return f"writes {layout}.{field} but declares `{parameter}`", fix
    return None


def _numbas_words(text: str) -> tuple[str, str]:
    if found := re.search(r"NameError: name '(.+?)' is not defined", text):
        return f"uses `{found[1]}`, which is not defined", "Define or import it before the first frame."
    if found := re.search(r"Untyped (?:global name|freevar) '(.+?)'(?:.*<class '(.+?)'>)?", text):
        if (found[2] or "").endswith(".World"):
            return f"uses the world `{found[1]}`", "Take `Commands`, `Query` or resource parameters instead."
        return (
            f"uses `{found[1]}`, which compiled code cannot hold",
            f"Keep data in a resource. {_GENERAL_FIX}",
        )
    if "STORE_GLOBAL" in text or "STORE_DEREF" in text:
        return "assigns a global", "Globals are constants in a compiled body. Keep state in a resource."
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    first = next(iter(lines), "numba gave no reason")
    if first.startswith("No implementation of function") and len(lines) > 1:
        first = f"no compiled form of {lines[1].removeprefix('>>> ')}"
    return f"cannot be compiled: {first}", _GENERAL_FIX


def compile_error(system: System, error: BaseException) -> CompileError:
    text = _COLOUR.sub("", str(error))
    refusal = Refusal.latest if Refusal.latest and Refusal.latest.problem in text else None
    path, number = _place(system, error, text, refusal)
    line = linecache.getline(path, number).strip()
    found = None
    if isinstance(refusal, ReadOnly):
        found = _write_through_read(system, refusal.field.owner, refusal.field.name, line)
    elif "read-only array" in text or ("setitem" in text and "readonly array" in text):
        found = _write_through_read(system, None, "", line)
        found = found or (
            "writes to an array that is `Read`, or global",
            "Declare it as `Write`, or keep it in a resource.",
        )
    problem, fix = found or (
        (refusal.problem, refusal.fix or _GENERAL_FIX) if refusal else _numbas_words(text)
    )
    return CompileError(
        f"{system.kind} `{system.name}` {problem}\n  {os.path.basename(path)}:{number}    {line}\n{fix}"
    )
