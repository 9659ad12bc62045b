"""Everything that a body's machine code depends on, as one hash.

It follows code, defaults, closure cells and globals into helpers, and into the attributes that any reached
code could name. It reads no source, since bodies come from REPLs and notebooks too.
"""

from __future__ import annotations

import dis
import enum
import hashlib
import inspect
import itertools
import math
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from ecsjobs.kernels.bodies import is_users_function
from ecsjobs.schema.layout import Layout, find_layout
from ecsjobs.schema.vectors import Vec2, Vec3
from ecsjobs.systems.system import System

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, slice, np.generic, np.dtype, type(...))
_VERSIONED = {"numpy", "numba", "ecsjobs", *sys.stdlib_module_names}
_CHEAP_CALLS = (
    min,
    max,
    abs,
    float,
    int,
    bool,
    math.sqrt,
    math.fabs,
    np.sqrt,
    np.float32,
    np.float64,
    Vec2,
    Vec3,
)
_COSTLY_OPERATORS = ("//", "%", "**", "@", "[]")
_COSTLY_OPCODES = ("BACKWARD", "FOR_ITER", "RAISE", "SUBSCR", "SLICE", "BUILD_LIST", "CONTAINS")
_MOST_LOOKUPS = 50_000
_unseen = itertools.count()


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class Fingerprint:
    def __init__(self, system: System, layouts: list[Layout]) -> None:
        self.persistent = True  # false if it reaches something that we cannot see into
        self.straight = True  # no loops, raises or costly calls: it would vectorize beside others
        self.exceptions: dict[str, type[BaseException]] = {}
        self._hash = hashlib.sha256()
        self._numbers: dict[int, int] = {}
        self._held: list[Any] = []
        self._names: set[str] = set()
        self._owners: list[tuple[Any, set[str]]] = []
        self._add(system.function)
        for layout in layouts:
            self._add(layout.cls)
        self._follow_attributes()
        self.text = self._hash.hexdigest()

    def _write(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode())

    def _note_unseen(self) -> None:
        self.persistent = False
        self._write(next(_unseen))

    def _follow_attributes(self) -> None:
        while pending := [(owner, done) for owner, done in self._owners if not self._names <= done]:
            if len(self._owners) * len(self._names) > _MOST_LOOKUPS:  # it has wandered into a whole library
                return self._note_unseen()
            for owner, done in pending:
                for name in sorted(self._names - done):
                    done.add(name)
                    if inspect.getattr_static(owner, name, self) is not self:
                        self._write(self._numbers[id(owner)], name)
                        self._add(getattr(owner, name, None))

    def _add(self, value: Any) -> None:
        if isinstance(value, _ATOMS):
            self._write(
                type(value).__name__,
                getattr(value, "value", value) if isinstance(value, enum.Enum) else value,
            )
            if isinstance(value, enum.Enum):
                self._add(type(value))
            return
        if isinstance(value, tuple | list | frozenset):
            self._write(type(value).__name__, getattr(value, "_fields", None), len(value))
            for item in sorted(value, key=repr) if isinstance(value, frozenset) else value:
                self._add(item)
            if not hasattr(value, "_fields"):
                return
        if id(value) in self._numbers:
            return self._write("again", self._numbers[id(value)])
        self._numbers[id(value)] = len(self._numbers)
        self._held.append(value)
        if isinstance(value, np.ndarray):
            self._write(
                value.dtype, value.shape, value.flags.f_contiguous, hashlib.sha256(value.tobytes()).digest()
            )
        elif isinstance(value, CodeType):
            self._add_code(value)
        elif isinstance(value, Dispatcher):
            self._write(value._can_compile or value.nopython_signatures, value.targetoptions.get("parallel"))
            self._add(value.py_func)
        elif isinstance(value, System | property):
            self._add(value.function if isinstance(value, System) else value.fget)
        elif is_users_function(value):
            self._add_function(value)
        else:
            self._add_other(value)

    def _add_code(self, code: CodeType) -> None:
        counts = code.co_argcount, code.co_kwonlyargcount, code.co_flags
        self._write(
            code.co_code, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable, counts
        )
        self._add(code.co_consts)
        for instruction in dis.get_instructions(code):
            name = instruction.opname
            if instruction.opcode in dis.hasname and ("ATTR" in name or "METHOD" in name):
                self._names.add(instruction.argval)
            costly_operator = name == "BINARY_OP" and instruction.argrepr.startswith(_COSTLY_OPERATORS)
            if costly_operator or any(word in name for word in _COSTLY_OPCODES):
                self.straight = False

    def _add_function(self, function: Any) -> None:
        self._add(function.__code__)
        self._add((function.__defaults__, sorted((function.__kwdefaults__ or {}).items())))
        for cell in function.__closure__ or ():
            try:
                self._add(cell.cell_contents)
            except ValueError:
                self._write("unbound")
        instructions = (i for code in _codes(function.__code__) for i in dis.get_instructions(code))
        for name in dict.fromkeys(i.argval for i in instructions if i.opname == "LOAD_GLOBAL"):
            self._write(name, name in function.__globals__)
            self._add(function.__globals__.get(name, function.__builtins__.get(name)))

    def _add_other(self, value: Any) -> None:
        cls = value if isinstance(value, type) else type(value)
        named = inspect.ismodule(value) or isinstance(value, type | np.ufunc) or inspect.isroutine(value)
        home = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None) or ""
        home = value.__name__ if inspect.ismodule(value) else home
        self._write(home, getattr(value, "__name__", "") if named else cls.__name__)
        layout = find_layout(cls)
        if layout is not None:
            self._write(layout.key)
            defaults = () if layout.is_object else [getattr(value, name) for name in layout.fields]
            self._add([np.array(default) for default in defaults])
        elif isinstance(value, type) and issubclass(value, enum.Enum):
            self._write([(name, member.value) for name, member in value.__members__.items()])
        elif isinstance(value, type) and issubclass(value, BaseException):
            self.exceptions[f"{home}.{value.__qualname__}"] = value
        elif isinstance(value, Vec2 | Vec3):
            self._add(tuple(value))
        elif hasattr(value, "_fields"):
            self._write(value._fields, getattr(value, "_field_defaults", None))
        elif callable(value) and not inspect.ismodule(value):
            self.straight &= any(value is cheap for cheap in _CHEAP_CALLS) or home.startswith("ecsjobs")
            # A jitclass, a `vectorize`d function or a C function is code that we cannot read. `print` is left
            # out too: numba prints by way of objects that live only in the process that compiled it.
            is_known = named and home.split(".")[0] in _VERSIONED and value is not print
            if not is_known and type(value) is not type:
                self._note_unseen()
        if inspect.ismodule(value) or layout is not None or home.split(".")[0] not in _VERSIONED or not named:
            self._owners.append((value, set()))
