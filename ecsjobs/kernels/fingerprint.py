"""Everything that a body's machine code depends on, as one hash.

It follows code, defaults, closure cells and globals into helpers. `config.speed` is read as the compiler
reads it, with `getattr`. An object that is used whole, as in `settings = config`, is searched for every
attribute that any reached code names. Whatever is of no kind known here makes the fingerprint incomplete.
It reads no source, since bodies come from REPLs and notebooks too.
"""

from __future__ import annotations

import dis
import enum
import functools
import hashlib
import inspect
import math
import struct
import sys
from collections.abc import Iterator
from types import CodeType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher

from ecsjobs.kernels import foreign
from ecsjobs.kernels.bodies import is_users_function
from ecsjobs.kernels.elementary import library
from ecsjobs.kernels.values.rows import truth_method
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.layout import Layout, find_layout
from ecsjobs.schema.rotations import Quat
from ecsjobs.schema.states import can_be_state, state_layout
from ecsjobs.schema.vectors import FloatParts, Vec2, Vec3
from ecsjobs.systems.system import System

_SHOWN_BY_REPR = (type(None), bool, str, bytes, range, type(...))
# The compiler takes these whole. Of anything else, it reads the attributes that the code names.
_DATA = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset, np.ndarray, np.generic)
_VERSIONED = {"numpy", "numba", "ecsjobs", *sys.stdlib_module_names}
# numba prints by way of objects of the process that compiled it. The others name an attribute by a value.
_OPAQUE_CALLS = (print, getattr, hasattr)
_IMMUTABLE_TYPE = 1 << 8  # in `type.__flags__`
_CONVERSIONS = (float, int, bool, np.float32, np.float64, Vec2, Vec3, Quat)
_CHEAP_CALLS = (*_CONVERSIONS, min, max, abs, math.sqrt, math.fabs, np.sqrt)
_COSTLY_OPERATORS = ("//", "%", "**", "@", "[]")
_COSTLY_OPCODES = ("BACKWARD", "FOR_ITER", "RAISE", "SUBSCR", "SLICE", "BUILD_LIST", "CONTAINS")
_MOST_LOOKUPS = 50_000


def _dotted_names(code: CodeType) -> Iterator[tuple[str, ...]]:
    """The opcode, name and attributes of each use of a global or a cell, inner functions included."""
    chain: list[str] = []
    for instruction in dis.get_instructions(code):
        if chain and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            if chain:
                yield tuple(chain)
            starts = instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF")
            chain = [instruction.opname, instruction.argval] if starts else []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _dotted_names(constant)


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _is_from_library(value: Any) -> bool:
    """Whether it is a function or class that the versions in the cache's key account for."""
    home = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None) or ""
    is_there = getattr(sys.modules.get(home), getattr(value, "__name__", ""), None) is value
    return is_there and home.split(".")[0] in _VERSIONED


def _serves_attributes(value: Any) -> bool:
    """Whether it may have attributes that only asking for them finds."""
    if inspect.ismodule(value) and "__getattr__" in vars(value) and value is not np:
        return True
    # Before Python 3.12, an enum's members are served so, and those are listed with the class.
    classes = [vars(cls) for cls in type(value).__mro__ if cls is not enum.EnumType]
    return any("__getattr__" in held or inspect.isfunction(held.get("__getattribute__")) for held in classes)


