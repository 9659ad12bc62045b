"""Numbers the rows that hold a component, as the keys of a scatter.

They are the rows of the query's tables, one table after another; or those of a sparse component's own table.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog, reserve
from ecsjobs.native.structs import Byte, Int32, Many, Struct, at, bytes_at
from ecsjobs.params.folds.scatter import Scatter, Segment, segments_from
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.query.views import BoundView, View, match_at, match_of, row_matches
from ecsjobs.storage.records import NOWHERE, Column, Component, Slot, TableRecord, stamp, table_of

_UNIT_SHIFT = 10  # the keys that one unit of `find_matches` tests


class RowKeys(Struct):
    scatter: Scatter
    view: View
    component: Component
    index: int  # the component's, in the view
    firsts: Many[int]  # by table number, the key of its first row; -1 if it does not match
    matched: Log

    @classmethod
    def of(cls, view: BoundView, layout: Layout) -> RowKeys:
        component, index = view.components[layout].address, view.selection.mentioned.index(layout)
        return cls(view=view.address, component=component, index=index, matched=OwnedLog())


class KeyFinder(Struct):
    """All that `key_of` reads, copied to the stack so that it stays in registers."""

    slots: Many[Slot]
    slot_count: int
    firsts: Many[int]
    positions: Many[Int32]
    matched: Many[Byte]


@inline
def fill_finder(finder: KeyFinder, keys: RowKeys) -> None:
    finder.slots, finder.slot_count = keys.view.state.slots, keys.view.state.slot_count
    finder.firsts, finder.positions, finder.matched = (
        keys.firsts,
        keys.component.positions,
        keys.scatter.matched,
    )


@prebuilt
@inline
def key_of(finder: KeyFinder, entity: int, is_sparse: bool, is_filtered: bool) -> int:
    """Negative if the entity does not match."""
    index = entity & INDEX_MASK
    if entity <= INDEX_MASK or index >= finder.slot_count:
        return -1
    slot = finder.slots[index]
    if abs(slot.generation) != entity >> INDEX_BITS or slot.table == NOWHERE:
        return -1
    if is_sparse:
        key = finder.positions[index] - 1
    else:
        key = finder.firsts[slot.table]
        key = key + slot.row if key >= 0 else -1
    return key if not is_filtered or (key >= 0 and finder.matched[key]) else -1


@native
def _add_segment(scatter: Scatter, table: TableRecord, columns: Many[Column]) -> None:
    if table.count:
        segment = scatter.segments[scatter.segment_count]
        segment.first, segment.count, segment.table, segment.columns = (
            scatter.keys,
            table.count,
            table,
            columns,
        )
        scatter.keys += table.count
        scatter.segment_count += 1


@entry
def number_rows(keys: RowKeys, units: int) -> None:
    scatter, view, dense = keys.scatter, keys.view, keys.component.dense
    scatter.keys = scatter.segment_count = 0
    if dense:
        _add_segment(scatter, dense, dense.columns)
    for number in range(0 if dense else view.count):
        match = match_at(view, number)
        keys.firsts[at(TableRecord, match[0]).number] = scatter.keys
        _add_segment(scatter, at(TableRecord, match[0]), at(Column, match[1 + keys.index]))


@entry
def find_matches(keys: RowKeys, worker: int, begin: int, end: int) -> int:
    """The job that precedes the system, if a table's components do not settle which of its rows match."""
    scatter, view = keys.scatter, keys.view
    if worker == PREPARE:
        number_rows(keys, 0)
        if not reserve(keys.matched, scatter.keys + 1):
            return -1
        scatter.matched = bytes_at(keys.matched.data)
        return (scatter.keys + (1 << _UNIT_SHIFT) - 1) >> _UNIT_SHIFT
    if worker != FINISH:
        segments, number = segments_from(scatter, begin << _UNIT_SHIFT), 0
        for key in range(begin << _UNIT_SHIFT, min(end << _UNIT_SHIFT, scatter.keys)):
            number += key == segments[number].first + segments[number].count
            entity = segments[number].table.ids[key - segments[number].first]
            match = match_of(view, entity)
            scatter.matched[key] = bool(match) and row_matches(
                view, match, view.state.slots[entity & INDEX_MASK].row
            )
    return 0


@inline
def _is_zero(scatter: Scatter, key: int) -> bool:
    total, bits = bytes_at(scatter.totals.data + key * scatter.size), 0
    for place in range(scatter.size):
        bits |= total[place]
    return bits == 0


@entry
def stamp_changes(keys: RowKeys, segment: Segment, begin: int, end: int) -> None:
    """Mark the chunks that are about to be written, for `Changed`. `AddTo` writes only what it adds to."""
    scatter, state = keys.scatter, keys.view.state
    for key in range(begin, end):
        if (not scatter.matched or scatter.matched[key]) and not (scatter.adds_to and _is_zero(scatter, key)):
            slot = state.slots[segment.table.ids[key - segment.first] & INDEX_MASK]
            version = state.base + keys.view.position
            stamp(state, table_of(state, slot), slot.row, keys.component.version_column, version)
