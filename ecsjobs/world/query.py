"""`Query`, as Python sees it: from `world.query`, or as a parameter of a Python body."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVarTuple, Unpack

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema import terms
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.folds import ComponentFold, FoldQuery
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.schema.selection import QueryTerm, Selection, query_term
from ecsjobs.storage import transfer
from ecsjobs.storage.grid import GridIndex
from ecsjobs.storage.lattice import LatticeIndex
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.query.moves import note_many
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.table import Table, field_array
from ecsjobs.storage.turns import reads
from ecsjobs.world import export
from ecsjobs.world.columns import Columns, read_only
from ecsjobs.world.handles import handle_maker
from ecsjobs.world.ids import one_id
from ecsjobs.world.permissions import Permission
from ecsjobs.world.searches import Searches
from ecsjobs.world.switches import SwitchHandle

Ts = TypeVarTuple("Ts")
_BLOCK = 4096
_STORE = "self._store"


def values_of(
    matcher: Matcher, term: terms.Term, table: Table, rows: np.ndarray, permission: Permission
) -> list[Any]:
    """A data term's value at each of some matching rows."""
    ids, store = table.ids[rows].tolist(), matcher.store
    if isinstance(term, terms.Switch):
        return [SwitchHandle(store, term.layout, entity, permission) for entity in ids]
    if not (reached := term.reached()):
        return list(map(Entity, ids))
    ((layout, writes),) = reached.items()
    own_rows = matcher.rows_of(layout, table, rows).tolist()
    if max(own_rows, default=-1) < 0:
        return [None] * len(ids)
    columns = matcher.columns(layout, table)
    if layout.is_object:
        return [None if row < 0 else store.objects[columns[0].item(row)] for row in own_rows]
    make = handle_maker(layout, permission if writes else Permission.READ)
    stamps = permission is Permission.WRITE
    return [
        None if row < 0 else make(store, entity, columns, row, stamps)
        for entity, row in zip(ids, own_rows, strict=True)
    ]


