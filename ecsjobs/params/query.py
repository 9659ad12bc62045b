"""`Query[...]`: other entities, by iteration, by id, or through a `Grid` by place."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from numba.core import cgutils, types

from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.helpers import shared
from ecsjobs.kernels.loops import LoopScope, word
from ecsjobs.native import iteration
from ecsjobs.native.compiler import inline, invoke, native
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, calling, raise_if, structure
from ecsjobs.native.structs import Pointer, address, at, fetch, offset
from ecsjobs.native.system import call_symbol
from ecsjobs.params import lookup
from ecsjobs.params.column_copies import ColumnCopies
from ecsjobs.params.lookup import PLACE, VIEW, Place
from ecsjobs.params.protocol import Param, PreparingJob, SystemSetup, Visit
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.selection import GridTerm, QueryTerm
from ecsjobs.storage import grid
from ecsjobs.storage.grid import building, cells, search
from ecsjobs.storage.query.views import BoundView, View, match_at, row_matches
from ecsjobs.storage.records import TableRecord
from ecsjobs.systems import misuse
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import query_over

INDEX, HITS = Pointer(cells.Index), Pointer(search.Hits)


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
def _points_of(view: View) -> int:
    return at(cells.Index, view.grid).points.data


@inline
def _take_nearby(view: View, hits: search.Hits, place: Place, points: int, point_size: int) -> int:
    """The address of the next point."""
    point = at(cells.Point, points + search.take_next(hits) * point_size)
    place.match, place.row = match_at(view, point.match), point.row
    return address(point)


def _precision(index: GridTerm, kinds: Sequence[Any]) -> int:
    bits = [{types.float32: 32, types.float64: 64}.get(numbers.promoted(kind), 0) for kind in kinds]
    return search.precision([index.float_bits, *bits[: len(index.axes)]], bits[len(index.axes)])


def _start_search(
    context: Any, builder: Any, view: Any, cursor: Any, place_and_radius: Sequence[Any], precision: Any
) -> Any:
    *place, radius = place_and_radius
    index, xyz = fetch(builder, view, View, "grid", BYTES), [*place, radius.type(0)][:3]
    room = builder.bitcast(cgutils.alloca_once(builder, I64, size=search.SEARCH_BYTES // 8), BYTES)
    kinds = [INDEX, HITS, Pointer(search.Search), *[types.float64] * 4, types.int64]
    invoke(context, builder, search.start_search, kinds, [index, cursor, room, *xyz, radius, precision])
    return index


def _shortest(context: Any, builder: Any, emitter: Emitter, value: Any, kind: Any, wrap: float) -> Any:
    """The shorter way across a wrapped axis. `grid.shortest` is called only where that may not be direct."""
    direct = numbers.convert(context, builder, value, kind, emitter.result)
    result = cgutils.alloca_once_value(builder, direct)
    size = call_symbol(builder, f"llvm.fabs.{direct.type.intrinsic_name}", direct.type, direct)
    with builder.if_then(
        builder.fcmp_unordered(">=", size, direct.type(min(0.499 * wrap, 1e38))), likely=False
    ):
        builder.store(
            emitter.emit(context, builder, value, context.get_constant(types.float64, wrap)), result
        )
    return builder.load(result)


class _Nearby(iteration.Iterable):
    """What `within` returns: the view, its grid's points, the precision, the place and the radius."""

    cursor_words = len(search.Hits.__annotations__)

    def __init__(self, term: QueryTerm, axes: int) -> None:
        self.term, self.axes, self.item = term, axes, lookup.item_type(term.selection)
        super().__init__("the result of `within`", term)

    def members(self) -> Sequence[Any]:
        return [VIEW, types.int64, types.int64, *[types.float64] * (self.axes + 1)]

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        view, _, precision, *place_and_radius = cgutils.unpack_tuple(builder, value)
        _start_search(context, builder, view, builder.bitcast(cursor, BYTES), place_and_radius, precision)

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        view, points = cgutils.unpack_tuple(builder, value)[:2]
        index, hits = fetch(builder, view, View, "grid", BYTES), builder.bitcast(cursor, BYTES)

        def item() -> Any:
            offsets, point_size = grid.packing(self.term.selection)
            place, kinds = lookup.new_place(builder), [VIEW, HITS, PLACE, types.int64, types.int64]
            point = invoke(
                context, builder, _take_nearby, kinds, [view, hits, place, points, I64(point_size)]
            )
            record = builder.inttoptr(point, BYTES)
            packed = {term: offset(builder, record, start) for term, start in offsets.items()}
            return lookup.item_at(context, builder, self.term.selection, view, place, packed)

        return invoke(context, builder, search.has_next, [INDEX, HITS], [index, hits]), item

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
        found = invoke(
            context, builder, lookup.advance, [VIEW, PLACE, types.boolean], [value, place, self.filtered]
        )
        return found, lambda: lookup.item_at(context, builder, self.selection, value, place)

    def _seek(self, context: Any, builder: Any, view: Any, entity: Any, given: Any) -> tuple[Any, Any]:
        place = lookup.new_place(builder)
        entity = numbers.convert(context, builder, entity, given, types.int64)
        kinds = [VIEW, PLACE, types.int64, types.boolean]
        return invoke(context, builder, lookup.seek, kinds, [view, place, entity, self.filtered]), place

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
                f"calls `{method}` on a query with no index",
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
        index, kinds, ordered = self._grid_call("within", given, named, "radius")
        nearby = _Nearby(self.term, len(index.axes))

        def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
            pairs = zip(ordered(values), kinds, strict=True)
            place_and_radius = [numbers.convert(context, builder, *pair, types.float64) for pair in pairs]
            points = invoke(context, builder, _points_of, [VIEW], [view])
            return structure(
                context, builder, nearby, [view, points, I64(_precision(index, kinds)), *place_and_radius]
            )

        return Emitter(nearby, emit)

    def call_nearest(self, *given: Any, **named: Any) -> Emitter:
        index, kinds, ordered = self._grid_call("nearest", given, named, "radius", exclude=None)
        targets = [*[types.float64] * (len(index.axes) + 1), types.int64]

        def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
            converted = [
                numbers.convert(context, builder, *each)
                for each in zip(ordered(values), kinds, targets, strict=False)
            ]
            *place_and_radius, exclude = [*converted, I64(0)][: len(targets)]
            cursor = builder.bitcast(cgutils.alloca_once(builder, I64, size=_Nearby.cursor_words), BYTES)
            built = _start_search(
                context, builder, view, cursor, place_and_radius, I64(_precision(index, kinds))
            )
            return invoke(
                context, builder, search.nearest, [INDEX, HITS, types.int64], [built, cursor, exclude]
            )

        return Emitter(types.int64, emit)

    def call_offset(self, *given: Any, **named: Any) -> Emitter:
        index, kinds, ordered = self._grid_call("offset", given, named, prefix="d")
        kinds = list(map(types.unliteral, kinds))
        emitters = (
            [calling(shared(grid.shortest), kind, numbers.WEAK) for kind in kinds] if index.wrap else []
        )
        result = types.Tuple([emitter.result for emitter in emitters] or kinds)

        def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
            each = zip(emitters, ordered(values), kinds, index.wrap or (), strict=False)
            parts = [_shortest(context, builder, *axis) for axis in each]
            return context.make_tuple(builder, result, parts or ordered(values))

        return Emitter(result, emit)


