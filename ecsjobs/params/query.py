"""`Query[...]`: other entities, by iteration, by id, or through a `Grid` by place."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.helpers import shared
from ecsjobs.kernels.loops import LoopScope, word
from ecsjobs.native import iteration
from ecsjobs.native.compiler import inline, invoke, native
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, calling, chained, raise_if, structure
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Pointer, at, fetch, int32s_at, offset
from ecsjobs.native.system import call_symbol
from ecsjobs.params import live_indexes, lookup, regions
from ecsjobs.params.column_copies import ColumnCopies
from ecsjobs.params.lookup import PLACE, VIEW, Place
from ecsjobs.params.protocol import ExtraJob, Param, SystemSetup, Visit
from ecsjobs.schema.access import Mode
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.indexes import GridTerm
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.storage import grid
from ecsjobs.storage.grid import building, cells, search
from ecsjobs.storage.grid.following import point_matches
from ecsjobs.storage.grid.nearest import nearest
from ecsjobs.storage.lattice import LatticeIndex
from ecsjobs.storage.lattice.building import build_lattice
from ecsjobs.storage.query.views import BoundView, View, match_at, row_matches
from ecsjobs.storage.records import TableRecord
from ecsjobs.systems import body_warnings
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import query_over

INDEX, HITS = Pointer(cells.GridRecord), Pointer(search.Hits)


@native
def _count(view: View, filtered: bool) -> int:
    count = 0
    for number in range(view.count):
        match = match_at(view, number)
        rows = at(TableRecord, match[0]).count
        count += 0 if filtered else rows
        for row in range(rows if filtered else 0):
            count += row_matches(view, match, row)
    return count


@inline
def _take_nearby(view: View, hits: search.Hits, place: Place, points: int, point_size: int) -> cells.Point:
    point = at(cells.Point, points + search.take_next(hits) * point_size)
    # With one table, LLVM can find the columns once, before the loop.
    place.match, place.row = match_at(view, 0 if view.count == 1 else point.match), point.row
    return point


@inline
def _has_matching(index: cells.GridRecord, hits: search.Hits) -> bool:
    """`has_next` in a live grid, where the body may switch an entity as it loops."""
    while search.has_next(index, hits):
        if point_matches(index, int32s_at(hits.next)[0]):
            return True
        search.take_next(hits)
    return False


def _shortest(context: Any, builder: Any, emitter: Emitter, value: Any, kind: Any, wrap: float) -> Any:
    """The shorter way across a wrapped axis. `grid.shortest` is called only where that may not be direct."""
    direct = numbers.convert(context, builder, value, kind, emitter.result)
    result = cgutils.alloca_once_value(builder, direct)
    size = call_symbol(builder, f"llvm.fabs.{direct.type.intrinsic_name}", direct.type, direct)
    is_long = builder.fcmp_unordered(">=", size, direct.type(min(0.499 * wrap, 1e38)))
    with builder.if_then(is_long, likely=False):
        builder.store(emitter.emit(context, builder, value, ir.DoubleType()(wrap)), result)
    return builder.load(result)


class _Nearby(iteration.Iterable):
    """What `within` returns: the view, its grid, the grid's points, the place and the radius."""

    cursor_words = len(search.Hits.__annotations__)

    def __init__(self, term: QueryTerm, kinds: Sequence[Any]) -> None:
        """`kinds` are the types of the place and the radius."""
        assert term.grid is not None
        bits = [{types.float32: 32, types.float64: 64}.get(numbers.promoted(kind), 0) for kind in kinds]
        self.precision = search.precision([term.grid.float_bits, *bits[:-1]], bits[-1])
        self.term, self.item = term, lookup.item_type(term.selection)
        super().__init__("the result of `within`", term, self.precision)

    def members(self) -> Sequence[Any]:
        return [VIEW, INDEX, types.int64, *[types.float64] * 4]

    def make(self, context: Any, builder: Any, view: Any, values: Sequence[Any], kinds: Sequence[Any]) -> Any:
        pairs = zip(values, kinds, strict=False)
        *place, radius = (numbers.convert(context, builder, *pair, types.float64) for pair in pairs)
        index, xyz = fetch(builder, view, View, "grid", BYTES), [*place, radius.type(0)][:3]
        points = fetch(builder, fetch(builder, index, cells.GridRecord, "points", BYTES), Log, "data")
        return structure(context, builder, self, [view, index, points, *xyz, radius])

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        self.begin(
            context,
            builder,
            search.start_search,
            value,
            cursor,
            I64(self.precision | search.UNFILTERED * self.term.is_live),
        )

    def begin(self, context: Any, builder: Any, function: Any, value: Any, cursor: Any, *words: Any) -> Any:
        """Call a function that takes what `start_search` does up to the radius, and then `words`."""
        _, index, _, *place_and_radius = cgutils.unpack_tuple(builder, value)
        room = builder.bitcast(cgutils.alloca_once(builder, I64, size=search.SEARCH_BYTES // 8), BYTES)
        kinds = [INDEX, HITS, Pointer(search.Search), *[types.float64] * 4, *[types.int64] * len(words)]
        values = [index, builder.bitcast(cursor, BYTES), room, *place_and_radius]
        return invoke(context, builder, function, kinds, [*values, *words])

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        view, index, points = cgutils.unpack_tuple(builder, value)[:3]
        hits = builder.bitcast(cursor, BYTES)

        def item() -> Any:
            offsets, point_size = grid.packing(self.term.selection, self.term.is_live)
            place, kinds = lookup.new_place(builder), [VIEW, HITS, PLACE, types.int64, types.int64]
            values = [view, hits, place, points, I64(point_size)]
            record = invoke(context, builder, _take_nearby, kinds, values)
            packed = {term: offset(builder, record, start) for term, start in offsets.items()}
            return lookup.item_at(context, builder, self.term.selection, view, place, packed)

        filters = self.term.is_live and lookup.is_filtered(self.term.selection)
        return invoke(
            context, builder, _has_matching if filters else search.has_next, [INDEX, HITS], [index, hits]
        ), item

    def op_len(self) -> Emitter:
        raise Refusal("takes the length of `within`", "Count as you loop over it, or use `nearest`.")

    op_bool = op_len


class _QueryType(iteration.Iterable):
    cursor_words = lookup.PLACE_WORDS

    def __init__(self, term: QueryTerm) -> None:
        self.term, self.selection, self.item = term, term.selection, lookup.item_type(term.selection)
        self.filtered = I1(lookup.is_filtered(term.selection))
        super().__init__(repr(term), term)

    def attribute(self, name: str) -> Emitter | None:
        if name in ("entities", "column", "arrays", "to_arrow", "to_pandas"):
            raise Refusal(
                f"calls `{name}` on a query, which only Python can",
                "Loop over the query, or add `python=True`.",
            )
        return super().attribute(name)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return invoke(context, builder, _count, [VIEW, types.boolean], [value, self.filtered])

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        place = builder.bitcast(cursor, BYTES)
        kinds = [VIEW, PLACE, types.boolean]
        found = invoke(context, builder, lookup.advance, kinds, [value, place, self.filtered])
        return found, lambda: lookup.item_at(context, builder, self.selection, value, place)

    def _seek(self, context: Any, builder: Any, view: Any, entity: Any, given: Any) -> tuple[Any, Any]:
        place = lookup.new_place(builder)
        entity = numbers.convert(context, builder, entity, given, types.int64)
        kinds = [VIEW, PLACE, types.int64, types.boolean]
        return invoke(
            context, builder, lookup.seeker(self.term.selection), kinds, [view, place, entity, self.filtered]
        ), place

    def _require_id(self, given: Any) -> None:
        if not isinstance(given, types.Integer):
            raise Refusal(f"looks a {given} up in a query", "A query is indexed by one entity's id.")

    def op_contains(self, entity: Any) -> Emitter:
        self._require_id(entity)
        return Emitter(types.boolean, lambda c, b, view, value: self._seek(c, b, view, value, entity)[0])

    def op_getitem(self, entity: Any) -> Emitter:
        self._require_id(entity)

        def emit(context: Any, builder: Any, view: Any, value: Any) -> Any:
            found, place = self._seek(context, builder, view, value, entity)
            message = f"the entity does not match {self}; test with `entity in query`"
            raise_if(context, builder, builder.not_(found), KeyError, message)
            return lookup.item_at(context, builder, self.selection, view, place)

        return Emitter(self.item, emit)

    def call_single(self) -> Emitter:
        def emit(context: Any, builder: Any, view: Any) -> Any:
            cursor = cgutils.alloca_once(builder, I64, size=self.cursor_words)
            problem = f"`single` needs one match of {self}"
            self.start(context, builder, view, cursor)
            found, item = self.step(context, builder, view, cursor)
            raise_if(context, builder, builder.not_(found), ValueError, f"{problem}, but there is none")
            only = item()
            has_more, _ = self.step(context, builder, view, cursor)
            raise_if(context, builder, has_more, ValueError, f"{problem}, but there are several")
            return only

        return Emitter(self.item, emit)

    def _grid_call(
        self, method: str, given: Any, named: Any, *last: str, **options: Any
    ) -> tuple[GridTerm, list[Any], Any]:
        """The grid; the arguments' types in order; and a function that puts their values in that order."""
        index, kinds = self.term.grid, [*given, *named.values()]
        if index is None:
            raise Refusal(
                f"calls `{method}` on a query with no `Grid`",
                "Use `Annotated[Query[...], Grid(Position, cell=...)]`.",
            )
        try:
            order = index.arguments(
                method, range(len(given)), dict(zip(named, itertools.count(len(given)))), *last, **options
            )
        except DeclarationError as error:
            raise Refusal(f"calls `{method}` wrongly", str(error)) from None
        if not all(map(numbers.is_number, kinds)):
            raise Refusal(
                f"passes `{method}` something other than numbers", "Give each coordinate by itself."
            )
        order = [place for place in order if place is not None]
        return index, [kinds[place] for place in order], lambda values: [values[place] for place in order]

    def call_within(self, *given: Any, **named: Any) -> Emitter:
        _, kinds, ordered = self._grid_call("within", given, named, "radius")
        nearby = _Nearby(self.term, kinds)
        return Emitter(nearby, lambda c, b, view, *values: nearby.make(c, b, view, ordered(values), kinds))

    def call_nearest(self, *given: Any, **named: Any) -> Emitter:
        index, kinds, ordered = self._grid_call("nearest", given, named, "radius", exclude=None)
        place_and_radius = kinds[: len(index.axes) + 1]
        nearby = _Nearby(self.term, place_and_radius)

        def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
            exclude = I64(0)
            if kinds != place_and_radius:
                exclude = numbers.convert(context, builder, ordered(values)[-1], kinds[-1], types.int64)
            cursor = cgutils.alloca_once(builder, I64, size=nearby.cursor_words)
            made = nearby.make(context, builder, view, ordered(values), place_and_radius)
            return nearby.begin(context, builder, nearest, made, cursor, I64(nearby.precision), exclude)

        return Emitter(types.int64, emit)

    def call_offset(self, *given: Any, **named: Any) -> Emitter:
        index, kinds, ordered = self._grid_call("offset", given, named, prefix="d")
        kinds = list(map(types.unliteral, kinds))
        if not index.wrap:
            result = types.Tuple(kinds)
            return Emitter(result, lambda c, b, view, *values: c.make_tuple(b, result, ordered(values)))
        emitters = [calling(shared(grid.shortest), kind, numbers.WEAK) for kind in kinds]
        result = types.Tuple([emitter.result for emitter in emitters])

        def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
            axes = zip(emitters, ordered(values), kinds, index.wrap or (), strict=True)
            return context.make_tuple(builder, result, [_shortest(context, builder, *axis) for axis in axes])

        return Emitter(result, emit)

    def call_at(self, *given: Any, **named: Any) -> Emitter:
        return regions.region(self.term, "at", given, named)

    def call_around(self, *given: Any, **named: Any) -> Emitter:
        return regions.region(self.term, "around", given, named)

    def call_count(self, *given: Any, **named: Any) -> Emitter:
        cell = regions.region(self.term, "count", given, named)
        return chained(cell, 1 + len(given) + len(named), cell.result.op_len())

    def call_random_empty(self, rng: Any) -> Emitter:
        return regions.random_empty(self.term, rng)


class QueryParam(Param[QueryTerm], serves=QueryTerm):
    def bind(self, setup: SystemSetup) -> int:
        selection = self.term.selection
        self.view = BoundView(setup.store, selection, setup.system_state, setup.view.position)
        self.copies = None
        self.index: grid.GridIndex | LatticeIndex | None = None
        setup.iterated.append(self.view)
        copied = self.view.copied = frozenset(self.term.copied(self.system.accesses))
        setup.stamps_late |= any(layout in copied for layouts in selection.changed for layout in layouts)
        if self.view.copied:
            self.copies = ColumnCopies(self.view)
            setup.preparing_jobs.append(self.copies.preparing_job)
        if self.term.grid:
            self.index = grid.GridIndex(self.view, self.term.grid)
            if not self.term.is_live:
                body_warnings.check_grid(self.system, self.term)
                self.index.pack_values()
            self.index.native.orders_rows = self._orders_rows
            job = ExtraJob("grid", building.build.address, self.index.address)
            setup.preparing_jobs.append(job)
        elif self.term.lattice:
            self.index = LatticeIndex(self.view, self.term.lattice)
            setup.preparing_jobs.append(ExtraJob("cells", build_lattice.address, self.index.address))
        if self.term.is_live:
            live_indexes.bind(setup, self.view, self.index)
        switches = any(access.switch and access.mode is Mode.WRITE for access in self.system.accesses)
        self.view.rechecks = switches and bool(selection.row_clauses) and not copied
        setup.remembers |= bool(selection.changed)
        return self.view.address

    def refresh(self) -> None:
        self.view.refresh(random_access=True)
        if self.copies:
            self.copies.refresh()

    def type(self) -> Any:
        return _QueryType(self.term)

    @property
    def _orders_rows(self) -> bool:
        """Whether the system's own rows are visited cell by cell, which keeps their neighbours in the cache.

        The grid must hold every row of its tables, and the order must decide nothing.
        """
        system = self.system
        return (
            self.term.grid is not None
            and not lookup.is_filtered(self.term.selection)
            and system.kind == "system"
            and system.has_entities
            and not (system.is_listed or system.serial_reason or system.selection.changed)
            and not any(term.order_matters for term in system.terms)
        )

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        if self._orders_rows and scope.row_order is None:
            builder, kinds = scope.builder, [INDEX, Pointer(TableRecord)]
            found = [fetch(builder, bound, View, "grid", BYTES), word(builder, scope.match, 0)]
            scope.row_order = invoke(scope.context, builder, building.order_of, kinds, found)
        if self.term.is_live and self.term.index:
            live_indexes.enter(scope)
        view = lookup.local_view(scope.builder, bound)
        return lambda: view

    def python_values(self, visit: Visit) -> Iterable[Any]:
        index = self.index
        return itertools.repeat(query_over(self.view, Permission.BODY, (lambda: index) if index else None))
