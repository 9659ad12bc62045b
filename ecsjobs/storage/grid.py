"""A neighbour index over a view: points sorted by cell, with the cells folded onto a bounded set of buckets.

A cell's bucket is its coordinate modulo the axis's `size`, so memory follows the points and not their extent.
Far cells may share a bucket; the exact distance test tells them apart.
"""

from __future__ import annotations

import ctypes
import math

import numpy as np

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog, push, reserve
from ecsjobs.native.structs import (
    Int32,
    Many,
    Struct,
    address,
    address_of,
    at,
    bytes_at,
    float32s_at,
    float64s_at,
    int16s_at,
    int32s_at,
    run_of,
    size_of,
    words_at,
)
from ecsjobs.native.system import zero_bytes
from ecsjobs.schema import selection
from ecsjobs.storage.records import Column, Rows
from ecsjobs.storage.views import BoundView, View, match_at, own_row, row_matches

FARTHEST_CELL = 2.0**52
BATCH = 64
# A square outside this range has lost digits or overflowed, so it is taken again in units RESCALE apart.
SMALLEST_SQUARE, LARGEST_SQUARE, RESCALE = 2.0**-900, 2.0**1000, 2.0**600
FINEST_CELL = 2.0**-1000  # so that cells a unit of length stay finite
_FLOAT, _SIGNED, _UNSIGNED = range(3)


class Axis(Struct):
    column: int
    number_kind: int
    number_size: int
    wrap: float  # infinite if the axis is unbounded
    scale: float  # cells a unit of length
    size: int
    lowest: float
    highest: float


class Point(Struct):
    x: float
    y: float
    z: float
    match: Int32
    row: Int32


class Index(Struct):
    view: View
    part: int
    cell: float
    axes: Many[Axis]
    axis_count: int
    unsorted: Log
    points: Log
    starts: Log  # int32: the first point of each bucket


class Search(Struct):
    """A cursor over the points near a place. Room for `BATCH` words of hits follows it."""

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


SEARCH_BYTES = ctypes.sizeof(Search) + 8 * BATCH


@inline
def _wrapped(axis: Axis, value: float) -> float:
    return value if 0 <= value < axis.wrap or axis.wrap == math.inf else value % axis.wrap


@inline
def _is_a_place(x: float, y: float, z: float) -> bool:
    return math.isfinite(x) and math.isfinite(y) and math.isfinite(z)


@inline
def _scale_for(square: float) -> float:
    return RESCALE if square < SMALLEST_SQUARE else 1 / RESCALE if square > LARGEST_SQUARE else 1.0


@inline
def _cell(axis: Axis, value: float) -> int:
    return math.floor(min(max(value * axis.scale, -FARTHEST_CELL), FARTHEST_CELL))


@inline
def _folded(axis: Axis, cell: int) -> int:
    return cell if 0 <= cell < axis.size else cell % axis.size


@native
def _coordinate(axis: Axis, columns: Many[Column], row: int) -> float:
    place, size = columns[axis.column].data + row * columns[axis.column].size, axis.number_size
    if axis.number_kind == _FLOAT:
        value = float32s_at(place)[0] if size == 4 else float64s_at(place)[0]
    else:
        if size >= 4:
            value = float(int32s_at(place)[0] if size == 4 else words_at(place)[0])
        else:
            value = float(int16s_at(place)[0] if size == 2 else (bytes_at(place)[0] ^ 128) - 128)
        if value < 0 and axis.number_kind == _UNSIGNED:
            value += 256.0**size
    value = _wrapped(axis, value)
    if math.isfinite(value):
        axis.lowest, axis.highest = min(axis.lowest, value), max(axis.highest, value)
    return value


@native
def _gather(index: Index) -> bool:
    view, unsorted, axes = index.view, index.unsorted, index.axes
    unsorted.size = 0
    for number in range(3):
        axes[number].lowest, axes[number].highest = math.inf, -math.inf
    for number in range(view.count):
        match = match_at(view, number)
        count, columns = at(Rows, match[0]).count, at(Column, match[1 + index.part])
        if not reserve(unsorted, count * size_of(Point)):
            return False
        for row in range(count):
            if row_matches(view, match, row):
                point, own = (
                    at(Point, unsorted.data + unsorted.size),
                    own_row(view, match, index.part, row, 0),
                )
                point.x, point.y = _coordinate(axes[0], columns, own), _coordinate(axes[1], columns, own)
                point.z = _coordinate(axes[2], columns, own) if index.axis_count == 3 else 0.0
                point.match, point.row = number, row
                if _is_a_place(point.x, point.y, point.z):
                    unsorted.size += size_of(Point)
    return True


