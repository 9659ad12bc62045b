"""The state of a function and all that it reaches, as bytes that are equal while nothing has changed.

The bytes are a pickle that is never loaded. It is far quicker to make than a real one, since code and what
cannot change stand in it as numbers.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

import cloudpickle
import networkx as nx

from ecsjobs.runtime.schedule import Schedule
from ecsjobs.schema.layout import DECLARATION
from ecsjobs.systems.system import System
from ecsjobs.world.world import World

_LIBRARIES = {"numpy", "numba", "ecsjobs", *sys.stdlib_module_names}
_BOOKKEEPING = {DECLARATION, "__annotations__", "__dataclass_fields__", "__dataclass_params__"}
_BOOKKEEPING |= {"__slotnames__", "__orig_bases__", "_abc_impl", "__dict__", "__weakref__"}
_IMMUTABLE_TYPE = 1 << 8  # in `type.__flags__`


def is_jitted(value: Any) -> bool:
    return type(value).__module__ == "numba.core.registry" and hasattr(value, "py_func")


def _names_in(code: CodeType) -> list[str]:
    inner = (
        name for constant in code.co_consts if type(constant) is CodeType for name in _names_in(constant)
    )
    return list(dict.fromkeys([*code.co_names, *inner]))


def _home(value: Any) -> str | None:
    """The module that a function or a class was imported from. None if it came by value."""
    is_function = isinstance(value, FunctionType)
    name = str(value.__globals__.get("__name__") if is_function else value.__module__)
    found: Any = sys.modules.get(name) if name != "__main__" else None
    if is_function:
        return name if value.__globals__ is getattr(found, "__dict__", None) else None
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return name if found is value or value.__flags__ & _IMMUTABLE_TYPE else None


class StateReader:
    """Only the states that one reader gives can be compared."""

    def __init__(self, follows_imports: bool) -> None:
        self.follows_imports = follows_imports
        self.schedules: list[Schedule] = []  # those that the last reading met
        self._reducers: dict[int, Callable[[Any], Any]] = {}  # by id, for functions, classes and modules
        self._held: list[Any] = []  # so that no id is used again
        self._numbers: dict[CodeType, int] = {}
        self._codes: dict[int, tuple[int, list[str]]] = {}  # by id, its number and the names in it
        self._classes: dict[System, list[type]] = {}
        self._scopes: dict[int, int] = {}

    def read(self, root: Any) -> bytes | None:
        """None if some of it cannot be seen."""
        self.schedules, self._scopes = [], {}
        try:
            _StatePickler(self, state := io.BytesIO()).dump(root)
        except Exception:
            return None
        return state.getvalue()

    def reduce(self, value: Any) -> Any:
        """As `__reduce__` would. The parts go in the third place, where they may lead back to the value."""
        if reducer := self._reducers.get(id(value)):
            return reducer(value)
        if isinstance(value, FunctionType | type | ModuleType | GetSetDescriptorType | MemberDescriptorType):
            self._held.append(value)
            return self._reducers.setdefault(id(value), self._reducer_of(value))(value)
        parts = self._instance(value)
        return NotImplemented if parts is None else (int, (), parts)

    def _reducer_of(self, value: Any) -> Callable[[Any], Any]:
        if value is int:
            return lambda _: NotImplemented
        if isinstance(value, FunctionType | type):
            if (home := _home(value)) is None or self._follows(home):
                return _reduce_class if isinstance(value, type) else self._reduce_function
        elif isinstance(value, ModuleType):
            if self._follows(value.__name__):
                raise LookupError("Any of a module's attributes may be read.")
            if sys.modules.get(value.__name__) is not value:
                return lambda module: (int, (), vars(module) | {"__builtins__": None})
        return lambda fixed: (int, (id(fixed),))

    def _follows(self, module: str) -> bool:
        return self.follows_imports and module.partition(".")[0] not in _LIBRARIES

    def _reduce_function(self, function: FunctionType) -> Any:
        code, scope = function.__code__, function.__globals__
        if id(code) not in self._codes:
            self._held.append(code)
            self._codes[id(code)] = self._numbers.setdefault(code, len(self._numbers)), _names_in(code)
        number, names = self._codes[id(code)]
        used = {name: scope[name] for name in names if name in scope}
        sharing = self._scopes.setdefault(id(scope), len(self._scopes))  # which functions have one scope
        own = function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function)
        return int, (), (number, used, sharing, len(scope), own)

    def _instance(self, value: Any) -> Any:
        """The parts of an object whose own pickle says too much or too little."""
        if type(value) is System:
            if value not in self._classes:
                terms = (*value.terms, *value.filters)
                self._classes[value] = [layout.cls for term in terms for layout in term.named()]
            return value.function, self._classes[value]
        if is_jitted(value):
            return (value.py_func,)
        if isinstance(value, Schedule):
            self.schedules.append(value)
            return value._items
        if isinstance(value, World) and value._runtime.drivers:
            raise LookupError("It holds compiled systems, which a fresh copy would not.")
        if type(value) in (nx.Graph, nx.DiGraph):  # reading one leaves views of it among its attributes
            return {
                name: held
                for name, held in vars(value).items()
                if not hasattr(type(value), name) or name[0] == "_"
            }
        if hasattr(value, "__dict__") and _home(type(value)) is None:
            return type(value), vars(value), _own_pickle(value)
        return None


def _reduce_class(cls: type) -> Any:
    members = {name: member for name, member in vars(cls).items() if name not in _BOOKKEEPING}
    return int, (), (cls.__qualname__, cls.__bases__, members)


def _own_pickle(value: Any) -> Any:
    reduced = value.__reduce_ex__(5)
    return (
        reduced
        if isinstance(reduced, str)
        else (*reduced[:3], *(list(items or ()) for items in reduced[3:5]))
    )


class _StatePickler(cloudpickle.Pickler):
    def __init__(self, reader: StateReader, file: io.BytesIO) -> None:
        self.reducer_override = reader.reduce
        super().__init__(file)
