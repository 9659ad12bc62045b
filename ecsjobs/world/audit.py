"""`world.check()`: the invariants that compiled code relies on."""

from __future__ import annotations

import graphlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.errors import EcsError
from ecsjobs.storage.components import SparseSet
from ecsjobs.storage.entities import GENERATION, ROW, TABLE
from ecsjobs.storage.records import NOWHERE
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table

_BLOCK = 16384


def _require(holds: Any, invariant: str) -> None:
    if not np.all(holds):
        raise EcsError(f"The world is broken: it is not so that {invariant}.")


def check(store: Store) -> None:
    _check_index(store)
    for entry in store.sparse.values():
        _check_sparse(store, entry)
    for relation in store.relations.values():
        _check_links(store, relation)
    tickets = store.object_keys()
    _require(len(set(tickets) & store.objects.keys()) == len(tickets), "each entity has an object of its own")


def in_blocks(count: int) -> Iterator[slice]:
    """Runs of rows whose temporary arrays stay in cache."""
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def _check_rows(slots: np.ndarray, table: Table, rows: slice) -> None:
    ids = table.ids[rows]
    indices, generations = ids & INDEX_MASK, ids >> INDEX_BITS
    _require(ids.min() > INDEX_MASK and indices.max() < len(slots), f"the ids in {table} have slots")
    held = slots.take(indices, axis=0)
    _require(
        held[:, GENERATION] == (-generations if table.dead else generations),
        f"the ids in {table} are their slots' current ones",
    )
    placed = (held[:, TABLE] == table.number) & (held[:, ROW] == np.arange(rows.start, rows.stop))
    _require(placed, f"slots point to {table}")


def _check_index(store: Store) -> None:
    state = store.state
    slots = store.entities.slots[: state.slot_count]
    for table in store.tables.values():
        ids = table.ids[: len(table)]
        _require(len(table) <= table.capacity, f"{table} fits its memory")
        for rows in in_blocks(len(table)):
            _check_rows(slots, table, rows)
        _require(len(table) or not table.values, f"the shared value of {table} has a user")
        _require(
            not table.dead or all(c.cleanup for c in table.layouts), "the dead hold only cleanup components"
        )
        if table.dead and not table.layouts:
            holds = [entry.positions[ids & INDEX_MASK] != 0 for entry in store.sparse.values()]
            _require(
                np.any(holds, axis=0) if len(ids) else True, "a dead entity is kept only for a component"
            )
    living = sum(len(table) for table in store.tables.values() if not table.dead)
    _require(living == state.alive, f"the count of {state.alive} entities is the {living} in tables")
    vacant = np.flatnonzero(slots[:, TABLE] == NOWHERE)
    _require(len(slots) - len(vacant) == sum(map(len, store.tables.values())), "each placed slot has a row")
    _require(slots[vacant, GENERATION] < 0, "a vacant slot is dead")
    reusable = vacant[slots[vacant, GENERATION] != -limits.GENERATIONS]
    _require(
        np.array_equal(np.sort(store.entities.free[: state.free_count]), reusable),
        "each vacant slot is listed once",
    )


def _check_sparse(store: Store, entry: SparseSet) -> None:
    ids = entry.dense.ids[: len(entry.dense)]
    _require(store.entities.are_alive(ids, entry.layout.cleanup), f"the holders of {entry.layout} are alive")
    _require(
        entry.positions[ids & INDEX_MASK] == np.arange(1, len(ids) + 1), f"{entry.layout} finds its holders"
    )
    _require(np.count_nonzero(entry.positions) == len(ids), f"{entry.layout} has no stray holders")


def _check_links(store: Store, relation: RelationStorage) -> None:
    name, links, used = relation.layout, relation.live_links(), relation.native.used
    _require(len(links) == relation.native.count and 0 not in links[:1], f"{name} counts its links")
    _require(
        (relation.rings[:used] >= 0) & (relation.rings[:used] < used), f"the rings of {name} stay in bounds"
    )
    _require(np.count_nonzero(relation.ends[:used]) == 2 * len(links), f"a free {name} link has no ends")
    _require((relation.heads >= 0) & (relation.heads < used), f"the heads of {name} stay in bounds")
    for side in (0, 1):
        ends, heads = relation.ends[:, side], relation.heads[:, side]
        _require(store.entities.are_alive(ends[links]), f"the ends of each {name} link are alive")
        following = relation.rings[links, 2 * side]
        _require(ends[following] == ends[links], f"each ring of {name} belongs to one entity")
        _require(relation.rings[following, 2 * side + 1] == links, f"each ring of {name} runs both ways")
        owners = np.unique(ends[links])
        _require(ends[heads[owners & INDEX_MASK]] == owners, f"each entity finds its {name} links")
        _require(np.count_nonzero(heads) == len(owners), f"{name} has no stray heads")
        onward = relation.rings[:used, 2 * side].copy()
        onward[heads] = heads  # so that each ring ends at its head
        _require(
            _ends_of(onward)[links] == heads[ends[links] & INDEX_MASK], f"an entity has one ring of {name}"
        )
        _require(
            side or relation.native.many or len(owners) == len(links), f"each source has one {name} target"
        )
    _require(0 <= relation.native.free < used, f"the free links of {name} stay in bounds")
    free, link = 0, relation.native.free
    while link and free < used and not relation.ends[link, 0]:
        free, link = free + 1, relation.rings[link, 0]
    _require(not link and free == used - 1 - len(links), f"each free {name} link is listed once")
    if relation.native.acyclic and not relation.native.many:
        parents = np.arange(len(relation.heads))
        parents[relation.ends[links, 0] & INDEX_MASK] = relation.ends[links, 1] & INDEX_MASK
        _require(relation.heads[_ends_of(parents), 0] == 0, f"{name} has no cycle")
    if relation.native.many:
        pairs = relation.ends[links] & INDEX_MASK
        keys = np.sort(pairs[:, 0] << INDEX_BITS | pairs[:, 1])
        _require(keys[1:] != keys[:-1], f"no two {name} links join the same pair")
        _require(not relation.native.acyclic or _is_acyclic(pairs), f"{name} has no cycle")


def _is_acyclic(pairs: np.ndarray) -> bool:
    order = graphlib.TopologicalSorter[int]()
    for source, target in pairs.tolist():
        order.add(source, target)
    try:
        order.prepare()
    except graphlib.CycleError:
        return False
    return True


def _ends_of(onward: np.ndarray) -> np.ndarray:
    """Where following `onward` from each place comes to rest, by doubling the step."""
    for _ in range(len(onward).bit_length()):
        further = onward[onward]
        if np.array_equal(further, onward):
            break
        onward = further
    return onward
