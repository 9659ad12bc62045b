"""Plays a batch of like commands a column at a time, with the result of playing them one at a time.

Each function takes the commands like its move's from `cursor`, stops at the first that needs anything more,
and returns where it stopped. `transitions.plan_transition` says which moves have one.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import Many, address, at, words_at
from ecsjobs.native.system import prefetch
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.storage.commands.shapes import DESPAWN, FIRST_OF_CALL, HEADER, SPAWN, ShapeHeader
from ecsjobs.storage.records import (
    AHEAD,
    ARRIVALS,
    BATCH_BLOCK,
    Column,
    Slot,
    State,
    TableRecord,
    Transition,
    free_slot,
    lookup,
    new_entity,
    prefetch_slot,
    stamp,
)
from ecsjobs.storage.row_steps import copy_item

_SCOUTED_BYTES = 768


@inline
def scout_ahead(state: State, scout: int, cursor: int) -> int:
    """Walk ahead of the cursor, asking for the slots that it will need."""
    scout = max(scout, cursor)
    while scout < min(cursor + _SCOUTED_BYTES, state.end - HEADER):
        shape = at(ShapeHeader, words_at(scout)[0] & ~FIRST_OF_CALL)
        if shape.operation != SPAWN:
            prefetch_slot(state.slots, words_at(scout)[1])
        scout += shape.size + (words_at(scout + HEADER)[0] if shape.has_tail else 0)
    return scout


@inline
def _block_end(state: State, transition: Transition, cursor: int, most: int) -> int:
    return min(state.end, cursor + at(ShapeHeader, transition.shape).size * min(most, BATCH_BLOCK))


@inline
def _subject(transition: Transition, cursor: int) -> int:
    """The entity of the command at `cursor`, or 0 if it ends the batch."""
    # A body call's later commands may carry provisional ids.
    later_too = 0 if at(ShapeHeader, transition.shape).entity_fields else FIRST_OF_CALL
    word, entity = words_at(cursor)[0], words_at(cursor)[1]
    return entity if word | later_too == transition.shape | FIRST_OF_CALL and entity > INDEX_MASK else 0


@inline
def _subject_ahead(cursor: int, size: int, end: int) -> int:
    """A guess at a later command's entity, good enough to prefetch by."""
    prefetch(cursor + 3 * AHEAD * size)
    return words_at(min(cursor + AHEAD * size, end - HEADER))[1]


@inline
def _live_slot(slots: Many[Slot], slot_count: int, entity: int) -> Slot:
    index = entity & INDEX_MASK
    if entity and index < slot_count and slots[index].generation == entity >> INDEX_BITS:
        return slots[index]
    return at(Slot, 0)


@inline
def _prefetch_position(positions: Many[int], entity: int) -> None:
    prefetch(address(positions) + 4 * (entity & INDEX_MASK))


@inline
def _count_played(state: State, begin: int, count: int, size: int) -> None:
    state.played += count
    for number in range(count if state.spawned.size else 0):
        if words_at(begin + number * size)[0] & FIRST_OF_CALL:
            state.spawned.size = 0


@inline
def _leave_sized(data: int, size: int, rows: Many[int], count: int, last: int, onward: int) -> None:
    for number in range(count):
        place = data + rows[number] * size
        if onward:
            copy_item(onward + number * size, place, size)
        copy_item(place, data + (last - number) * size, size)


@inline
def _leave(column: Column, rows: Many[int], count: int, last: int, onward: int) -> None:
    """Each row in turn is copied to `onward`, if given, and then takes the value of the last."""
    if column.size == 4:  # a loop of its own for the usual size
        _leave_sized(column.data, 4, rows, count, last, onward)
    else:
        _leave_sized(column.data, column.size, rows, count, last, onward)


@inline
def _fill(column: Column, rows: Many[int], count: int, value: int, apart: int) -> None:
    data, size = column.data, column.size
    for number in range(count):
        copy_item(data + rows[number] * size, value + number * apart, size)


