"""Finds the points of a grid that lie within a radius.

A point is within it if `dx * dx + dy * dy <= radius * radius` would be true in a body. So where a body
would compute that in float32, so does the search.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence

from ecsjobs.native.compiler import inline, native, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.simd import LANES, add_lanes, lanes_at_most, list_lanes, squared_gaps, to_single
from ecsjobs.native.structs import Struct, address, int32s_at, size_of
from ecsjobs.native.system import call, rarely
from ecsjobs.storage.grid.cells import (
    Axis,
    GridRecord,
    bucket_at,
    cell_of,
    entity_of,
    folded,
    is_a_place,
    wrapped,
)

BATCH = 96
# A square outside this range has lost digits or overflowed, so it is taken again in units RESCALE apart.
SMALLEST_SQUARE, LARGEST_SQUARE, RESCALE = 2.0**-900, 2.0**1000, 2.0**600
SINGLE_GAPS, SINGLE_LIMIT = 1, 2  # the bits of a search's precision
UNFILTERED = 4  # one more, for a loop over a live grid that applies the query's filters as it goes
SINGLE_ERROR = 2.0**-21  # relative, and more than a distance's few roundings add up to
SMALLEST_SINGLE, LARGEST_SINGLE = 2.0**-60, 2.0**60  # radii whose squares float32 holds


def precision(place: Sequence[int], radius: int) -> int:
    """From the float bits of the points, the place and the radius: 32, 64, or 0 for a Python number."""
    gaps = max(place) == 32
    return gaps * SINGLE_GAPS | (radius == 32 or (gaps and radius == 0)) * SINGLE_LIMIT


class Search(Struct):
    """A cursor over the points near a place. Room for `BATCH` hits, and a lane more, follows it."""

    x: float
    y: float
    z: float
    limit: float  # the radius times `scale`, squared
    scale: float
    x_first: int
    x_count: int
    y_first: int
    y_count: int
    z_first: int
    z_count: int
    y_done: int
    z_done: int
    line: int  # the first bucket of the line of cells being read
    x_rest: int  # cells of that line that lie past the fold
    point: int
    end: int
    is_direct: int  # no seam lies within the radius, and `scale` is 1
    is_single: int  # it computes in float32
    tested: int  # the points of the buckets read so far
    precision: int
    kept: int  # in a live grid: the hits that the batch has already


class Hits(Struct):
    """The unread part of a search's batch. It stands apart, so that a loop can keep it in registers."""

    search: Search
    next: int  # the address of an int32
    end: int


SEARCH_BYTES = ctypes.sizeof(Search) + 4 * (BATCH + LANES)


@inline
def scale_for(square: float) -> float:
    return RESCALE if square < SMALLEST_SQUARE else 1 / RESCALE if square > LARGEST_SQUARE else 1.0


@inline
def _reach(search: Search, axis: Axis, centre: float, radius: float) -> tuple[int, int]:
    """The first bucket along an axis, and how many, that could hold a point within `radius`."""
    wraps = axis.wrap < math.inf
    radius += 1e-12 * (radius + abs(centre) + (axis.wrap if wraps else 0.0))  # for rounding
    slack = SINGLE_ERROR * axis.wrap if search.is_single else 0.0  # in a gap across the seam
    if wraps and not radius + slack < centre < axis.wrap - radius - slack:
        radius, search.is_direct = radius + slack, 0
    if not radius < math.inf:
        return 0, axis.size
    first = cell_of(centre - radius, axis.scale)
    return folded(axis, first), min(cell_of(centre + radius, axis.scale) - first + 1, axis.size)


@inline
def squared_gap(value: float, centre: float, wrap: float, scale: float) -> float:
    """One lane of `squared_gaps`, in the type of its arguments."""
    direct = abs(value - centre)
    gap = (wrap - direct if wrap - direct < direct else direct) * scale
    return gap * gap


@inline
def _squared_single_gap(value: float, centre: float, wrap: float) -> float:
    return squared_gap(to_single(value), to_single(centre), to_single(wrap), to_single(1.0))


