"""Whether an entity has anything outside its table: a sparse component, or a link.

Despawning one that has neither only moves bytes, so it can be part of a batch.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.structs import address, at
from ecsjobs.native.system import prefetch
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.records import Component, TableRecord
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link

_FEW = 32


@inline
def holds_sparse(playback: PlaybackRecord, entity: int) -> bool:
    for number in range(playback.sparse_count):
        if at(Component, playback.sparse[number]).positions[entity & INDEX_MASK]:
            return True
    return False


@inline
def is_attached(playback: PlaybackRecord, entity: int, later: int) -> bool:
    """`later` is an entity that will be asked about soon."""
    found = 0
    for number in range(playback.sparse_count):
        component = at(Component, playback.sparse[number])
        if component.dense.count:
            prefetch(address(component.positions) + 4 * (later & INDEX_MASK))
            found |= component.positions[entity & INDEX_MASK]
    for number in range(playback.relations.count):
        relation = at(Relation, playback.relations.items[number])
        if relation.count:
            prefetch(address(relation.heads) + 8 * (later & INDEX_MASK))
            found |= first_link(relation, entity, OUT) | first_link(relation, entity, IN)
    return found != 0


@outlined
def may_have_attached(playback: PlaybackRecord, table: TableRecord) -> bool:
    """False if few entities are attached and none is in the table, which spares asking about each."""
    slots, left = playback.state.slots, _FEW
    for number in range(playback.sparse_count):
        dense = at(Component, playback.sparse[number]).dense
        left -= dense.count
        for row in range(dense.count):
            if left < 0 or slots[dense.ids[row] & INDEX_MASK].table == table.number:
                return True
    for number in range(playback.relations.count):
        relation = at(Relation, playback.relations.items[number])
        used = relation.used if relation.count else 0
        left -= used
        for side in range(2, 2 * used):
            entity = relation.ends[side]
            if left < 0 or (entity and slots[entity & INDEX_MASK].table == table.number):
                return True
    return False
