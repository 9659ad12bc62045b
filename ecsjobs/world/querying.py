"""`world.query`: terms become a `Query`, and their matches are kept for the next call."""

from __future__ import annotations

from typing import Any

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.indexes import SortTerm
from ecsjobs.schema.selection import QueryTerm, query_term
from ecsjobs.schema.terms import as_term
from ecsjobs.storage.grid import GridIndex
from ecsjobs.storage.lattice import LatticeIndex
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.query.views import BoundView, sort_matches
from ecsjobs.storage.sorting import SortIndex
from ecsjobs.storage.store import Store
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import Query, query_over
from ecsjobs.world.sorted_query import sorted_query

_KEPT = 1024  # filters by value are without number
_KEPT_SORTED = 16  # each holds its order, and the memory to sort again


class Queries:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._matchers: dict[QueryTerm, Matcher] = {}
        self._sorted: dict[QueryTerm, Query] = {}

    def of(self, written: tuple[Any, ...]) -> Query:
        if len(written) == 1 and isinstance(whole := as_term(written[0]), QueryTerm):
            term = whole
        else:
            term = QueryTerm(tuple(query_term(each, bare_class_writes=True) for each in written))
        if term.selection.changed:
            raise DeclarationError(
                "`Changed` means since a system last ran, so only a system's terms take it."
            )
        if term.index is not None:
            return _indexed_query(self._store, term)
        if term.sort is not None:
            return self._sorted_query(term, term.sort)
        if term not in self._matchers:
            if len(self._matchers) > _KEPT:
                self._matchers.clear()
            self._matchers[term] = Matcher(self._store, term.selection)
        return query_over(self._matchers[term], Permission.WRITE)

    def _sorted_query(self, term: QueryTerm, sort: SortTerm) -> Query:
        if (query := self._sorted.get(term)) is None:
            if len(self._sorted) >= _KEPT_SORTED:
                self._sorted.clear()
            view = BoundView(self._store, term.selection, SystemState(seen=-1), 0)
            query = self._sorted[term] = sorted_query(view, Permission.WRITE, SortIndex(view, sort), True)
        return query


def _indexed_query(store: Store, term: QueryTerm) -> Query:
    """Indexed when first searched, and again after a frame, a switch or a structural change."""
    view = BoundView(store, term.selection, SystemState(seen=-1), 0)
    index: Any = (
        GridIndex(view, term.grid) if term.grid else term.lattice and LatticeIndex(view, term.lattice)
    )
    built = [-1]

    def current() -> GridIndex | LatticeIndex:
        if built[0] != store.epoch:
            view.refresh(random_access=True)
            if store.reorders:
                sort_matches.call(view.address)
            index.rebuild()
            built[0] = store.epoch
        return index

    return query_over(view, Permission.WRITE, current)
