"""Makes the k-d tree of a live grid follow a move: the point joins the nearest leaf that has room."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.simd import LANES
from ecsjobs.native.structs import at, int32s_at
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.grid.cells import GridRecord, coordinate, is_a_place
from ecsjobs.storage.grid.tree import (
    LEAF_ROOM,
    Tree,
    bound_node,
    copy_entry,
    node_at,
    range_of,
    set_entry,
)


@outlined
def _resize_leaf(index: GridRecord, number: int, change: int) -> None:
    """Also fits its box, and those above it, to the points that it now has."""
    tree = at(Tree, index.tree)
    node_at(tree, number).end += change
    bound_node(index, number)
    while number > 1:
        parent = node_at(tree, number >> 1)
        parent.end += change
        parent.lowest_id = min(node_at(tree, number).lowest_id, node_at(tree, number ^ 1).lowest_id)
        for axis in range(index.axis_count):
            own, other = range_of(tree, number, axis), range_of(tree, number ^ 1, axis)
            range_of(tree, number >> 1, axis)[0] = min(own[0], other[0])
            range_of(tree, number >> 1, axis)[LANES] = max(own[LANES], other[LANES])
        number >>= 1


@inline
def _gap(index: GridRecord, number: int, point: int) -> float:
    """How far a node's box would have to grow to hold a point."""
    gap = 0.0
    for axis in range(index.axis_count):
        sides, value = range_of(at(Tree, index.tree), number, axis), coordinate(index, point, axis)
        gap += max(sides[0] - value, value - sides[LANES], 0.0)
    return gap


@inline
def _leaf_for(index: GridRecord, point: int) -> int:
    tree, number = at(Tree, index.tree), 1
    room = tree.leaves * LEAF_ROOM
    while number < tree.leaves:
        number, room = 2 * number, room >> 1
        number += _gap(index, number + 1, point) <= _gap(index, number, point)
        number ^= node_at(tree, number).end - node_at(tree, number).begin == room
    return number


@outlined
def move_in_tree(index: GridRecord, point: int, entity: int) -> None:
    tree = at(Tree, index.tree)
    homes = int32s_at(tree.homes.data)
    old = homes[entity & INDEX_MASK]
    if old >= 0:
        number = tree.leaves + old // LEAF_ROOM
        if _gap(index, number, point) == 0 and _is_finite(index, point):
            set_entry(index, old, point, entity)
            return
        copy_entry(index, old, node_at(tree, number).end - 1)
        _resize_leaf(index, number, -1)
    homes[entity & INDEX_MASK] = -1
    if _is_finite(index, point):
        number = _leaf_for(index, point)
        homes[entity & INDEX_MASK] = node_at(tree, number).end
        set_entry(index, node_at(tree, number).end, point, entity)
        _resize_leaf(index, number, 1)


@inline
def _is_finite(index: GridRecord, point: int) -> bool:
    return is_a_place(coordinate(index, point, 0), coordinate(index, point, 1), coordinate(index, point, 2))