@native
def _choose_sizes(index: Index, budget: int) -> int:
    axes = index.axes
    for number in range(index.axis_count):
        axis = axes[number]
        extent = axis.wrap if axis.wrap < math.inf else axis.highest - axis.lowest + 2 * index.cell
        axis.size = int(min(extent / index.cell, float(budget))) if extent > index.cell else 1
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


@inline
def _bucket(axes: Many[Axis], point: Point) -> int:
    line = _folded(axes[2], _cell(axes[2], point.z)) * axes[1].size + _folded(
        axes[1], _cell(axes[1], point.y)
    )
    return line * axes[0].size + _folded(axes[0], _cell(axes[0], point.x))


@entry
def build(index: Index, worker: int, begin: int, end: int) -> int:
    """A job of one unit. A counting sort, so points of one bucket keep the order of the query."""
    if not _gather(index):
        return -1
    count = index.unsorted.size // size_of(Point)
    buckets = _choose_sizes(index, 2 * count + 1)
    if not (reserve(index.points, index.unsorted.size) and reserve(index.starts, 4 * (buckets + 2))):
        return -1
    unsorted, points, starts = (
        at(Point, index.unsorted.data),
        at(Point, index.points.data),
        int32s_at(index.starts.data),
    )
    zero_bytes(index.starts.data, 4 * (buckets + 2))
    for number in range(count):
        starts[_bucket(index.axes, unsorted[number]) + 2] += 1
    for bucket in range(buckets):
        starts[bucket + 2] += starts[bucket + 1]
    for number in range(count):
        source = unsorted[number]
        bucket = _bucket(index.axes, source) + 1
        target = points[starts[bucket]]
        starts[bucket] += 1
        target.x, target.y, target.z, target.match, target.row = (
            source.x,
            source.y,
            source.z,
            source.match,
            source.row,
        )
    return count


@inline
def _reach(axis: Axis, centre: float, radius: float) -> tuple[int, int]:
    """The first bucket along an axis, and how many, that could hold a point within `radius`."""
    radius += 1e-12 * (radius + abs(centre) + (axis.wrap if axis.wrap < math.inf else 0.0))  # for rounding
    if not radius < math.inf:
        return 0, axis.size
    first = _cell(axis, centre - radius)
    return _folded(axis, first), min(_cell(axis, centre + radius) - first + 1, axis.size)


@native
def start_search(index: Index, search: Search, x: float, y: float, z: float, radius: float) -> None:
    axes = index.axes
    search.x, search.y, search.z = _wrapped(axes[0], x), _wrapped(axes[1], y), _wrapped(axes[2], z)
    search.scale = _scale_for(radius * radius)
    search.limit = (radius * search.scale) * (radius * search.scale)
    search.x_first, search.x_count = _reach(axes[0], search.x, radius)
    search.y_first, search.y_count = _reach(axes[1], search.y, radius)
    search.z_first, search.z_count = _reach(axes[2], search.z, radius) if index.axis_count == 3 else (0, 1)
    search.y_done = search.z_done = search.x_rest = search.point = search.end = search.hit = search.hits = 0
    if not (radius >= 0 and _is_a_place(x, y, z)):
        search.z_count = 0


@inline
def _gap(first: float, second: float, wrap: float) -> float:
    direct = abs(first - second)
    return min(direct, wrap - direct)


@inline
def distance_squared(index: Index, search: Search, point: Point, axis_count: int, scale: float) -> float:
    dx, dy = _gap(point.x, search.x, index.axes[0].wrap), _gap(point.y, search.y, index.axes[1].wrap)
    dz = _gap(point.z, search.z, index.axes[2].wrap) if axis_count == 3 else 0.0
    dx, dy, dz = dx * scale, dy * scale, dz * scale
    return dx * dx + dy * dy + dz * dz if axis_count == 3 else dx * dx + dy * dy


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
        y, z = (
            _folded(axes[1], search.y_first + search.y_done),
            _folded(axes[2], search.z_first + search.z_done),
        )
        search.y_done += 1
        search.line = (z * axes[1].size + y) * axes[0].size
        first, count = search.x_first, min(search.x_count, axes[0].size - search.x_first)
        search.x_rest = search.x_count - count
    search.point, search.end = starts[search.line + first], starts[search.line + first + count]
    return True


