"""The order in which a world made its tables and relations, which decides the order of rows and so ids.

Each has a serial, larger if it was made later. One that is retired has serial 0, and counts as never made,
but keeps its memory and its place in every list. Making it again therefore needs no Python. It only advances
`State.order`, and whoever holds a list sorts it before the next use.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.structs import address, at, words_at
from ecsjobs.storage.records import State
from ecsjobs.storage.relations.records import Relation, RelationList


@inline
def next_serial(state: State) -> int:
    """For a table or a relation that is made again."""
    state.order += 1
    state.last_serial += 1
    return state.last_serial


@inline
def _serial(item: int, depth: int) -> int:
    for _ in range(depth):
        item = words_at(item)[0]
    return words_at(item)[0]


@inline
def _swap(first: int, second: int, size: int) -> None:
    ours, theirs = words_at(first), words_at(second)
    for word in range(size >> 3):
        ours[word], theirs[word] = theirs[word], ours[word]


@native
def sort_by_serial(items: int, count: int, size: int, depth: int) -> None:
    """Sort items of `size` bytes. Following an item's first word `depth` times leads to its serial.

    It is Shell's sort, which needs no memory, after a pass that finds most lists in order already.
    """
    last, gap = 0, 0
    for number in range(count):
        serial = _serial(items + number * size, depth)
        gap, last = count if 0 < serial < last else gap, serial or last
    while gap > 1:
        gap = gap // 3 + 1
        for number in range(gap, count):
            item, step = items + number * size, gap * size
            while item - step >= items and _serial(item - step, depth) > _serial(item, depth):
                _swap(item - step, item, size)
                item -= step


@inline
def sort_relations(relations: RelationList) -> None:
    sort_by_serial(address(relations.items), relations.count, 8, 1)


@inline
def make_relation(state: State, relations: RelationList, relation: int) -> None:
    if at(Relation, relation).serial == 0:
        at(Relation, relation).serial = next_serial(state)
        sort_relations(relations)
