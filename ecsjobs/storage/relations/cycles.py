"""Whether a new link would close a cycle, without walking the length of a chain for each of its links.

Where a source has one target, the links are a forest, and a link-cut tree (Sleator and Tarjan) answers in
amortized logarithmic time. The forest is cut into paths, each held as a splay tree with ancestors to the
left. `UP` of a splay tree's root is the parent of its path's first entity. A node is an entity's index plus
one. Node 0 is none: it has no children, and its `UP` is written but never read.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Int32, Many
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link, next_link

LEFT, RIGHT, UP = range(3)  # `forest[3 * node + ...]`


@inline
def _side_of(forest: Many[Int32], node: int) -> int:
    """Which child it is in its splay tree, or `UP` for the root."""
    up = forest[3 * node + UP]
    return LEFT if forest[3 * up + LEFT] == node else RIGHT if forest[3 * up + RIGHT] == node else UP


@native
def _rotate(forest: Many[Int32], node: int) -> None:
    up = forest[3 * node + UP]
    side, side_above, above = _side_of(forest, node), _side_of(forest, up), forest[3 * up + UP]
    if side_above != UP:
        forest[3 * above + side_above] = node
    inner = forest[3 * node + 1 - side]
    forest[3 * up + side], forest[3 * inner + UP] = inner, up
    forest[3 * node + 1 - side], forest[3 * up + UP], forest[3 * node + UP] = up, node, above


@native
def _splay(forest: Many[Int32], node: int) -> None:
    while _side_of(forest, node) != UP:
        up = forest[3 * node + UP]
        if _side_of(forest, up) != UP:
            _rotate(forest, up if _side_of(forest, up) == _side_of(forest, node) else node)
        _rotate(forest, node)


@entry
def reparent(relation: Relation, source: int, target: int) -> None:
    """Note a source's new target, or with 0 that it has none."""
    forest, node = relation.forest, (source & INDEX_MASK) + 1
    _splay(forest, node)
    forest[3 * forest[3 * node + LEFT] + UP] = forest[3 * node + UP]
    forest[3 * node + LEFT], forest[3 * node + UP] = 0, (target & INDEX_MASK) + 1 if target else 0


@entry
def is_ancestor(relation: Relation, source: int, target: int) -> int:
    """Makes one path of the target and its ancestors, and sees whether the source is on it."""
    forest, last = relation.forest, (target & INDEX_MASK) + 1
    node, below = last, 0
    while node:
        _splay(forest, node)
        forest[3 * node + RIGHT] = below
        node, below = forest[3 * node + UP], node
    _splay(forest, last)
    _splay(forest, (source & INDEX_MASK) + 1)
    return forest[3 * last + UP] != 0


@inline
def _visit(relation: Relation, slot: int, side: int, waiting: int) -> None:
    """Mark a slot as reached along links of `side`, and put it on a stack whose top was `waiting`."""
    relation.visits[2 * slot], relation.visits[2 * slot + 1] = 2 * relation.searches + side, waiting


@entry
def is_reachable(relation: Relation, source: int, target: int) -> int:
    """For many targets. It searches from both ends, a link each in turn, so it costs the smaller search."""
    relation.searches += 1
    _visit(relation, target & INDEX_MASK, OUT, -1)
    _visit(relation, source & INDEX_MASK, IN, -1)
    side, link, waiting = OUT, 0, target & INDEX_MASK
    other_link, other_waiting = 0, source & INDEX_MASK
    while link or waiting >= 0:
        if link == 0:
            link, waiting = first_link(relation, waiting, side), relation.visits[2 * waiting + 1]
        else:
            slot = relation.ends[2 * link + 1 - side] & INDEX_MASK
            if relation.visits[2 * slot] >> 1 != relation.searches:
                _visit(relation, slot, side, waiting)
                waiting = slot
            elif relation.visits[2 * slot] & 1 != side:
                return True
            link = next_link(relation, link, side)
        side, link, waiting, other_link, other_waiting = 1 - side, other_link, other_waiting, link, waiting
    return False
