"""The entity index, and what the world remembers of systems and groups, in a snapshot."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable

from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Struct, address, address_of, at, size_of
from ecsjobs.native.system import zero_bytes
from ecsjobs.storage.memories import GroupState, SystemState
from ecsjobs.storage.records import Slot
from ecsjobs.storage.snapshots.protocol import PartKind, plain_part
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


class IndexContent(Struct):
    """The slots and the free list follow it."""

    slot_count: int
    free_count: int
    alive: int
    version: int
    last_serial: int
    dropped: int


@entry
def _transfer_index(parts: PartList, part: Part, action: int, content: int) -> int:
    state, held = parts.state, at(IndexContent, content)
    if action == CHECK:
        return OK if held.slot_count <= state.slot_capacity else NEEDS_ROOM
    if action == CAPTURE:
        held.slot_count, held.free_count, held.alive = state.slot_count, state.free_count, state.alive
        held.version, held.last_serial, held.dropped = (
            state.version,
            state.last_serial,
            parts.playback.dropped,
        )
    elif action == RESTORE:
        if state.slot_count > held.slot_count:  # a slot that was never used has generation 0
            zero_bytes(
                address(state.slots[held.slot_count]), (state.slot_count - held.slot_count) * size_of(Slot)
            )
        state.slot_count, state.free_count, state.alive = held.slot_count, held.free_count, held.alive
        state.version, state.last_serial, parts.playback.dropped = (
            held.version,
            held.last_serial,
            held.dropped,
        )
    cursor = transfer(
        action, content + size_of(IndexContent), address(state.slots), state.slot_count * size_of(Slot)
    )
    cursor = transfer(action, cursor, address(state.free), 4 * state.free_count)
    return OK if action == RESTORE else cursor - content


class IndexPart(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[None]:
        return [None]

    @staticmethod
    def part(store: Store, name: None) -> Part:
        return Part(function=_transfer_index.address)

    @staticmethod
    def make_room(store: Store, name: None, content: int) -> None:
        store.fit_slots(IndexContent.from_address(content).slot_count)


class SystemParts(PartKind):
    """Each system's `SystemState`, without its random key, which follows from the seed."""

    @staticmethod
    def names(store: Store) -> Iterable[str]:
        return store.system_states

    @staticmethod
    def part(store: Store, name: str) -> Part:
        size = SystemState.key.offset  # type: ignore[attr-defined]
        return plain_part([(address_of(store.system_states[name]), size)], bytes(SystemState(seen=-1))[:size])

    @staticmethod
    def make_room(store: Store, name: str, content: int) -> None:
        store.system_state(name)


class GroupParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[str]:
        return store.group_states

    @staticmethod
    def part(store: Store, name: str) -> Part:
        return plain_part([(address_of(store.group_states[name]), ctypes.sizeof(GroupState))], b"")

    @staticmethod
    def make_room(store: Store, name: str, content: int) -> None:
        store.group_state(name)
