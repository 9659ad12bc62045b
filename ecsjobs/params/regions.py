"""The searches of a query with `Cells`, in compiled code: `at`, `count`, `around` and `random_empty`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, types

from ecsjobs.kernels.addressing import is_set, stack_struct
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.helpers import shared
from ecsjobs.kernels.values.buffers import Indexed
from ecsjobs.native.compiler import inline, invoke, prebuilt
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, raise_if, structure
from ecsjobs.native.structs import Pointer, fetch
from ecsjobs.params import lookup, philox
from ecsjobs.params.lookup import PLACE, VIEW, Place
from ecsjobs.params.philox import Stream
from ecsjobs.params.rng import RngType
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.storage.lattice import FULL, search
from ecsjobs.storage.lattice.records import Lattice, member_at
from ecsjobs.storage.lattice.search import Listed, Region
from ecsjobs.storage.query.views import View, match_at

LATTICE, LISTED, REGION = Pointer(Lattice), Pointer(Listed), Pointer(Region)
_WHERE = [types.int64] * 5  # x, y, z, the radius and the form


@prebuilt
@inline
def _member_after(lattice: Lattice, listed: Listed, skipped: int, filters: bool) -> int:
    for _ in range(skipped):
        search.next_member(lattice, listed, filters)
    return search.next_member(lattice, listed, filters)


@prebuilt
@inline
def _seek_member(lattice: Lattice, view: View, place: Place, number: int) -> None:
    if view.count == 1:  # LLVM can then find the columns once, before the loop
        place.match, place.row = match_at(view, 0), number - 1
    else:
        place.match, place.row = member_at(lattice, number).match, member_at(lattice, number).row


def _lattice(builder: Any, view: Any) -> Any:
    return fetch(builder, view, View, "spatial_index", BYTES)


def _filters(term: QueryTerm) -> Any:
    return I1(term.is_live and lookup.is_filtered(term.selection))


class RegionType(Indexed):
    """What `at` and `around` return: the view, and where to look. It is searched each time it is used."""

    cursor_words = len(Listed.__annotations__)
    knows_its_length = False

    def __init__(self, term: QueryTerm) -> None:
        self.term, self.item = term, lookup.item_type(term.selection)
        super().__init__("the result of `at` or `around`", term)

    def members(self) -> Sequence[Any]:
        return [VIEW, *_WHERE]

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        view, *where = cgutils.unpack_tuple(builder, value)
        values = [
            _lattice(builder, view),
            builder.bitcast(cursor, BYTES),
            stack_struct(builder, search.REGION_BYTES // 8),
        ]
        invoke(context, builder, search.start_listing, [LATTICE, LISTED, REGION, *_WHERE], [*values, *where])

    def _item(self, context: Any, builder: Any, view: Any, member: Any) -> Any:
        place = lookup.new_place(builder)
        values = [_lattice(builder, view), view, place, member]
        invoke(context, builder, _seek_member, [LATTICE, VIEW, PLACE, types.int64], values)
        return lookup.item_at(context, builder, self.term.selection, view, place)

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        view = builder.extract_value(value, 0)
        values = [_lattice(builder, view), builder.bitcast(cursor, BYTES), _filters(self.term)]
        member = invoke(context, builder, search.next_member, [LATTICE, LISTED, types.boolean], values)
        return is_set(builder, member), lambda: self._item(context, builder, view, member)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        view, *where = cgutils.unpack_tuple(builder, value)
        values = [
            _lattice(builder, view),
            stack_struct(builder, search.REGION_BYTES // 8),
            *where,
            _filters(self.term),
        ]
        return invoke(
            context, builder, search.count_members, [LATTICE, REGION, *_WHERE, types.boolean], values
        )

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        view, cursor = builder.extract_value(value, 0), stack_struct(builder, self.cursor_words)
        self.start(context, builder, value, cursor)
        values = [_lattice(builder, view), cursor, index, _filters(self.term)]
        member = invoke(
            context, builder, _member_after, [LATTICE, LISTED, types.int64, types.boolean], values
        )
        return self._item(context, builder, view, member)


def _require_lattice(term: QueryTerm, method: str) -> Any:
    if term.lattice is None:
        raise Refusal(
            f"calls `{method}` on a query with no `Cells`",
            "Use `Annotated[Query[...], Cells(Position, shape)]`.",
        )
    return term.lattice


def region(term: QueryTerm, method: str, given: Sequence[Any], named: dict[str, Any]) -> Emitter:
    """A call of `at` or `around`; or, for `count`, of `at`."""
    lattice, kinds = _require_lattice(term, method), [*given, *named.values()]
    options = {"radius": None, "diagonal": None} if method == "around" else {}
    order = lookup.argument_order(lattice, method, given, named, **options)
    for kind in kinds:
        if not numbers.is_number(kind) or isinstance(numbers.settled(kind), types.Float):
            raise Refusal(
                f"passes `{method}` a {types.unliteral(kind)}",
                "Give each coordinate by itself, as an integer.",
            )
    result = RegionType(term)

    def emit(context: Any, builder: Any, view: Any, *values: Any) -> Any:
        words = [
            I64(1)
            if place is None
            else numbers.convert(context, builder, values[place], kinds[place], types.int64)
            for place in order
        ]
        radius, form = I64(0), I64(search.ONE_CELL)
        if options:
            *words, radius, diagonal = words
            form = builder.select(is_set(builder, diagonal), I64(search.MOORE), I64(search.VON_NEUMANN))
        return structure(context, builder, result, [view, *[*words, I64(0)][:3], radius, form])

    return Emitter(result, emit)


def random_empty(term: QueryTerm, rng: Any) -> Emitter:
    shape = _require_lattice(term, "random_empty").shape
    if not isinstance(rng, RngType):
        raise Refusal(f"passes `random_empty` a {rng}", "Pass it the system's `rng: Rng`.")
    draw = calling(shared(philox.integers), Pointer(Stream), types.int64, types.int64)
    result = types.UniTuple(types.int64, len(shape))

    def emit(context: Any, builder: Any, view: Any, stream: Any) -> Any:
        lattice = _lattice(builder, view)
        choices = invoke(
            context, builder, search.empty_choices, [LATTICE, types.boolean], [lattice, _filters(term)]
        )
        raise_if(context, builder, cgutils.is_null(builder, choices), ValueError, FULL)
        again, found = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(again)
        builder.position_at_end(again)
        choice = draw.emit(context, builder, stream, I64(0), choices)
        number = invoke(context, builder, search.empty_cell, [LATTICE, types.int64], [lattice, choice])
        builder.cbranch(builder.icmp_signed("<", number, I64(0)), again, found)
        builder.position_at_end(found)
        place: list[Any] = []
        for side in map(I64, shape):
            place, number = [*place, builder.urem(number, side)], builder.udiv(number, side)
        return context.make_tuple(builder, result, place)

    return Emitter(result, emit)
