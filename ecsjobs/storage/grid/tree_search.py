"""Searches a grid's k-d tree. Each step goes down three levels, and so tests eight boxes at once."""

from __future__ import annotations

from typing import Any

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.simd import (
    LANES,
    add_lanes,
    first_lane,
    lanes_at_most,
    least_lane,
    load_lanes,
    squared_gaps,
    squared_range_gaps,
    store_lanes,
)
from ecsjobs.native.structs import address, at, float64s_at, words_at
from ecsjobs.native.system import rarely
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.grid.cells import GridRecord
from ecsjobs.storage.grid.ranking import SCRATCH, Nearest, admits, end_offers, needs_a_look, offer
from ecsjobs.storage.grid.tree import LEAF_ROOM, Node, Tree, ids_of, node_at, range_of, ranges_of, values_of
from ecsjobs.storage.query.views import match_of, row_matches

HIT_COST, _STEP_COST = 16, 32  # in distances tested
_LEVEL_BYTES = 8 * LANES + 8  # a step's squares, and the bits of those that are still to be visited


@inline
def _box_squares(index: GridRecord, tree: Tree, found: Nearest, group: int) -> Any:
    axes, scale = index.axes, found.scale
    squares = add_lanes(
        squared_range_gaps(ranges_of(tree, group, 0), found.x, axes[0].wrap, scale),
        squared_range_gaps(ranges_of(tree, group, 1), found.y, axes[1].wrap, scale),
    )
    if index.axis_count == 3:
        return add_lanes(squares, squared_range_gaps(ranges_of(tree, group, 2), found.z, axes[2].wrap, scale))
    return squares


@inline
def _point_squares(index: GridRecord, tree: Tree, found: Nearest, first: int) -> Any:
    axes, scale = index.axes, found.scale
    squares = add_lanes(
        squared_gaps(address(values_of(tree, 0)), first, found.x, axes[0].wrap, scale),
        squared_gaps(address(values_of(tree, 1)), first, found.y, axes[1].wrap, scale),
    )
    if index.axis_count == 3:
        return add_lanes(
            squares, squared_gaps(address(values_of(tree, 2)), first, found.z, axes[2].wrap, scale)
        )
    return squares


@outlined
def _admits_entry(index: GridRecord, found: Nearest, place: int, square: float) -> bool:
    tree, view = at(Tree, index.tree), index.view
    entity, z = ids_of(tree)[place], values_of(tree, 2)[place] if index.axis_count == 3 else 0.0
    if index.is_live and not row_matches(
        view, match_of(view, entity), view.state.slots[entity & INDEX_MASK].row
    ):
        return False
    return admits(index, found, values_of(tree, 0)[place], values_of(tree, 1)[place], z, square)


@inline
def _search_leaf(index: GridRecord, tree: Tree, found: Nearest, leaf: Node, filters: bool) -> int:
    scratch, begin, count, near = address(found) + SCRATCH, leaf.begin, leaf.end - leaf.begin, 0
    for first in range(0, LEAF_ROOM if count > 2 * LANES else 2 * LANES, LANES):
        squares = _point_squares(index, tree, found, begin + first)
        store_lanes(scratch + 8 * first, squares)
        near |= lanes_at_most(squares, found.last_square) << first
    near, cost, ids = near & (1 << count) - 1, _STEP_COST, ids_of(tree)
    while near:
        lane, near, cost = first_lane(near), near & near - 1, cost + HIT_COST
        square, entity = float64s_at(scratch)[lane], ids[begin + lane]
        is_plain = not (filters or needs_a_look(found, square))
        if entity != found.exclude and (is_plain or _admits_entry(index, found, begin + lane, square)):
            offer(found, square, entity)
    end_offers(found)
    return cost


@outlined
def _is_futile(index: GridRecord, found: Nearest, number: int, square: float) -> bool:
    """Whether a node can only tie and lose, or is one place that rounding puts outside the radius."""
    tree = at(Tree, index.tree)
    if square == found.last_square and node_at(tree, number).lowest_id >= found.last_id:
        return True
    for axis in range(index.axis_count):
        if range_of(tree, number, axis)[0] != range_of(tree, number, axis)[LANES]:
            return False
    z = range_of(tree, number, 2)[0] if index.axis_count == 3 else 0.0
    return not admits(index, found, range_of(tree, number, 0)[0], range_of(tree, number, 1)[0], z, square)


@outlined
def search_tree(index: GridRecord, found: Nearest) -> int:
    """Depth first, the nearest box first. Returns the cost."""
    tree, level, cost = at(Tree, index.tree), address(found) + SCRATCH + 8 * LEAF_ROOM, 0
    filters = index.is_live != 0 and index.view.test_words != 0
    top = 1 << first_lane(tree.leaves) % 3  # the first step takes as many nodes as leaves whole steps below
    group, pending, squares = 0, (1 << top) - 1 << top, _box_squares(index, tree, found, 0)
    store_lanes(level, squares)
    while True:
        pending &= lanes_at_most(squares, found.last_square)
        if pending == 0:
            if group == 0:
                return cost
            group, level = group >> 3, level - _LEVEL_BYTES
            pending, squares = words_at(level)[LANES], load_lanes(level)
            continue
        lane = least_lane(squares, pending)
        number, square, pending = LANES * group + lane, float64s_at(level)[lane], pending ^ 1 << lane
        is_at_an_edge = (square == found.last_square) | (square > found.sure)
        if rarely(is_at_an_edge) and _is_futile(index, found, number, square):
            continue
        if number >= tree.leaves:
            cost += _search_leaf(index, tree, found, node_at(tree, number), filters)
            continue
        words_at(level)[LANES] = pending
        group, level, pending, cost = number, level + _LEVEL_BYTES, (1 << LANES) - 1, cost + _STEP_COST
        squares = _box_squares(index, tree, found, group)
        store_lanes(level, squares)