@inline
def is_within(index: GridRecord, search: Search, x: float, y: float, z: float) -> bool:
    """Whether a search would find a point that lay there."""
    axes, scale, has_z = index.axes, search.scale, index.axis_count == 3
    if search.is_single:
        single = _squared_single_gap(x, search.x, axes[0].wrap) + _squared_single_gap(
            y, search.y, axes[1].wrap
        )
        return (single + _squared_single_gap(z, search.z, axes[2].wrap) if has_z else single) <= search.limit
    square = squared_gap(x, search.x, axes[0].wrap, scale) + squared_gap(y, search.y, axes[1].wrap, scale)
    return (square + squared_gap(z, search.z, axes[2].wrap, scale) if has_z else square) <= search.limit


@inline
def _next_run(index: GridRecord, search: Search, axis_count: int, is_live: bool) -> bool:
    """Move to the next run of neighbouring buckets, whose points lie side by side."""
    axes, starts = index.axes, int32s_at(index.starts.data)
    if search.x_rest and is_live:  # each bucket is a run
        first, count = folded(axes[0], search.x_first + search.x_count - search.x_rest), 1
        search.x_rest -= 1
    elif search.x_rest:
        first, count, search.x_rest = 0, search.x_rest, 0
    else:
        if search.y_done == search.y_count:
            search.y_done = 0
            search.z_done += 1
        if search.z_done >= search.z_count:
            return False
        y = folded(axes[1], search.y_first + search.y_done)
        z = folded(axes[2], search.z_first + search.z_done) if axis_count == 3 else 0
        search.y_done += 1
        search.line = (z * axes[1].size + y) * axes[0].size
        first, count = search.x_first, 1 if is_live else min(search.x_count, axes[0].size - search.x_first)
        search.x_rest = search.x_count - count
    if is_live:
        bucket = bucket_at(index, search.line + first)
        search.point, search.end = bucket.start, bucket.start + bucket.count
    else:
        search.point, search.end = starts[search.line + first], starts[search.line + first + count]
    search.tested += search.end - search.point
    return True


@inline
def _lanes(axis: Axis, is_direct: bool, single: bool) -> tuple[int, float]:
    """The address of an axis's coordinates, and its wrap, as `squared_gaps` takes them."""
    return axis.singles.data if single else axis.sorted.data, 0.0 if is_direct else axis.wrap


@inline
def collect(
    index: GridRecord,
    search: Search,
    axis_count: int,
    is_direct: bool,
    single: bool,
    scale: float,
    is_live: bool,
) -> int:
    """Test candidates without branching on the outcome, which no processor could predict."""
    hits, found, axes, limit = (
        address(search) + size_of(Search),
        search.kept if is_live else 0,
        index.axes,
        search.limit,
    )
    x, (xs, x_wrap) = search.x, _lanes(axes[0], is_direct, single)
    y, (ys, y_wrap) = search.y, _lanes(axes[1], is_direct, single)
    while found <= BATCH and (search.point < search.end or _next_run(index, search, axis_count, is_live)):
        point, end = search.point, search.end
        while point < end and found <= BATCH:
            squares = squared_gaps(xs, point, x, x_wrap, scale)
            squares = add_lanes(squares, squared_gaps(ys, point, y, y_wrap, scale))
            if axis_count == 3:
                zs, z_wrap = _lanes(axes[2], is_direct, single)
                squares = add_lanes(squares, squared_gaps(zs, point, search.z, z_wrap, scale))
            near = lanes_at_most(squares, limit) & (1 << min(end - point, LANES)) - 1
            found += list_lanes(hits + 4 * found, near, point)
            point += LANES
        search.point = point
    return found


@entry
def next_batch(index: GridRecord, search: Search) -> int:
    """Called by address: a copy in each kernel would be most of the time that it takes to compile."""
    count, one = index.axis_count, to_single(1.0)
    if search.is_direct and count == 2:  # the usual cases, each compiled with its constants
        if search.is_single:
            return collect(index, search, 2, True, True, one, False)
        return collect(index, search, 2, True, False, 1.0, False)
    if search.is_direct:
        if search.is_single:
            return collect(index, search, 3, True, True, one, False)
        return collect(index, search, 3, True, False, 1.0, False)
    if search.is_single:
        return collect(index, search, count, False, True, one, False)
    return collect(index, search, count, False, False, search.scale, False)


