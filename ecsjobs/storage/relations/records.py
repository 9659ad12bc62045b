"""Relations as compiled code sees them."""

from __future__ import annotations

from ecsjobs.native.log import Log
from ecsjobs.native.structs import Int32, Many, Struct

OUT, IN = 0, 1  # the sides of a link: out of its source, and into its target


class Relation(Struct):
    """Each link is in two rings: its source's and its target's. Link 0 is none."""

    ends: Many[int]  # [2 * link + side]; 0 in a free link
    rings: Many[Int32]  # [4 * link + 2 * side] is the next link, and the item after it the previous
    heads: Many[Int32]  # [2 * entity index + side]
    visits: Many[int]  # by entity index, the last search that came by
    data: int
    data_size: int
    used: int
    capacity: int
    free: int
    count: int
    searches: int
    many: int
    acyclic: int
    despawns: int  # a source is despawned with its target


class RelationList(Struct):
    items: Many[int]
    count: int
    change: int  # the address of `linking.change_links`
    stack: Log  # for the search for a cycle
