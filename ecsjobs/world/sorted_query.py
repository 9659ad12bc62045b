"""A query with `SortedBy`, as Python sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.indexes import SortTerm
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.sorting import SortIndex
from ecsjobs.storage.turns import reads
from ecsjobs.world.export import Series
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import Query, query_over

_FIRST_BLOCK, _LARGEST_BLOCK = 64, 4096  # small at first, since many loops want only the first few


def _taken(values: Any, order: np.ndarray) -> Any:
    return [values[place] for place in order.tolist()] if isinstance(values, list) else values[order]


def reordered(series: Series, order: np.ndarray) -> Series:
    if series.present is None:
        return replace(series, values=_taken(series.values, order))
    present, places = series.present[order], np.cumsum(series.present) - 1
    return replace(series, values=_taken(series.values, places[order[present]]), present=present)


class SortedQuery(Query):
    _term: SortTerm
    _sorted_ids: Callable[[], np.ndarray]

    def _order(self) -> np.ndarray:
        """Each match's place in the order of rows. The sorted ids may include some that are switched off."""
        unsorted, places = Query.entities(self), np.zeros(self._store.state.slot_count, np.int64)
        places[unsorted & INDEX_MASK] = np.arange(1, len(unsorted) + 1)
        found = places[self._sorted_ids() & INDEX_MASK]
        return found[found > 0] - 1

    def _blocks(self) -> Iterator[Iterable[Any]]:
        ids, start, size = self._sorted_ids(), 0, _FIRST_BLOCK
        stamps = self._permission is Permission.BODY and self._selection.written and self._store.tracked
        if self._rechecks or stamps:  # a compiled loop marks as changed only the rows that it comes to
            yield from self._one_by_one(filter(None, map(self._store.place, ids.tolist())))
            return
        while start < len(ids):
            yield self._items_of(ids[start : start + size])
            start, size = start + size, min(2 * size, _LARGEST_BLOCK)

    @reads("self._store")
    def entities(self) -> np.ndarray:
        return Query.entities(self)[self._order()] if self._rechecks else self._sorted_ids()

    @reads("self._store")
    def column(self, component: type, field: str) -> Any:
        return _taken(Query.column(self, component, field), self._order())

    def arrays(self) -> Iterator[Any]:
        raise DeclarationError(
            f"`arrays` gives rows where they lie, so it cannot follow {self._term}. Use `column` for a "
            "sorted copy, or a query without `SortedBy`."
        )

    def _series(self) -> Iterator[Series]:
        order = self._order()
        return (reordered(series, order) for series in Query._series(self))


def sorted_query(view: BoundView, permission: Permission, index: SortIndex, is_current: bool) -> Query:
    """If `is_current`, each use sorts as the world then is; otherwise its system's job has sorted."""
    query = query_over(view, permission, kind=SortedQuery)
    vars(query).update(_term=index.term, _sorted_ids=index.ids_now if is_current else index.ids)
    return query