@inline
def _refill(index: GridRecord, hits: Hits) -> bool:
    hits.next = address(hits.search) + size_of(Search)
    hits.end = hits.next + 4 * call(index.next_batch, index, hits.search)
    return hits.next != hits.end


@inline
def narrowed(value: float) -> float:
    return to_single(value) if abs(to_single(value)) < math.inf else value


@inline
def _is_unwrapped(axis: Axis, centre: float) -> bool:
    return axis.wrap == math.inf or (0 <= centre < axis.wrap and not axis.has_wrapped)


@inline
def _round_limit(search: Search, precision: int, is_unwrapped: bool) -> None:
    limit, nearest = search.limit, to_single(search.limit)
    search.is_single = is_unwrapped and precision & SINGLE_GAPS != 0
    if precision & SINGLE_GAPS and not is_unwrapped:
        search.limit = limit * (1 + SINGLE_ERROR)  # float32 does not hold a wrapped coordinate exactly
    elif precision & SINGLE_LIMIT or nearest <= limit:
        search.limit = nearest
    else:  # the largest float32 that is no greater
        search.limit = to_single(nearest * (1 - 2.0**-24))


@native
def aim(
    index: GridRecord, search: Search, x: float, y: float, z: float, radius: float, precision: int
) -> None:
    axes = index.axes
    if precision & SINGLE_GAPS:
        x, y, z = narrowed(x), narrowed(y), narrowed(z)
    search.x, search.y = wrapped(x, axes[0].wrap), wrapped(y, axes[1].wrap)
    search.scale = scale_for(radius * radius)
    search.limit = (radius * search.scale) * (radius * search.scale)
    search.is_direct, search.is_single = search.scale == 1, 0
    search.precision = precision
    if precision & ~UNFILTERED and SMALLEST_SINGLE < radius < LARGEST_SINGLE:
        is_unwrapped = _is_unwrapped(axes[0], x) and _is_unwrapped(axes[1], y) and _is_unwrapped(axes[2], z)
        _round_limit(search, precision, is_unwrapped)
        radius += SINGLE_ERROR * radius
    search.x_first, search.x_count = _reach(search, axes[0], search.x, radius)
    search.y_first, search.y_count = _reach(search, axes[1], search.y, radius)
    search.z_first, search.z_count = 0, 1
    if index.axis_count == 3:
        search.z = wrapped(z, axes[2].wrap)
        search.z_first, search.z_count = _reach(search, axes[2], search.z, radius)
    search.y_done = search.z_done = search.x_rest = search.point = search.end = search.tested = 0
    if not (radius >= 0 and is_a_place(x, y, z)):
        search.z_count = 0


@prebuilt
@inline
def start_search(
    index: GridRecord, hits: Hits, search: Search, x: float, y: float, z: float, radius: float, precision: int
) -> None:
    aim(index, search, x, y, z, radius, precision)
    hits.search = search
    _refill(index, hits)


@prebuilt
@inline
def has_next(index: GridRecord, hits: Hits) -> bool:
    if not rarely(hits.next == hits.end):
        return True
    # A batch that is not full was the last.
    return hits.end > address(hits.search) + size_of(Search) + 4 * BATCH and _refill(index, hits)


@inline
def take_next(hits: Hits) -> int:
    """The number of a point within the radius."""
    hits.next += 4
    return int32s_at(hits.next)[-1]


@entry
def list_within(index: GridRecord, hits: Hits, found: Log, precision: int) -> int:
    """For Python, which leaves the place and the radius in the search. Negative if memory ran out."""
    search = hits.search
    start_search(index, hits, search, search.x, search.y, search.z, search.limit, precision)
    while has_next(index, hits):
        if not reserve(found, 8):
            return -1
        push(found, entity_of(index, take_next(hits)))
    return 0
