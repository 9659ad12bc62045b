"""Relations as compiled code sees them."""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Atomic, Int32, Many, Struct
from ecsjobs.schema.entity import INDEX_MASK

OUT, IN = 0, 1  # the sides of a link: out of its source, and into its target
JOINED, CUT, REWRITTEN = range(3)  # what can happen to a link


class Extent(Struct):
    """Where one entity's adjacency list lies. The counts are of entries."""

    start: int  # in bytes, from the first of all entries
    used: Int32
    live: Int32  # the rest of those used are of links that were cut
    room: Int32


class Adjacency(Struct):
    """The adjacency lists of a relation; see `adjacency`."""

    extents: Many[Extent]  # [2 * entity index + side]
    slots: int
    places: Many[Int32]  # [2 * link + side] is the link's place in that side's list
    entries: Log  # each is the id at the far end, or 0 if the link was cut, and then the link's data
    ordered_size: int  # the bytes of `entries` that are in the order of slots
    follow: int  # the address of `adjacency.follow`
    lock: Atomic


class Relation(Struct):
    """Each link is in two rings: its source's and its target's. Link 0 is none.

    A symmetric relation holds each link twice, once each way, but for one from an entity to itself.
    """

    serial: int  # see `storage.order`
    ends: Many[int]  # [2 * link + side]; 0 in a free link
    rings: Many[Int32]  # [4 * link + 2 * side] is the next link, and the item after it the previous
    heads: Many[Int32]  # [2 * entity index + side]
    data: int
    data_size: int
    entity_offsets: Many[int]  # of the ids in a link's data
    entity_count: int
    used: int
    capacity: int
    free: int
    count: int
    many: int
    symmetric: int
    despawns: int  # a source is despawned with its target
    is_hierarchy: int  # it is `ChildOf`, so a source is cloned with its target
    adjacency: Adjacency
    undo: Log  # null but during a batch that a cycle would undo
    # What `cycles` keeps, for an acyclic relation.
    forest: Many[Int32]
    visits: Many[int]
    searches: int
    # Addresses of functions, or 0, so that a relation compiles only those that it needs.
    closes_cycle: int
    reparent: int
    on_change: int  # `adjacency.follow`, while the adjacency lists are up to date


class RelationList(Struct):
    items: Many[int]  # by serial, which decides the order in which sources are despawned
    count: int
    change: int  # the address of `linking.change_links`


@inline
def first_link(relation: Relation, entity: int, side: int) -> int:
    return relation.heads[2 * (entity & INDEX_MASK) + side]


@inline
def next_link(relation: Relation, link: int, side: int) -> int:
    """The following link of the same entity, oldest first, or 0 after the last."""
    following = relation.rings[4 * link + 2 * side]
    return 0 if following == first_link(relation, relation.ends[2 * link + side], side) else following
