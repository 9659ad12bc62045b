"""A k-d tree over a grid's points, for nearest points that are many cells away, or among many in one cell.

It is built only once such searches have cost as much as building it would, by the workers that then need it.
Node 1 is the root, and node `n` has the children `2n` and `2n + 1`, which halve its points. Equal coordinates
are parted by id, so that a search finds the lowest ids at one place without reading them all.
"""

from __future__ import annotations

import functools
import math

from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.log import Log, owned_logs, reserve
from ecsjobs.native.simd import LANES
from ecsjobs.native.structs import (
    Atomic,
    Int32,
    Many,
    Padding,
    Struct,
    at,
    float64s_at,
    int32s_at,
    size_of,
    words_at,
)
from ecsjobs.native.system import held_lock, park_for, pause, zero_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.grid.cells import GridRecord, bucket_at, coordinate, entity_of
from ecsjobs.storage.grid.medians import select
from ecsjobs.storage.grid.ranking import NOBODY

_LEAF_POINTS = 16
LEAF_ROOM = 2 * _LEAF_POINTS  # in a live grid
_SHARED_LEVELS = 6  # each node above this level is a task, and so is each subtree at it
_BUILD_COST = 96  # for each point, in distances tested by a search
_GROUP_BYTES = 48 * LANES


class Node(Struct):
    begin: Int32  # in a live grid, those of an inner node only say how many points it has
    end: Int32
    lowest_id: int


class Flag(Struct):
    value: Atomic


class Tree(Struct):
    entries: Log  # columns of `room` words: the ids, and each axis's coordinates
    room: int
    nodes: Log
    boxes: Log  # for each eight nodes and each of three axes: their lowest coordinates, then their highest
    homes: Log  # int32, in a live grid: by entity index, its entry or -1
    flags: Log  # by task: whether it is done
    leaves: int  # the first node that is one
    tasks: int  # they are the nodes from 1 up to this
    sleep: int  # a lock that is always held, to wait on for a time
    _apart: Padding
    wasted: Atomic  # since the grid was built, what searches have cost beyond what a good tree would
    taken: Atomic
    done: Atomic
    is_built: Atomic
    _end: Padding


_sleep = functools.cache(held_lock)


def new_tree() -> Tree:
    logs = owned_logs(Tree)
    return Tree(sleep=_sleep(), **logs)


@inline
def _start_again(tree: Tree, wasted: int) -> None:
    tree.wasted.store(wasted)
    tree.taken.store(0)
    tree.done.store(0)
    tree.is_built.store(0)
    zero_bytes(tree.flags.data, 8 * (tree.tasks + 1))


