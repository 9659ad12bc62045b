"""Builds a grid. A counting sort, so the points of one bucket keep the order of the query."""

from __future__ import annotations

import math

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.simd import LANES
from ecsjobs.native.structs import (
    Many,
    address,
    at,
    bytes_at,
    float32s_at,
    float64s_at,
    int16s_at,
    int32s_at,
    size_of,
    words_at,
)
from ecsjobs.native.system import prefetch, rarely, zero_bytes
from ecsjobs.storage.grid.cells import (
    FARTHEST_CELL,
    FINEST_CELL,
    FLOAT,
    IDS,
    UNSIGNED,
    Axis,
    Index,
    Point,
    cell_of,
)
from ecsjobs.storage.query.views import match_at, own_row, row_matches
from ecsjobs.storage.records import AHEAD, Column, Component, TableRecord, copy_item

BLOCK = 256


@inline
def _number(place: int, kind: int, size: int) -> float:
    if kind == FLOAT:
        return float32s_at(place)[0] if size == 4 else float64s_at(place)[0]
    if size >= 4:
        value = float(int32s_at(place)[0] if size == 4 else words_at(place)[0])
    else:
        value = float(int16s_at(place)[0] if size == 2 else (bytes_at(place)[0] ^ 128) - 128)
    return value + 256.0**size if value < 0 and kind == UNSIGNED else value


@native
def _read_axis(index: Index, axis: Axis, match: Many[int], begin: int, end: int) -> None:
    column = at(Column, match[1 + index.component])[axis.column]
    data, apart, kind, size = column.data, column.size, axis.number_kind, axis.number_size
    points, values = at(Point, index.unsorted.data), float64s_at(axis.unsorted.data)
    is_sparse = bool(at(Component, index.view.components[index.component]).positions)
    if kind == FLOAT and apart == 4 and not is_sparse and end - begin == at(TableRecord, match[0]).count:
        for row in range(end - begin):  # the usual case, which vectorizes
            values[begin + row] = float32s_at(data)[row]
        return
    for number in range(begin, end):
        row = points[number].row
        if is_sparse:
            row = own_row(index.view, match, index.component, row, 0)
        values[number] = _number(data + row * apart, kind, size)


@native
def _bound_axis(axis: Axis, count: int) -> None:
    """Bring the coordinates within the axis's wrap, or else find their extent."""
    values, wrap, lowest, highest = float64s_at(axis.unsorted.data), axis.wrap, math.inf, -math.inf
    if wrap < math.inf:
        lowest, highest, axis.has_wrapped = 0.0, wrap, 0
    for number in range(count):
        value = values[number]
        if rarely(not lowest <= value < highest) and math.isfinite(value):
            if wrap < math.inf:
                values[number], axis.has_wrapped = value % wrap, 1
            else:
                lowest, highest = min(lowest, value), max(highest, value)
    axis.lowest, axis.highest = lowest, highest


@native
def _make_room(index: Index) -> bool:
    rows = 0
    for number in range(index.view.count):
        rows += at(TableRecord, match_at(index.view, number)[0]).count
    for number in range(index.axis_count):
        axis = index.axes[number]
        # A search reads whole lanes, past the last point too.
        if not (
            reserve(axis.unsorted, 8 * rows)
            and reserve(axis.sorted, 8 * (rows + LANES))
            and reserve(axis.singles, 4 * (rows + LANES))
        ):
            return False
    return (
        reserve(index.unsorted, rows * size_of(Point))
        and reserve(index.places, 4 * rows)
        and reserve(index.points, rows * index.point_size)
        and reserve(index.order, 4 * rows * index.orders_rows)
        and reserve(index.order_ends, 8 * index.view.count)
    )


@native
def _gather(index: Index) -> int:
    view, points, count = index.view, at(Point, index.unsorted.data), 0
    takes_all = view.changed_words == 0 and view.test_words == 0
    for number in range(view.count):
        match, first = match_at(view, number), count
        for row in range(at(TableRecord, match[0]).count):
            if takes_all or row_matches(view, match, row):
                points[count].match, points[count].row = number, row
                count += 1
        for axis in range(index.axis_count):
            _read_axis(index, index.axes[axis], match, first, count)
        words_at(index.order_ends.data)[number] = first  # `_order_rows` moves it to the end
    for axis in range(index.axis_count):
        _bound_axis(index.axes[axis], count)
    return count


@native
def _choose_sizes(index: Index, budget: int) -> int:
    axes = index.axes
    for number in range(index.axis_count):
        axis = axes[number]
        extent = axis.wrap if axis.wrap < math.inf else axis.highest - axis.lowest + 2 * index.cell
        axis.size = int(min(extent / index.cell, float(budget))) if extent > index.cell else 1
        while axis.wrap == math.inf and axis.size & axis.size - 1:
            axis.size += axis.size & -axis.size
    while float(axes[0].size) * axes[1].size * axes[2].size > budget:
        longest = axes[0] if axes[0].size >= axes[1].size else axes[1]
        longest = longest if longest.size >= axes[2].size else axes[2]
        longest.size = (longest.size + 1) // 2
    for number in range(index.axis_count):
        axis = axes[number]
        axis.scale = 1 / index.cell
        if axis.wrap < math.inf:  # a whole number of folds, so that the seam lies on one
            folds = max(math.floor(min(axis.wrap / index.cell, FARTHEST_CELL) / axis.size), 1)
            axis.scale = folds * axis.size / max(axis.wrap, FINEST_CELL)
    return axes[0].size * axes[1].size * axes[2].size