class Query(Searches, Generic[Unpack[Ts]]):  # noqa: UP044 - Jedi completes nothing behind `*Ts`
    """The entities that match some terms. It iterates over their data, bare when there is one term.

    As an annotation, `Query[Entity, Read[Position], With[Enemy]]` gives a system other entities.
    """

    if not TYPE_CHECKING:

        def __class_getitem__(cls, written: Any) -> terms.Term:
            inner = tuple(map(query_term, written if isinstance(written, tuple) else (written,)))
            return (FoldQuery if any(isinstance(term, ComponentFold) for term in inner) else QueryTerm)(inner)

    _matcher: Matcher
    _selection: Selection
    _permission: Permission

    def __init__(self, *terms: Any) -> None:
        raise DeclarationError(
            "Query takes square brackets, as in `others: Query[Read[Position]]`. Outside a system, call "
            "`world.query(...)`."
        )

    def __repr__(self) -> str:
        return f"<Query[{', '.join(map(repr, self._selection.terms))}] of {len(self):,} entities>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Query is a live view of its world, so it cannot be copied or pickled. Copy its values with "
            "`column` or `entities`, or call `query` on a copy of the world."
        )

    def _filter(self, table: Table, rows: np.ndarray) -> np.ndarray:
        matcher = self._matcher
        return matcher.filter(
            table, rows, matcher.system_state.seen if isinstance(matcher, BoundView) else -1
        )

    def _matches(self) -> Iterator[tuple[Table, np.ndarray]]:
        for table in self._matcher.tables:
            if len(table) and len(rows := self._filter(table, np.arange(len(table)))):
                yield table, rows

    def _stamp(self, table: Table, rows: np.ndarray) -> None:
        """Mark rows as changed, for a system or an object. A handle marks its own row when written."""
        matcher = self._matcher
        if isinstance(matcher, BoundView) and matcher.moves is not None:
            ids = table.ids[rows]
            note_many.call(address_of(matcher.moves), address_of(ids), len(ids))
        for layout in self._selection.written if self._store.tracked else ():
            if (column := matcher.components[layout].version_column) and (
                self._permission is Permission.BODY or layout.is_object
            ):
                in_system = isinstance(matcher, BoundView) and self._permission is Permission.BODY
                version = matcher.version if in_system else self._store.state.version  # type: ignore[attr-defined]
                table.versions[rows >> table.chunk_shift, column] = version

    def _items(self, table: Table, rows: np.ndarray) -> Any:
        self._stamp(table, rows)
        values = [
            values_of(self._matcher, term, table, rows, self._permission) for term in self._selection.data
        ]
        return values[0] if len(values) == 1 else list(zip(*values, strict=True))

    def _items_of(self, ids: np.ndarray) -> list[Any]:
        items: list[Any] = []
        for table, places, rows in self._store.by_table(ids):
            items += zip(places.tolist(), self._items(table, rows.astype(np.int64)), strict=True)
        return [item for _, item in sorted(items, key=operator.itemgetter(0))]

    def _loop(self, blocks: Iterator[Iterable[Any]]) -> Iterator[Any]:
        """The blocks' items. Rows stay put until the loop ends, but only making a block takes a turn."""
        try:
            while (block := self._next_block(blocks)) is not None:
                yield from block
        finally:
            self._store.pins.discard(blocks)

    @reads(_STORE)
    def _next_block(self, blocks: Iterator[Iterable[Any]]) -> Iterable[Any] | None:
        self._store.pins.add(blocks)
        return next(blocks, None)

    def __iter__(self) -> Iterator[Any]:
        return self._loop(self._blocks())

    @property
    def _rechecks(self) -> bool:
        return isinstance(self._matcher, BoundView) and self._matcher.rechecks

    def _one_by_one(self, places: Iterable[tuple[Table, int]]) -> Iterator[Iterable[Any]]:
        """As a compiled loop does, it tests each row only when it comes to it."""
        for table, row in places:
            yield self._items(table, self._filter(table, np.array([row])))

    def _blocks(self) -> Iterator[Iterable[Any]]:
        if self._rechecks:
            yield from self._one_by_one(
                (table, row) for table in self._matcher.tables for row in range(len(table))
            )
            return
        for table, rows in self._matches():
            for start in range(0, len(rows), _BLOCK):
                yield self._items(table, rows[start : start + _BLOCK])

    @reads(_STORE)
    def __len__(self) -> int:
        if self._matcher.takes_whole_tables:
            return sum(map(len, self._matcher.tables))
        return sum(len(rows) for _, rows in self._matches())

    def _find(self, entity: int) -> tuple[Table, np.ndarray] | None:
        place = self._store.place(one_id(entity))
        if (
            place
            and self._matcher.matches(place[0])
            and len(rows := self._filter(place[0], np.array(place[1:])))
        ):
            return place[0], rows
        return None

    @reads(_STORE)
    def __contains__(self, entity: int) -> bool:
        return self._find(entity) is not None

    @reads(_STORE)
    def __getitem__(self, entity: int) -> Any:
        found = self._find(entity)
        if found is None:
            raise KeyError(f"{Entity(entity)!r} does not match the query. Test with `entity in query`.")
        return self._items(*found)[0]

    @reads(_STORE)
    def single(self) -> Any:
        """The one match. Raises `ValueError` unless there is exactly one."""
        if (count := len(self)) != 1:
            raise ValueError(f"`single` needs exactly one match, but the query has {count:,}.")
        return self._items(*next(self._matches()))[0]

    @reads(_STORE)
    def entities(self) -> np.ndarray:
        """The matching ids, as a new array: safe to loop over while changing the world."""
        return np.concatenate([np.zeros(0, np.int64), *(table.ids[rows] for table, rows in self._matches())])

    @reads(_STORE)
    def column(self, component: type, field: str) -> Any:
        """A copy of one field, in the order of `entities()`. A Buffer field gives a list of arrays."""
        layout = layout_of(component, "component")
        if self._permission is Permission.BODY and all(
            t.layout is not layout for t in self._selection.components
        ):
            raise DeclarationError(
                f"This query does not read {layout}, so another system may be writing it. "
                f"Add `Read[{layout}]` to the query."
            )
        if layout.is_object:
            objects = transfer.read_values(self._store, layout, *self._pieces(layout))
            return np.array([getattr(value, field) for value in objects])
        return transfer.read_field(layout, layout.field(field), *self._pieces(layout))

    def _pieces(self, layout: Layout) -> Iterator[transfer.ColumnRows]:
        matcher = self._matcher
        if layout not in matcher.components:
            matcher = Matcher(self._store, Selection((terms.Data(layout, writes=False, optional=True),)))
        for table, rows in self._matches():
            own = matcher.rows_of(layout, table, rows)
            if (own < 0).any():
                raise DeclarationError(f"Some matches have no {layout}. Add `With[{layout}]` to the query.")
            yield matcher.columns(layout, table), own

    def arrays(self) -> Iterator[Any]:
        """For each table, the data terms with zero-copy arrays as fields.

        An array is good until the next structural change. Where sparse or switched-off components break a
        table up, each unbroken run of rows comes by itself.
        """
        if self._selection.switched:
            raise DeclarationError(
                "`arrays` gives no switches. Loop over the query, or use `enable` and `disable`."
            )
        return self._loop(self._runs())

    def _runs(self) -> Iterator[Iterable[Any]]:
        for table, rows in self._matches():
            own = {
                term: self._matcher.rows_of(term.layout, table, rows) for term in self._selection.components
            }
            breaks = np.diff(rows) != 1
            for held in own.values():
                breaks |= np.where(held[:-1] < 0, held[1:] >= 0, np.diff(held) != 1)
            for start, stop in itertools.pairwise([0, *(np.flatnonzero(breaks) + 1), len(rows)]):
                self._stamp(table, rows[start:stop])
                columns: Any = {
                    t: self._columns(t, table, held[start], stop - start) for t, held in own.items()
                }
                ids = read_only(table.ids[rows[start] : rows[stop - 1] + 1])
                values = [columns.get(term, ids) for term in self._selection.data]
                yield values if len(values) == 1 else [tuple(values)]

    def _columns(self, term: terms.Data, table: Table, first: int, count: int) -> Any:
        if first < 0:
            return None
        layout, run = term.layout, slice(first, first + count)
        columns = self._matcher.columns(layout, table)
        if layout.is_object:
            return transfer.read_values(self._store, layout, (columns, run))

        def fetch(field: Field) -> np.ndarray:
            array = field_array(field, columns)[run]
            return (
                self._store.borrows.borrow(array, table, self._matcher.components[layout])
                if term.writes
                else array
            )

        return Columns(layout, self._permission if term.writes else Permission.READ, int(count), fetch)

    def _series(self) -> Iterator[export.Series]:
        return export.columns_of(self._matcher, list(self._matches()))

    @reads(_STORE)
    def to_arrow(self) -> Any:
        """A `pyarrow.Table` with the columns `entity`, `Position.x`, ..."""
        return export.to_arrow(self._series())

    @reads(_STORE)
    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with the columns `entity`, `Position.x`, ..."""
        return export.to_pandas(self._series())


def query_over(
    matcher: Matcher,
    permission: Permission,
    indexed: Callable[[], GridIndex | LatticeIndex] | None = None,
    kind: type[Query] = Query,
) -> Query:
    query = object.__new__(kind)
    query._matcher, query._store, query._selection = matcher, matcher.store, matcher.selection
    query._permission, query._indexed = permission, indexed
    return query
