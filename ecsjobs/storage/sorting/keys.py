"""A sorted query's records, and its keys: int64s that rise in the order wanted.

Each run reads every key and id again, and compares them with those it last sorted. That costs far less than a
sort or a loop over the query, and no way of writing a column can get past it, as one could past a version.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Many, Struct, at, int32s_at, words_at
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.query.blocks import FLOAT, UNSIGNED, RowBlock, signed_at
from ecsjobs.storage.query.views import View, match_at, match_of, own_row, row_matches
from ecsjobs.storage.records import Column, Component, TableRecord

GREATEST, _SIGN = 2**63 - 1, -(2**63)
_INFINITY_32, _INFINITY_64 = 0xFF << 23, 0x7FF << 52


class Keyed(Struct):
    key: int
    entity: int


class Sorting(Struct):
    view: View
    component: int
    column: int
    number_kind: int
    number_size: int
    descending: int
    filters: int  # if 0, it holds every row that has the component, since a loop may switch one on
    order: Log  # the ids, sorted
    is_stale: int  # `order` is not that of `keys` and `ids`
    blocks: Log
    block_count: int
    rows: int  # in all the blocks, whether they match or not
    keys: Log  # from each block's `first` on, those of its rows that match
    ids: Log
    # The rest is for `job`.
    round: int
    count: int
    strip_count: int  # a power of two
    splitters: Log  # `Keyed`: the least that each strip may hold
    tallies: Log  # int32, by block and strip: how many; later, where the next one goes in `dealt`
    strips: Log  # int32, beside `keys`; later, room for each strip's counting
    dealt: Log  # `Keyed`, by strip
    spare: Log


@inline
def _key(bits: int, kind: int, size: int, flip: int) -> int:
    """`flip` is -1 for a descending order."""
    if kind == FLOAT:
        infinity = _INFINITY_32 if size == 4 else _INFINITY_64
        magnitude = bits & (GREATEST >> 32 if size == 4 else GREATEST)
        return infinity + 1 if magnitude > infinity else (-magnitude if bits < 0 else magnitude) ^ flip
    if kind == UNSIGNED:
        bits = bits ^ _SIGN if size == 8 else bits & (1 << 8 * size) - 1
    return bits ^ flip


@inline
def _key_in(sorting: Sorting, match: Many[int], own: int) -> int:
    column, size = at(Column, match[1 + sorting.component])[sorting.column], sorting.number_size
    return _key(
        signed_at(column.data + own * column.size, size), sorting.number_kind, size, -sorting.descending
    )


@inline
def key_of(sorting: Sorting, entity: int) -> int:
    """Of an entity that matches."""
    view = sorting.view
    match, row = match_of(view, entity), view.state.slots[entity & INDEX_MASK].row
    return _key_in(sorting, match, own_row(view, match, sorting.component, row, 0))


@inline
def _renew(keys: Many[int], ids: Many[int], place: int, key: int, entity: int) -> int:
    """Not 0 if they differ from what was there."""
    differences = keys[place] ^ key | ids[place] ^ entity
    keys[place], ids[place] = key, entity
    return differences


@native
def read_keys(sorting: Sorting, block: RowBlock) -> None:
    view, begin, count, differences = sorting.view, block.begin, 0, 0
    match, kind, flip = match_at(view, block.match), sorting.number_kind, -sorting.descending
    keys, ids = words_at(sorting.keys.data + 8 * block.first), words_at(sorting.ids.data + 8 * block.first)
    entities, column = at(TableRecord, match[0]).ids, at(Column, match[1 + sorting.component])[sorting.column]
    is_sparse = bool(at(Component, view.components[sorting.component]).positions)
    filters = sorting.filters != 0 and (view.changed_words != 0 or view.test_words != 0)
    if column.size == 4 and not (filters or is_sparse):  # the usual case, which vectorizes
        values, count = int32s_at(column.data + 4 * begin), block.end - begin
        for place in range(count):
            differences |= _renew(
                keys, ids, place, _key(values[place], kind, 4, flip), entities[begin + place]
            )
    else:
        for row in range(begin, block.end):
            own = own_row(view, match, sorting.component, row, 0) if is_sparse else row
            if own >= 0 and (not filters or row_matches(view, match, row)):
                differences |= _renew(keys, ids, count, _key_in(sorting, match, own), entities[row])
                count += 1
    if differences or count != block.count:
        sorting.is_stale, block.count = 1, count  # workers only ever set it
