"""A list of terms, sorted into what it gives and which entities it matches."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ecsjobs.schema import terms
from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.schema.terms import Data, Id, SharedValue


@dataclass(frozen=True)
class Clause:
    """Holds when one of `layouts` is present; or, if `negated`, when none is."""

    layouts: tuple[Layout, ...]
    negated: bool = False


@dataclass(frozen=True)
class Selection:
    terms: tuple[terms.Term, ...]

    def __post_init__(self) -> None:
        seen: set[Layout] = set()
        for term in self.components:
            if term.layout in seen:
                raise DeclarationError(f"{term.layout} is asked for twice. Keep one; `Write` also reads.")
            seen.add(term.layout)
        for layout in self.required:
            if layout in self._named("Without") and layout not in self.switched:
                raise DeclarationError(f"{layout} is both needed and in `Without`, so nothing would match.")

    def _filters(self, word: str) -> list[tuple[Layout, ...]]:
        return [term.layouts for term in self.terms if isinstance(term, terms.Filter) and term.word == word]

    def _named(self, word: str) -> list[Layout]:
        return [layout for layouts in self._filters(word) for layout in layouts]

    @cached_property
    def data(self) -> tuple[Id | Data, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.Id | terms.Data))

    @cached_property
    def components(self) -> tuple[Data, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.Data))

    @cached_property
    def values(self) -> tuple[SharedValue, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.SharedValue))

    @cached_property
    def switched(self) -> tuple[Layout, ...]:
        """Components that match whether on or off."""
        return tuple(term.layout for term in self.terms if isinstance(term, terms.Switch))

    @cached_property
    def changed(self) -> tuple[tuple[Layout, ...], ...]:
        return tuple(self._filters("Changed"))

    @cached_property
    def required(self) -> tuple[Layout, ...]:
        needed = [term.layout for term in self.components if not term.optional]
        needed += [*self._named("With"), *self._named("Changed"), *self.switched]
        return tuple(dict.fromkeys(needed + [value.layout for value in self.values]))

    @cached_property
    def written(self) -> tuple[Layout, ...]:
        return tuple(
            dict.fromkeys([*(term.layout for term in self.components if term.writes), *self.switched])
        )

    @cached_property
    def clauses(self) -> tuple[Clause, ...]:
        return (
            *(Clause((layout,)) for layout in self.required),
            *(Clause((layout,), negated=True) for layout in self._named("Without")),
            *(Clause(layouts) for layouts in self._filters("AnyOf")),
        )

    @cached_property
    def mentioned(self) -> tuple[Layout, ...]:
        """Every component named, once. Compiled code knows each by its index here."""
        named = [term.layout for term in self.components]
        return tuple(dict.fromkeys(named + [layout for clause in self.clauses for layout in clause.layouts]))

    def tests_switch(self, layout: Layout) -> bool:
        return layout.enableable and layout not in self.switched

    def varies_by_row(self, layout: Layout) -> bool:
        return layout.sparse or self.tests_switch(layout)

    @cached_property
    def row_clauses(self) -> tuple[Clause, ...]:
        """The clauses that a table's components do not settle."""
        return tuple(clause for clause in self.clauses if any(map(self.varies_by_row, clause.layouts)))

    @cached_property
    def scope(self) -> Scope:
        present = frozenset(layout for layout in self.required if not layout.sparse)
        absent = (layout for layout in self._named("Without") if not (layout.sparse or layout.enableable))
        return Scope(present, frozenset(absent))

    def accesses(self) -> Iterable[Access]:
        for term in self.terms:
            yield from term.accesses(self.scope)
        for layout in self._named("Changed"):
            yield Access(layout, Mode.READ, self.scope)
        for layout in filter(self.tests_switch, self.mentioned):
            yield Access(layout, Mode.READ, self.scope, switch=True)


