"""A k-d tree over a grid's points, for searches whose nearest point is many cells away.

It is built only once such searches have cost as much as building it would, by the workers that then need it.
Node 1 is the root, and node `n` has the children `2n` and `2n + 1`, which halve its points.
"""

from __future__ import annotations

import functools
import math

from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.log import Log, OwnedLog, reserve
from ecsjobs.native.structs import Atomic, Many, Padding, Struct, address, at, float64s_at, int32s_at, size_of
from ecsjobs.native.system import held_lock, park_for, pause, zero_bytes
from ecsjobs.storage.grid.cells import GridRecord, entity_of

_LEAF_POINTS = 16
_SHARED_LEVELS = 6  # each node above this level is a task, and so is each subtree at it
_BUILD_COST = 128  # for each point, in distances tested by a search


class TreePoint(Struct):
    x: float
    y: float
    z: float
    entity: int


class Node(Struct):
    """Its box follows it in memory: the lowest and the highest coordinate on each of three axes."""

    begin: int
    end: int


class Flag(Struct):
    value: Atomic


class Tree(Struct):
    entries: Log
    nodes: Log
    flags: Log  # by task: whether it is done
    leaves: int  # the first node that is one
    tasks: int  # they are the nodes from 1 up to this
    sleep: int  # a lock that is always held, to wait on for a time
    _apart: Padding
    wasted: Atomic  # what far searches have cost since the grid was built
    taken: Atomic
    done: Atomic
    _end: Padding


class Nearest(Struct):
    """A search of the tree: its place, and the best point so far."""

    x: float
    y: float
    z: float
    exclude: int
    square: float
    entity: int


_NODE_BYTES = 8 * len(Node.__annotations__) + 48
_sleep = functools.cache(held_lock)


def new_tree() -> Tree:
    return Tree(entries=OwnedLog(), nodes=OwnedLog(), flags=OwnedLog(), sleep=_sleep())


@inline
def forget_tree(index: GridRecord) -> bool:
    """For a new build of the grid. The memory is reserved now, and not touched unless the tree is built."""
    tree, leaves = at(Tree, index.tree), 1
    while leaves * _LEAF_POINTS < index.count:
        leaves *= 2
    tree.leaves, tree.tasks = leaves, 2 * min(leaves, 1 << _SHARED_LEVELS) - 1
    tree.wasted.store(0)
    tree.taken.store(0)
    tree.done.store(0)
    if not reserve(tree.flags, 8 * (tree.tasks + 1)):
        return False
    zero_bytes(tree.flags.data, 8 * (tree.tasks + 1))
    return reserve(tree.entries, index.count * size_of(TreePoint)) and reserve(
        tree.nodes, 2 * leaves * _NODE_BYTES
    )


@inline
def is_worth_building(index: GridRecord) -> bool:
    return at(Tree, index.tree).wasted.load() > _BUILD_COST * index.count and not index.live_batch


@inline
def _node(tree: Tree, number: int) -> Node:
    return at(Node, tree.nodes.data + number * _NODE_BYTES)


@inline
def _box(node: Node) -> Many[float]:
    return float64s_at(address(node) + size_of(Node))


@inline
def _select(entries: Many[TreePoint], axis: int, low: int, high: int, middle: int) -> None:
    """Put the entries from `low` to `high`, inclusive, on their sides of the one that belongs at `middle`."""
    values = float64s_at(address(entries) + 8 * axis)
    while low < high:
        pivot = values[4 * (low + (low * 40503 + high * 2654435761 >> 7) % (high - low + 1))]
        left, right = low, high
        while left <= right:
            while values[4 * left] < pivot:
                left += 1
            while values[4 * right] > pivot:
                right -= 1
            if left <= right:
                a, b = entries[left], entries[right]
                a.x, a.y, a.z, a.entity, b.x, b.y, b.z, b.entity = (
                    b.x,
                    b.y,
                    b.z,
                    b.entity,
                    a.x,
                    a.y,
                    a.z,
                    a.entity,
                )
                left, right = left + 1, right - 1
        low, high = left if middle > right else low, right if middle < left else high


