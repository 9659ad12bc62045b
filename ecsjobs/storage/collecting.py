"""Records a resource or a query as frames end, for `world.collect`. Each column has a log of its own."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, extend, push, reserve
from ecsjobs.native.structs import Many, Struct, address, at, bytes_at, words_at
from ecsjobs.native.system import call
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage import buffers
from ecsjobs.storage.collectors import CollectorList
from ecsjobs.storage.query.views import View, match_at, own_row, row_matches
from ecsjobs.storage.records import Column, Component, TableRecord, copy_item
from ecsjobs.storage.sorting.keys import Sorting, key_of

VALUE, PRESENCE, LIST, ARRAY = range(4)  # what a track records


class Track(Struct):
    """The recording of one column: a field, or whether an optional component is present."""

    kind: int
    component: int  # its index in the view
    tests_switch: int
    column: int
    size: int  # of a value, or of an item of a Buffer or an array
    dimensions: int
    values: Log
    shapes: Log  # for each Buffer its length, and for each array its shape


class Collector(Struct):
    """The native half of one `History`."""

    is_closed: int
    every: int
    wait: int  # frames to skip before the next record
    record: int  # the address of `record_resource` or of `record_query`
    frames: Log  # for each record, its frame and its count of rows
    tracks: Many[Track]
    track_count: int
    resource: Many[Column]
    view: View
    ids: Log
    order: int  # `state.order` when the view was last sorted
    sort: int
    keys: Log  # beside `ids`, if the query has `SortedBy`


@native
def _record_sized(track: Track, cell: Many[int]) -> bool:
    count = buffers.length(cell) if track.kind == LIST else 1
    for axis in range(track.dimensions):
        count *= cell[1 + axis]
    if not (reserve(track.shapes, 8 * (track.dimensions + 1)) and reserve(track.values, count * track.size)):
        return False
    if track.kind == LIST:
        push(track.shapes, count)
    extend(track.shapes, address(cell) + 8, 8 * track.dimensions)
    extend(track.values, cell[0] + (buffers.HEADER if track.kind == LIST else 0), count * track.size)
    return True


@inline
def _record_cell(track: Track, cell: int) -> bool:
    if track.kind != VALUE:
        return _record_sized(track, words_at(cell))
    values = track.values
    if not reserve(values, track.size):
        return False
    copy_item(values.data + values.size, cell, track.size)
    values.size += track.size
    return True


@entry
def record_resource(collector: Collector) -> int:
    """Like each `record_` entry, it returns the rows recorded, or -1 if memory ran out."""
    for number in range(collector.track_count):
        track = collector.tracks[number]
        if not _record_cell(track, collector.resource[track.column].data):
            return -1
    return 1


@native
def _record_rows(view: View, track: Track, match: Many[int], ids: Many[int], count: int) -> bool:
    """One track, for those of a table's entities that match."""
    columns, is_whole = at(Column, match[1 + track.component]), count == at(TableRecord, match[0]).count
    varies = track.tests_switch != 0 or bool(at(Component, view.components[track.component]).positions)
    if not reserve(track.values, count * track.size):
        return False
    if is_whole and track.kind == VALUE and bool(columns) and not varies and columns[track.column].size:
        extend(track.values, columns[track.column].data, count * track.size)
        return True
    for number in range(count):
        row = number if is_whole else view.state.slots[ids[number] & INDEX_MASK].row
        row = own_row(view, match, track.component, row, track.tests_switch)
        if track.kind == PRESENCE:
            bytes_at(track.values.data)[track.values.size] = row >= 0
            track.values.size += 1
        elif row >= 0 and not _record_cell(
            track, columns[track.column].data + row * columns[track.column].size
        ):
            return False
    return True


@entry
def record_query(collector: Collector) -> int:
    view, ids, before = collector.view, collector.ids, collector.ids.size
    if collector.sort and collector.order != view.state.order:
        call(collector.sort, view)
        collector.order = view.state.order
    for number in range(view.count):
        match = match_at(view, number)
        table, first = at(TableRecord, match[0]), ids.size
        if not reserve(ids, 8 * table.count):
            return -1
        for row in range(table.count):
            if view.test_words == 0 or row_matches(view, match, row):
                push(ids, table.ids[row])
        for each in range(collector.track_count if ids.size > first else 0):
            if not _record_rows(
                view, collector.tracks[each], match, words_at(ids.data + first), ids.size - first >> 3
            ):
                return -1
    return ids.size - before >> 3


@entry
def record_sorted_query(collector: Collector) -> int:
    """The rows are put in the order of their keys only when they are read."""
    rows, keys = record_query(collector), collector.keys
    if rows < 0 or not reserve(keys, 8 * rows):
        return -1
    for number in range(keys.size >> 3, collector.ids.size >> 3):
        push(keys, key_of(at(Sorting, collector.view.sorting), words_at(collector.ids.data)[number]))
    return rows


@entry
def collect(collectors: CollectorList, frame: int) -> int:
    """Negative if memory ran out. That collector then stops, and its unfinished record is ignored."""
    status = 0
    for number in range(collectors.count):
        collector = at(Collector, collectors.items[number])
        collector.wait -= 1
        if collector.wait < 0 and not collector.is_closed:
            rows = call(collector.record, collector) if reserve(collector.frames, 16) else -1
            if rows < 0:
                collector.is_closed, status = 1, -1
                continue
            push(collector.frames, frame)
            push(collector.frames, rows)
            collector.wait = collector.every - 1
    return status
