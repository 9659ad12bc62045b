"""The memory of one world: its entity index, its tables, and what it keeps for each declared class.

All of it is allocated here, in Python, so that running out of memory is a `MemoryError` with nothing lost.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ecsjobs.native.interrupts import despite_ctrl_c
from ecsjobs.native.structs import Struct, address_of, pointers_to
from ecsjobs.schema import limits
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.redeclaring import warn_if_mixed
from ecsjobs.schema.states import StateLayout
from ecsjobs.storage import buffers
from ecsjobs.storage.borrows import Borrows
from ecsjobs.storage.collectors import Collectors
from ecsjobs.storage.commands.records import Playback
from ecsjobs.storage.components import ComponentStorage, SparseSet
from ecsjobs.storage.entities import ROW, TABLE, EntityIndex
from ecsjobs.storage.events.queues import ChannelKey, Channels, EventQueue
from ecsjobs.storage.memories import GroupState, SystemState, stream_key
from ecsjobs.storage.records import NOWHERE, State
from ecsjobs.storage.relations.linking import change_links
from ecsjobs.storage.relations.records import RelationList
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.states import States
from ecsjobs.storage.table import Table, TableKey, all_ids, extended, grown
from ecsjobs.storage.turns import Turn

FRAME = "frame"
_KEPT_ROWS = 64  # a retired table no larger than this keeps its memory
_RESIZES_A_TABLE = 32  # so many resizes count as one table towards a compaction
_SERIAL = operator.attrgetter("native.serial")


class Store:
    def __init__(self, chunk_bytes: int, seed: int) -> None:
        self.chunk_bytes, self.seed = chunk_bytes, seed
        self.owner: Callable[[], Any] = object  # gives the world, for the objects that refer to it
        self.state = State(version=1)
        self.address = address_of(self.state)
        self.epoch = (
            0  # advances with each frame, switch and structural change; handles and indexes compare it
        )
        self.tables_epoch = 0  # advances whenever compiled systems must look at the tables again
        self.reorders = False  # whether anything may have been retired; see `order`
        # A retired table stays in lists, empty. Those of shared values go once they repay a compaction.
        self.compactions, self.spare_tables, self._compact_at = 0, 16, 0
        self.listed: list[Table] = []  # the retired included
        self.resized: list[Table] = []  # since the last compaction, once for each time
        self._unexamined: list[Table] = []  # new tables with a shared value, which may never get a row
        self.turn = Turn()
        self.pins: set[object] = set()  # FRAME, and each loop under way: while there are any, rows stay put
        self.entities = EntityIndex(self.state)
        self.by_key: dict[TableKey, Table] = {}
        self.numbered: list[Any] = []  # by number, a table or None
        self._addresses = np.zeros(0, np.int64)
        self._free_numbers: list[int] = []
        self.components: dict[Layout, ComponentStorage] = {}
        self.sparse: dict[Layout, SparseSet] = {}
        self.relations: dict[Layout, RelationStorage] = {}
        self.resources: dict[Layout, ResourceStorage] = {}
        self.tracked: list[Layout] = []  # the components that have a version column
        self.objects: dict[int, Any] = {}  # by the key that an object component's column holds
        self.last_key = 0
        self.system_states: dict[str, SystemState] = {}
        self.group_states: dict[str, GroupState] = {}
        self._relation_list = RelationList()
        self.playback = Playback(self.state, self._relation_list)
        self.states = States()
        self.events = Channels(self.states.native)
        self.borrows, self.collectors = Borrows(), Collectors()
        weakref.finalize(self, _free_buffers, self.by_key, self.sparse, self.resources).atexit = False

    __reduce__ = Struct.__reduce__

    def enter_frame(self) -> None:
        """Callers undo this by assignments, since Ctrl-C could come just before a call and skip it."""
        self.turn.in_frame = True
        self.pins.add(FRAME)

    def counts(self) -> tuple[int, ...]:
        """How many it has of each kind of part. Snapshots compare these to learn of new parts."""
        held = self.listed, self.sparse, self.relations, self.resources, self.tracked, self.events.channels
        queues = sum(len(channel.known) for channel in self.events.channels.values())
        return *map(len, held), len(self.system_states), len(self.group_states), queues, self.compactions

    def component(self, layout: Layout) -> ComponentStorage:
        if layout not in self.components:
            warn_if_mixed(layout, self.components)
            made = SparseSet(layout, len(self.entities.slots)) if layout.sparse else ComponentStorage(layout)
            despite_ctrl_c(self._add_component, layout, made)
        return self.components[layout]

    def _add_component(self, layout: Layout, made: ComponentStorage) -> None:
        if isinstance(storage := self.components.setdefault(layout, made), SparseSet):
            self.sparse[layout] = storage
            listed = [each.native for each in self.sparse.values()]
            self.playback.native.link(sparse=pointers_to(listed), sparse_count=len(listed))
            self.playback.forget_transitions()

    def relation(self, layout: Layout) -> RelationStorage:
        if layout not in self.relations:
            warn_if_mixed(layout, self.relations)
            self._relation_list.change = change_links.address
            self.relations[layout] = RelationStorage(layout, len(self.entities.slots))
        if not (relation := self.relations[layout]).native.serial:
            relation.native.serial = self._next_serial()
            listed = [each.native for each in sorted(self.relations.values(), key=_SERIAL)]
            self._relation_list.link(items=pointers_to(listed), count=len(listed))
        return relation

    def made_relations(self) -> dict[Layout, RelationStorage]:
        return {each.layout: each for each in sorted(filter(_SERIAL, self.relations.values()), key=_SERIAL)}

    def _next_serial(self) -> int:
        self.state.last_serial += 1
        self.state.order += self.reorders
        return self.state.last_serial

    def expect_reordering(self) -> None:
        """Call this before retiring anything."""
        self.tables_epoch += not self.reorders
        self.reorders = True
        self.state.order += 1

    def resource(self, layout: Layout) -> ResourceStorage:
        if layout not in self.resources:
            warn_if_mixed(layout, self.resources)
            despite_ctrl_c(self._add_resource, layout, ResourceStorage(layout))
        return self.resources[layout]

    def _add_resource(self, layout: Layout, made: ResourceStorage) -> None:
        storage = self.resources.setdefault(layout, made)
        if isinstance(layout, StateLayout):
            self.states.add(layout, storage.columns)

    @property
    def frame(self) -> int:
        """`Time.frame`, read without making the resource."""
        clock = self.resources.get(TIME)
        return clock.columns[TIME.fields["frame"].column].item(0) if clock else 0

    def system_state(self, system: str) -> SystemState:
        if system not in self.system_states:
            self.system_states[system] = SystemState(seen=-1, key=stream_key(self.seed, system))
        return self.system_states[system]

    def group_state(self, group: str) -> GroupState:
        return self.group_states.setdefault(group, GroupState())

    def set_seed(self, seed: int) -> None:
        if seed != self.seed:
            self.seed = seed
            for system, state in self.system_states.items():
                state.key = stream_key(seed, system)

    def track_changes(self, layout: Layout) -> None:
        """Start keeping a version per chunk for this component."""
        storage = self.component(layout)
        if not storage.version_column:
            columns = len(self.tracked) + 2  # the first is `records.ARRIVALS`
            for table in self.listed:
                table.set_version_columns(columns, table.capacity)
            self.tracked.append(layout)
            storage.version_column = storage.native.version_column = columns - 1
            self.state.version_columns = columns
            self.tables_epoch += 1
            self.playback.forget_transitions()

    def event_queue(self, key: ChannelKey, reader: str) -> EventQueue:
        """A new queue starts with the last frame's events; for `Added`, with all that have the component."""
        (word, layout), channel = key, self.events.channel(key)
        if (queue := channel.known.get(reader)) is not None and queue.native.subscribed:
            return queue
        if word == "Receive":
            return channel.subscribe(reader, channel.recent.items(np.uint8)[channel.native.began :].tobytes())
        self.component(layout).native.link(**{word.lower(): channel.native})
        self.playback.forget_transitions()
        ids = all_ids(self.tables_with(layout) if word == "Added" else ())
        living = ids[self.entities.are_alive(ids)] if layout.cleanup else ids
        return channel.subscribe(reader, living.tobytes())

    def table(self, layouts: Collection[Layout], values: Mapping[Layout, bytes], dead: bool = False) -> Table:
        key = (frozenset(layouts), frozenset(values.items()), dead)
        table = self.by_key.get(key) or self.add_retired_table(layouts, values, dead)
        if not table.native.serial:
            table.native.serial = self._next_serial()
            self._unexamined += [table] * bool(values)
        return table

    def add_retired_table(
        self, layouts: Collection[Layout], values: Mapping[Layout, bytes], dead: bool
    ) -> Table:
        table = Table(sorted(layouts, key=lambda c: (c.name, c.key)), values, dead, self.chunk_bytes)
        table.native.serial = 0
        table.set_version_columns(self.state.version_columns, 0)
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
        self.by_key[table.key] = table
        self.listed.append(table)
        self.tables_epoch += 1
        return table

    def in_order(self, tables: list[Table]) -> list[Table]:
        """Those that are not retired, in the order they were made."""
        return sorted(filter(_SERIAL, tables), key=_SERIAL) if self.reorders else tables.copy()

    @property
    def tables(self) -> list[Table]:
        return self.in_order(self.listed)

    def retire_empty_shared_tables(self) -> None:
        """Free each shared value that has lost its last user."""
        vacated = [self.numbered[number] for number in self.playback.vacated.items(np.int64).tolist()]
        emptied = {table for table in (*vacated, *self._unexamined) if not table.native.count}
        self.playback.vacated.size, self._unexamined = 0, []
        for table in emptied:
            self.expect_reordering()
            table.native.serial = table.versions[:] = 0
            if table.capacity > _KEPT_ROWS:
                table.versions = table.versions[:0]
                table.resize(0)
                self.resized.append(table)
                self.tables_epoch += 1
        self.compact_if_due()

    @property
    def is_compaction_due(self) -> bool:
        return len(self.listed) + len(self.resized) // _RESIZES_A_TABLE > self._compact_at + self.spare_tables

    def compact_if_due(self) -> None:
        if not self.is_compaction_due:
            return
        dropped = [table for table in self.listed if table.values and not table.native.serial]
        if 2 * len(dropped) > len(self.listed) or len(self.resized) > _RESIZES_A_TABLE * len(self.listed):
            self._drop(dropped)
        self._compact_at = len(self.listed) * 3 // 2 + len(self.resized) // _RESIZES_A_TABLE

    def _drop(self, tables: list[Table]) -> None:
        self.playback.forget_transitions()
        for table in tables:
            del self.by_key[table.key]
            table.is_dropped, self.numbered[table.number] = True, None
            self._free_numbers.append(table.number)
        for component in {self.components[layout] for table in tables for layout in table.layouts}:
            component.tables = [table for table in component.tables if not table.is_dropped]
        self._unexamined = [table for table in self._unexamined if not table.is_dropped]
        self.listed, self.resized = list(self.by_key.values()), []
        self.compactions += 1
        self.tables_epoch += 1

    def reserve_rows(self, table: Table, extra: int) -> None:
        if len(table) + extra > table.capacity:
            table.resize(grown(table.capacity, len(table) + extra))
            self.resized.append(table)
            self.tables_epoch += 1
            self.epoch += 1

    def reserve_slots(self, extra: int) -> None:
        self.fit_slots(self.entities.check_room(extra))

    def fit_slots(self, needed: int) -> None:
        if needed > len(self.entities.slots):
            capacity = min(grown(len(self.entities.slots), needed), limits.ENTITIES)
            indexed: list[SparseSet | RelationStorage] = [*self.sparse.values(), *self.relations.values()]
            for storage in indexed:  # first, so that running out of memory leaves none of them too short
                storage.fit_slots(capacity)
            self.entities.resize(capacity)

    def place(self, entity: int) -> tuple[Table, int] | None:
        """The table and row of an entity that is alive or awaits cleanup."""
        start, words = 3 * (entity & INDEX_MASK), self.entities.words
        if entity > INDEX_MASK and start < len(words) and abs(words[start]) == entity >> INDEX_BITS:
            number = words[start + TABLE]
            if number != NOWHERE:
                return self.numbered[number], words[start + ROW]
        return None

    def locate(
        self, layout: Layout, entity: int, table: Table, row: int
    ) -> tuple[list[np.ndarray], int] | None:
        """The columns and row of a placed entity's component."""
        if not layout.sparse:
            columns = table.columns.get(layout)
            return None if columns is None else (columns, row)
        storage = self.sparse.get(layout)
        position = storage.positions.item(entity & INDEX_MASK) if storage else 0
        return (storage.dense.columns[layout], position - 1) if storage and position else None

    def tables_with(self, layout: Layout) -> list[Table]:
        return self.in_order(self.components[layout].tables) if layout in self.components else []

    def by_table(self, ids: np.ndarray) -> Iterator[tuple[Table, np.ndarray, np.ndarray]]:
        """Placed entities as (table, their places in `ids`, their rows), in order of first appearance."""
        slots = self.entities.slots.take(ids & INDEX_MASK, axis=0)
        numbers, rows = slots[:, TABLE], slots[:, ROW]
        order = np.argsort(numbers, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(ids) else []
        for places in sorted(groups, key=lambda places: places[0]):
            yield self.numbered[numbers[places[0]]], places, rows[places]

    def add_object(self, value: Any) -> int:
        self.last_key += 1
        self.objects[self.last_key] = value
        return self.last_key

    def object_keys(self) -> list[int]:
        """The keys that entities hold."""
        held = [(c, table) for c in self.components if c.is_object for table in self.tables_with(c)]
        return [key for layout, table in held for key in table.columns[layout][0][: len(table)].tolist()]

    def drop_unclaimed_objects(self) -> None:
        """Let go of the objects of commands that were never applied."""
        self.let_go([self.objects.pop(key) for key in self.objects.keys() - self.object_keys()])

    def let_go(self, objects: list[Any]) -> None:
        """Empty a list that may hold the last references to objects, whose finalizers may use the world."""
        if objects:
            self.turn.lend(objects.clear)


def _free_buffers(
    tables: dict[TableKey, Table], sparse: dict[Layout, SparseSet], resources: dict[Layout, ResourceStorage]
) -> None:
    others = [*(each.dense for each in sparse.values()), *(each.table for each in resources.values())]
    for table in (*tables.values(), *others):
        for layout in table.layouts:
            for field in layout.buffers:
                buffers.release(table.columns[layout][field.column][: len(table)])
