"""The searches of a query with a `Grid`, in compiled code: `within`, `nearest`, `k_nearest` and `offset`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.helpers import shared
from ecsjobs.native import iteration
from ecsjobs.native.compiler import allocating, inline, invoke, prebuilt
from ecsjobs.native.extension import BYTES, I64, Emit, Emitter, Refusal, structure
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Pointer, at, fetch, int32s_at, offset, put
from ecsjobs.native.system import call_symbol
from ecsjobs.params import lookup
from ecsjobs.params.lookup import PLACE, VIEW, Place
from ecsjobs.schema.indexes import GridTerm
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.storage import grid
from ecsjobs.storage.grid import cells, search
from ecsjobs.storage.grid.following import point_matches
from ecsjobs.storage.grid.nearest import NEGATIVE_K, find_nearest
from ecsjobs.storage.grid.ranking import NEAREST_BYTES, Nearest
from ecsjobs.storage.query.views import View, match_at

INDEX, HITS = Pointer(cells.GridRecord), Pointer(search.Hits)
_DOUBLE = ir.DoubleType()
_find_nearest = find_nearest.by_symbol()


@prebuilt
@inline
def _take_nearby(view: View, hits: search.Hits, place: Place, points: int, point_size: int) -> cells.Point:
    point = at(cells.Point, points + search.take_next(hits) * point_size)
    # With one table, LLVM can find the columns once, before the loop.
    place.match, place.row = match_at(view, 0 if view.count == 1 else point.match), point.row
    return point


@prebuilt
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
        builder.store(emitter.emit(context, builder, value, _DOUBLE(wrap)), result)
    return builder.load(result)


def _precision(index: GridTerm, place_and_radius: Sequence[Any]) -> int:
    bits = [
        {types.float32: 32, types.float64: 64}.get(numbers.promoted(kind), 0) for kind in place_and_radius
    ]
    return search.precision([index.float_bits, *bits[:-1]], bits[-1])


class _Nearby(iteration.Iterable):
    """What `within` returns: the view, its grid, the grid's points, the place and the radius."""

    cursor_words = len(search.Hits.__annotations__)

    def __init__(self, term: QueryTerm, kinds: Sequence[Any]) -> None:
        """`kinds` are the types of the place and the radius."""
        assert term.grid is not None
        self.precision = _precision(term.grid, kinds)
        self.term, self.item = term, lookup.item_type(term.selection)
        super().__init__("the result of `within`", term, self.precision)

    def members(self) -> Sequence[Any]:
        return [VIEW, INDEX, types.int64, *[types.float64] * 4]

    def make(self, context: Any, builder: Any, view: Any, values: Sequence[Any], kinds: Sequence[Any]) -> Any:
        pairs = zip(values, kinds, strict=False)
        *place, radius = (numbers.convert(context, builder, *pair, types.float64) for pair in pairs)
        index, xyz = fetch(builder, view, View, "spatial_index", BYTES), [*place, radius.type(0)][:3]
        points = fetch(builder, fetch(builder, index, cells.GridRecord, "points", BYTES), Log, "data")
        return structure(context, builder, self, [view, index, points, *xyz, radius])

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        _, index, _, *place_and_radius = cgutils.unpack_tuple(builder, value)
        room = builder.bitcast(cgutils.alloca_once(builder, I64, size=search.SEARCH_BYTES // 8), BYTES)
        kinds = [INDEX, HITS, Pointer(search.Search), *[types.float64] * 4, types.int64]
        precision = I64(self.precision | search.UNFILTERED * self.term.is_live)
        values = [index, builder.bitcast(cursor, BYTES), room, *place_and_radius, precision]
        invoke(context, builder, search.start_search, kinds, values)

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


def _grid_call(
    term: QueryTerm, method: str, given: Any, named: Any, *last: str, **options: Any
) -> tuple[GridTerm, list[Any], Any]:
    """The grid; the arguments' types in order; and a function that puts their values in that order.

    An option that is left out is None.
    """
    index, kinds = term.grid, [*given, *named.values()]
    if index is None:
        raise Refusal(
            f"calls `{method}` on a query with no `Grid`",
            "Use `Annotated[Query[...], Grid(Position, cell=...)]`.",
        )
    order = lookup.argument_order(index, method, given, named, *last, **options)
    if not all(map(numbers.is_number, kinds)):
        raise Refusal(f"passes `{method}` something other than numbers", "Give each coordinate by itself.")

    def ordered(values: Sequence[Any]) -> list[Any]:
        return [None if place is None else values[place] for place in order]

    return index, ordered(kinds), ordered


def within(term: QueryTerm, given: Sequence[Any], named: dict[str, Any]) -> Emitter:
    _, kinds, ordered = _grid_call(term, "within", given, named, "radius")
    nearby = _Nearby(term, kinds)
    return Emitter(nearby, lambda c, b, view, *values: nearby.make(c, b, view, ordered(values), kinds))


def _asker(index: GridTerm, kinds: Sequence[Any]) -> Emit:
    """Emits the addresses of the grid and a `Nearest`. `kinds` are of the place, radius and `exclude`."""
    *place, radius, _ = kinds
    precision = _precision(index, [*place, numbers.WEAK if radius is None else radius])

    def emit(context: Any, builder: Any, view: Any, *values: Any) -> list[Any]:
        asked = builder.bitcast(cgutils.alloca_once(builder, I64, size=NEAREST_BYTES // 8), BYTES)
        fields = {"given_z": _DOUBLE(0), "radius": _DOUBLE(math.inf), "exclude": I64(0)}
        names = [*("given_x", "given_y", "given_z")[: len(place)], "radius", "exclude"]
        for name, value, kind in zip(names, values, kinds, strict=True):
            if kind is not None:
                wanted = types.int64 if name == "exclude" else types.float64
                fields[name] = numbers.convert(context, builder, value, kind, wanted)
        for name, value in (fields | {"precision": I64(precision)}).items():
            put(builder, asked, Nearest, name, value)
        return [fetch(builder, view, View, "spatial_index"), builder.ptrtoint(asked, I64)]

    return emit


def nearest(term: QueryTerm, given: Sequence[Any], named: dict[str, Any]) -> Emitter:
    index, kinds, ordered = _grid_call(term, "nearest", given, named, "radius", exclude=None)
    ask, find = _asker(index, kinds), calling(_find_nearest, *[types.int64] * 4)

    def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
        found = cgutils.alloca_once_value(builder, I64(0))
        arguments = [*ask(context, builder, view, *ordered(values)), builder.ptrtoint(found, I64), I64(1)]
        find.emit(context, builder, *arguments)
        return builder.load(found)

    return Emitter(types.int64, emit)


@allocating
def _k_nearest(index: int, asked: int, k: int) -> np.ndarray:
    if k < 0:
        raise ValueError(NEGATIVE_K)
    ids = np.empty(min(k, at(cells.GridRecord, index).count), np.int64)
    count = _find_nearest(index, asked, ids.ctypes.data, len(ids))
    if count < 0:
        raise MemoryError("No memory for `k_nearest`.")
    return ids[:count]


def k_nearest(term: QueryTerm, given: Sequence[Any], named: dict[str, Any]) -> Emitter:
    index, kinds, ordered = _grid_call(term, "k_nearest", given, named, "k", radius=None, exclude=None)
    k_kind = kinds.pop(-3)
    if isinstance(numbers.settled(k_kind), types.Float):
        raise Refusal("passes `k_nearest` a float as `k`", "Give an integer. It comes before the radius.")
    ask, find = _asker(index, kinds), calling(_k_nearest, *[types.int64] * 3)

    def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
        *place, k, radius, exclude = ordered(values)
        k = numbers.convert(context, builder, k, k_kind, types.int64)
        if numbers.settled(k_kind) == types.uint64:  # from 2**63 it would be negative
            k = builder.select(builder.icmp_signed("<", k, I64(0)), I64(2**63 - 1), k)
        return find.emit(context, builder, *ask(context, builder, view, *place, radius, exclude), k)

    return Emitter(find.result, emit)


def shortest_offset(term: QueryTerm, given: Sequence[Any], named: dict[str, Any]) -> Emitter:
    index, kinds, ordered = _grid_call(term, "offset", given, named, prefix="d")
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
