"""Turns numba's account of a failed compile into one that names the user's line and a fix."""

from __future__ import annotations

import linecache
import os
import re
import time
from typing import Any

from numba.core import ir, types

from ecsjobs.kernels import advice
from ecsjobs.kernels.arithmetic.numbers import is_number, settled
from ecsjobs.kernels.values.fields import ReadOnly
from ecsjobs.native.extension import Refusal, Value
from ecsjobs.schema import terms
from ecsjobs.schema.errors import CompileError
from ecsjobs.schema.layout import find_layout
from ecsjobs.systems import mistakes
from ecsjobs.systems.system import System

_PLACE = re.compile(r'File "(.+?)", line (\d+)|(?:During: [^\n]*? at|Raised from) (.+?) \((\d+)\)')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _is_users(path: str) -> bool:
    path = os.path.abspath(path)
    return not path.startswith(_OURS) and f"{os.sep}numba{os.sep}" not in path


def _place(system: System, error: BaseException, text: str, refusal: Refusal | None) -> tuple[str, int]:
    """The innermost line of the user's that numba mentions."""
    known: list[Any] = [getattr(each, "loc", None) for each in (refusal, error)]
    refused, failed = ([(loc.filename, loc.line)] if getattr(loc, "filename", None) else [] for loc in known)
    places = [*refused, *((m[1] or m[3], int(m[2] or m[4])) for m in _PLACE.finditer(text)), *failed]
    code = system.function.__code__
    return next((place for place in places if _is_users(place[0])), (code.co_filename, code.co_firstlineno))


def _write_through_read(system: System, owner: str | None, field: str, line: str) -> tuple[str, str] | None:
    reached = ((p, *pair) for p in system.parameters for pair in p.term.reached().items())
    suspects = [(p, layout) for p, layout, writes in reached if not writes and owner in (None, layout.name)]
    named = [pair for pair in suspects if re.search(rf"\b{re.escape(pair[0].name)}\.", line.split("=")[0])]
    for parameter, layout in named or (suspects if owner else ()):
        if owner is None:
            field = re.findall(rf"\b{re.escape(parameter.name)}\.(\w+)", line)[0]
        if layout.shared:
            fix = f"{layout} is shared. Give the entity another value with `commands.add`."
        elif f"Read[{layout}]" not in str(parameter) or layout.name == "Time":
            fix = "It can only be read. Copy the value to a variable and change that."
        else:
            declared = str(parameter).replace(f"Read[{layout}]", f"Write[{layout}]")
            fix = f"Declare it as `{declared}`."
        return f"writes {layout}.{field} but declares `{parameter}`", fix
    return None


def _unusable(system: System, name: str, line: str, kind: str | None) -> tuple[str, str]:
    """For a name that numba finds no type for. It reports an attribute of a global as a global of its own."""
    uses = list(mistakes.outside_uses(system.function))
    use = next((use for use in uses if name == use.text), None)
    use = use or next((use for use in uses if name == use.attribute), None)
    if use is None and kind is None and not re.search(rf"\.{re.escape(name)}\b", line):
        fix = advice.PARAMETERS.get(name, "Define or import it before the first frame.")
        return f"uses `{name}`, which is not defined", fix
    text = name if use is None or use.text == name else f"{use.text}.{name}"
    value = use and use.value
    if getattr(terms.as_term(type(value)), "runs_alone", False) or (kind or "").endswith(".World"):
        return f"uses the world `{use.text if use else name}`", advice.NO_WORLD
    if type(value).__name__ == "Query":
        return f"uses `{text}`, a query made outside it", "Take a `Query[...]` parameter instead."
    if not isinstance(value, type) and (layout := find_layout(type(value))):
        fix = f"Take a parameter annotated `Read[{layout}]` or `Write[{layout}]`."
        return f"uses `{text}`, a {layout} from outside it", fix
    if isinstance(value, type) and not find_layout(value):
        return f"uses the plain class `{text}`", "Declare it with `@component`, or add `python=True`."
    if value is time:
        return f"uses `{text}` of Python's `time` module", advice.PARAMETERS["time"]
    return f"uses `{text}`, which has no compiled form", advice.GENERAL


def _numbas_words(system: System, text: str, line: str) -> tuple[str, str]:
    if found := re.search(r"NameError: name '(.+?)' is not defined", text):
        return _unusable(system, found[1], line, None)
    if found := re.search(r"Untyped (?:global name|freevar) '(.+?)'(?:.*<class '(.+?)'>)?", text):
        return _unusable(system, found[1], line, found[2] or "")
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    first = next(iter(lines), "numba gave no reason").split(". Raised from")[0]
    if first.startswith("No implementation of function") and len(lines) > 1:
        first = f"no compiled form of {lines[1].removeprefix('>>> ')}"
    return advice.advised(first) or (f"cannot be compiled: {first}", advice.GENERAL)


def _error(system: System, problem: str, path: str, line: int, fix: str) -> CompileError:
    return CompileError(mistakes.located(f"{system.kind} `{system.name}` {problem}", path, line, fix))


def compile_error(system: System, error: BaseException) -> CompileError:
    text = _COLOUR.sub("", str(error))
    refusal = next((each for each in reversed(Refusal.made) if each.problem in text), None)
    path, number = _place(system, error, text, refusal)
    line = linecache.getline(path, number).strip()
    found = None
    if isinstance(refusal, ReadOnly):
        found = _write_through_read(system, refusal.field.owner, refusal.field.name, line)
    elif "read-only array" in text or ("setitem" in text and "readonly array" in text):
        found = _write_through_read(system, None, "", line) or (
            "writes to an array that is `Read`, or global",
            "Declare it as `Write`, or keep it in a resource.",
        )
    elif refusal:
        found = advice.advised(refusal.problem)
    if refusal and not found:
        found = refusal.problem, refusal.fix or advice.GENERAL
    problem, fix = found or _numbas_words(system, text, line)
    return _error(system, problem, path, number, fix)


def hidden_random(system: System) -> CompileError:
    code, problem = system.function.__code__, "calls a compiled helper that uses `random` or `np.random`"
    fix = "They differ from thread to thread. Take a parameter `rng: Rng`, and pass its draws to the helper."
    return _error(system, problem, code.co_filename, code.co_firstlineno, fix)


def check_printing(system: System, compiled: Any) -> None:
    """numba compiles these, and then prints a placeholder or an ignored exception."""
    typed = compiled.type_annotation
    calls = {call: signature.args for call, signature in typed.calltypes.items() if signature}
    prints = {call.loc.line: call for call in calls if isinstance(call, ir.Print)}
    for call, kinds in calls.items():
        problem = None
        if isinstance(call, ir.Print):
            whole = (kind for kind in kinds if isinstance(kind, Value) and not is_number(kind))
            problem = next((f"prints a whole {kind}" for kind in whole), None)
        elif call.loc.line in prints and isinstance(call, ir.Expr) and call.op == "call":
            makes_text = getattr(typed.typemap[call.func.name], "typing_key", None) in (str, repr)
            if makes_text and any(isinstance(settled(kind), types.Float | Value) for kind in kinds):
                problem = f"prints a {kinds[0]} by way of an f-string or `str`"
        if problem:
            raise _error(system, problem, call.loc.filename, call.loc.line, advice.PRINTING)
