"""A declared system: its function, its parameters, and what they touch."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ecsjobs.schema.access import Access
from ecsjobs.schema.cells import CellIndex, EachCell
from ecsjobs.schema.selection import Selection
from ecsjobs.schema.terms import Term

_FINDABLE = "._findable"


@dataclass(frozen=True)
class Parameter:
    name: str
    term: Term

    def __str__(self) -> str:
        return f"{self.name}: {self.term}"


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """Calling it calls the plain function, which is how to unit-test a body."""

    function: Callable[..., Any]
    kind: str  # "system", "chunk_system" or "job"
    name: str
    parameters: tuple[Parameter, ...]
    filters: tuple[Term, ...]
    python: bool
    after: tuple[System | str, ...]
    before: tuple[System | str, ...]
    unchecked: bool
    order: str = "rows"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}({', '.join(map(str, self.parameters))})>"

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __getstate__(self) -> dict[str, Any]:
        """Pickle finds a function by its name, which the decorator has given to a system."""
        state, owner = self._fields(), _bound_to(self.function)
        if isinstance(owner, System) and owner.function is self.function:
            state["function"] = owner._findable
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state["function"]
        if (name := getattr(function, "__qualname__", "")).endswith(_FINDABLE):
            imported = _bound_to(function) is function
            function = _renamed(function, name.removesuffix(_FINDABLE))
            function = _bound_to(function).function if imported else function
        vars(self).update(state, function=function)

    @cached_property
    def _findable(self) -> Callable[..., Any]:
        """The function under a name that leads to it: this attribute's."""
        return _renamed(self.function, self.function.__qualname__ + _FINDABLE)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(parameter.term for parameter in self.parameters)

    @cached_property
    def selection(self) -> Selection:
        """Its own entities."""
        return Selection((*(term for term in self.terms if term.selects), *self.filters))

    @cached_property
    def each_terms(self) -> tuple[EachCell, ...]:
        """If it has any, it visits their cells and no entities."""
        return tuple(term for term in self.terms if isinstance(term, EachCell))

    @property
    def takes_cell_index(self) -> bool:
        return any(isinstance(term, CellIndex) for term in self.terms)

    @property
    def has_entities(self) -> bool:
        return self.kind != "job" and not self.each_terms

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        found = list(self.selection.accesses())
        found += [access for term in self.terms for access in term.accesses(self.selection.scope)]
        found += [access for term in self.terms for access in term.further_accesses(found)]
        return tuple(dict.fromkeys(found))

    @cached_property
    def serial_reason(self) -> str | None:
        """Why all its entities are visited by one worker, if they are."""
        if self.is_random:
            return 'it has `order="random"`, so each entity sees what those before it did'
        for parameter in self.parameters:
            if reason := parameter.term.serial_reason():
                return f"`{parameter}` {reason}"
        return None

    @cached_property
    def is_listed(self) -> bool:
        """Whether it visits a list of rows, the holders of a sparse component or a hierarchy by depth."""
        needs_sparse = any(layout.sparse for layout in self.selection.required)
        return self.parents_first or (needs_sparse and not self.is_random)

    @property
    def is_random(self) -> bool:
        return self.order == "random"

    @property
    def gives_commands(self) -> bool:
        return any(term.gives_commands for term in self.terms)

    @property
    def runs_alone(self) -> bool:
        return any(term.runs_alone for term in self.terms)

    @property
    def parents_first(self) -> bool:
        return any(term.parents_first for term in self.terms)


def _bound_to(function: Any) -> Any:
    """What a function's module holds under the function's name."""
    found = sys.modules.get(getattr(function, "__module__", ""))
    for name in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def _renamed(function: Any, qualname: str) -> Any:
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__kwdefaults__", "__dict__"):
        setattr(twin, name, getattr(function, name))
    twin.__qualname__ = qualname
    return twin
