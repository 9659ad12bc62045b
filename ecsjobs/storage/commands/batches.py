"""Applies consecutive commands of one shape as a batch, column by column, as if one at a time.

Each function takes commands of its transition's shape from `cursor`, stops at the first that needs anything
more, and returns where it stopped. `transitions.plan_transition` says which transitions have one.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import Many, address, at, words_at
from ecsjobs.native.system import prefetch
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands.attachments import is_attached, may_have_attached
from ecsjobs.storage.commands.records import BATCH_BLOCK, PlaybackRecord, Transition, lookup
from ecsjobs.storage.commands.shapes import DESPAWN, FIRST_OF_CALL, HEADER, SPAWN, ShapeHeader
from ecsjobs.storage.records import (
    AHEAD,
    Column,
    TableRecord,
    copy_item,
    free_slot,
    live_slot,
    new_entity,
    prefetch_slot,
    put_in_row,
)

_PREFETCHED_BYTES = 768


@inline
def prefetch_ahead(playback: PlaybackRecord, ahead: int, cursor: int) -> int:
    """Prefetch the slots of the commands after `cursor`, from `ahead` on. Returns how far it has come."""
    ahead = max(ahead, cursor)
    while ahead < min(cursor + _PREFETCHED_BYTES, playback.end - HEADER):
        shape = at(ShapeHeader, words_at(ahead)[0] & ~FIRST_OF_CALL)
        if shape.operation != SPAWN:
            prefetch_slot(playback.state.slots, words_at(ahead)[1])
        ahead += shape.size + (words_at(ahead + HEADER)[0] if shape.has_tail else 0)
    return ahead


@inline
def _block_end(playback: PlaybackRecord, transition: Transition, cursor: int, most: int) -> int:
    return min(playback.end, cursor + at(ShapeHeader, transition.shape).size * min(most, BATCH_BLOCK))


@inline
def _entity(transition: Transition, cursor: int) -> int:
    """The entity of the command at `cursor`, or 0 if it ends the batch."""
    # Only the first command of a body's call is sure to hold no provisional ids.
    later_too = 0 if at(ShapeHeader, transition.shape).entity_fields else FIRST_OF_CALL
    word, entity = words_at(cursor)[0], words_at(cursor)[1]
    return entity if word | later_too == transition.shape | FIRST_OF_CALL and entity > INDEX_MASK else 0


@inline
def _entity_ahead(cursor: int, size: int, end: int) -> int:
    """A guess at a later command's entity, good enough to prefetch by."""
    prefetch(cursor + 3 * AHEAD * size)
    return words_at(min(cursor + AHEAD * size, end - HEADER))[1]


@inline
def _prefetch_position(positions: Many[int], entity: int) -> None:
    prefetch(address(positions) + 4 * (entity & INDEX_MASK))


@inline
def _count_played(playback: PlaybackRecord, begin: int, count: int, size: int) -> None:
    playback.played += count
    for number in range(count if playback.spawned.size else 0):
        if words_at(begin + number * size)[0] & FIRST_OF_CALL:
            playback.spawned.size = 0


@inline
def _leave_sized(data: int, size: int, rows: Many[int], count: int, last: int, onward: int) -> None:
    for number in range(count):
        item = data + rows[number] * size
        if onward:
            copy_item(onward + number * size, item, size)
        copy_item(item, data + (last - number) * size, size)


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
def move_rows(playback: PlaybackRecord, transition: Transition, cursor: int) -> int:
    """Add, remove or despawn, for entities of one table."""
    state, rows = playback.state, playback.batch_rows
    source, target, slots = transition.source, transition.target, state.slots
    size, slot_count, number = at(ShapeHeader, transition.shape).size, state.slot_count, source.number
    count = BATCH_BLOCK
    asks = not target and may_have_attached(playback, source)
    while count == BATCH_BLOCK:
        first, last, begin, count = target.count if target else 0, source.count - 1, cursor, 0
        end = _block_end(playback, transition, cursor, target.capacity - first if target else BATCH_BLOCK)
        while cursor < end:
            entity = _entity(transition, cursor)
            later = _entity_ahead(cursor, size, playback.end)
            prefetch_slot(slots, later)
            slot = live_slot(slots, slot_count, entity)
            if not slot or slot.table != number or (asks and is_attached(playback, entity, later)):
                break
            prefetch_slot(slots, source.ids[max(last - count - AHEAD, 0)])
            rows[count], moved = slot.row, source.ids[last - count]
            if moved != entity:
                put_in_row(state, source, slot.row, moved)
            if target:
                put_in_row(state, target, first + count, entity)
            else:
                slot.generation = -slot.generation
                state.alive -= 1
                free_slot(state, slot, entity)
            cursor, count = cursor + size, count + 1
        source.count -= count
        for column in range(source.column_count):
            onward = at(Column, transition.onward[column])
            start = onward.data + first * onward.size if onward else 0
            _leave(source.columns[column], rows, count, last, start)
        if target:
            target.count += count
            for row in range(count):
                rows[row] = first + row
            for column in range(transition.write_count):
                write = transition.writes[column]
                _fill(write.target, rows, count, begin + HEADER + write.offset, size)
        _count_played(playback, begin, count, size)
    return cursor


