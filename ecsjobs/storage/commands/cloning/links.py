"""Copies the links that leave a family, in an order that keeps both each source's and each target's."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import Struct, address, at, size_of, words_at
from ecsjobs.native.system import call, copy_bytes
from ecsjobs.native.word_maps import empty_map, set_value, value_of
from ecsjobs.storage.commands.cloning.records import Cloning, original_at, remapped
from ecsjobs.storage.commands.shapes import RELATE
from ecsjobs.storage.commands.statuses import NEEDS_LINKS, NO_MEMORY, OK
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link, next_link


class CopiedLink(Struct):
    """A node of the graph whose edges lead from each link to the next of its source, and of its target."""

    number: int
    after_out: CopiedLink
    after_in: CopiedLink
    waits_for: int
    first_follower: CopiedLink
    second_follower: CopiedLink
    is_met: int


@native
def _count(cloning: Cloning, relation: Relation) -> int:
    """Either half of a symmetric link makes both, so each half is copied, and waits for those before it."""
    count = 0
    for place in range(cloning.size if relation.count else 0):
        link = first_link(relation, original_at(cloning, place).entity, OUT)
        while link:
            count, link = count + 1 + relation.symmetric, next_link(relation, link, OUT)
    return count


@inline
def check_links(cloning: Cloning) -> int:
    playback = cloning.playback
    cloning.links.size = cloning.ready.size = 0
    for number in range(playback.relations.count):
        relation = at(Relation, playback.relations.items[number])
        count = _count(cloning, relation)
        if count and relation.count + count * cloning.copies + 2 >= relation.capacity:
            playback.needs, playback.needs_count = address(relation), count * cloning.copies + 2
            return NEEDS_LINKS
        if count and not (
            empty_map(cloning.scratch_map, count)
            and reserve(cloning.links, count * size_of(CopiedLink))
            and reserve(cloning.ready, 8 * count)
            and reserve(cloning.payload, 8 + relation.data_size)
        ):
            return NO_MEMORY
    return OK


@inline
def _list_rings(cloning: Cloning, relation: Relation, side: int) -> None:
    for place in range(cloning.size):
        link, before = first_link(relation, original_at(cloning, place).entity, side), at(CopiedLink, 0)
        while link:
            copied = at(CopiedLink, value_of(cloning.scratch_map, link))
            if not copied and (side == OUT or relation.symmetric):
                copied = at(CopiedLink, cloning.links.data + cloning.links.size)
                push(cloning.links, link)
                for _ in range(size_of(CopiedLink) // 8 - 1):
                    push(cloning.links, 0)
                set_value(cloning.scratch_map, link, address(copied))
            if copied:
                if side == OUT:
                    copied.after_out = before
                else:
                    copied.after_in = before
                copied.waits_for, before = copied.waits_for + bool(before), copied
            link = next_link(relation, link, side)


@native
def _meet(cloning: Cloning, copied: CopiedLink, follower: CopiedLink) -> None:
    if not (copied.is_met or copied.waits_for):
        push(cloning.ready, address(copied))
    copied.is_met = 1
    if copied.first_follower:
        copied.second_follower = follower if follower else copied.second_follower
    else:
        copied.first_follower = follower


@native
def _release(cloning: Cloning, follower: CopiedLink) -> None:
    if follower:
        follower.waits_for -= 1
        if follower.waits_for == 0:
            push(cloning.ready, address(follower))


@inline
def _order(cloning: Cloning, relation: Relation) -> None:
    """Fill `ready` by Kahn's algorithm. Ties fall as in `graphlib`, since an outside target shows them."""
    cloning.links.size = cloning.ready.size = done = 0
    for side in range(2):
        _list_rings(cloning, relation, side)
    for number in range(cloning.links.size // size_of(CopiedLink)):
        copied = at(CopiedLink, cloning.links.data)[number]
        _meet(cloning, copied, at(CopiedLink, 0))
        if copied.after_out:
            _meet(cloning, copied.after_out, copied)
        if copied.after_in:
            _meet(cloning, copied.after_in, copied)
    while 8 * done < cloning.ready.size:
        copied, done = at(CopiedLink, words_at(cloning.ready.data)[done]), done + 1
        _release(cloning, copied.first_follower)
        _release(cloning, copied.second_follower)


@inline
def _copy_link(cloning: Cloning, relation: Relation, link: int, copy: int) -> None:
    playback, payload = cloning.playback, cloning.payload.data
    words_at(payload)[0] = remapped(cloning, copy, relation.ends[2 * link + IN])
    copy_bytes(payload + 8, relation.data + link * relation.data_size, relation.data_size)
    for number in range(relation.entity_count):
        held = words_at(payload + 8 + relation.entity_offsets[number])
        held[0] = remapped(cloning, copy, held[0])
    source = remapped(cloning, copy, relation.ends[2 * link + OUT])
    # It cannot fail: there is room, and a copy has no cycle that the original lacks.
    call(playback.relations.change, playback, relation, RELATE, source, payload)


@inline
def copy_links(cloning: Cloning) -> None:
    relations = cloning.playback.relations
    for number in range(relations.count):
        relation = at(Relation, relations.items[number])
        count = _count(cloning, relation)
        if count and empty_map(cloning.scratch_map, count):
            _order(cloning, relation)
            for copy in range(cloning.copies):
                for place in range(cloning.ready.size >> 3):
                    link = at(CopiedLink, words_at(cloning.ready.data)[place]).number
                    _copy_link(cloning, relation, link, copy)
