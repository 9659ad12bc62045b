"""Compiled operations on links. Compiled only for worlds that have a relation."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import address, at, words_at
from ecsjobs.native.system import copy_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.commands.shapes import CLONE, DESPAWN, RELATE
from ecsjobs.storage.commands.statuses import CYCLE, DEAD, NEEDS_LINKS, NEEDS_PYTHON, NO_MEMORY, OK
from ecsjobs.storage.records import is_alive
from ecsjobs.storage.relations.records import IN, OUT, Relation


@inline
def first_link(relation: Relation, entity: int, side: int) -> int:
    return relation.heads[2 * (entity & INDEX_MASK) + side]


@inline
def next_link(relation: Relation, link: int, side: int) -> int:
    """The following link of the same entity, oldest first, or 0 after the last."""
    following = relation.rings[4 * link + 2 * side]
    return 0 if following == first_link(relation, relation.ends[2 * link + side], side) else following


@entry
def list_links(relation: Relation, entity: int, side: int, output: int) -> int:
    """Count a live entity's links; and write their numbers, if `output` is given."""
    count, link = 0, first_link(relation, entity, side)
    while link:
        if output:
            words_at(output)[count] = link
        count += 1
        link = next_link(relation, link, side)
    return count


@native
def _between(relation: Relation, source: int, target: int) -> int:
    """Both rings are walked in step, so this costs the shorter of them."""
    outward, inward = first_link(relation, source, OUT), first_link(relation, target, IN)
    while outward and inward:
        if relation.ends[2 * outward + IN] == target:
            return outward
        if relation.ends[2 * inward + OUT] == source:
            return inward
        outward, inward = next_link(relation, outward, OUT), next_link(relation, inward, IN)
    return 0


@native
def _cut(relation: Relation, link: int) -> None:
    for side in range(2):
        head = 2 * (relation.ends[2 * link + side] & INDEX_MASK) + side
        following, previous = relation.rings[4 * link + 2 * side], relation.rings[4 * link + 2 * side + 1]
        relation.rings[4 * previous + 2 * side] = following
        relation.rings[4 * following + 2 * side + 1] = previous
        if relation.heads[head] == link:
            relation.heads[head] = 0 if following == link else following
        relation.ends[2 * link + side] = 0
    relation.rings[4 * link] = relation.free
    relation.free = link
    relation.count -= 1


@native
def _join(relation: Relation, source: int, target: int) -> int:
    link = relation.free
    if link:
        relation.free = relation.rings[4 * link]
    else:
        link = relation.used
        relation.used += 1
    for side in range(2):
        entity = target if side == IN else source
        relation.ends[2 * link + side] = entity
        first = first_link(relation, entity, side)
        if first == 0:
            first = last = relation.heads[2 * (entity & INDEX_MASK) + side] = link
        else:
            last = relation.rings[4 * first + 2 * side + 1]
        relation.rings[4 * link + 2 * side], relation.rings[4 * link + 2 * side + 1] = first, last
        relation.rings[4 * last + 2 * side] = relation.rings[4 * first + 2 * side + 1] = link
    relation.count += 1
    return link


@native
def _check_acyclic(playback: PlaybackRecord, relation: Relation, source: int, target: int) -> int:
    if source != target and first_link(relation, source, IN) == 0:
        return OK  # nothing leads to the source: growing a deep tree by its leaves stays linear
    relation.searches += 1
    stack, entity = playback.relations.stack, target
    stack.size = 0
    while entity != source:
        link = first_link(relation, entity, OUT)
        while link:
            onward = relation.ends[2 * link + IN]
            if relation.visits[onward & INDEX_MASK] != relation.searches:
                relation.visits[onward & INDEX_MASK] = relation.searches
                if not reserve(stack, 8):
                    return NO_MEMORY
                push(stack, onward)
            link = next_link(relation, link, OUT)
        if stack.size == 0:
            return OK
        stack.size -= 8
        entity = words_at(stack.data + stack.size)[0]
    return CYCLE


@native
def _relate(playback: PlaybackRecord, relation: Relation, source: int, target: int, data: int) -> int:
    link = _between(relation, source, target)
    if link == 0:
        if relation.free == 0 and relation.used == relation.capacity:
            playback.needs = address(relation)
            return NEEDS_LINKS
        status = _check_acyclic(playback, relation, source, target) if relation.acyclic else OK
        if status != OK:
            return status
        if not relation.many and first_link(relation, source, OUT):
            _cut(relation, first_link(relation, source, OUT))
        link = _join(relation, source, target)
    copy_bytes(relation.data + link * relation.data_size, data, relation.data_size)
    return OK


@native
def _isolate(playback: PlaybackRecord, entity: int) -> int:
    """Cut a dying entity's links, and queue the sources that are despawned with it."""
    sources = 0
    for number in range(playback.relations.count):
        relation = at(Relation, playback.relations.items[number])
        sources += list_links(relation, entity, IN, 0) if relation.despawns else 0
    if not reserve(playback.cascade, 8 * sources):
        return NO_MEMORY
    for number in range(playback.relations.count):
        relation = at(Relation, playback.relations.items[number])
        for side in range(2):
            while first_link(relation, entity, side):
                link = first_link(relation, entity, side)
                if side == IN and relation.despawns:
                    push(playback.cascade, relation.ends[2 * link + OUT])
                _cut(relation, link)
    return OK


@entry
def change_links(
    playback: PlaybackRecord, relation: Relation, operation: int, entity: int, payload: int
) -> int:
    if operation == DESPAWN:
        return _isolate(playback, entity)
    if operation == CLONE:
        for number in range(playback.relations.count):
            relation = at(Relation, playback.relations.items[number])
            if first_link(relation, entity, OUT) or first_link(relation, entity, IN):
                return NEEDS_PYTHON
        return OK
    target = words_at(payload)[0]
    if not is_alive(playback.state, target):
        playback.needs_entity = target
        return DEAD
    if operation == RELATE:
        return _relate(playback, relation, entity, target, payload + 8)
    link = _between(relation, entity, target)
    if link:
        _cut(relation, link)
    return OK
