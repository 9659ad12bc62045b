"""Entities, tables and components as compiled code sees them. Python owns the memory; see `store`."""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.structs import Int32, Many, Struct, address, at, bytes_at, int32s_at, words_at
from ecsjobs.native.system import copy_bytes, prefetch
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.limits import GENERATIONS
from ecsjobs.storage.events.queues import ChannelRecord

NOWHERE = -1
AHEAD = 24  # how many entities ahead a loop prefetches
ARRIVALS = 0  # the version column that records entities arriving in a chunk

# What a column holds, where that is more than bytes.
PLAIN, BUFFER, OBJECT, ENTITIES = range(4)


class Slot(Struct):
    """An entity's place. A dead entity's generation is negated; it keeps a table while it awaits cleanup."""

    generation: Int32
    table: Int32
    row: Int32


class Column(Struct):
    data: int
    size: int  # bytes a row; 0 for a shared value, which every row reads


class TableRecord(Struct):
    """An archetype's table, or the dense half of a sparse set."""

    serial: int  # 0 while it is retired. It comes first, as `order.sort_by_serial` needs
    count: int
    capacity: int
    ids: Many[int]
    columns: Many[Column]
    column_count: int
    chunk_shift: int
    versions: Many[int]  # [chunk * version_columns + column], or null while no changes are tracked
    number: int
    dead: int  # its entities are despawned, and hold only cleanup components
    sparse_only: int  # dead, with no columns: its entities stay only for their sparse cleanup components
    shared: int


class Component(Struct):
    positions: Many[Int32]  # sparse only: by entity index, the dense row plus one
    dense: TableRecord
    value_columns: int
    kinds: Many[int]  # see `components._column_kinds`; null if all are PLAIN
    switched: int  # its last column is the on/off byte
    shared: int
    cleanup: int
    version_column: int  # 0 if no system asks whether it changed
    added: ChannelRecord
    removed: ChannelRecord


class State(Struct):
    """The entity index and the tables. Playback, relations and events have structs of their own."""

    slots: Many[Slot]
    slot_count: int
    slot_capacity: int
    free: Many[Int32]
    free_count: int
    alive: int
    tables: Many[int]
    epoch: int  # advances with every structural change
    version: int  # stamped on what commands and Python write
    base: int  # a running system stamps `base` plus its position
    version_columns: int
    last_serial: int
    order: int  # advances when something is retired, or made again; see `order`


@inline
def table_of(state: State, slot: Slot) -> TableRecord:
    return at(TableRecord, state.tables[slot.table])


@inline
def entities_in(component: Component, column: int) -> int:
    """How many ids lie in one row of a column. The component has `kinds`."""
    return component.kinds[2 * component.value_columns + column] if component.kinds[column] == ENTITIES else 0


@inline
def is_alive(state: State, entity: int) -> bool:
    index = entity & INDEX_MASK
    return (
        entity > INDEX_MASK
        and index < state.slot_count
        and state.slots[index].generation == entity >> INDEX_BITS
    )


@inline
def live_slot(slots: Many[Slot], slot_count: int, entity: int) -> Slot:
    """The slot of an entity that is alive, else null. `entity` is not negative."""
    index = entity & INDEX_MASK
    if entity and index < slot_count and slots[index].generation == entity >> INDEX_BITS:
        return slots[index]
    return at(Slot, 0)


@inline
def find(state: State, entity: int) -> Slot:
    """The slot of an entity that is alive or awaits cleanup, else null."""
    index = entity & INDEX_MASK
    if entity > INDEX_MASK and index < state.slot_count:
        slot = state.slots[index]
        if abs(slot.generation) == entity >> INDEX_BITS and slot.table != NOWHERE:
            return slot
    return at(Slot, 0)


@inline
def new_entity(state: State) -> int:
    if state.free_count:
        state.free_count -= 1
        index = state.free[state.free_count]
    else:
        index = state.slot_count
        state.slot_count += 1
    slot = state.slots[index]
    slot.generation = 1 - slot.generation
    state.alive += 1
    return slot.generation << INDEX_BITS | index


@inline
def free_slot(state: State, slot: Slot, entity: int) -> None:
    slot.table = NOWHERE
    if slot.generation != -GENERATIONS:  # a spent slot is retired, so that no id comes back
        state.free[state.free_count] = entity & INDEX_MASK
        state.free_count += 1


@inline
def prefetch_slot(slots: Many[Slot], entity: int) -> None:
    """Slots are met in no order, and waiting for each in turn would be most of playback's time."""
    prefetch(address(slots[entity & INDEX_MASK]))


@inline
def stamp(state: State, table: TableRecord, row: int, column: int, version: int) -> None:
    table.versions[(row >> table.chunk_shift) * state.version_columns + column] = version


@inline
def put_in_row(state: State, table: TableRecord, row: int, entity: int) -> None:
    """Give an entity a row, whose columns the caller fills."""
    slot = state.slots[entity & INDEX_MASK]
    table.ids[row], slot.table, slot.row = entity, table.number, row
    if table.versions:
        stamp(state, table, row, ARRIVALS, state.version)


@inline
def copy_item(target: int, source: int, size: int) -> None:
    if size == 4:
        int32s_at(target)[0] = int32s_at(source)[0]
    elif size == 8:
        words_at(target)[0] = words_at(source)[0]
    elif size == 1:
        bytes_at(target)[0] = bytes_at(source)[0]
    else:
        copy_bytes(target, source, size)


@inline
def close_gap(table: TableRecord, row: int) -> int:
    """Drop a row by moving the last one into it. Returns the entity that moved, or 0."""
    last = table.count - 1
    table.count = last
    if row == last:
        return 0
    columns = table.columns
    for number in range(table.column_count):
        data, size = columns[number].data, columns[number].size
        copy_item(data + row * size, data + last * size, size)
    moved = table.ids[last]
    table.ids[row] = moved
    return moved