@inline
def _place_sized(data: int, size: int, rows: Many[int], sources: Many[int], count: int, offset: int) -> None:
    for number in range(count):
        source = sources[number]
        copy_item(data + rows[number] * size, source + offset if source > 0 else data + ~source * size, size)


@inline
def _plain_despawn(playback: PlaybackRecord, table: TableRecord, shape: int) -> bool:
    if at(ShapeHeader, shape).operation != DESPAWN:
        return False
    transition = at(Transition, lookup(playback, address(table), shape))
    return bool(transition) and transition.only_moves_bytes != 0


@entry
def spawn_and_despawn(playback: PlaybackRecord, transition: Transition, cursor: int) -> int:
    """Spawns into one table, in any mix with despawns from it."""
    state, table, rows, spawned = playback.state, transition.target, playback.batch_rows, playback.spawned
    # For each of `rows`: the address of a payload, or ~(the row that moves there).
    sources = words_at(address(rows) + 8 * BATCH_BLOCK)
    shape, despawn_shape, ahead, count = at(ShapeHeader, transition.shape), 0, 0, BATCH_BLOCK
    asks = False
    while count == BATCH_BLOCK and reserve(spawned, 8 * BATCH_BLOCK):
        count, held, ids = 0, table.count, table.ids
        while cursor < playback.end and count < BATCH_BLOCK:
            word, entity = words_at(cursor)[0], words_at(cursor)[1]
            if word & ~FIRST_OF_CALL == transition.shape:
                no_slot = state.free_count == 0 and state.slot_count == state.slot_capacity
                if held == table.capacity or no_slot or (shape.entity_fields and not word & FIRST_OF_CALL):
                    break
                if word & FIRST_OF_CALL or spawned.size == 0:
                    spawned.size, playback.first_provisional = 0, entity
                row, held, moved = held, held + 1, new_entity(state)
                push(spawned, moved)
                sources[count] = cursor + HEADER
                cursor += shape.size
            else:
                if word != despawn_shape and not _plain_despawn(playback, table, word & ~FIRST_OF_CALL):
                    break
                asks = asks if despawn_shape else may_have_attached(playback, table)
                slot, despawn_shape = live_slot(state.slots, state.slot_count, max(entity, 0)), word
                if not slot or slot.table != table.number:
                    break
                if asks and is_attached(playback, entity, entity):
                    break
                ahead = prefetch_ahead(playback, ahead, cursor)
                if word & FIRST_OF_CALL:
                    spawned.size = 0
                row, held = slot.row, held - 1
                moved, sources[count], slot.generation = ids[held], ~held, -slot.generation
                state.alive -= 1
                free_slot(state, slot, entity)
                cursor += HEADER
            if row < held:
                put_in_row(state, table, row, moved)
            rows[count], count = row, count + 1
        table.count = held
        playback.played += count
        for number in range(transition.write_count):
            column, offset = transition.writes[number].target, transition.writes[number].offset
            if column.size == 4:
                _place_sized(column.data, 4, rows, sources, count, offset)
            else:
                _place_sized(column.data, column.size, rows, sources, count, offset)
    return cursor


@entry
def put_sparse(playback: PlaybackRecord, transition: Transition, cursor: int) -> int:
    """Add one sparse component that is only bytes, for entities of any table."""
    effect, rows, size = transition.effects[0], playback.batch_rows, at(ShapeHeader, transition.shape).size
    slots, slot_count = playback.state.slots, playback.state.slot_count
    dense, positions = effect.component.dense, effect.component.positions
    ids, count = dense.ids, BATCH_BLOCK
    while count == BATCH_BLOCK:
        held, begin, count = dense.count, cursor, 0
        end = _block_end(playback, transition, cursor, dense.capacity - held)
        while cursor < end:
            entity = _entity(transition, cursor)
            later = _entity_ahead(cursor, size, playback.end)
            prefetch_slot(slots, later)
            _prefetch_position(positions, later)
            if not live_slot(slots, slot_count, entity):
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
        _count_played(playback, begin, count, size)
    return cursor


@entry
def drop_sparse(playback: PlaybackRecord, transition: Transition, cursor: int) -> int:
    """Remove one sparse component that is only bytes, for entities of any table."""
    component, rows = transition.effects[0].component, playback.batch_rows
    slot_count = playback.state.slot_count
    dense, positions, size = component.dense, component.positions, at(ShapeHeader, transition.shape).size
    ids, count = dense.ids, BATCH_BLOCK
    while count == BATCH_BLOCK:
        last, begin, count = dense.count - 1, cursor, 0
        end = _block_end(playback, transition, cursor, BATCH_BLOCK)
        while cursor < end:
            entity = _entity(transition, cursor)
            _prefetch_position(positions, _entity_ahead(cursor, size, playback.end))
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
        _count_played(playback, begin, count, size)
    return cursor