@entry
def move_rows(state: State, transition: Transition, cursor: int) -> int:
    """Add, remove or despawn, for entities of one table."""
    source, target, rows, slots = transition.source, transition.target, state.batch_rows, state.slots
    size, slot_count, number = at(ShapeHeader, transition.shape).size, state.slot_count, source.number
    count = BATCH_BLOCK
    while count == BATCH_BLOCK and (target or state.relation_count == 0):
        first, last, begin, count = target.count if target else 0, source.count - 1, cursor, 0
        end = _block_end(state, transition, cursor, target.capacity - first if target else BATCH_BLOCK)
        while cursor < end:
            entity = _subject(transition, cursor)
            prefetch_slot(slots, _subject_ahead(cursor, size, state.end))
            slot = _live_slot(slots, slot_count, entity)
            if not slot or slot.table != number:
                break
            prefetch_slot(slots, source.ids[max(last - count - AHEAD, 0)])
            row, moved = slot.row, source.ids[last - count]
            rows[count], source.ids[row], slots[moved & INDEX_MASK].row = row, moved, row
            if source.versions and moved != entity:
                stamp(state, source, row, ARRIVALS, state.version)
            if target:
                target.ids[first + count], slot.table, slot.row = entity, target.number, first + count
                if target.versions:
                    stamp(state, target, first + count, ARRIVALS, state.version)
            else:
                slot.generation = -slot.generation
                state.alive -= 1
                free_slot(state, slot, entity)
            cursor, count = cursor + size, count + 1
        source.count -= count
        for column in range(source.column_count):
            onward = at(Column, transition.onward[column])
            place = onward.data + first * onward.size if onward else 0
            _leave(source.columns[column], rows, count, last, place)
        if target:
            target.count += count
            for place in range(count):
                rows[place] = first + place
            for fill in range(transition.fill_count):
                _fill(
                    transition.fills[fill].target,
                    rows,
                    count,
                    begin + HEADER + transition.fills[fill].offset,
                    size,
                )
        _count_played(state, begin, count, size)
    return cursor


@inline
def _place_sized(data: int, size: int, rows: Many[int], sources: Many[int], count: int, offset: int) -> None:
    for number in range(count):
        source = sources[number]
        copy_item(data + rows[number] * size, source + offset if source > 0 else data + ~source * size, size)


@inline
def _plain_despawn(state: State, table: TableRecord, shape: int) -> bool:
    if at(ShapeHeader, shape).operation != DESPAWN or state.relation_count:
        return False
    transition = at(Transition, lookup(state, address(table), shape))
    return bool(transition) and bool(transition.onward)


@entry
def come_and_go(state: State, transition: Transition, cursor: int) -> int:
    """Spawns into one table, in any mix with despawns from it."""
    table, slots, rows, spawned = transition.target, state.slots, state.batch_rows, state.spawned
    # For each of `rows`: the address of a payload, or ~(the row that moves there).
    sources = words_at(address(rows) + 8 * BATCH_BLOCK)
    shape, despawn_shape, scout, count = at(ShapeHeader, transition.shape), 0, 0, BATCH_BLOCK
    while count == BATCH_BLOCK and reserve(spawned, 8 * BATCH_BLOCK):
        count, held, ids = 0, table.count, table.ids
        while cursor < state.end and count < BATCH_BLOCK:
            word, entity = words_at(cursor)[0], words_at(cursor)[1]
            if word & ~FIRST_OF_CALL == transition.shape:
                no_slot = state.free_count == 0 and state.slot_count == state.slot_capacity
                if held == table.capacity or no_slot or (shape.entity_fields and not word & FIRST_OF_CALL):
                    break
                if word & FIRST_OF_CALL or spawned.size == 0:
                    spawned.size, state.first_provisional = 0, entity
                row, held, moved = held, held + 1, new_entity(state)
                push(spawned, moved)
                slots[moved & INDEX_MASK].table, sources[count] = table.number, cursor + HEADER
                cursor += shape.size
            else:
                if word != despawn_shape and not _plain_despawn(state, table, word & ~FIRST_OF_CALL):
                    break
                slot, despawn_shape = _live_slot(slots, state.slot_count, max(entity, 0)), word
                if not slot or slot.table != table.number:
                    break
                scout = scout_ahead(state, scout, cursor)
                if word & FIRST_OF_CALL:
                    spawned.size = 0
                row, held = slot.row, held - 1
                moved, sources[count], slot.generation = ids[held], ~held, -slot.generation
                state.alive -= 1
                free_slot(state, slot, entity)
                cursor += HEADER
            rows[count], ids[row], slots[moved & INDEX_MASK].row = row, moved, row
            if table.versions and row < held:
                stamp(state, table, row, ARRIVALS, state.version)
            count += 1
        table.count = held
        state.played += count
        for number in range(transition.fill_count):
            column, offset = transition.fills[number].target, transition.fills[number].offset
            if column.size == 4:
                _place_sized(column.data, 4, rows, sources, count, offset)
            else:
                _place_sized(column.data, column.size, rows, sources, count, offset)
    return cursor


