"""A list of terms, sorted into what it gives and which entities it matches."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ecsjobs.schema import terms
from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.errors import DeclarationError, warn
from ecsjobs.schema.indexes import GridTerm, IndexTerm, LatticeTerm, SortTerm
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.schema.terms import Data, Id, SharedValue, Switch


@dataclass(frozen=True)
class Clause:
    """Holds when one of `layouts` is present; or, if `negated`, when none is."""

    layouts: tuple[Layout, ...]
    negated: bool = False


@dataclass(frozen=True)
class Selection:
    terms: tuple[terms.Term, ...]
    tested: frozenset[Layout] = frozenset()  # those of `switched` that must be on all the same

    def __post_init__(self) -> None:
        seen: set[Layout] = set()
        for term in self.components:
            if term.layout in seen:
                raise DeclarationError(f"{term.layout} is asked for twice. Keep one; `Write` also reads.")
            seen.add(term.layout)
        for layout in self.required:
            if layout in self._named("Without"):
                problem = f"{layout} is both needed and in `Without`, so nothing would match."
                if layout not in self.switched or layout in self.tested:
                    raise DeclarationError(problem)
                warn(f"{problem} `Enabled` matches on and off alike, so test its `value`.")

    def _filters(self, word: str) -> list[tuple[Layout, ...]]:
        return [term.layouts for term in self.terms if isinstance(term, terms.Filter) and term.word == word]

    def _named(self, word: str) -> list[Layout]:
        return [layout for layouts in self._filters(word) for layout in layouts]

    @cached_property
    def data(self) -> tuple[Id | Data | Switch, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.Id | terms.Data | terms.Switch))

    @cached_property
    def components(self) -> tuple[Data, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.Data))

    @cached_property
    def values(self) -> tuple[SharedValue, ...]:
        return tuple(term for term in self.terms if isinstance(term, terms.SharedValue))

    @cached_property
    def switched(self) -> tuple[Layout, ...]:
        """Components whose switch it gives. They match whether on or off, unless they are `tested`."""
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
        return layout.enableable and (layout not in self.switched or layout in self.tested)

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


@dataclass(frozen=True, repr=False)
class QueryTerm(terms.Term):
    fuses = False
    written: tuple[terms.Term, ...]  # its terms as the user wrote them; `selection.written` is what it writes
    is_live: bool = False  # its system has `order="random"`, and it shows the world as it is now

    def __post_init__(self) -> None:
        if sum(isinstance(term, IndexTerm) for term in self.written) > 1:
            raise DeclarationError(
                "A query has one Grid or Cells, or one SortedBy. Take a second Query parameter for another."
            )
        for term in self.written:
            if not (term.selects or isinstance(term, IndexTerm)):
                raise DeclarationError(f"Only a system's parameter can fold, as in `damage: Query[{term}]`.")
            if self.sort and isinstance(term, Data) and term.optional and term.layout is self.sort.layout:
                raise DeclarationError(
                    f"`{self.sort}` has no place for an entity without {term.layout}. Drop the `| None`."
                )
        self.selection  # noqa: B018 - raises now if the terms contradict each other

    def __repr__(self) -> str:
        return f"Query[{', '.join(map(repr, self.written))}]"

    @cached_property
    def grid(self) -> GridTerm | None:
        return next((term for term in self.written if isinstance(term, GridTerm)), None)

    @cached_property
    def lattice(self) -> LatticeTerm | None:
        return next((term for term in self.written if isinstance(term, LatticeTerm)), None)

    @cached_property
    def sort(self) -> SortTerm | None:
        return next((term for term in self.written if isinstance(term, SortTerm)), None)

    @property
    def index(self) -> IndexTerm | None:
        """Its index by place, if it has one: a `Grid` or `Cells`."""
        return self.grid or self.lattice

    @cached_property
    def selection(self) -> Selection:
        found = [terms.Filter("With", (t.layout,)) if isinstance(t, IndexTerm) else t for t in self.written]
        gives_data = any(isinstance(term, terms.Id | terms.Data | terms.Switch) for term in found)
        filters = (t for t in self.written if isinstance(t, terms.Filter) and t.word in ("With", "Without"))
        tested = frozenset(layout for term in filters for layout in term.layouts)
        return Selection(tuple(found) if gives_data else (terms.Id(), *found), tested)

    def in_random_order(self) -> terms.Term:
        if self.index and self.selection.changed:
            raise DeclarationError(
                f'with `order="random"` an index follows each entity, and `Changed` goes by chunks. Take '
                f"`Changed` out of `{self}`."
            )
        return replace(self, is_live=True)

    def is_moved_by(self, written: Iterable[Layout]) -> bool:
        """Whether writing these components can change what its index holds."""
        tests = self.selection.tests_switch
        watched = {self.index.layout, *filter(tests, self.selection.mentioned)} if self.index else set()
        return not watched.isdisjoint(written)

    def annotated(self, notes: Iterable[Any]) -> terms.Term:
        added = [query_term(note) for note in notes if terms.as_term(note)]
        return replace(self, written=(*self.written, *added))

    def accesses(self, scope: Scope) -> Iterable[Access]:
        yield from self.selection.accesses()
        if index := self.index or self.sort:
            yield Access(index.layout, Mode.READ, self.selection.scope)

    def check_beside(self, others: Iterable[terms.Term]) -> None:
        if self.is_live and self.sort and any(term.reached().get(self.sort.layout) for term in others):
            raise DeclarationError(
                f'with `order="random"` a query shows the world as it is now, but `{self.sort}` sorts once, '
                f"and this system writes {self.sort.layout}. Keep that field in a component that it only "
                "reads, or write it in another system."
            )

    def copied(self, own: Iterable[Access]) -> tuple[Layout, ...]:
        """What it must read from a copy, in a system with these accesses, to see the world as that began."""
        writes = [access for access in own if access.mode is Mode.WRITE and not access.late]
        reads = () if self.selection.written or self.is_live else self.selection.accesses()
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
