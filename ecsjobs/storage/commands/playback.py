"""Applies commands, in order.

These changes go round it: a `spawn_batch` of plain columns, `world.clone`, `parallel`, and a graph's links.

A command first checks all that it needs. If something is missing it changes nothing and returns a status;
Python provides the thing (see `providing`) and plays on from the same command.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import address, at, size_of, words_at
from ecsjobs.native.system import call, rarely
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands import statuses
from ecsjobs.storage.commands.attachments import holds_sparse
from ecsjobs.storage.commands.batches import prefetch_ahead
from ecsjobs.storage.commands.records import NO_TABLE, PlaybackRecord, Transition, lookup
from ecsjobs.storage.commands.shapes import (
    CLONE,
    DESPAWN,
    FIRST_OF_CALL,
    HEADER,
    RELATE,
    SET_STATE,
    SPAWN,
    ShapeHeader,
)
from ecsjobs.storage.commands.side_effects import ARRIVE, CHECK, LEAVE
from ecsjobs.storage.commands.statuses import DEAD, OK
from ecsjobs.storage.order import next_serial
from ecsjobs.storage.records import (
    TableRecord,
    close_gap,
    copy_item,
    find,
    free_slot,
    new_entity,
    put_in_row,
    table_of,
)


@inline
def _resolved(playback: PlaybackRecord, entity: int) -> int:
    """The real id for a provisional one. Those of one call of a body count up, in step with `spawned`."""
    if entity < 0 and 0 <= entity - playback.first_provisional < playback.spawned.size >> 3:
        return words_at(playback.spawned.data)[entity - playback.first_provisional]
    return entity


@native
def _resolve_payload(playback: PlaybackRecord, shape: ShapeHeader, payload: int) -> None:
    offsets = words_at(address(shape) + size_of(ShapeHeader))
    for number in range(shape.entity_fields + shape.entity_buffers):
        items, count = words_at(payload + offsets[number]), 1
        if number >= shape.entity_fields:
            items, count = words_at(payload + (items[0] >> 32)), items[0] & INDEX_MASK
        for item in range(count):
            items[item] = _resolved(playback, items[item])


@inline
def _find_transition(
    playback: PlaybackRecord, source: TableRecord, shape: ShapeHeader, payload: int
) -> Transition:
    found = lookup(playback, address(source) if source else NO_TABLE, address(shape))
    offsets = words_at(address(shape) + size_of(ShapeHeader))
    first = shape.entity_fields + shape.entity_buffers
    for number in range(first, first + shape.shared_words):
        if found < 0:
            found = lookup(playback, found, words_at(payload + offsets[number])[0])
    return at(Transition, found)


@inline
def _vacate(playback: PlaybackRecord, table: TableRecord, row: int) -> None:
    moved = close_gap(table, row)
    if moved:
        put_in_row(playback.state, table, row, moved)
    elif table.shared and table.count == 0 and reserve(playback.vacated, 8):  # with no memory, it stays
        push(playback.vacated, table.number)
        playback.deferred |= statuses.RETIRE_TABLES


@inline
def _check(playback: PlaybackRecord, transition: Transition, entity: int, payload: int) -> int:
    source, operation = transition.source, at(ShapeHeader, transition.shape).operation
    target, creates = transition.target, operation <= CLONE
    if target and target.count == target.capacity and (creates or address(target) != address(source)):
        playback.needs = address(target)
        return statuses.NEEDS_ROWS
    if creates:
        if playback.state.free_count == 0 and playback.state.slot_count == playback.state.slot_capacity:
            return statuses.NEEDS_SLOTS
        if not reserve(playback.spawned, 8):
            return statuses.NO_MEMORY
        is_deep = transition.copies_buffers or transition.copies_objects
        if operation == CLONE and (is_deep or holds_sparse(playback, entity)):
            return statuses.NEEDS_CLONING
    status = OK
    if transition.effect_count:
        status = call(playback.effects_function, playback, transition, CHECK, entity, payload)
    if status == OK and playback.relations.count and CLONE <= operation <= DESPAWN:
        return call(playback.relations.change, playback, 0, operation, entity, payload)  # last: it cuts links
    return status


@inline
def _apply(playback: PlaybackRecord, shape: ShapeHeader, entity: int, payload: int) -> int:
    """The entity changed or made, or a negative status."""
    state, operation, source, row = playback.state, shape.operation, at(TableRecord, 0), 0
    if SPAWN < operation < SET_STATE:
        slot = find(state, entity)
        if not slot or (operation == DESPAWN and slot.generation < 0):
            return OK if operation == DESPAWN else DEAD
        source, row = table_of(state, slot), slot.row
    transition = _find_transition(playback, source, shape, payload)
    if not transition:
        return statuses.NEEDS_TRANSITION
    if transition.refused:
        return DEAD
    if operation == SET_STATE:
        words_at(transition.writes[0].target.data)[0] = words_at(payload)[0]
        return OK
    if operation >= RELATE:
        return call(playback.relations.change, playback, transition.relation, operation, entity, payload)
    status = _check(playback, transition, entity, payload)
    if status == statuses.NEEDS_CLONING and playback.cloning:
        return call(playback.clone_family, playback.cloning, shape, entity, 1)
    if status != OK:
        return status

    target, creates, playback.last_transition = transition.target, operation <= CLONE, transition
    if creates:
        entity = new_entity(state)
    elif transition.effect_count:
        call(playback.effects_function, playback, transition, LEAVE, entity, payload)
    slot = state.slots[entity & INDEX_MASK]
    if operation == DESPAWN:
        slot.generation = -slot.generation
        state.alive -= 1
    new_row = row
    if creates or address(target) != address(source):
        if target:
            new_row = target.count
            target.count = new_row + 1
            put_in_row(state, target, new_row, entity)
            for number in range(transition.copy_count):
                copy = transition.copies[number]
                size = copy.source.size
                copy_item(copy.target.data + new_row * size, copy.source.data + row * size, size)
        else:
            free_slot(state, slot, entity)
        if not creates:
            _vacate(playback, source, row)
    for number in range(transition.write_count):
        write = transition.writes[number]
        size = write.target.size
        copy_item(write.target.data + new_row * size, payload + write.offset, size)
    if transition.effect_count:
        call(playback.effects_function, playback, transition, ARRIVE, entity, payload)
    if target and target.sparse_only and not holds_sparse(playback, entity):
        _vacate(playback, target, new_row)
        free_slot(state, slot, entity)
    elif target and rarely(target.serial == 0):
        target.serial = next_serial(state)
    return entity


@entry
def play(playback: PlaybackRecord, single_shape: int, single_entity: int) -> int:
    """Play from `cursor` to `end`; or, given a command shape, the one command whose payload is in `request`.

    Returns the last entity changed or made, or a negative status.
    """
    if single_shape:
        words_at(playback.request)[0] = single_shape | FIRST_OF_CALL
        words_at(playback.request)[1] = single_entity
        playback.cursor, playback.end = playback.request, playback.request + HEADER
    playback.state.epoch += 1
    playback.last_transition = at(Transition, 0)
    cursor, cascade, result, ahead = playback.cursor, playback.cascade, OK, 0
    while cursor < playback.end or cascade.size:
        cascading, transition = cascade.size != 0, playback.last_transition
        # After a spawn, whose transition has no source, a despawn may go on with the batch too.
        if (
            transition
            and not cascading
            and (words_at(cursor)[0] & ~FIRST_OF_CALL == transition.shape or not transition.source)
        ):
            if transition.batch:
                cursor = call(transition.batch, playback, transition, cursor)
                playback.last_transition = at(Transition, 0)
                continue
            transition.repeats -= 1
            if transition.repeats == 0:
                playback.cursor, playback.needs_shape = cursor, transition.shape
                playback.needs = address(transition)
                return statuses.NEEDS_BATCH
        payload, ahead = cursor + HEADER, prefetch_ahead(playback, ahead, cursor)
        if cascading:
            shape = at(ShapeHeader, playback.despawn_shape)
            written = words_at(cascade.data)[playback.cascade_cursor]
        else:
            first_word, written = words_at(cursor)[0], words_at(cursor)[1]
            shape = at(ShapeHeader, first_word & ~FIRST_OF_CALL)
            if first_word & FIRST_OF_CALL:
                playback.spawned.size = 0
            elif shape.entity_fields + shape.entity_buffers:
                _resolve_payload(playback, shape, payload)
        entity = playback.needs_entity = _resolved(playback, written)
        result = _apply(playback, shape, entity, payload)
        if result == DEAD and not playback.refuses_dead:
            playback.dropped += 1
            result = OK
        if result < 0:
            playback.cursor, playback.needs_shape = cursor, address(shape)
            return result
        if cascading:
            playback.cascade_cursor += 1
            if 8 * playback.cascade_cursor == cascade.size:
                cascade.size = playback.cascade_cursor = 0
            continue
        if shape.operation <= CLONE and reserve(playback.spawned, 8):
            if playback.spawned.size == 0:
                playback.first_provisional = written if shape.operation == SPAWN else words_at(payload)[0]
            push(playback.spawned, result)
        cursor += shape.size + (words_at(payload)[0] if shape.has_tail else 0)
        playback.played += 1
    playback.cursor, playback.needs_entity = cursor, result
    return statuses.DEFERRED if playback.deferred else result