@entry
def put_sparse(state: State, transition: Transition, cursor: int) -> int:
    """Add one sparse component that is only bytes, for entities of any table."""
    effect, rows, slots, slot_count = transition.effects[0], state.batch_rows, state.slots, state.slot_count
    dense, positions, size = (
        effect.component.dense,
        effect.component.positions,
        at(ShapeHeader, transition.shape).size,
    )
    ids, count = dense.ids, BATCH_BLOCK
    while count == BATCH_BLOCK:
        held, begin, count = dense.count, cursor, 0
        end = _block_end(state, transition, cursor, dense.capacity - held)
        while cursor < end:
            entity = _subject(transition, cursor)
            later = _subject_ahead(cursor, size, state.end)
            prefetch_slot(slots, later)
            _prefetch_position(positions, later)
            if not _live_slot(slots, slot_count, entity):
                break
            position = positions[entity & INDEX_MASK]
            if position == 0:
                ids[held] = entity
                position = positions[entity & INDEX_MASK] = held = held + 1
            rows[count] = position - 1
            cursor, count = cursor + size, count + 1
        dense.count, value = held, begin + HEADER + effect.offset
        for column in range(dense.column_count):
            _fill(dense.columns[column], rows, count, value, size)
            value += dense.columns[column].size
        _count_played(state, begin, count, size)
    return cursor


@entry
def drop_sparse(state: State, transition: Transition, cursor: int) -> int:
    """Remove one sparse component that is only bytes, for entities of any table."""
    component, rows, slot_count = transition.effects[0].component, state.batch_rows, state.slot_count
    dense, positions, size = component.dense, component.positions, at(ShapeHeader, transition.shape).size
    ids, count = dense.ids, BATCH_BLOCK
    while count == BATCH_BLOCK:
        last, begin, count = dense.count - 1, cursor, 0
        end = _block_end(state, transition, cursor, BATCH_BLOCK)
        while cursor < end:
            entity = _subject(transition, cursor)
            _prefetch_position(positions, _subject_ahead(cursor, size, state.end))
            # Only the living hold this component, so finding the id here spares a look at its slot.
            position = positions[entity & INDEX_MASK] if entity & INDEX_MASK < slot_count else 0
            if position == 0 or ids[position - 1] != entity:
                break
            _prefetch_position(positions, ids[max(last - count - AHEAD, 0)])
            moved = ids[last - count]
            rows[count], ids[position - 1], positions[moved & INDEX_MASK] = position - 1, moved, position
            positions[entity & INDEX_MASK] = 0
            cursor, count = cursor + size, count + 1
        dense.count -= count
        for column in range(dense.column_count):
            _leave(dense.columns[column], rows, count, last, 0)
        _count_played(state, begin, count, size)
    return cursor
