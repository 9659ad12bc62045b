"""The memory of one world: its entity index, its tables, and what it keeps for each declared class.

All of it is allocated here, in Python, so that running out of memory is a `MemoryError` with nothing lost.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ecsjobs.native.log import OwnedLog
from ecsjobs.native.structs import Struct, address_of, pointers_to
from ecsjobs.schema import limits
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.errors import LimitError
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.redeclaring import warn_if_mixed
from ecsjobs.storage import buffers
from ecsjobs.storage.borrows import Borrows
from ecsjobs.storage.commands import shapes
from ecsjobs.storage.commands.transitions import TransitionIndex
from ecsjobs.storage.events.queues import PostOffice, Receiver, Subject
from ecsjobs.storage.records import BATCH_BLOCK, NOWHERE, State
from ecsjobs.storage.registry import ComponentEntry, RelationEntry, extended
from ecsjobs.storage.relations.linking import change_links
from ecsjobs.storage.resources import ResourceEntry
from ecsjobs.storage.table import Table, TableKey, grown
from ecsjobs.storage.turns import Turn

GENERATION, TABLE, ROW = range(3)  # the items of a slot
FRAME = "frame"


class Memory(Struct):
    """What a system remembers between runs."""

    runs: int
    seen: int  # its version when it last ran, or -1


class Store:
    def __init__(self, chunk_bytes: int) -> None:
        self.chunk_bytes = chunk_bytes
        self.owner: Callable[[], Any] = object  # gives the world, for the objects that refer to it
        self.spawned, self.doomed, self.released = OwnedLog(), OwnedLog(), OwnedLog()
        self.state = State(spawned=self.spawned, doomed=self.doomed, released=self.released, stack=OwnedLog())
        self.state.link(version=1, refuses_dead=1, despawn_shape=shapes.shape_for(shapes.DESPAWN).address)
        self.state.link(batch_rows=np.zeros(2 * BATCH_BLOCK, np.int64))
        self.address = address_of(self.state)
        self.epoch = 0  # advances whenever rows may have moved
        self.tables_epoch = 0  # advances whenever compiled systems must look at the tables again
        self.retirements = 0
        self.turn = Turn()
        self.locks: set[object] = set()  # FRAME, and each loop under way: while there are any, rows stay put
        self.slots, self.free = np.zeros((0, 3), np.int32), np.zeros(0, np.int32)
        self.slot_words: Any = ()
        self.tables: dict[TableKey, Table] = {}  # in the order they were created
        self.numbered: list[Any] = []
        self._addresses = np.zeros(0, np.int64)
        self._retired: list[Table] = []
        self._free_numbers: list[int] = []
        self.components: dict[Layout, ComponentEntry] = {}
        self.sparse: dict[Layout, ComponentEntry] = {}
        self.relations: dict[Layout, RelationEntry] = {}
        self.resources: dict[Layout, ResourceEntry] = {}
        self.watched: list[Layout] = []
        self.objects: dict[int, Any] = {}  # by ticket
        self.last_ticket = 0
        self.memories: dict[str, Memory] = {}
        self.group_memories: dict[str, dict[str, float]] = {}
        self.transitions = TransitionIndex(self.state)
        self.mail = PostOffice(self.state)
        self.borrows = Borrows()
        self.set_request_size(1024)
        weakref.finalize(self, _free_buffers, self.tables, self.sparse, self.resources).atexit = False

    __reduce__ = Struct.__reduce__

    def set_request_size(self, size: int) -> None:
        """The request is where Python writes a single command."""
        block = (ctypes.c_char * size)()
        self.request = memoryview(block).cast("B")
        self.state.link(request=block)

    def component(self, layout: Layout) -> ComponentEntry:
        if layout not in self.components:
            warn_if_mixed(layout, self.components)
            entry = self.components.setdefault(layout, ComponentEntry(layout, len(self.slots)))
            if layout.sparse:
                self.sparse[layout] = entry
                listed = [entry.native for entry in self.sparse.values()]
                self.state.link(sparse=pointers_to(listed), sparse_count=len(listed))
                self.transitions.clear()
        return self.components[layout]

    def relation(self, layout: Layout) -> RelationEntry:
        if layout not in self.relations:
            warn_if_mixed(layout, self.relations)
            self.state.links_function = change_links.address
            self.relations[layout] = RelationEntry(layout, len(self.slots))
            listed = [entry.native for entry in self.relations.values()]
            self.state.link(relations=pointers_to(listed), relation_count=len(listed))
        return self.relations[layout]

    def resource(self, layout: Layout) -> ResourceEntry:
        if layout not in self.resources:
            warn_if_mixed(layout, self.resources)
            self.resources.setdefault(layout, ResourceEntry(layout))
        return self.resources[layout]

    def memory(self, system: str) -> Memory:
        if system not in self.memories:
            self.memories[system] = Memory(seen=-1)
        return self.memories[system]

    def watch(self, layout: Layout) -> None:
        """Start keeping a version per chunk for this component."""
        entry = self.component(layout)
        if not entry.watch:
            watches = len(self.watched) + 2
            for table in self.tables.values():
                table.set_watches(watches, table.capacity)
            self.watched.append(layout)
            entry.watch = entry.native.watch = watches - 1
            self.state.watches = watches
            self.tables_epoch += 1
            self.transitions.clear()

    def receiver(self, subject: Subject, name: str) -> Receiver:
        """The named receiver. A new one starts with the last frame's events, or with all that have it."""
        word, layout = subject
        mailing = self.mail.mailing(subject)
        if name in mailing.receivers:
            return mailing.receivers[name]
        if word == "Receive":
            return self.mail.subscribe(
                subject, name, mailing.recent.items(np.uint8)[mailing.native.began :].tobytes()
            )
        self.component(layout).native.link(**{word.lower(): mailing.native})
        self.transitions.clear()
        return self.mail.subscribe(subject, name, self.holders(layout).tobytes() if word == "Added" else b"")

    def table(self, layouts: Collection[Layout], values: Mapping[Layout, bytes], dead: bool = False) -> Table:
        key = (frozenset(layouts), frozenset(values.items()), dead)
        if key in self.tables:
            return self.tables[key]
        table = Table(sorted(layouts, key=lambda c: (c.name, c.key)), values, dead, self.chunk_bytes)
        table.set_watches(self.state.watches, 0)
        if not self._free_numbers:
            if len(self.numbered) == len(self._addresses):
                self._addresses = extended(self._addresses, grown(len(self._addresses), 0))
                self.state.link(tables=self._addresses)
            self._free_numbers.append(len(self.numbered))
            self.numbered.append(None)
        table.number = table.native.number = self._free_numbers.pop()
        self.numbered[table.number], self._addresses[table.number] = table, table.address
        for layout in layouts:
            self.component(layout).tables.append(table)
        self.tables[key] = table
        self.tables_epoch += 1
        table.serial = self.tables_epoch
        return table

    def retire_empty_shared_tables(self) -> None:
        """Free each shared value that has lost its last user."""
        shared = [entry for layout, entry in self.components.items() if layout.shared]
        emptied = {table for entry in shared for table in entry.tables if not table.native.count}
        for table in sorted(emptied, key=lambda table: table.number):
            del self.tables[table.key]
            table.native.retired = 1
            table.versions = table.versions[:0, :0]
            table.resize(0)
            self._retired.append(table)  # moves still point to it
        for layout in {layout for table in emptied for layout in table.layouts}:
            entry = self.components[layout]
            entry.tables = [table for table in entry.tables if table not in emptied]
        if len(self._retired) > 16 + len(self.tables):
            self.transitions.clear()
            for table in self._retired:
                self.numbered[table.number] = None
                self._free_numbers.append(table.number)
            self._retired.clear()
        self.tables_epoch += bool(emptied)
        self.retirements += bool(emptied)

    def reserve_rows(self, table: Table, extra: int) -> None:
        if len(table) + extra > table.capacity:
            table.resize(grown(table.capacity, len(table) + extra))
            self.tables_epoch += 1
            self.epoch += 1

    def check_room(self, extra: int) -> int:
        """The slots that `extra` more entities would take in all."""
        needed = self.state.slot_count + extra - self.state.free_count
        if needed > limits.ENTITIES:
            raise LimitError(f"A world holds at most {limits.ENTITIES:,} entities. Use several worlds.")
        return needed

    def reserve_slots(self, extra: int) -> None:
        state, needed = self.state, self.check_room(extra)
        if needed > len(self.slots):
            capacity = min(grown(len(self.slots), needed), limits.ENTITIES)
            slots, free = extended(self.slots, capacity), np.empty(capacity, np.int32)
            free[: state.free_count] = self.free[: state.free_count]
            indexed: list[ComponentEntry | RelationEntry] = [*self.sparse.values(), *self.relations.values()]
            for entry in indexed:
                entry.fit_slots(capacity)
            self.slots, self.free, self.slot_words = slots, free, slots.reshape(-1).data
            state.link(slots=slots, free=free, slot_capacity=capacity)

    def place(self, entity: int) -> tuple[Table, int] | None:
        """The table and row of an entity that is alive or awaits cleanup."""
        start, words = 3 * (entity & INDEX_MASK), self.slot_words
        if entity > INDEX_MASK and start < len(words) and abs(words[start]) == entity >> INDEX_BITS:
            number = words[start + TABLE]
            if number != NOWHERE:
                return self.numbered[number], words[start + ROW]
        return None

    def cell(
        self, layout: Layout, entity: int, table: Table, row: int
    ) -> tuple[list[np.ndarray], int] | None:
        """The columns and row of a placed entity's component."""
        if not layout.sparse:
            columns = table.columns.get(layout)
            return None if columns is None else (columns, row)
        entry = self.sparse.get(layout)
        position = entry.positions.item(entity & INDEX_MASK) if entry else 0
        return (entry.dense.columns[layout], position - 1) if entry and position else None

    def are_alive(self, ids: np.ndarray, or_awaiting_cleanup: bool = False) -> np.ndarray:
        indices = ids & INDEX_MASK
        known = (ids > INDEX_MASK) & (indices < self.state.slot_count)
        slots, generations = self.slots.take(indices[known], axis=0), ids[known] >> INDEX_BITS
        found = slots[:, GENERATION] == generations
        if or_awaiting_cleanup:
            found |= (slots[:, GENERATION] == -generations) & (slots[:, TABLE] != NOWHERE)
        known[known] = found
        return known

    def holding(self, layout: Layout) -> list[Table]:
        """The tables that have this component's columns."""
        entry = self.components.get(layout)
        return [] if entry is None else [entry.dense] if layout.sparse else entry.tables

    def holders(self, layout: Layout) -> np.ndarray:
        """The live entities that have a component, switched on or off."""
        ids = np.concatenate(
            [np.zeros(0, np.int64), *(table.ids[: len(table)] for table in self.holding(layout))]
        )
        return ids[self.are_alive(ids)] if layout.cleanup else ids

    def by_table(self, ids: np.ndarray) -> Iterator[tuple[Table, np.ndarray, np.ndarray]]:
        """Placed entities as (table, their places in `ids`, their rows), in order of first appearance."""
        slots = self.slots.take(ids & INDEX_MASK, axis=0)
        numbers, rows = slots[:, TABLE], slots[:, ROW]
        order = np.argsort(numbers, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(ids) else []
        for places in sorted(groups, key=lambda places: places[0]):
            yield self.numbered[numbers[places[0]]], places, rows[places]

    def issue_ticket(self, value: Any) -> int:
        self.last_ticket += 1
        self.objects[self.last_ticket] = value
        return self.last_ticket

    def held_tickets(self) -> list[int]:
        tables = [
            (layout, table)
            for layout in self.components
            if layout.is_object
            for table in self.holding(layout)
        ]
        return [
            ticket for layout, table in tables for ticket in table.columns[layout][0][: len(table)].tolist()
        ]

    def drop_unclaimed_objects(self) -> None:
        """Let go of the objects of commands that were never applied."""
        self.let_go([self.objects.pop(ticket) for ticket in self.objects.keys() - self.held_tickets()])

    def let_go(self, objects: list[Any]) -> None:
        """Empty a list that may hold the last references to objects, whose finalizers may use the world."""
        if objects:
            self.turn.lend(objects.clear)


def _free_buffers(
    tables: dict[TableKey, Table],
    sparse: dict[Layout, ComponentEntry],
    resources: dict[Layout, ResourceEntry],
) -> None:
    others = [*(entry.dense for entry in sparse.values()), *(entry.table for entry in resources.values())]
    for table in (*tables.values(), *others):
        for layout in table.layouts:
            for field in layout.buffers:
                buffers.release(table.columns[layout][field.column][: len(table)])