@dataclass(frozen=True, init=False, repr=False)
class GridTerm(terms.Term):
    """The term behind `vocabulary.Grid`."""

    kinds, in_queries = (), True
    layout: Layout
    cell: float
    wrap: tuple[float, ...] | None

    def __init__(self, component: type, cell: float, wrap: Sequence[float] | None = None) -> None:
        object.__setattr__(self, "layout", layout_of(component, "component"))
        extents = None if wrap is None else tuple(wrap) if isinstance(wrap, Iterable) else (wrap,)
        for number in (cell, *(extents or ())):
            if not isinstance(number, numbers.Real) or not 0 < float(number) < math.inf:
                raise DeclarationError(f"A Grid's `cell` and `wrap` are positive and finite, not {number!r}.")
        if len(self.axes) != len(self.axes if extents is None else extents):
            raise DeclarationError(
                f"{self.layout} has {len(self.axes)} axes, so `wrap` needs as many extents."
            )
        object.__setattr__(self, "cell", float(cell))
        object.__setattr__(self, "wrap", extents and tuple(map(float, extents)))

    def __repr__(self) -> str:
        return f"Grid({self.layout}, cell={self.cell}, wrap={self.wrap})"

    def arguments(
        self,
        method: str,
        given: Sequence[Any],
        named: dict[str, Any],
        *last: str,
        prefix: str = "",
        **defaults: Any,
    ) -> list[Any]:
        """A call's arguments in order: one for each axis, then `last`, then those with defaults."""
        names = [*(prefix + axis for axis in "xyz"[: len(self.axes)]), *last, *defaults]
        found = defaults | dict(zip(names, given, strict=False)) | named
        if len(given) > len(names) or set(found) != set(names) or set(named) & set(names[: len(given)]):
            raise DeclarationError(f"On {self}, `{method}` takes ({', '.join(names)}).")
        return [found[name] for name in names]

    @cached_property
    def float_bits(self) -> int:
        """Of its widest float coordinate, or 0 if all are integers."""
        return max(8 * f.type.dtype.itemsize if f.type.dtype.kind == "f" else 0 for f, _ in self.axes)

    @cached_property
    def axes(self) -> tuple[tuple[Field, int], ...]:
        """The field and the column of each coordinate."""
        fields = self.layout.fields
        scalars = [fields[a] for a in "xyz" if a in fields and fields[a].type.shape is Shape.SCALAR]
        if [field.name for field in scalars[:2]] == ["x", "y"]:
            return tuple((field, field.column) for field in scalars)
        vectors = [field for field in fields.values() if field.type.shape is Shape.VECTOR]
        if len(vectors) != 1:
            raise DeclarationError(f"A Grid needs {self.layout} to have fields x and y, or one vector field.")
        return tuple((vectors[0], vectors[0].column + part) for part in range(vectors[0].type.length))


@dataclass(frozen=True, repr=False)
class QueryTerm(terms.Term):
    fuses = False
    written: tuple[terms.Term, ...]

    def __post_init__(self) -> None:
        if sum(isinstance(term, GridTerm) for term in self.written) > 1:
            raise DeclarationError("A query has one Grid. Take a second Query parameter for another.")
        for term in self.written:
            if not (term.selects or isinstance(term, GridTerm)):
                raise DeclarationError(f"Only a system's parameter can fold, as in `damage: Query[{term}]`.")
        self.selection  # noqa: B018 - raises now if the terms contradict each other

    def __repr__(self) -> str:
        return f"Query[{', '.join(map(repr, self.written))}]"

    @cached_property
    def grid(self) -> GridTerm | None:
        return next((term for term in self.written if isinstance(term, GridTerm)), None)

    @cached_property
    def selection(self) -> Selection:
        found = [terms.Filter("With", (t.layout,)) if isinstance(t, GridTerm) else t for t in self.written]
        gives_data = any(isinstance(term, terms.Id | terms.Data) for term in found)
        return Selection(tuple(found) if gives_data else (terms.Id(), *found))

    def annotated(self, notes: Iterable[Any]) -> terms.Term:
        added = [query_term(note) for note in notes if terms.as_term(note)]
        return replace(self, written=(*self.written, *added))

    def accesses(self, scope: Scope) -> Iterable[Access]:
        yield from self.selection.accesses()
        if self.grid:
            yield Access(self.grid.layout, Mode.READ, self.selection.scope)

    def copied(self, own: Iterable[Access]) -> tuple[Layout, ...]:
        """What it must read from a copy, in a system with these accesses, to see the world as that began."""
        writes = [access for access in own if access.mode is Mode.WRITE and not access.late]
        reads = () if self.selection.written else self.selection.accesses()
        return tuple(dict.fromkeys(read.layout for read in reads if any(map(read.conflicts, writes))))

    def further_accesses(self, own: Iterable[Access]) -> Iterable[Access]:
        """A copy takes whole columns, and follows each Buffer's pointer, which another writer could free."""
        layouts = (layout for layout in self.copied(own) if layout.buffers)
        return [Access(each, Mode.READ, Scope() if each.sparse else self.selection.scope) for each in layouts]

    def reached(self) -> dict[Layout, bool]:
        return {term.layout: term.writes for term in self.selection.components}

    def named(self) -> list[Layout]:
        return [layout for term in self.written for layout in term.named()]

    def writes_other_entities(self) -> bool:
        return bool(self.selection.written)

    def as_reads(self) -> Iterable[tuple[terms.Term, Layout]]:
        for place, inner in enumerate(self.written):
            for read, layout in inner.as_reads():
                yield replace(self, written=(*self.written[:place], read, *self.written[place + 1 :])), layout

    def parallel_advice(self) -> str:
        name = self.selection.written[0].name
        return (
            f"To add to other entities, take `Query[AddTo[{name}]]`; to claim them, `Query[ArgMax[{name}]]`."
        )

    def serial_reason(self) -> str | None:
        return "writes other entities" if self.writes_other_entities() else None


def query_term(written: Any, bare_class_writes: bool = False) -> terms.Term:
    """One term of a query."""
    term = terms.as_term(written)
    if term is None:
        optional = type(None) in getattr(written, "__args__", ())
        layout = layout_of(written.__args__[0] if optional else written, "component")
        if bare_class_writes:
            return terms.Data(layout, writes=not layout.shared, optional=optional)
        raise DeclarationError(
            f"Say how the query uses {layout}: `Read[{layout}]`, `Write[...]` or `With[...]`."
        )
    if not term.in_queries:
        raise DeclarationError(f"`{term}` is not a query term. Take it as a parameter of the system.")
    return term