class Fingerprint:
    def __init__(self, system: System, layouts: list[Layout]) -> None:
        self._extensions = foreign.extensions()
        # False if it reaches something that we cannot see into.
        self.is_complete = not self._extensions.are_hidden
        self.straight = True  # no loops, raises or costly calls: it would vectorize beside others
        self.uses_libraries = False  # it may reach NumPy, or compute with complex numbers
        self.calls_elementary = False  # `sin` and its kin
        self.exceptions: dict[str, type[BaseException]] = {}
        self.reached: list[Any] = []
        self._hash = hashlib.sha256()
        self._numbers: dict[int, int] = {}
        self.names: set[str] = set()  # of attributes
        self._owners: list[tuple[Any, set[str]]] = []
        self._raises = self._has_instances = False
        self._add(system.function)
        for layout in layouts:
            self._add(layout.cls)
        self._follow_attributes()
        # `raise Error(settings)` pickles the whole object into the code.
        if (self._raises and self._has_instances) or self.names & self._extensions.attributes:
            self.is_complete = False
        self.uses_libraries |= not self.names.isdisjoint(("dot", "view"))
        self.calls_elementary |= "normal" in self.names
        self.text = self._hash.hexdigest()

    def _write(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode())

    def _search(self, owner: Any) -> None:
        self.is_complete &= not _serves_attributes(owner)
        self._owners.append((owner, set()))

    def _follow_attributes(self) -> None:
        while pending := [(owner, done) for owner, done in self._owners if not self.names <= done]:
            if len(self._owners) * len(self.names) > _MOST_LOOKUPS:  # it has wandered into a whole library
                self.is_complete = False
                return
            for owner, done in pending:
                is_helper = inspect.isfunction(owner) or isinstance(owner, Dispatcher)
                look_up = vars(owner).get if is_helper else functools.partial(inspect.getattr_static, owner)
                for name in sorted(self.names - done):
                    done.add(name)
                    if look_up(name, self) is not self:
                        self._write(self._numbers[id(owner)], name)
                        try:
                            found = getattr(owner, name)
                        except Exception:  # then the compiler cannot read it either
                            found = None
                        self._add(found)

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _SHOWN_BY_REPR:
            self._write(value)
        elif kind in (int, Entity):
            self._write(kind.__name__, hex(value))
        elif kind in (float, complex):  # by its bits, since all NaNs print alike
            self._write(kind.__name__, struct.pack("2d", value.real, value.imag))
            self.uses_libraries |= kind is complex
        elif kind in (tuple, frozenset, Vec2, Vec3, Quat):
            self._add_items(value)
        elif kind is slice:
            self._add_items(("slice", value.start, value.stop, value.step))
        elif isinstance(value, np.dtype):
            self._write(value, value.str)
        elif isinstance(value, np.ndarray | np.generic):
            self._add_array(value)
        elif id(value) in self._numbers:
            self._write("again", self._numbers[id(value)])
        else:
            self._numbers[id(value)] = len(self._numbers)
            self.reached.append(value)
            self._add_object(value)

    def _add_items(self, items: Any) -> None:
        self._write(type(items).__name__, len(items))
        for item in items:  # a frozenset too in its own order, which a loop over it shows
            self._add(item)

    def _add_array(self, value: Any) -> None:
        array = np.asarray(value)  # a subclass's own `tobytes` may hide values, as a masked array's does
        self.reached.append(value)
        self.is_complete &= _is_from_library(type(value)) and not array.dtype.hasobject
        content = hashlib.sha256(array.tobytes()).digest()
        self._write(type(value).__name__, array.dtype, array.shape, array.strides, content)

    def _add_object(self, value: Any) -> None:
        self.is_complete &= id(value) not in self._extensions.functions
        if isinstance(value, CodeType):
            self._add_code(value)
        elif isinstance(value, Dispatcher):
            self._write(value._can_compile or value.nopython_signatures, value.locals)
            self._write(sorted(value.targetoptions.items()))
            self._add(value.py_func)
            self._search(value)
        elif isinstance(value, System):
            self._add(value.function)
        elif isinstance(value, property | enum.property):
            self._add(("property", value.fget, value.fset))
        elif value is Quat.from_axis_angle:  # the compiler has its own form of this and the next
            self._add_call(value)
        elif inspect.ismethod(value) and isinstance(value.__self__, FloatParts):
            self._add((value.__name__, value.__self__))
        elif inspect.ismethod(value):
            self._add(("method", value.__func__, value.__self__))
        elif is_users_function(value):
            self._add_function(value)
        elif inspect.ismodule(value):
            self._write("module", value.__name__)
            self._search(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, enum.Enum):
            self._add((type(value), value._name_, value._value_))
            self._search(value)
        elif callable(value) and not find_layout(type(value)):
            # A `vectorize`d function, an intrinsic or a C function is code that we cannot read.
            self._add_call(value)
            self.is_complete &= _is_from_library(value) and not any(value is call for call in _OPAQUE_CALLS)
        else:
            self._add_instance(value)

    def _add_call(self, value: Any) -> None:
        home = str(getattr(value, "__module__", ""))
        name = getattr(value, "__qualname__", getattr(value, "__name__", ""))
        self._write(type(value).__name__, home, name)
        self.uses_libraries |= value is complex or home.startswith(("numpy", "cmath")) or name == "matmul"
        self.calls_elementary |= name.replace("arc", "a") in library.NAMES
        self.straight &= any(value is cheap for cheap in _CHEAP_CALLS) or home.startswith("ecsjobs")

    def _add_code(self, code: CodeType) -> None:
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        self._write(code.co_code, code.co_exceptiontable, names, counts)
        self._add(code.co_consts)
        for instruction in dis.get_instructions(code):
            name = instruction.opname
            if instruction.opcode in dis.hasname and ("ATTR" in name or "METHOD" in name):
                self.names.add(instruction.argval)
            self._raises |= name == "RAISE_VARARGS"
            self.is_complete &= name != "IMPORT_NAME"
            self.uses_libraries |= name == "BINARY_OP" and instruction.argrepr.startswith("@")
            costly_operator = name == "BINARY_OP" and instruction.argrepr.startswith(_COSTLY_OPERATORS)
            if costly_operator or any(word in name for word in _COSTLY_OPCODES):
                self.straight = False

    def _add_function(self, function: Any) -> None:
        self._add(function.__code__)
        self._add((function.__defaults__, *sorted((function.__kwdefaults__ or {}).items())))
        self._search(function)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        scope = {**function.__builtins__, **function.__globals__}
        for opcode, name, *attributes in dict.fromkeys(_dotted_names(function.__code__)):
            self._write(name, attributes)
            try:
                value = cells[name].cell_contents if opcode == "LOAD_DEREF" else scope[name]
            except (KeyError, ValueError):  # not defined yet, or a variable of the function's own
                self._write("unbound")
            else:
                self._add_attribute(value, attributes)

    def _add_attribute(self, value: Any, attributes: list[str]) -> None:
        for name in attributes:
            if isinstance(value, _DATA) and not (isinstance(value, enum.Enum) or _is_named_tuple(value)):
                break
            try:
                value = getattr(value, name)
            except Exception:
                self.is_complete = False
                return
        self._add(value)

    def _add_class(self, cls: Any) -> None:
        self._write(cls.__module__, cls.__qualname__)
        if layout := find_layout(cls):
            self._write(layout.key, hasattr(cls, "__post_init__"))
            self._add(tuple(field.type.enum for field in layout.fields.values()))
            self._add_fields(cls, layout)
            self._add(truth_method(cls))  # an `if` calls it without naming it
        elif issubclass(cls, enum.Enum):
            self._add((cls._missing_.__qualname__, *cls.__members__.items()))
            if can_be_state(cls):  # `set_state` names it by this key, which cached code must find too
                self._write(state_layout(cls).key)
        elif issubclass(cls, BaseException):
            self.exceptions[f"{cls.__module__}.{cls.__qualname__}"] = cls
            # A script's class is pickled into the code, and that copy makes the error.
            self._add(tuple(filter(is_users_function, (cls.__new__, cls.__init__))))
            self._add(cls.__bases__ if is_users_function(cls.__init__) else None)
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            self._add((cls._fields, cls.__new__.__defaults__))
        else:
            self._add_call(cls)
            self.is_complete &= not type(cls).__module__.startswith("numba.")  # a `@jitclass`
        if layout or not (cls.__flags__ & _IMMUTABLE_TYPE or cls.__module__.startswith("ecsjobs.")):
            self._search(cls)

    def _add_fields(self, value: Any, layout: Layout) -> None:
        for name in () if layout.is_object else layout.fields:
            self._add(np.array(getattr(value, name)))

    def _add_instance(self, value: Any) -> None:
        cls = type(value)
        self._write(cls.__module__, cls.__qualname__)
        if isinstance(value, list | tuple):
            self._add_items(value)
            if _is_named_tuple(value):
                self._add(cls)
                self._search(value)
        elif layout := find_layout(cls):
            self._add(cls)
            self._add_fields(value, layout)
            self._search(value)
        elif isinstance(value, MemberDescriptorType | GetSetDescriptorType) or cls.__name__ == "_tuplegetter":
            pass  # a class's way to its instances' fields
        elif isinstance(value, (*_DATA, BaseException)) or hasattr(cls, "__get__") or foreign.has_type(value):
            self.is_complete = False
        else:
            self._has_instances = True
            self._search(value)
