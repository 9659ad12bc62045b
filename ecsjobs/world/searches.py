"""The calls of a `Query` that search its `Grid` or its `Cells`, as Python makes them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ecsjobs.schema.entity import NO_ENTITY, Entity
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.storage.grid import GridIndex, shortest
from ecsjobs.storage.lattice import LatticeIndex, search
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table
from ecsjobs.storage.turns import reads
from ecsjobs.world.ids import one_id
from ecsjobs.world.regions import RegionItems

T = TypeVar("T")
_STORE = "self._store"


class Searches:
    """The part of `Query` that finds ids. The rest of it turns them into items."""

    _store: Store
    _indexed: Callable[[], GridIndex | LatticeIndex] | None

    if TYPE_CHECKING:

        def _loop(self, blocks: Iterator[Iterable[Any]]) -> Iterator[Any]: ...
        def _one_by_one(self, places: Iterable[tuple[Table, int]]) -> Iterator[Iterable[Any]]: ...
        def _items_of(self, ids: np.ndarray) -> list[Any]: ...

    def _index_of(self, kind: type[T], example: str) -> T:
        self._store.turn.close()  # an index holds the state of one build or search
        if not isinstance(index := self._indexed and self._indexed(), kind):
            raise DeclarationError(
                f"This query has no index for that. Use `Annotated[Query[...], {example}]`."
            )
        return index

    def _index(self) -> GridIndex:
        return self._index_of(GridIndex, "Grid(Position, cell=...)")

    def _lattice(self) -> LatticeIndex:
        return self._index_of(LatticeIndex, "Cells(Position, shape)")

    def _arguments(self, method: str, given: Any, named: Any, *last: str, **options: Any) -> list[Any]:
        values = self._index().term.arguments(method, given, named, *last, **options)
        for value in values:
            if not isinstance(value, float | int | np.floating | np.integer | numbers.Real):
                shown = self._store.turn.lend(repr, value)  # it may be a handle
                raise DeclarationError(
                    f"`{method}` takes numbers, not {shown:.80}. Give each coordinate by itself."
                )
        return values

    @reads(_STORE)
    def within(self, *place_and_radius: float, **named: float) -> Iterator[Any]:
        """`within(x, y, radius)`: the matches at a distance of at most `radius`. In 3-D, `z` follows `y`."""
        *place, radius = self._arguments("within", place_and_radius, named, "radius")
        return self._loop(self._nearby(tuple(place), radius))

    def _nearby(self, place: tuple[float, ...], radius: float) -> Iterator[Iterable[Any]]:
        ids = self._index().within(place, radius)
        if self._index().native.is_live:  # which leaves the filters to this loop
            yield from self._one_by_one(filter(None, map(self._store.place, ids.tolist())))
            return
        yield self._items_of(ids)

    @reads(_STORE)
    def nearest(self, *place_and_radius: float, **named: float) -> Entity:
        """`nearest(x, y, radius, exclude=NO_ENTITY)`: the closest match (the lowest id on a tie), if any."""
        given = self._arguments("nearest", place_and_radius, named, "radius", exclude=NO_ENTITY)
        *place, radius, exclude = given
        found = self._index().k_nearest(tuple(place), 1, radius, one_id(exclude))
        return Entity(found.item()) if len(found) else NO_ENTITY

    @reads(_STORE)
    def k_nearest(self, *place_and_k: float, **named: float) -> np.ndarray:
        """`k_nearest(x, y, k, radius=inf, exclude=NO_ENTITY)`: the ids of at most `k`, nearest first."""
        given = self._arguments("k_nearest", place_and_k, named, "k", radius=math.inf, exclude=NO_ENTITY)
        *place, k, radius, exclude = given
        if not isinstance(k, numbers.Integral):
            raise DeclarationError(f"`k_nearest` takes an integer `k`, not {k}. It comes before the radius.")
        return self._index().k_nearest(tuple(place), int(k), radius, one_id(exclude))

    @reads(_STORE)
    def offset(self, *displacement: Any, **named: Any) -> tuple[Any, ...]:
        """`offset(dx, dy)`: the shortest form of a displacement on a wrapping field."""
        grid = self._index().term
        parts = self._arguments("offset", displacement, named, prefix="d")
        return tuple(map(shortest, parts, grid.wrap)) if grid.wrap else tuple(parts)

    def _where(self, method: str, given: Any, named: Any, **options: Any) -> list[int]:
        values = self._lattice().term.arguments(method, given, named, **options)
        for value in values:
            if not isinstance(value, numbers.Integral | np.bool_):
                shown = self._store.turn.lend(repr, value)  # it may be a handle
                raise DeclarationError(
                    f"`{method}` takes integers, not {shown:.80}. Give each coordinate by itself."
                )
        return list(map(int, values))

    @reads(_STORE)
    def at(self, *place: int, **named: int) -> Sequence[Any]:
        """`at(x, y)`: the items in a cell, in the order of the query. On three sides, `z` follows `y`."""
        return RegionItems(self, self._lattice().members(self._where("at", place, named), 0, search.ONE_CELL))

    @reads(_STORE)
    def count(self, *place: int, **named: int) -> int:
        """`count(x, y)`: how many matches a cell has."""
        return self._lattice().count(self._where("count", place, named), 0, search.ONE_CELL)

    @reads(_STORE)
    def around(self, *place: int, **named: int) -> Sequence[Any]:
        """`around(x, y, radius=1, diagonal=True)`: the items in the cells within `radius`, but the centre."""
        *centre, radius, diagonal = self._where("around", place, named, radius=1, diagonal=True)
        form = search.MOORE if diagonal else search.VON_NEUMANN
        return RegionItems(self, self._lattice().members(centre, radius, form))

    @reads(_STORE)
    def random_empty(self, rng: Any) -> tuple[int, ...]:
        """A cell with no match, each as likely as another. Raises `ValueError` if there is none."""
        if not hasattr(rng, "integers"):
            raise DeclarationError("`random_empty` takes an `Rng`, or outside a system a NumPy generator.")
        return self._lattice().random_empty(rng)
