"""Compiled operations on links. Compiled only for worlds that have a relation."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import extend, push, reserve
from ecsjobs.native.structs import Struct, address, at, size_of, words_at
from ecsjobs.native.system import call, copy_bytes
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.commands.shapes import CLONE, DESPAWN, RELATE
from ecsjobs.storage.commands.statuses import CYCLE, DEAD, NEEDS_CLONING, NEEDS_LINKS, NO_MEMORY, OK
from ecsjobs.storage.order import make_relation
from ecsjobs.storage.records import is_alive
from ecsjobs.storage.relations.records import CUT, IN, JOINED, OUT, REWRITTEN, Relation, first_link, next_link


class Former(Struct):
    """What one `relate` overwrote or replaced. In the undo log, that link's data follows."""

    source: int
    new_target: int
    target: int  # 0 if there was no such link
    following: int  # the link after it in its target's ring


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


@entry
def between(relation: Relation, source: int, target: int) -> int:
    """The link that joins two live entities, or 0. Both rings are walked in step, so it costs the shorter."""
    outward, inward = first_link(relation, source, OUT), first_link(relation, target, IN)
    while outward and inward:
        if relation.ends[2 * outward + IN] == target:
            return outward
        if relation.ends[2 * inward + OUT] == source:
            return inward
        outward, inward = next_link(relation, outward, OUT), next_link(relation, inward, IN)
    return 0


@inline
def _changed(relation: Relation, link: int, change: int) -> None:
    if relation.on_change:
        call(relation.on_change, relation, link, change)


@native
def _cut(relation: Relation, link: int) -> None:
    for side in range(2):
        head = 2 * (relation.ends[2 * link + side] & INDEX_MASK) + side
        following, previous = relation.rings[4 * link + 2 * side], relation.rings[4 * link + 2 * side + 1]
        relation.rings[4 * previous + 2 * side] = following
        relation.rings[4 * following + 2 * side + 1] = previous
        if relation.heads[head] == link:
            relation.heads[head] = 0 if following == link else following
    _changed(relation, link, CUT)
    if relation.reparent:
        call(relation.reparent, relation, relation.ends[2 * link + OUT], 0)
    relation.ends[2 * link + OUT] = relation.ends[2 * link + IN] = 0
    relation.rings[4 * link] = relation.free
    relation.free = link
    relation.count -= 1


@native
def _join(relation: Relation, source: int, target: int, data: int, before: int) -> None:
    """Make a link. It goes last in each ring, unless `before` names a link of the target's."""
    link = relation.free
    if link:
        relation.free = relation.rings[4 * link]
    else:
        link = relation.used
        relation.used += 1
    for side in range(2):
        entity, chosen = (target, before) if side == IN else (source, 0)
        relation.ends[2 * link + side] = entity
        first = first_link(relation, entity, side)
        if first == chosen:
            relation.heads[2 * (entity & INDEX_MASK) + side] = link
        following = chosen or first or link
        last = relation.rings[4 * following + 2 * side + 1] if first else link
        relation.rings[4 * link + 2 * side], relation.rings[4 * link + 2 * side + 1] = following, last
        relation.rings[4 * last + 2 * side] = relation.rings[4 * following + 2 * side + 1] = link
    relation.count += 1
    copy_bytes(relation.data + link * relation.data_size, data, relation.data_size)
    _changed(relation, link, JOINED)
    if relation.reparent:
        call(relation.reparent, relation, source, target)


@native
def _rewrite(relation: Relation, link: int, data: int) -> None:
    copy_bytes(relation.data + link * relation.data_size, data, relation.data_size)
    _changed(relation, link, REWRITTEN)


@native
def _log_former(relation: Relation, source: int, new_target: int, link: int) -> bool:
    log = relation.undo
    if not reserve(log, size_of(Former) + relation.data_size):
        return False
    former = at(Former, log.data + log.size)
    former.source, former.new_target, former.target = source, new_target, relation.ends[2 * link + IN]
    former.following = next_link(relation, link, IN) if link else 0
    log.size += size_of(Former)
    extend(log, relation.data + link * relation.data_size, relation.data_size)
    return True


@native
def _relate(playback: PlaybackRecord, relation: Relation, source: int, target: int, data: int) -> int:
    link, both_ways = between(relation, source, target), relation.symmetric and source != target
    if link == 0 and relation.count + 1 + relation.symmetric >= relation.capacity:
        playback.needs = address(relation)
        return NEEDS_LINKS
    if link == 0 and relation.closes_cycle:
        is_leaf = first_link(relation, source, IN) == 0
        if source == target or (not is_leaf and call(relation.closes_cycle, relation, source, target)):
            return CYCLE
    replaced = 0 if relation.many else first_link(relation, source, OUT)
    if relation.undo and not _log_former(relation, source, target, link or replaced):
        return NO_MEMORY
    if link:
        _rewrite(relation, link, data)
        if both_ways:
            _rewrite(relation, between(relation, target, source), data)
        return OK
    if replaced:
        _cut(relation, replaced)
    _join(relation, source, target, data, 0)
    if both_ways:
        _join(relation, target, source, data, 0)
    return OK


@entry
def undo(relation: Relation, used: int) -> None:
    """Take back all that the undo log holds, the last first. `used` is `relation.used` before it began."""
    log = relation.undo
    relation.on_change = 0  # an adjacency list takes links only at its end
    while log.size:
        log.size -= size_of(Former) + relation.data_size
        former, data = at(Former, log.data + log.size), log.data + log.size + size_of(Former)
        link = between(relation, former.source, former.new_target)
        if former.target == former.new_target:
            _rewrite(relation, link, data)
            continue
        _cut(relation, link)
        if former.target:  # it gets its old number, which the link just cut had taken over
            _join(relation, former.source, former.target, data, former.following)
        elif link >= used:
            relation.free, relation.used = relation.rings[4 * link], link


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
                return NEEDS_CLONING
        return OK
    make_relation(playback.state, playback.relations, address(relation))
    target = words_at(payload)[0]
    if not is_alive(playback.state, target):
        playback.needs_entity = target
        return DEAD
    if operation == RELATE:
        return _relate(playback, relation, entity, target, payload + 8)
    link = between(relation, entity, target)
    if link:
        _cut(relation, link)
        if relation.symmetric and entity != target:
            _cut(relation, between(relation, target, entity))
    return OK
