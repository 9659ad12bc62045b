"""Finds a grid's nearest point, at a cost that does not follow the radius.

A search starts with one cell's width, and widens until it finds a point. When such searches have been dear,
the rest use `tree`. Every way gives what one search of the whole radius would.
"""

from __future__ import annotations

import math

from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import address, at
from ecsjobs.storage.grid.cells import GridRecord, entity_of, is_a_place, wrapped
from ecsjobs.storage.grid.search import (
    LARGEST_SQUARE,
    SINGLE_ERROR,
    SINGLE_GAPS,
    SMALLEST_SQUARE,
    Hits,
    Search,
    distance_squared,
    has_next,
    narrowed,
    scale_for,
    start_search,
    take_next,
)
from ecsjobs.storage.grid.tree import Nearest, Tree, build_tree, is_worth_building, search_tree

UNSURE = -1
_HIT_COST, _LINE_COST, _TREE_COST = 16, 16, 2048  # in distances tested


@outlined
def _scan(
    index: GridRecord,
    hits: Hits,
    search: Search,
    x: float,
    y: float,
    z: float,
    radius: float,
    precision: int,
    exclude: int,
) -> int:
    """The nearest of all the points within the radius."""
    start_search(index, hits, search, x, y, z, radius, precision)
    best, best_scale, best_square, cost = 0, 0.0, math.inf, 0
    while has_next(index, hits):
        point, cost = take_next(hits), cost + _HIT_COST
        square = distance_squared(index, search, point, 1.0)
        scale = scale_for(square)  # the larger, the nearer
        if scale != 1:
            square = distance_squared(index, search, point, scale)
        nearer = scale > best_scale or (scale == best_scale and square < best_square)
        if nearer or (scale == best_scale and square == best_square):
            entity = entity_of(index, point)
            if entity != exclude and (nearer or entity < best):
                best, best_scale, best_square = entity, scale, square
    cost += search.tested + _LINE_COST * search.y_count * search.z_count
    if cost > _TREE_COST:
        at(Tree, index.tree).wasted.add(cost)
    return best


@inline
def _rounding(index: GridRecord, radius: float) -> float:
    """More than a search's precision can move the edge of its radius."""
    widest = 0.0
    for number in range(index.axis_count):
        widest = max(widest, index.axes[number].wrap if index.axes[number].wrap < math.inf else 0.0)
    return 8 * SINGLE_ERROR * (radius + widest) if radius < math.inf else 0.0


@inline
def _ask_tree(
    index: GridRecord, found: Nearest, x: float, y: float, z: float, radius: float, exclude: int
) -> int:
    """UNSURE if rounding decides: at the edge of the radius, or where squares leave float64's range."""
    build_tree(index)
    axes, rounding = index.axes, _rounding(index, radius)
    found.x, found.y, found.z = wrapped(x, axes[0].wrap), wrapped(y, axes[1].wrap), wrapped(z, axes[2].wrap)
    found.exclude, found.entity, found.square = exclude, 0, (radius + rounding) * (radius + rounding)
    search_tree(index, found)
    if not SMALLEST_SQUARE < found.square < LARGEST_SQUARE:
        return UNSURE
    return found.entity if found.entity == 0 or math.sqrt(found.square) < radius - rounding else UNSURE


@native
def nearest(
    index: GridRecord,
    hits: Hits,
    search: Search,
    x: float,
    y: float,
    z: float,
    radius: float,
    precision: int,
    exclude: int,
) -> int:
    if not (radius >= 0 and is_a_place(x, y, z)):
        return 0
    if precision & SINGLE_GAPS:
        x, y, z = narrowed(x), narrowed(y), narrowed(z)
    if is_worth_building(index):
        found = _ask_tree(index, at(Nearest, address(search)), x, y, z, radius, exclude)
        if found != UNSURE:
            return found
    reach = index.cell
    while 2 * reach < radius and reach < radius - _rounding(index, radius):
        found = _scan(index, hits, search, x, y, z, reach, 0, exclude)
        if found:
            return found
        if search.x_count * search.y_count * search.z_count == index.bucket_count:
            break  # a wider search tests no more points, so go to the widest
        reach *= 2
    return _scan(index, hits, search, x, y, z, radius, precision, exclude)


@entry
def ask(index: GridRecord, hits: Hits, found: Log, exclude: int, precision: int) -> int:
    """For Python, which leaves the place and the radius in the search: the nearest, or with `found`, all."""
    search = hits.search
    if not found:
        return nearest(index, hits, search, search.x, search.y, search.z, search.limit, precision, exclude)
    start_search(index, hits, search, search.x, search.y, search.z, search.limit, precision)
    while has_next(index, hits):
        if not reserve(found, 8):
            return -1
        push(found, entity_of(index, take_next(hits)))
    return 0