@native
def _find_buckets(index: Index, count: int, nowhere: int) -> None:
    buckets = int32s_at(index.places.data)
    zero_bytes(index.places.data, 4 * count)
    for step in range(index.axis_count):
        axis = index.axes[index.axis_count - 1 - step]
        # Read once: the compiler cannot know that writing a bucket leaves them alone.
        values, scale, size = float64s_at(axis.unsorted.data), axis.scale, axis.size
        mask = size - 1 if axis.wrap == math.inf else -1
        for number in range(count):
            value = values[number]
            within = cell_of(value, scale) & mask if math.isfinite(value) else nowhere
            if rarely(within >= size) and math.isfinite(value):
                within %= size
            buckets[number] = min(buckets[number] * size + within, nowhere)


@native
def _sort(index: Index, count: int, buckets: int) -> None:
    places, starts = int32s_at(index.places.data), int32s_at(index.starts.data)
    zero_bytes(index.starts.data, 4 * (buckets + 3))
    for number in range(count):
        starts[places[number] + 2] += 1
    total = 0
    for bucket in range(2, buckets + 3):
        total = starts[bucket] = total + starts[bucket]
    for number in range(count):
        bucket = places[number] + 1
        places[number] = starts[bucket]
        starts[bucket] += 1


@native
def _place_coordinates(index: Index, count: int) -> None:
    places = int32s_at(index.places.data)
    for axis in range(index.axis_count):
        values, target = words_at(index.axes[axis].unsorted.data), words_at(index.axes[axis].sorted.data)
        for number in range(count):
            target[places[number]] = values[number]
        doubles = float64s_at(index.axes[axis].sorted.data)
        singles = float32s_at(index.axes[axis].singles.data)
        for number in range(count):
            singles[number] = doubles[number]


@inline
def _scatter(index: Index, begin: int, end: int, start: int, column: int, size: int) -> None:
    """Copy a column's items to `start` bytes into their points."""
    places, unsorted = int32s_at(index.places.data), at(Point, index.unsorted.data)
    target, point_size = index.points.data + start, index.point_size
    for number in range(begin, end):
        copy_item(target + places[number] * point_size, column + unsorted[number].row * size, size)


@native
def _pack_block(index: Index, begin: int, end: int) -> None:
    """For points of one table, and few enough to stay in the cache from one column to the next."""
    places, points, point_size = int32s_at(index.places.data), index.points.data, index.point_size
    unsorted, start = words_at(index.unsorted.data), size_of(Point)
    for number in range(begin, end):
        prefetch(points + places[min(number + AHEAD, end - 1)] * point_size)
        words_at(points + places[number] * point_size)[0] = unsorted[number]
    match = match_at(index.view, at(Point, index.unsorted.data)[begin].match)
    for each in range(index.packed_count):
        component, size = index.packed[each].component, index.packed[each].size
        if component == IDS:
            column = address(at(TableRecord, match[0]).ids)
        else:
            column = at(Column, match[1 + component])[index.packed[each].column].data
        if size == 4:  # compiled with the usual size as a constant
            _scatter(index, begin, end, start, column, 4)
        else:
            _scatter(index, begin, end, start, column, size)
        start += size


@native
def _pack(index: Index) -> None:
    unsorted, begin = at(Point, index.unsorted.data), 0
    while begin < index.count:
        end, most = begin + 1, min(begin + BLOCK, index.count)
        if unsorted[most - 1].match == unsorted[begin].match:
            end = most
        while end < most and unsorted[end].match == unsorted[begin].match:
            end += 1
        _pack_block(index, begin, end)
        begin = end


@native
def _order_rows(index: Index, count: int) -> None:
    order, ends = int32s_at(index.order.data), words_at(index.order_ends.data)
    places, unsorted = int32s_at(index.places.data), at(Point, index.unsorted.data)
    # The first axis's unsorted coordinates are done with, and have just the room.
    by_place = at(Point, index.axes[0].unsorted.data)
    for number in range(count):
        point = by_place[places[number]]
        point.match, point.row = unsorted[number].match, unsorted[number].row
    for number in range(count):
        order[ends[by_place[number].match]] = by_place[number].row
        ends[by_place[number].match] += 1


@inline
def order_of(index: Index, table: TableRecord) -> int:
    """The address of a table's rows in the order of their buckets; or 0, if the grid doesn't hold them."""
    view = index.view
    if view.by_table[table.number] == 0:
        return 0
    number = (view.by_table[table.number] - view.matches) // view.match_size
    return index.order.data + 4 * (words_at(index.order_ends.data)[number] - table.count)


@native
def _prepare(index: Index) -> bool:
    if not _make_room(index):
        return False
    index.count = _gather(index)
    buckets = _choose_sizes(index, min(2 * index.count + 1, 2**30))
    if not reserve(index.starts, 4 * (buckets + 3)):
        return False
    _find_buckets(index, index.count, buckets)
    _sort(index, index.count, buckets)
    return True


@entry
def build(index: Index, worker: int, begin: int, end: int) -> int:
    """A job of two units, once each point's place is known: the points, and their coordinates."""
    if worker == PREPARE:
        return 2 if _prepare(index) else -1
    if worker == FINISH:
        return 0
    if begin == 0:
        _pack(index)
    if end == 2:
        _place_coordinates(index, index.count)
        _order_rows(index, index.count * index.orders_rows)
    return index.count if begin == 0 else 0
