"""A live grid, which follows each move of a system with `order="random"`.

It is built as any grid is, from every row that has a place. Then each bucket gets a record of its own, so
that one which outgrows its room can move to the end of the arrays. A bucket keeps the order of the query, so
what a search gives does not depend on who came when.
"""

from __future__ import annotations

import math

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.simd import LANES, to_single
from ecsjobs.native.structs import Many, address, at, float32s_at, float64s_at, int32s_at, size_of, words_at
from ecsjobs.native.system import copy_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.grid.cells import Bucket, GridRecord, Point, bucket_at, cell_of, folded, point_at
from ecsjobs.storage.grid.reading import read_number
from ecsjobs.storage.grid.search import BATCH, UNFILTERED, Search, collect
from ecsjobs.storage.grid.tree import Tree
from ecsjobs.storage.grid.tree_moves import move_in_tree
from ecsjobs.storage.query.blocks import RowBlock
from ecsjobs.storage.query.views import match_at, own_row, row_matches
from ecsjobs.storage.records import Column, TableRecord


@inline
def point_matches(index: GridRecord, number: int) -> bool:
    point = point_at(index, number)
    return row_matches(index.view, match_at(index.view, point.match), point.row)


@native
def _unfiltered_batch(index: GridRecord, search: Search) -> int:
    if search.is_direct and index.axis_count == 2:  # the usual cases, each compiled with its constants
        if search.is_single:
            return collect(index, search, 2, True, True, to_single(1.0), True)
        return collect(index, search, 2, True, False, 1.0, True)
    if search.is_single:
        return collect(index, search, index.axis_count, False, True, to_single(1.0), True)
    return collect(index, search, index.axis_count, False, False, search.scale, True)


@entry
def live_batch(index: GridRecord, search: Search) -> int:
    """As `search` needs, a batch that is not full is the last."""
    hits, search.kept = address(search) + size_of(Search), 0
    if search.precision & UNFILTERED or index.view.test_words == 0:
        return _unfiltered_batch(index, search)
    while search.kept <= BATCH:
        found, kept = _unfiltered_batch(index, search), search.kept
        for number in range(kept, found):
            point = int32s_at(hits)[kept] = int32s_at(hits)[number]
            kept += point_matches(index, point)
        search.kept = kept
        if found <= BATCH:
            break
    return search.kept


@inline
def _home(index: GridRecord, match: int, row: int) -> Many[int]:
    """Where a row's bucket is noted."""
    block = at(RowBlock, index.blocks.data)[words_at(index.first_blocks.data)[match]]
    return int32s_at(index.rows.data + 4 * (block.first + row))


@native
def _open_buckets(index: GridRecord) -> int:
    if not reserve(index.live_buckets, (index.bucket_count + 1) * size_of(Bucket)):
        return -1
    starts, index.used = int32s_at(index.starts.data), index.count
    for number in range(index.bucket_count + 1):
        bucket, end = (
            bucket_at(index, number),
            starts[number + 1] if number < index.bucket_count else index.count,
        )
        bucket.start = starts[number]
        bucket.count = bucket.room = end - starts[number]
        for place in range(starts[number], end):
            _home(index, point_at(index, place).match, point_at(index, place).row)[0] = number
    return 0


@entry
def open_buckets(index: GridRecord, worker: int, begin: int, end: int) -> int:
    """The job that follows `building.build`."""
    return 1 if worker == PREPARE else 0 if worker == FINISH else _open_buckets(index)


@native
def _copy_points(index: GridRecord, target: int, source: int, count: int) -> None:
    if count:
        copy_bytes(address(point_at(index, target)), address(point_at(index, source)), count * size_of(Point))
        for number in range(index.axis_count):
            doubles, singles = index.axes[number].sorted.data, index.axes[number].singles.data
            copy_bytes(doubles + 8 * target, doubles + 8 * source, 8 * count)
            copy_bytes(singles + 4 * target, singles + 4 * source, 4 * count)


@inline
def _grow(index: GridRecord, bucket: Bucket) -> bool:
    room = 2 * bucket.count + 2
    needed = index.used + room + LANES
    for number in range(index.axis_count):
        if not (
            reserve(index.axes[number].sorted, 8 * needed) and reserve(index.axes[number].singles, 4 * needed)
        ):
            return False
    if needed >= 2**31 or not reserve(index.points, needed * size_of(Point)):
        return False
    _copy_points(index, index.used, bucket.start, bucket.count)
    bucket.start, bucket.room = index.used, room
    index.used += room
    return True


@inline
def _place_in(index: GridRecord, bucket: Bucket, match: int, row: int) -> int:
    """Where a row's point lies in its bucket, or belongs."""
    low, high = bucket.start, bucket.start + bucket.count
    points = at(Point, index.points.data)  # a live grid packs no values beside them
    while low < high:
        middle = low + high >> 1
        is_before = points[middle].match << 32 | points[middle].row < match << 32 | row
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@inline
def _coordinate(index: GridRecord, number: int, match: Many[int], row: int) -> float:
    axis = index.axes[number]
    column = at(Column, match[1 + index.component])[axis.column]
    value = read_number(column.data + row * column.size, axis.number_kind, axis.number_size)
    if axis.wrap < math.inf and math.isfinite(value) and not 0 <= value < axis.wrap:
        value, axis.has_wrapped = value % axis.wrap, 1
    return value


@entry
def follow_point(index: GridRecord, entity: int) -> int:
    """Negative if memory ran out."""
    view = index.view
    slot = view.state.slots[entity & INDEX_MASK]
    match, row = words_at(view.by_table[slot.table]), slot.row
    own = own_row(view, match, index.component, row, 0) if match else -1
    if own < 0:
        return 0
    number, target = 0 if view.count == 1 else (address(match) - view.matches) // view.match_size, 0
    for step in range(index.axis_count - 1, -1, -1):
        axis, value = index.axes[step], _coordinate(index, step, match, own)
        within = folded(axis, cell_of(value, axis.scale)) if math.isfinite(value) else index.bucket_count
        target = min(target * axis.size + within, index.bucket_count)
    home = _home(index, number, row)
    bucket = bucket_at(index, home[0])
    place = _place_in(index, bucket, number, row)
    if target != home[0]:
        new = bucket_at(index, target)
        if new.count == new.room and not _grow(index, new):
            return -1
        bucket.count -= 1
        _copy_points(index, place, place + 1, bucket.start + bucket.count - place)
        place, home[0] = _place_in(index, new, number, row), target
        _copy_points(index, place + 1, place, new.start + new.count - place)
        point_at(index, place).match, point_at(index, place).row = number, row
        new.count += 1
    for step in range(index.axis_count):
        axis, value = index.axes[step], _coordinate(index, step, match, own)
        float64s_at(axis.sorted.data)[place] = float32s_at(axis.singles.data)[place] = value
    if at(Tree, index.tree).is_built.load():
        move_in_tree(index, place, entity)
    return 0


@entry
def follow_points(index: GridRecord) -> int:
    status = 0
    for number in range(index.view.count):
        table = at(TableRecord, match_at(index.view, number)[0])
        for row in range(table.count):
            status |= follow_point(index, table.ids[row])
    return status
