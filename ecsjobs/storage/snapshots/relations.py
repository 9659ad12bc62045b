"""Relations in a snapshot. Adjacency lists are left out: the next system that needs them makes them anew."""

from __future__ import annotations

from collections.abc import Iterable

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Struct, address, at, size_of
from ecsjobs.native.system import zero_bytes
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.order import sort_relations
from ecsjobs.storage.relations.records import Relation
from ecsjobs.storage.snapshots.protocol import PartKind
from ecsjobs.storage.snapshots.sections import (
    CAPTURE,
    CHECK,
    NEEDS_ROOM,
    OK,
    RESTORE,
    Part,
    PartList,
    transfer,
)
from ecsjobs.storage.store import Store

_HEAD_BYTES, _NODE_BYTES, _LINK_BYTES = 8, 12, 16


class LinksContent(Struct):
    used: int
    serial: int
    free: int
    count: int


@inline
def _clear_slots(relation: Relation, first: int, last: int) -> None:
    if last > first:
        zero_bytes(address(relation.heads) + first * _HEAD_BYTES, (last - first) * _HEAD_BYTES)
        if relation.forest:
            zero_bytes(address(relation.forest) + (first + 1) * _NODE_BYTES, (last - first) * _NODE_BYTES)


@entry
def _transfer_links(parts: PartList, part: Part, action: int, content: int) -> int:
    relation, held, slots = at(Relation, part.target), at(LinksContent, content), parts.state.slot_count
    if action == CHECK:
        return OK if held.used <= relation.capacity else NEEDS_ROOM
    if relation.serial == 0 and not (action == RESTORE and content):
        return 0
    if action == CAPTURE:
        held.used, held.serial, held.free, held.count = (
            relation.used,
            relation.serial,
            relation.free,
            relation.count,
        )
    elif action == RESTORE:
        serial = held.serial if held else 0
        if serial != relation.serial:
            relation.serial = serial
            parts.state.order += 1
            sort_relations(parts.playback.relations)
        relation.on_change, relation.used, relation.free, relation.count = 0, 1, 0, 0
        _clear_slots(relation, slots if held else 0, parts.slots_before)
        if not held:
            return OK
        relation.used, relation.free, relation.count = held.used, held.free, held.count
    cursor = transfer(
        action, content + size_of(LinksContent), address(relation.ends), relation.used * _LINK_BYTES
    )
    cursor = transfer(action, cursor, address(relation.rings), relation.used * _LINK_BYTES)
    cursor = transfer(action, cursor, relation.data, relation.used * relation.data_size)
    cursor = transfer(action, cursor, address(relation.heads), slots * _HEAD_BYTES)
    cursor = transfer(
        action, cursor, address(relation.forest), (slots + 1) * _NODE_BYTES if relation.forest else 0
    )
    return OK if action == RESTORE else cursor - content


class RelationParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[Layout]:
        return store.relations

    @staticmethod
    def part(store: Store, name: Layout) -> Part:
        return Part(function=_transfer_links.address, target=store.relations[name].native)

    @staticmethod
    def make_room(store: Store, name: Layout, content: int) -> None:
        relation = store.relations.get(name) or store.relation(name)
        relation.reserve(max(LinksContent.from_address(content).used - relation.native.used, 0))
