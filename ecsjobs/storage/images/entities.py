"""The entity index as plain data. Slots that are in use are restored with their tables."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.storage.entities import GENERATION, TABLE
from ecsjobs.storage.files.checks import require, whole
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import StorageImage, invariant
from ecsjobs.storage.records import NOWHERE
from ecsjobs.storage.store import Store


@dataclass
class EntitiesImage(StorageImage):
    version: int
    dropped: int
    slot_count: int
    vacant: np.ndarray  # the last id of each slot that is in no table; first the stack of reusable ones
    free_count: int

    @classmethod
    def capture(cls, store: Store) -> Self:
        state, slots = store.state, store.entities.slots[: store.state.slot_count]
        vacant = store.entities.free[: state.free_count].astype(np.int64)
        if sum(map(len, store.tables)) + len(vacant) < len(slots):  # some slots are retired
            retired = np.setdiff1d(np.flatnonzero(slots[:, TABLE] == NOWHERE), vacant)
            vacant = np.concatenate([vacant, retired])
        ids = -slots[vacant, GENERATION].astype(np.int64) << INDEX_BITS | vacant
        return cls(state.version, store.playback.native.dropped, len(slots), ids, state.free_count)

    def restore(self, store: Store) -> None:
        store.reserve_slots(self.slot_count)
        store.state.link(slot_count=self.slot_count, free_count=self.free_count, version=self.version)
        store.playback.native.dropped = self.dropped
        slots, vacant = store.entities.slots, self.vacant & INDEX_MASK
        slots[vacant, GENERATION], slots[vacant, TABLE] = -(self.vacant >> INDEX_BITS), NOWHERE
        store.entities.free[: self.free_count] = vacant[: self.free_count]

    def write(self, file: Output) -> dict[str, Any]:
        file.array(None, "vacant", np.int64, [self.vacant])
        return {"clock": self.version, "dropped_commands": self.dropped, "reusable": self.free_count}

    @classmethod
    def read(cls, file: Input) -> Self:
        manifest, vacant = file.manifest, file.archive.array("vacant", np.int64, None)
        require((vacant > INDEX_MASK).all(), "a vacant slot has no generation")
        file.slot_count = len(vacant) + sum(whole(table["rows"]) for table in manifest["tables"])
        clock, dropped = whole(manifest["clock"], 1), whole(manifest["dropped_commands"])
        return cls(clock, dropped, file.slot_count, vacant, whole(manifest["reusable"], 0, len(vacant)))

    @staticmethod
    def check(store: Store) -> None:
        state, tables = store.state, store.tables
        slots = store.entities.slots[: state.slot_count]
        living = sum(len(table) for table in tables if not table.dead)
        invariant(living == state.alive, f"the count of {state.alive} entities is the {living} in tables")
        vacant = np.flatnonzero(slots[:, TABLE] == NOWHERE)
        invariant(len(slots) - len(vacant) == sum(map(len, tables)), "each placed slot has a row")
        invariant(slots[vacant, GENERATION] < 0, "a vacant slot is dead")
        reusable = vacant[slots[vacant, GENERATION] != -limits.GENERATIONS]
        listed = np.sort(store.entities.free[: state.free_count])
        invariant(np.array_equal(listed, reusable), "each vacant slot is listed once")
