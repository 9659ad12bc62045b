"""Adjacency lists: a copy of each entity's links, side by side with their data, for compiled bodies to walk.

The rings are the truth, but following one costs a cache miss for each link. So from the first run of a system
with `Links[R]`, each change of a link is also made here, in amortized constant time. A cut link leaves a
hole, and a list that outgrows its room moves to the end. When many have moved, `prepare` lays them all out in
the order of slots again, as the rows of a sparse matrix are. Changing a link never fails for the lists' sake:
they are given up, and `prepare` makes them anew.

Links change only while no body runs. Systems that start together take the lock in `prepare`; the first leaves
nothing for the others to do, so the lists never move under a body.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.structs import words_at
from ecsjobs.native.system import copy_bytes, free, pause, reallocate
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.relations.records import CUT, REWRITTEN, Extent, Relation, first_link, next_link

AHEAD = 16  # a walk may read so many entries past the last, to prefetch


@inline
def entry_size(relation: Relation) -> int:
    return 8 + relation.data_size


@inline
def extent_of(relation: Relation, entity: int, side: int) -> Extent:
    """A symmetric relation has the same list on both sides, and keeps one."""
    return relation.adjacency.extents[2 * (entity & INDEX_MASK) + (0 if relation.symmetric else side)]


@inline
def _entry_of(relation: Relation, extent: Extent, link: int, side: int) -> int:
    lists = relation.adjacency
    return lists.entries.data + extent.start + lists.places[2 * link + side] * entry_size(relation)


@inline
def _write(relation: Relation, extent: Extent, link: int, side: int) -> None:
    place = _entry_of(relation, extent, link, side)
    words_at(place)[0] = relation.ends[2 * link + 1 - side]
    copy_bytes(place + 8, relation.data + link * relation.data_size, relation.data_size)


@inline
def _append(relation: Relation, extent: Extent, link: int, side: int) -> None:
    relation.adjacency.places[2 * link + side] = extent.used
    extent.used += 1
    extent.live += 1
    _write(relation, extent, link, side)


@native
def _fill(relation: Relation, extent: Extent, entity: int, side: int) -> None:
    """Write a list afresh from its ring."""
    extent.used = extent.live = 0
    link = first_link(relation, entity, side)
    while link:
        _append(relation, extent, link, side)
        link = next_link(relation, link, side)


@inline
def _room_for(count: int) -> int:
    return count + count // 2 + 2


@native
def _move_to_end(relation: Relation, extent: Extent) -> bool:
    """False if memory ran out, or if most of it is unused because no system prepares the lists any more."""
    lists, room, size = relation.adjacency, _room_for(extent.live), entry_size(relation)
    if lists.entries.size > 8 * size * (relation.count + lists.slots):
        return False
    if not reserve(lists.entries, (room + AHEAD) * size):
        return False
    extent.start, extent.room = lists.entries.size, room
    lists.entries.size += room * size
    return True


@entry
def follow(relation: Relation, link: int, change: int) -> None:
    """Copy a change that the rings already show. A link that was cut still has its ends."""
    for side in range(2 - relation.symmetric):
        entity = relation.ends[2 * link + side]
        extent = extent_of(relation, entity, side)
        if change == REWRITTEN:
            _write(relation, extent, link, side)
        elif change == CUT:
            words_at(_entry_of(relation, extent, link, side))[0] = 0
            extent.live -= 1
            if extent.used > extent.live + extent.live // 4:
                _fill(relation, extent, entity, side)
        elif extent.used < extent.room:
            _append(relation, extent, link, side)
        elif extent.room > extent.live + extent.live // 4 or _move_to_end(relation, extent):
            _fill(relation, extent, entity, side)
        else:
            relation.on_change = 0
            return


@native
def _lay_out(relation: Relation) -> bool:
    """Put the lists in a new block, by side and slot. They are copied, or if given up, made anew."""
    lists, size, sides = relation.adjacency, entry_size(relation), 2 - relation.symmetric
    total = 0 if relation.on_change else sides * relation.count
    for number in range(2 * lists.slots if relation.on_change else 0):
        total += min(lists.extents[number].room, _room_for(lists.extents[number].used))
    entries, old, block = lists.entries, lists.entries.data, reallocate(0, (total + AHEAD) * size)
    if block == 0:
        return False
    entries.data, entries.size, entries.capacity = block, 0, (total + AHEAD) * size
    for side in range(sides):
        for slot in range(lists.slots):
            extent = extent_of(relation, slot, side)
            if extent.room == 0 and first_link(relation, slot, side) == 0:
                continue  # so that the pages of entities with no links are never committed
            before, extent.start = old + extent.start, entries.size
            if relation.on_change:
                copy_bytes(block + extent.start, before, extent.used * size)
                extent.room = min(extent.room, _room_for(extent.used))
            else:
                _fill(relation, extent, slot, side)
                extent.room = extent.used
            entries.size += extent.room * size
            if extent.room == 0:  # later layouts skip it, and they may be smaller
                extent.start = 0
    free(old)
    lists.ordered_size, relation.on_change = entries.size, lists.follow
    return True


@entry
def prepare(relation: Relation, units: int) -> int:
    """Runs before each system that walks the lists. Negative if memory ran out."""
    lists = relation.adjacency
    while lists.lock.exchange(1):
        pause()
    moved = lists.entries.size - lists.ordered_size
    ready = (relation.on_change != 0 and moved <= lists.ordered_size // 4 + lists.slots) or _lay_out(relation)
    lists.lock.store(0)
    return 0 if ready else -1
