"""A grid's records, and how a coordinate finds its bucket.

Points are sorted by cell, with the cells folded onto a bounded set of buckets. A cell's bucket is its
coordinate modulo the axis's `size`, so memory follows the points and not their extent. Far cells may share a
bucket; the exact distance test tells them apart.
"""

from __future__ import annotations

import math

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Int32, Many, Struct, at, float64s_at, int32s_at
from ecsjobs.storage.query.views import View, match_at
from ecsjobs.storage.records import TableRecord

FARTHEST_CELL = 2.0**52
FINEST_CELL = 2.0**-1000  # so that cells a unit of length stay finite
IDS = -1  # in place of `Packed.component`: the column of ids


class Axis(Struct):
    column: int
    number_kind: int
    number_size: int
    wrap: float  # infinite if the axis is unbounded
    scale: float  # cells a unit of length
    size: int  # a power of two if the axis is unbounded
    lowest: float
    highest: float
    has_wrapped: int  # some coordinate lay outside the wrap
    unsorted: Log  # float64: each point's coordinate
    sorted: Log
    singles: Log  # `sorted`, as float32


class Point(Struct):
    """Followed by its packed values."""

    match: Int32
    row: Int32


class Packed(Struct):
    """A column that is copied beside each point, so that neighbours' values lie together."""

    component: int
    column: int
    size: int


class Bucket(Struct):
    """Where a bucket's points lie, in a live grid."""

    start: Int32
    count: Int32
    room: Int32


class GridRecord(Struct):
    view: View
    component: int
    cell: float
    axes: Many[Axis]
    axis_count: int
    packed: Many[Packed]
    packed_count: int
    point_size: int
    count: int
    bucket_count: int
    points: Log
    starts: Log  # int32: the first point of each bucket. One more bucket holds those that are not finite
    orders_rows: int
    order: Log  # int32: each match's rows, in the order of their buckets
    tree: int  # the address of its `tree.Tree`
    is_live: int
    next_batch: int  # the address of `search.next_batch`, or if it is live, of `following.live_batch`
    live_buckets: Log
    used: int  # how much of `points` the live buckets have taken
    # The rest is for `building`.
    round: int
    blocks: Log
    block_count: int
    first_blocks: Log  # by match
    extents: Log  # float64: the lowest and highest coordinate, by block and axis
    rows: Log  # int32: from each block's `first` on, its rows that match; later, if live, their buckets
    buckets: Log  # int32: their buckets, and later their places in `dealt`
    strip_shift: int  # a bucket's strip is `bucket >> strip_shift`
    strip_count: int
    tallies: Log  # int32, by block and strip: how many points; later, where the next one goes in `dealt`
    dealt: Log  # the points, sorted by strip
    order_cursors: Log  # int32, by strip and a match's first block: where its next row goes in `order`


@inline
def extents_of(index: GridRecord, block: int, axis: int) -> Many[float]:
    return float64s_at(index.extents.data + 16 * (3 * block + axis))


@inline
def tallies_of(index: GridRecord, block: int) -> Many[Int32]:
    return int32s_at(index.tallies.data + 4 * block * index.strip_count)


@inline
def dealt_size(index: GridRecord) -> int:
    return index.point_size + 8 * index.axis_count


@inline
def point_at(index: GridRecord, number: int) -> Point:
    return at(Point, index.points.data + number * index.point_size)


@inline
def bucket_at(index: GridRecord, number: int) -> Bucket:
    return at(Bucket, index.live_buckets.data)[number]


@inline
def entity_of(index: GridRecord, number: int) -> int:
    point = point_at(index, number)
    return at(TableRecord, match_at(index.view, point.match)[0]).ids[point.row]


@inline
def coordinate(index: GridRecord, number: int, axis: int) -> float:
    return float64s_at(index.axes[axis].sorted.data)[number] if axis < index.axis_count else 0.0


@inline
def wrapped(value: float, wrap: float) -> float:
    return value if wrap == math.inf or 0 <= value < wrap else value % wrap


@inline
def is_a_place(x: float, y: float, z: float) -> bool:
    return math.isfinite(x) and math.isfinite(y) and math.isfinite(z)


@inline
def cell_of(value: float, scale: float) -> int:
    return math.floor(min(max(value * scale, -FARTHEST_CELL), FARTHEST_CELL))


@inline
def folded(axis: Axis, cell: int) -> int:
    if axis.wrap == math.inf:
        return cell & axis.size - 1
    return cell if 0 <= cell < axis.size else cell % axis.size
