"""The entity index: for each slot a generation, a table and a row. `records` has the compiled half."""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.errors import LimitError
from ecsjobs.storage.records import ARRIVALS, NOWHERE, State
from ecsjobs.storage.table import Table, extended

GENERATION, TABLE, ROW = range(3)  # the items of a slot


class EntityIndex:
    def __init__(self, state: State) -> None:
        self.state = state
        self.slots, self.free = np.zeros((0, 3), np.int32), np.zeros(0, np.int32)
        self.words: Any = ()  # `slots` as a flat memoryview, which reads one item sooner than an array

    def check_room(self, extra: int) -> int:
        """The slots that `extra` more entities would take in all."""
        needed = self.state.slot_count + extra - self.state.free_count
        if needed > limits.ENTITIES:
            raise LimitError(f"A world holds at most {limits.ENTITIES:,} entities. Use several worlds.")
        return needed

    def resize(self, capacity: int) -> None:
        slots, free = extended(self.slots, capacity), extended(self.free[: self.state.free_count], capacity)
        self.slots, self.free, self.words = slots, free, slots.reshape(-1).data
        self.state.link(slots=slots, free=free, slot_capacity=capacity)

    def are_alive(self, ids: np.ndarray, or_awaiting_cleanup: bool = False) -> np.ndarray:
        indices = ids & INDEX_MASK
        known = (ids > INDEX_MASK) & (indices < self.state.slot_count)
        slots, generations = self.slots.take(indices[known], axis=0), ids[known] >> INDEX_BITS
        found = slots[:, GENERATION] == generations
        if or_awaiting_cleanup:
            found |= (slots[:, GENERATION] == -generations) & (slots[:, TABLE] != NOWHERE)
        known[known] = found
        return known

    def spawn(self, table: Table, count: int) -> np.ndarray:
        """Make entities of the rows after a table's last. `new_entity` would give them the same ids."""
        state, slots, rows = self.state, self.slots, slice(len(table), len(table) + count)
        reused = min(count, state.free_count)
        recycled = self.free[state.free_count - reused : state.free_count][::-1]
        unused = slice(state.slot_count, state.slot_count + count - reused)
        ids = np.arange(unused.start - reused, unused.stop) + (1 << INDEX_BITS)
        generations = 1 - slots[recycled, GENERATION].astype(np.int64)
        ids[:reused] = generations << INDEX_BITS | recycled
        numbers = np.arange(rows.start, rows.stop, dtype=np.int32)
        table.ids[rows] = ids
        for at, generation, row in (recycled, generations, numbers[:reused]), (unused, 1, numbers[reused:]):
            slots[at, GENERATION], slots[at, TABLE], slots[at, ROW] = generation, table.number, row
        if state.version_columns:
            table.versions[rows.start >> table.chunk_shift :, ARRIVALS] = state.version
        table.native.count = rows.stop
        state.link(slot_count=unused.stop, free_count=state.free_count - reused)
        state.link(alive=state.alive + count, epoch=state.epoch + 1)
        return ids