@inline
def forget_tree(index: GridRecord) -> bool:
    """For a new build of the grid. The memory is reserved now, and not touched unless the tree is built."""
    tree, leaves = at(Tree, index.tree), 1
    while leaves * _LEAF_POINTS < index.count:
        leaves *= 2
    tree.leaves, tree.tasks = leaves, 2 * min(leaves, 1 << _SHARED_LEVELS) - 1
    tree.room = leaves * LEAF_ROOM if index.is_live else index.count + _LEAF_POINTS
    tree.room += LANES  # which a read may run on into
    if not reserve(tree.flags, 8 * (tree.tasks + 1)):
        return False
    _start_again(tree, 0)
    return (
        reserve(tree.entries, 8 * tree.room * (1 + index.axis_count))
        and reserve(tree.nodes, 2 * leaves * size_of(Node))
        and reserve(tree.boxes, (2 * leaves // LANES + 1) * _GROUP_BYTES)
        and reserve(tree.homes, 4 * index.view.state.slot_count if index.is_live else 0)
    )


@inline
def is_worth_building(index: GridRecord) -> bool:
    return at(Tree, index.tree).wasted.load() > _BUILD_COST * index.count


@inline
def note_waste(index: GridRecord, cost: int) -> None:
    """A live grid's tree is built again once the moves have cost its searches that much."""
    tree, worth = at(Tree, index.tree), _BUILD_COST * index.count
    if tree.wasted.add(cost) > 3 * worth and index.is_live:
        _start_again(tree, worth + 1)


@inline
def node_at(tree: Tree, number: int) -> Node:
    return at(Node, tree.nodes.data)[number]


@inline
def ranges_of(tree: Tree, group: int, axis: int) -> int:
    """The address of one axis of the boxes of nodes `8 * group` and the next seven."""
    return tree.boxes.data + group * _GROUP_BYTES + 16 * LANES * axis


@inline
def range_of(tree: Tree, number: int, axis: int) -> Many[float]:
    """A node's lowest coordinate is item 0, and its highest is item `LANES`."""
    return float64s_at(ranges_of(tree, number >> 3, axis) + 8 * (number & 7))


@inline
def ids_of(tree: Tree) -> Many[int]:
    return words_at(tree.entries.data)


@inline
def values_of(tree: Tree, axis: int) -> Many[float]:
    return float64s_at(tree.entries.data + 8 * tree.room * (1 + axis))


@inline
def copy_entry(index: GridRecord, target: int, source: int) -> None:
    """In a live grid."""
    tree = at(Tree, index.tree)
    for column in range(1 + index.axis_count):
        ids_of(tree)[column * tree.room + target] = ids_of(tree)[column * tree.room + source]
    int32s_at(tree.homes.data)[ids_of(tree)[target] & INDEX_MASK] = target


@inline
def set_entry(index: GridRecord, target: int, point: int, entity: int) -> None:
    tree = at(Tree, index.tree)
    ids_of(tree)[target] = entity
    for axis in range(index.axis_count):
        values_of(tree, axis)[target] = coordinate(index, point, axis)


@native
def bound_node(index: GridRecord, number: int) -> int:
    """Set a node's box and lowest id from its points. Returns the axis along which it is widest."""
    tree, widest, width, lowest_id = at(Tree, index.tree), 0, 0.0, NOBODY
    node = node_at(tree, number)
    for axis in range(index.axis_count):
        values, lowest, highest = values_of(tree, axis), math.inf, -math.inf
        for place in range(node.begin, node.end):
            lowest = values[place] if values[place] < lowest else lowest
            highest = values[place] if values[place] > highest else highest
        range_of(tree, number, axis)[0], range_of(tree, number, axis)[LANES] = lowest, highest
        widest, width = (axis, highest - lowest) if highest - lowest > width else (widest, width)
    for place in range(node.begin, node.end):
        lowest_id = min(lowest_id, ids_of(tree)[place])
    node.lowest_id = lowest_id
    return widest


@inline
def _split(index: GridRecord, tree: Tree, number: int) -> None:
    node, widest = node_at(tree, number), bound_node(index, number)
    if number < tree.leaves:
        middle, left = node.begin + node.end >> 1, node_at(tree, 2 * number)
        select(ids_of(tree), tree.room, index.axis_count, widest, node.begin, node.end - 1, middle)
        right = node_at(tree, 2 * number + 1)
        left.begin, left.end, right.begin, right.end = node.begin, middle, middle, node.end


@inline
def _fill_root(index: GridRecord, tree: Tree) -> None:
    count = 0
    for number in range(index.bucket_count + 1 if index.is_live else 1):
        begin, end = 0, int32s_at(index.starts.data)[index.bucket_count]
        if index.is_live:
            begin = bucket_at(index, number).start
            end = begin + bucket_at(index, number).count
        for point in range(begin, end):
            if number < index.bucket_count:
                set_entry(index, count, point, entity_of(index, point))
                count += 1
            else:  # it is not finite
                int32s_at(tree.homes.data)[entity_of(index, point) & INDEX_MASK] = -1
    node_at(tree, 1).begin, node_at(tree, 1).end = 0, count


@inline
def _spread_leaves(index: GridRecord, tree: Tree) -> None:
    """Give each leaf of a live grid room for points to move in."""
    for number in range(tree.leaves - 1, -1, -1):
        leaf = node_at(tree, tree.leaves + number)
        shift = number * LEAF_ROOM - leaf.begin
        for place in range(leaf.end - 1, leaf.begin - 1, -1):
            copy_entry(index, place + shift, place)
        leaf.begin, leaf.end = leaf.begin + shift, leaf.end + shift


@native
def _wait(tree: Tree, turns: int) -> int:
    if turns < 2000:
        pause()
    else:  # the worker that is awaited may need this CPU
        park_for(tree.sleep, 50)
    return turns + 1


@outlined
def build_tree(index: GridRecord) -> None:
    """Take tasks while there are any, and return when all are done. A task waits only for earlier ones."""
    tree, turns = at(Tree, index.tree), 0
    flags = at(Flag, tree.flags.data)
    while tree.done.load() < tree.tasks:
        task = tree.taken.add(1) + 1 if tree.taken.load() < tree.tasks else 0
        if not 0 < task <= tree.tasks:
            turns = _wait(tree, turns)
            continue
        if task == 1:
            _fill_root(index, tree)
        while task > 1 and not flags[task >> 1].value.load():
            turns = _wait(tree, turns)
        first, count = task, 1
        while first < 2 * tree.leaves and (first == task or 2 * task > tree.tasks):
            for number in range(first, first + count):
                _split(index, tree, number)
            first, count = 2 * first, 2 * count
        flags[task].value.store(1)
        tree.done.add(1)
    if index.is_live:  # which has one worker
        _spread_leaves(index, tree)
    tree.is_built.store(1)