@native
def _split(tree: Tree, number: int) -> None:
    node, entries, widest = _node(tree, number), at(TreePoint, tree.entries.data), 0
    box = _box(node)
    for axis in range(3):
        values, lowest, highest = float64s_at(tree.entries.data + 8 * axis), math.inf, -math.inf
        for place in range(node.begin, node.end):
            lowest, highest = min(lowest, values[4 * place]), max(highest, values[4 * place])
        box[2 * axis], box[2 * axis + 1] = lowest, highest
        widest = axis if highest - lowest > box[2 * widest + 1] - box[2 * widest] else widest
    if number < tree.leaves:
        middle, left, right = (
            (node.begin + node.end) >> 1,
            _node(tree, 2 * number),
            _node(tree, 2 * number + 1),
        )
        _select(entries, widest, node.begin, node.end - 1, middle)
        left.begin, left.end, right.begin, right.end = node.begin, middle, middle, node.end


@inline
def _fill_root(index: GridRecord, tree: Tree) -> None:
    root, axes = _node(tree, 1), index.axes
    root.begin, root.end = 0, int32s_at(index.starts.data)[index.bucket_count]
    for number in range(root.end):
        entry = at(TreePoint, tree.entries.data)[number]
        entry.x, entry.y = float64s_at(axes[0].sorted.data)[number], float64s_at(axes[1].sorted.data)[number]
        entry.z = float64s_at(axes[2].sorted.data)[number] if index.axis_count == 3 else 0.0
        entry.entity = entity_of(index, number)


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
    while tree.done.load() < tree.tasks:
        task, flags = (
            tree.taken.add(1) + 1 if tree.taken.load() < tree.tasks else 0,
            at(Flag, tree.flags.data),
        )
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
                _split(tree, number)
            first, count = 2 * first, 2 * count
        flags[task].value.store(1)
        tree.done.add(1)


@inline
def _squared_gap(centre: float, lowest: float, highest: float, wrap: float) -> float:
    """No more than the search's own for any coordinate between the two, rounding included."""
    gap = min(max(lowest - centre, centre - highest, 0.0), wrap - max(highest - centre, centre - lowest))
    return gap * gap


@inline
def _box_square(index: GridRecord, node: Node, found: Nearest) -> float:
    box, axes = _box(node), index.axes
    square = _squared_gap(found.x, box[0], box[1], axes[0].wrap) + _squared_gap(
        found.y, box[2], box[3], axes[1].wrap
    )
    return square + _squared_gap(found.z, box[4], box[5], axes[2].wrap)


@outlined
def search_tree(index: GridRecord, found: Nearest) -> None:
    """Depth first, the nearer child first. A bit of `pending` says that a level's other child is due."""
    tree, axes, number, pending = at(Tree, index.tree), index.axes, 1, 0
    while True:
        node = _node(tree, number)
        if node.begin < node.end and _box_square(index, node, found) <= found.square:
            if number < tree.leaves:
                left = _box_square(index, _node(tree, 2 * number), found)
                number = 2 * number + (_box_square(index, _node(tree, 2 * number + 1), found) < left)
                pending = 2 * pending + 1
                continue
            for place in range(node.begin, node.end):
                entry = at(TreePoint, tree.entries.data)[place]
                square = _squared_gap(found.x, entry.x, entry.x, axes[0].wrap)
                square += _squared_gap(found.y, entry.y, entry.y, axes[1].wrap)
                square += _squared_gap(found.z, entry.z, entry.z, axes[2].wrap)
                is_better = square < found.square or (square == found.square and entry.entity < found.entity)
                if is_better and entry.entity != found.exclude:
                    found.square, found.entity = square, entry.entity
        if pending == 0:
            return
        while pending & 1 == 0:
            number, pending = number >> 1, pending >> 1
        number, pending = number ^ 1, pending - 1
