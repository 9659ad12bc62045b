"""A declared system: its function, its parameters, and what they touch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ecsjobs.schema import terms
from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.selection import QueryTerm, Selection


@dataclass(frozen=True)
class Parameter:
    name: str
    term: terms.Term

    def __str__(self) -> str:
        return f"{self.name}: {self.term}"


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """Calling it calls the plain function, which is how to unit-test a body."""

    function: Callable[..., Any]
    kind: str  # "system", "chunk_system" or "job"
    name: str
    parameters: tuple[Parameter, ...]
    filters: tuple[terms.Term, ...]
    python: bool
    after: tuple[System | str, ...]
    before: tuple[System | str, ...]
    unchecked: bool

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}({', '.join(map(str, self.parameters))})>"

    @cached_property
    def selection(self) -> Selection:
        """Its own entities."""
        own = (p.term for p in self.parameters if isinstance(p.term, terms.Id | terms.Data | terms.Switch))
        return Selection((*own, *self.filters))

    @cached_property
    def accesses(self) -> tuple[Access, ...]:
        found = list(self.selection.accesses())
        for parameter in self.parameters:
            found += parameter.term.accesses(self.selection.scope)
        # A copy takes whole columns, and follows each Buffer's pointer, which another writer could free.
        for query in (p.term for p in self.parameters if isinstance(p.term, QueryTerm)):
            found += [
                Access(layout, Mode.READ, Scope() if layout.sparse else query.selection.scope)
                for layout in query.shadowed(found)
                if layout.buffers
            ]
        return tuple(dict.fromkeys(found))

    @cached_property
    def serial_reason(self) -> str | None:
        """Why all its entities are visited by one worker, if they are."""
        for parameter in self.parameters:
            if reason := parameter.term.serial_reason():
                return f"`{parameter}` {reason}"
        return None

    @cached_property
    def is_listed(self) -> bool:
        """Whether it visits a list of rows, the holders of a sparse component or a hierarchy by depth."""
        return self.takes(terms.ParentData) or any(layout.sparse for layout in self.selection.required)

    def takes(self, kind: type[terms.Term]) -> bool:
        return any(isinstance(parameter.term, kind) for parameter in self.parameters)
