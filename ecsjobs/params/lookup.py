"""Reaching any entity's data through a view, in compiled code: the items of `Query` and `Parent`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from numba.core import cgutils, types

from ecsjobs.kernels.addressing import column_data, row_size, stack_struct, word
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.compiler import inline, invoke, prebuilt
from ecsjobs.native.extension import BYTES, I64, Refusal
from ecsjobs.native.structs import Items, Many, Pointer, Struct, at, fetch, offset, put, words_at
from ecsjobs.params.data import SWITCH, optional_if
from ecsjobs.schema import terms
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.indexes import IndexTerm
from ecsjobs.schema.selection import Selection
from ecsjobs.storage.query.moves import note_move
from ecsjobs.storage.query.views import View, match_of, own_row, row_matches, stamp_written
from ecsjobs.storage.records import State, TableRecord
from ecsjobs.storage.sorting.keys import Sorting

VIEW, MATCH = Pointer(View), Items(types.int64)


class Place(Struct):
    """A row of a matched table, and for a loop, the matches still to come."""

    match: Many[int]
    row: int
    count: int
    next_match: int


PLACE, PLACE_WORDS = Pointer(Place), len(Place.__annotations__)


def new_place(builder: Any) -> Any:
    return stack_struct(builder, PLACE_WORDS)


def _on_stack(builder: Any, struct: type[Struct], source: Any) -> Any:
    words = len(struct.__annotations__)
    copy = cgutils.alloca_once(builder, I64, size=words)
    for number in range(words):
        builder.store(word(builder, source, number, I64), builder.gep(copy, [I64(number)]))
    return builder.bitcast(copy, BYTES)


def local_view(builder: Any, view: Any) -> Any:
    """A copy for one call of a kernel, during which it cannot change. LLVM then keeps it in registers."""
    copy = _on_stack(builder, View, view)
    put(builder, copy, View, "state", _on_stack(builder, State, fetch(builder, view, View, "state", BYTES)))
    return copy


@prebuilt
@inline
def seek(view: View, place: Place, entity: int, filtered: bool) -> bool:
    """Point `place` at an entity, if it matches."""
    place.match = match_of(view, entity)
    if not place.match:
        return False
    place.row = view.state.slots[entity & INDEX_MASK].row
    return not filtered or row_matches(view, place.match, place.row)


@prebuilt
@inline
def _seek_living(view: View, place: Place, entity: int, filtered: bool) -> bool:
    """`seek` for the living. One test of the generation will do: a dead slot's is negative, and none is 0."""
    state, index = view.state, entity & INDEX_MASK
    if index >= state.slot_count or state.slots[index].generation != entity >> INDEX_BITS & INDEX_MASK:
        return False
    place.match, place.row = words_at(view.by_table[state.slots[index].table]), state.slots[index].row
    return bool(place.match) and (not filtered or row_matches(view, place.match, place.row))


def seeker(selection: Selection) -> Any:
    """What finds an entity. Only a query that requires a cleanup component can match a despawned one."""
    return seek if any(layout.cleanup for layout in selection.required) else _seek_living


@prebuilt
@inline
def advance(view: View, place: Place, filtered: bool) -> bool:
    """Point `place`, which starts as zeros, at the next match."""
    while True:
        place.row += 1
        while place.row >= place.count:
            if place.next_match == view.count:
                return False
            place.match = words_at(view.matches + place.next_match * view.match_size)
            place.next_match += 1
            place.row, place.count = 0, at(TableRecord, place.match[0]).count
        if not filtered or row_matches(view, place.match, place.row):
            return True


@prebuilt
@inline
def advance_sorted(view: View, place: Place, filtered: bool) -> bool:
    """As `advance`, but `next_match` counts the sorted ids."""
    order = at(Sorting, view.sorting).order
    while 8 * place.next_match < order.size:
        slot = view.state.slots[words_at(order.data)[place.next_match] & INDEX_MASK]
        place.match, place.row = words_at(view.by_table[slot.table]), slot.row
        place.next_match += 1
        if not filtered or row_matches(view, place.match, place.row):
            return True
    return False


