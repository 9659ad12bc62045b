"""Finds the points of a grid that lie within a radius."""

from __future__ import annotations

import ctypes
import math

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.lanes import LANES, add_lanes, lanes_at_most, list_lanes, squared_gaps
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import Struct, address, at, float64s_at, int32s_at, size_of
from ecsjobs.native.system import rarely
from ecsjobs.storage.grid.cells import Axis, Index, cell_of, folded, is_a_place, point_at, wrapped
from ecsjobs.storage.records import Rows
from ecsjobs.storage.views import match_at

BATCH = 96
# A square outside this range has lost digits or overflowed, so it is taken again in units RESCALE apart.
SMALLEST_SQUARE, LARGEST_SQUARE, RESCALE = 2.0**-900, 2.0**1000, 2.0**600
NO_POINT = -1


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
    hit: int
    hits: int


SEARCH_BYTES = ctypes.sizeof(Search) + 4 * (BATCH + LANES)


@inline
def _scale_for(square: float) -> float:
    return RESCALE if square < SMALLEST_SQUARE else 1 / RESCALE if square > LARGEST_SQUARE else 1.0


@inline
def _reach(axis: Axis, centre: float, radius: float) -> tuple[int, int]:
    """The first bucket along an axis, and how many, that could hold a point within `radius`."""
    radius += 1e-12 * (radius + abs(centre) + (axis.wrap if axis.wrap < math.inf else 0.0))  # for rounding
    if not radius < math.inf:
        return 0, axis.size
    first = cell_of(axis, centre - radius)
    return folded(axis, first), min(cell_of(axis, centre + radius) - first + 1, axis.size)


@inline
def _squared_gap(axis: Axis, point: int, centre: float, scale: float) -> float:
    direct = abs(float64s_at(axis.sorted.data)[point] - centre)
    gap = min(direct, axis.wrap - direct) * scale
    return gap * gap


@native
def _distance_squared(index: Index, search: Search, point: int, scale: float) -> float:
    axes = index.axes
    square = _squared_gap(axes[0], point, search.x, scale) + _squared_gap(axes[1], point, search.y, scale)
    return square + _squared_gap(axes[2], point, search.z, scale) if index.axis_count == 3 else square


@inline
def _next_run(index: Index, search: Search) -> bool:
    """Move to the next run of neighbouring buckets, whose points lie side by side."""
    axes, starts = index.axes, int32s_at(index.starts.data)
    if search.x_rest:
        first, count, search.x_rest = 0, search.x_rest, 0
    else:
        if search.y_done == search.y_count:
            search.y_done = 0
            search.z_done += 1
        if search.z_done >= search.z_count:
            return False
        y = folded(axes[1], search.y_first + search.y_done)
        z = folded(axes[2], search.z_first + search.z_done)
        search.y_done += 1
        search.line = (z * axes[1].size + y) * axes[0].size
        first, count = search.x_first, min(search.x_count, axes[0].size - search.x_first)
        search.x_rest = search.x_count - count
    search.point, search.end = starts[search.line + first], starts[search.line + first + count]
    return True


@inline
def _collect(index: Index, search: Search, axis_count: int, scale: float) -> int:
    """Test candidates without branching on the outcome, which no processor could predict."""
    hits, found, axes = address(search) + size_of(Search), 0, index.axes
    x, xs, x_wrap = search.x, axes[0].sorted.data, axes[0].wrap
    y, ys, y_wrap = search.y, axes[1].sorted.data, axes[1].wrap
    while found <= BATCH and (search.point < search.end or _next_run(index, search)):
        point, end, limit = search.point, search.end, search.limit
        while point < end and found <= BATCH:
            squares = add_lanes(
                squared_gaps(xs + 8 * point, x, x_wrap, scale), squared_gaps(ys + 8 * point, y, y_wrap, scale)
            )
            if axis_count == 3:
                zs = axes[2].sorted.data
                squares = add_lanes(squares, squared_gaps(zs + 8 * point, search.z, axes[2].wrap, scale))
            near = lanes_at_most(squares, limit) & (1 << min(end - point, LANES)) - 1
            found += list_lanes(hits + 4 * found, near, point)
            point += LANES
        search.point = point
    return found


@native
def _refill(index: Index, search: Search) -> bool:
    search.hit = 0
    if search.scale != 1:
        search.hits = _collect(index, search, index.axis_count, search.scale)
    elif index.axis_count == 2:  # the usual cases, each compiled with its constants
        search.hits = _collect(index, search, 2, 1.0)
    else:
        search.hits = _collect(index, search, 3, 1.0)
    return search.hits > 0


@native
def start_search(index: Index, search: Search, x: float, y: float, z: float, radius: float) -> None:
    axes = index.axes
    search.x, search.y, search.z = wrapped(axes[0], x), wrapped(axes[1], y), wrapped(axes[2], z)
    search.scale = _scale_for(radius * radius)
    search.limit = (radius * search.scale) * (radius * search.scale)
    search.x_first, search.x_count = _reach(axes[0], search.x, radius)
    search.y_first, search.y_count = _reach(axes[1], search.y, radius)
    search.z_first, search.z_count = _reach(axes[2], search.z, radius) if index.axis_count == 3 else (0, 1)
    search.y_done = search.z_done = search.x_rest = search.point = search.end = search.hit = search.hits = 0
    if not (radius >= 0 and is_a_place(x, y, z)):
        search.z_count = 0
    _refill(index, search)


@inline
def next_point(index: Index, search: Search) -> int:
    """The number of the next point within the radius, or NO_POINT."""
    # A batch that is not full was the last.
    if rarely(search.hit == search.hits) and (search.hits <= BATCH or not _refill(index, search)):
        return NO_POINT
    search.hit += 1
    return int32s_at(address(search) + size_of(Search))[search.hit - 1]


@inline
def _entity_of(index: Index, number: int) -> int:
    point = point_at(index, number)
    return at(Rows, match_at(index.view, point.match)[0]).ids[point.row]


@native
def nearest(index: Index, search: Search, exclude: int) -> int:
    best, best_scale, best_square, point = 0, 0.0, math.inf, next_point(index, search)
    while point != NO_POINT:
        square = _distance_squared(index, search, point, 1.0)
        scale = _scale_for(square)  # the larger, the nearer
        if scale != 1:
            square = _distance_squared(index, search, point, scale)
        nearer = scale > best_scale or (scale == best_scale and square < best_square)
        if nearer or (scale == best_scale and square == best_square):
            entity = _entity_of(index, point)
            if entity != exclude and (nearer or entity < best):
                best, best_scale, best_square = entity, scale, square
        point = next_point(index, search)
    return best


@entry
def ask(index: Index, search: Search, found: Log, exclude: int) -> int:
    """For Python, which leaves the place and the radius in `search`: the nearest, or with `found`, all."""
    start_search(index, search, search.x, search.y, search.z, search.limit)
    if not found:
        return nearest(index, search, exclude)
    point = next_point(index, search)
    while point != NO_POINT:
        if not reserve(found, 8):
            return -1
        push(found, _entity_of(index, point))
        point = next_point(index, search)
    return 0