class QueryParam(Param[QueryTerm], serves=QueryTerm):
    def bind(self, setup: SystemSetup) -> int:
        selection = self.term.selection
        self.view = BoundView(setup.store, selection, setup.system_state, setup.view.position)
        self.copies, self.index = None, None
        copied = self.view.copied = frozenset(self.term.copied(self.system.accesses))
        setup.stamps_late |= any(layout in copied for layouts in selection.changed for layout in layouts)
        if self.view.copied:
            self.copies = ColumnCopies(self.view)
            setup.preparing_jobs.append(self.copies.preparing_job)
        if self.term.grid:
            misuse.check_grid(self.system, self.term)
            self.index = grid.GridIndex(self.view, self.term.grid)
            self.index.pack_values()
            self.index.native.orders_rows = self._orders_rows
            setup.preparing_jobs.append(
                PreparingJob("grid", building.build.address, self.index.address, staged=True)
            )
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
            and not (system.is_listed or system.serial_reason or system.selection.changed)
            and not any(term.order_matters for term in system.terms)
        )

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        if self._orders_rows and scope.row_order is None:
            found = [fetch(scope.builder, bound, View, "grid", BYTES), word(scope.builder, scope.match, 0)]
            scope.row_order = invoke(
                scope.context, scope.builder, building.order_of, [INDEX, Pointer(TableRecord)], found
            )
        return lambda: bound

    def python_values(self, visit: Visit) -> Iterable[Any]:
        index = self.index
        return itertools.repeat(query_over(self.view, Permission.BODY, (lambda: index) if index else None))
