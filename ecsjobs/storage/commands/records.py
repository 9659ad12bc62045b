"""The state of command playback, and the hash table in which it finds transitions."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log, OwnedLog
from ecsjobs.native.structs import Many, Struct, address_of
from ecsjobs.storage.commands.shapes import DESPAWN, shape_for
from ecsjobs.storage.records import Column, Component, State, TableRecord
from ecsjobs.storage.relations.records import Relation, RelationList

MIX = 0x2545F4914F6CDD1D
BATCH_BLOCK = 512
NO_TABLE = 1  # stands for the source of a spawn in a key


class ColumnCopy(Struct):
    source: Column
    target: Column


class ColumnWrite(Struct):
    target: Column
    offset: int  # of the value in the command's payload


class SideEffect(Struct):
    """Work on a component that is sparse, tracked or enableable, has a listener, or owns memory."""

    action: int
    component: Component
    columns: Many[Column]
    offset: int
    fresh: int  # the source table lacks the component
    copied_to: Many[Column]  # for a clone, its columns in the target


class Transition(Struct):
    """What one command shape does to the entities of one table; see `transitions`."""

    shape: int
    source: TableRecord
    target: TableRecord  # null if the entity is gone afterwards
    copies: Many[ColumnCopy]
    copy_count: int
    writes: Many[ColumnWrite]
    write_count: int
    effects: Many[SideEffect]
    effect_count: int
    relation: Relation
    refused: int  # the entity is dead, and this is not a removal of cleanup components
    copies_buffers: int
    copies_objects: int
    only_moves_bytes: int  # into a table, out of one or between two; see `attachments` for a despawn
    batch: int  # the address of a function in `batches`, once it has been repeated enough
    repeats: int  # how many more times before that; 0 if it can have none
    onward: Many[int]  # for each column of the source, the target's `Column`, or 0


class PlaybackRecord(Struct):
    state: State
    relations: RelationList
    sparse: Many[int]  # the `Component` of each sparse set
    sparse_count: int
    transitions: Many[int]  # open addressing, with three words to a place: a key of two, and a value
    transition_mask: int
    cursor: int
    end: int
    request: int  # where Python writes a single command
    played: int
    refuses_dead: int  # a command on a dead entity fails; else it counts in `dropped`
    dropped: int
    first_provisional: int
    spawned: Log  # the ids that the commands of one call of a body have made
    cascade: Log  # entities to despawn next, since the target of their link was
    cascade_cursor: int
    despawn_shape: int
    released: Log  # the keys of objects that Python should let go
    vacated: Log  # the numbers of tables with a shared value that have lost their last row
    deferred: int  # see `statuses`
    last_transition: Transition
    batch_rows: Many[int]
    effects_function: int
    clone_family: int  # its address and its record, once `cloning` has been needed
    cloning: int
    needs: int  # these four say what playback stopped for
    needs_count: int  # of rows, slots or links; 0 stands for 1
    needs_shape: int
    needs_entity: int


@inline
def lookup(playback: PlaybackRecord, first: int, second: int) -> int:
    """What the table of transitions holds under a key, or 0."""
    place = (first ^ second * MIX) * MIX >> 32
    while True:
        place &= playback.transition_mask
        held = playback.transitions[3 * place]
        if held == 0 or (held == first and playback.transitions[3 * place + 1] == second):
            return playback.transitions[3 * place + 2]
        place += 1


class Playback:
    """Owns the memory of a `PlaybackRecord`, and fills its table of transitions."""

    def __init__(self, state: State, relations: RelationList) -> None:
        self.spawned, self._cascade, self.released = OwnedLog(), OwnedLog(), OwnedLog()
        self.native = PlaybackRecord(state=state, relations=relations, refuses_dead=1)
        self.native.link(spawned=self.spawned, cascade=self._cascade, released=self.released)
        self.vacated = OwnedLog()
        self.native.link(vacated=self.vacated, despawn_shape=shape_for(DESPAWN).address)
        self.address = address_of(self.native)
        self.cloning: Any = None  # a `CloningMemory`
        self.set_request_size(256)
        self.forget_transitions()

    def set_request_size(self, size: int) -> None:
        block = (ctypes.c_char * size)()
        self.request = memoryview(block).cast("B")
        self.native.link(request=block)

    def make_room_for_batches(self) -> None:
        if not self.native.raw("batch_rows"):
            self.native.link(batch_rows=np.zeros(2 * BATCH_BLOCK, np.int64))

    def drop_cascade(self) -> None:
        self._cascade.size = self.native.cascade_cursor = 0

    def forget_transitions(self) -> None:
        self._values: dict[tuple[int, int], int] = {}
        self._transitions: list[Transition] = []
        self._rebuild(16)

    def _rebuild(self, size: int) -> None:
        self._places = np.zeros((size, 3), np.int64)
        self.native.link(transitions=self._places, transition_mask=size - 1)
        for key, value in self._values.items():
            self._set(key, value)

    def _set(self, key: tuple[int, int], value: int) -> None:
        if 4 * len(self._values) > len(self._places):
            self._rebuild(4 * len(self._places))
        place, mask = (key[0] ^ key[1] * MIX) * MIX >> 32, len(self._places) - 1
        while (held := self._places[place & mask]).any() and tuple(held[:2]) != key:
            place += 1
        self._values[key], held[:] = value, (*key, value)

    def add_transition(self, source: int, shape: int, words: list[int], transition: Transition) -> None:
        """The key is the addresses of a table and a shape, and then each word of any shared values."""
        key = (source, shape)
        for word in words:
            if key not in self._values:
                self._set(key, -1 - len(self._values))  # a step on the way: negative, so no address
            key = (self._values[key], word)
        transition.shape = shape
        self._transitions.append(transition)
        self._set(key, address_of(transition))
