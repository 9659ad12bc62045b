"""Follows links from many entities at once. It costs what it reaches, not what the world holds."""

from __future__ import annotations

import numpy as np

from ecsjobs.native.compiler import native
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Many, Struct, address_of
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.relations.records import Relation, first_link, next_link
from ecsjobs.storage.relations.storage import RelationStorage


class Walk(Struct):
    relation: Relation
    side: int  # the end of each link that it leaves from
    transitive: int
    search: int  # counts the searches, so that `visits` needs no clearing
    visits: Many[int]  # by slot, the last search that reached it
    reached: Many[int]
    starts: Many[int]
    count: int
    ends: Many[int]
    answers: Many[int]  # one for each start


@native
def _spread(walk: Walk, slot: int) -> int:
    """Fill `reached`, breadth first, and say how many there are. `slot` is among them only on a cycle."""
    relation, side = walk.relation, walk.side
    walk.search += 1
    count = followed = 0
    while True:
        link = first_link(relation, slot, side)
        while link:
            other = relation.ends[2 * link + 1 - side] & INDEX_MASK
            if walk.visits[other] != walk.search:
                walk.visits[other], walk.reached[count] = walk.search, other
                count += 1
            link = next_link(relation, link, side)
        if followed == count or not walk.transitive:
            return count
        slot = walk.reached[followed]
        followed += 1


@entry
def _list_ends(walk: Walk, most: int) -> int:
    """Count what each start reaches, until the total passes `most`; and list it, if `ends` is set."""
    total = 0
    for number in range(walk.count):
        count = walk.answers[number] = _spread(walk, walk.starts[number])
        if total + count > most:
            return total + count
        if walk.ends:
            for item in range(count):
                walk.ends[total + item] = walk.reached[item]
        total += count
    return total


@entry
def _test_ends(walk: Walk) -> int:
    """Say whether each start reaches its end. Equal starts lie side by side, and share one walk."""
    for number in range(walk.count):
        if number == 0 or walk.starts[number] != walk.starts[number - 1]:
            _spread(walk, walk.starts[number])
        walk.answers[number] = 1 if walk.visits[walk.ends[number]] == walk.search else 0
    return 0


class Walker:
    """Entities are slot indices here, in int64 arrays. It is good until the next structural change."""

    def __init__(self, links: RelationStorage, transitive: bool) -> None:
        slots = len(links.heads)  # pages that no walk touches are never committed
        self._walk = Walk(relation=links.native, transitive=int(transitive))
        self._walk.link(visits=np.zeros(slots, np.int64), reached=np.empty(slots, np.int64))

    def _aim(self, side: int, starts: np.ndarray, ends: np.ndarray | None) -> np.ndarray:
        answers, starts = np.zeros(len(starts), np.int64), np.ascontiguousarray(starts)
        self._walk.link(side=side, starts=starts, count=len(starts), ends=ends, answers=answers)
        return answers

    def count(self, side: int, starts: np.ndarray, most: int) -> int:
        """How many pairs `reach` would give. It stops counting once that is over `most`."""
        self._aim(side, starts, None)
        return _list_ends.call(address_of(self._walk), most)

    def reach(self, side: int, starts: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
        """Each start, repeated beside each entity that it reaches. `total` comes from `count`."""
        ends = np.empty(total, np.int64)
        counts = self._aim(side, starts, ends)
        _list_ends.call(address_of(self._walk), total)
        return np.repeat(starts, counts), ends

    def connects(self, side: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For each pair, whether the start reaches the end."""
        order, found = np.argsort(starts), np.empty(len(starts), bool)
        answers = self._aim(side, starts[order], ends[order])
        _test_ends.call(address_of(self._walk))
        found[order] = answers
        return found