@prebuilt
@inline
def _note_write(view: View, place: Place) -> None:
    if view.state.version_columns:
        table = at(TableRecord, place.match[0])
        stamp_written(view, table, place.row >> table.chunk_shift, place.row >> table.chunk_shift)
    if view.moves:
        note_move(view.moves, at(TableRecord, place.match[0]).ids[place.row])


def is_filtered(selection: Selection) -> bool:
    return bool(selection.changed or selection.row_clauses)


def term_type(term: terms.Term) -> Any:
    if isinstance(term, terms.Switch):
        return RowType(SWITCH, True)
    if not isinstance(term, terms.Data):
        return types.int64
    row = RowType(term.layout, term.writes)
    return types.Optional(row) if term.optional else row


def item_type(selection: Selection) -> Any:
    kinds = list(map(term_type, selection.data))
    return kinds[0] if len(kinds) == 1 else types.Tuple(kinds)


def term_at(context: Any, builder: Any, selection: Selection, term: terms.Term, view: Any, place: Any) -> Any:
    match, row = fetch(builder, place, Place, "match", BYTES), fetch(builder, place, Place, "row")
    if isinstance(term, terms.Switch):
        index = selection.mentioned.index(term.layout)
        row = invoke(
            context,
            builder,
            own_row,
            [VIEW, MATCH, *[types.int64] * 3],
            [view, match, I64(index), row, I64(0)],
        )
        switches = column_data(builder, word(builder, match, 1 + index), term.layout.value_columns)
        return term_type(term).make(context, builder, [offset(builder, switches, row)])
    if not isinstance(term, terms.Data):
        return word(builder, fetch(builder, word(builder, match, 0), TableRecord, "ids", BYTES), row, I64)
    layout, kind = term.layout, RowType(term.layout, term.writes)
    index = selection.mentioned.index(layout)
    if term.optional or layout.sparse:
        arguments = [view, match, I64(index), row, I64(int(term.optional and selection.tests_switch(layout)))]
        row = invoke(context, builder, own_row, [VIEW, MATCH, *[types.int64] * 3], arguments)

    def present_row() -> Any:
        columns = word(builder, match, 1 + index)
        distances = [
            builder.mul(row, I64(row_size(layout, column))) for column in range(layout.value_columns)
        ]
        return kind.make(
            context,
            builder,
            [offset(builder, column_data(builder, columns, c), d) for c, d in enumerate(distances)],
        )

    if not term.optional:
        return present_row()
    return optional_if(context, builder, kind, builder.icmp_signed(">=", row, I64(0)), present_row)


def _packed_at(context: Any, builder: Any, term: terms.Term, record: Any) -> Any:
    if isinstance(term, terms.Data):
        return RowType(term.layout, term.writes).packed_at(context, builder, record)
    return builder.load(offset(builder, record, 0, I64), align=1)


def item_at(
    context: Any,
    builder: Any,
    selection: Selection,
    view: Any,
    place: Any,
    packed: Mapping[terms.Term, Any] = {},
) -> Any:
    """`packed` says where copies of some terms' values lie."""
    if selection.written:
        invoke(context, builder, _note_write, [VIEW, PLACE], [view, place])
    values = [
        _packed_at(context, builder, term, packed[term])
        if term in packed
        else term_at(context, builder, selection, term, view, place)
        for term in selection.data
    ]
    return values[0] if len(values) == 1 else context.make_tuple(builder, item_type(selection), values)


def require_id(given: Any) -> None:
    if not isinstance(given, types.Integer):
        raise Refusal(f"looks a {given} up in a query", "A query is indexed by one entity's id.")


def argument_order(
    index: IndexTerm, method: str, given: Sequence[Any], named: dict[str, Any], *last: str, **options: Any
) -> list[Any]:
    """For each parameter of an index's method, its place among a call's arguments, or its default."""
    places = dict(zip(named, itertools.count(len(given))))
    try:
        return index.arguments(method, range(len(given)), places, *last, **options)
    except DeclarationError as error:
        raise Refusal(f"calls `{method}` wrongly", str(error)) from None