@inline
def _collect(index: Index, search: Search, axis_count: int, scale: float) -> int:
    """Test candidates without branching on the outcome, which no processor could predict."""
    hits, points, found = words_at(address(search) + size_of(Search)), at(Point, index.points.data), 0
    while found < BATCH and (search.point < search.end or _next_run(index, search)):
        first, last = search.point, min(search.end, search.point + BATCH - found)
        for number in range(first, last):
            hits[found] = address(points[number])
            found += distance_squared(index, search, points[number], axis_count, scale) <= search.limit
        search.point = last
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


@inline
def next_point(index: Index, search: Search) -> Point:
    """The next point within the radius, or null."""
    if search.hit == search.hits and not _refill(index, search):
        return at(Point, 0)
    search.hit += 1
    return at(Point, words_at(address(search) + size_of(Search))[search.hit - 1])


@inline
def entity_of(index: Index, point: Point) -> int:
    return at(Rows, match_at(index.view, point.match)[0]).ids[point.row]


@native
def nearest(index: Index, search: Search, exclude: int) -> int:
    best, best_scale, best_square, point = 0, 0.0, math.inf, next_point(index, search)
    while point:
        square = distance_squared(index, search, point, index.axis_count, 1.0)
        scale = _scale_for(square)  # the larger, the nearer
        if scale != 1:
            square = distance_squared(index, search, point, index.axis_count, scale)
        nearer = scale > best_scale or (scale == best_scale and square < best_square)
        if nearer or (scale == best_scale and square == best_square):
            entity = entity_of(index, point)
            if entity != exclude and (nearer or entity < best):
                best, best_scale, best_square = entity, scale, square
        point = next_point(index, search)
    return best


@entry
def _ask(index: Index, search: Search, found: Log, exclude: int) -> int:
    """For Python, which leaves the place and the radius in `search`: the nearest, or with `found`, all."""
    start_search(index, search, search.x, search.y, search.z, search.limit)
    if not found:
        return nearest(index, search, exclude)
    point = next_point(index, search)
    while point:
        if not reserve(found, 8):
            return -1
        push(found, entity_of(index, point))
        point = next_point(index, search)
    return 0


class GridIndex:
    def __init__(self, view: BoundView, grid: selection.Grid) -> None:
        self.grid = grid
        axes = [Axis(wrap=math.inf, size=1) for _ in range(3)]
        for number, (field, column) in enumerate(grid.axes):
            kind = {"f": _FLOAT, "i": _SIGNED}.get(field.type.dtype.kind, _UNSIGNED)
            axes[number].link(column=column, number_kind=kind, number_size=field.type.dtype.itemsize)
            axes[number].wrap = grid.wrap[number] if grid.wrap else math.inf
        self.native = Index(
            view=view.address, part=view.selection.parts.index(grid.layout), cell=max(grid.cell, FINEST_CELL)
        )
        self.native.link(axes=run_of(Axis, axes), axis_count=len(grid.axes))
        self.native.link(unsorted=OwnedLog(), points=OwnedLog(), starts=OwnedLog())
        self.address = view.native.grid = address_of(self.native)
        self._search = Search.from_buffer(bytearray(SEARCH_BYTES))

    def rebuild(self) -> None:
        if build.call(self.address, 0, 0, 1) < 0:
            raise MemoryError(f"No memory to build {self.grid}.")

    def _ask(self, place: tuple[float, ...], radius: float, found: Log | None, exclude: int) -> int:
        search = self._search
        search.x, search.y, search.z, search.limit = *(*place, 0.0)[:3], radius
        result = _ask.call(self.address, address_of(search), address_of(found), exclude)
        if result < 0:
            raise MemoryError(f"No memory to search {self.grid}.")
        return result

    def within(self, place: tuple[float, ...], radius: float) -> np.ndarray:
        found = OwnedLog()
        self._ask(place, radius, found, 0)
        return found.items(np.int64)

    def nearest(self, place: tuple[float, ...], radius: float, exclude: int) -> int:
        return self._ask(place, radius, None, exclude)


def shortest(difference: float, wrap: float) -> float:
    """The shortest form of a displacement along an axis that wraps. Bodies compile this same function."""
    if abs(difference) > 1.5 * wrap:
        difference = difference % wrap
    return difference - (wrap if difference > 0.5 * wrap else -wrap if difference < -0.5 * wrap else 0.0)
