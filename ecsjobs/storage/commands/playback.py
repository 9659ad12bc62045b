"""Applies commands, in order. Every structural change but a plain batch spawn comes here.

A command first checks all that it needs. If something is missing it changes nothing and returns a status;
Python provides the thing (see `changes`) and plays on from the same command.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import address, at, size_of, words_at
from ecsjobs.native.system import call
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage.commands.batches import scout_ahead
from ecsjobs.storage.commands.shapes import CLONE, DESPAWN, FIRST_OF_CALL, HEADER, RELATE, SPAWN, ShapeHeader
from ecsjobs.storage.commands.side_effects import ARRIVE, CHECK, LEAVE, RETIRE_TABLES
from ecsjobs.storage.commands.transitions import NO_TABLE
from ecsjobs.storage.records import (
    ARRIVALS,
    Component,
    State,
    TableRecord,
    Transition,
    find,
    free_slot,
    lookup,
    new_entity,
    stamp,
    table_of,
)
from ecsjobs.storage.row_steps import (
    CHORES,
    DEAD,
    NEEDS_BATCH,
    NEEDS_PYTHON,
    NEEDS_ROWS,
    NEEDS_SLOTS,
    NEEDS_TRANSITION,
    NO_MEMORY,
    OK,
    close_gap,
    copy_item,
)


@inline
def _resolved(state: State, entity: int) -> int:
    """A body call's provisional ids count up from its first, in step with `spawned`."""
    if entity < 0 and 0 <= entity - state.first_provisional < state.spawned.size >> 3:
        return words_at(state.spawned.data)[entity - state.first_provisional]
    return entity


@native
def _resolve_payload(state: State, shape: ShapeHeader, payload: int) -> None:
    offsets = words_at(address(shape) + size_of(ShapeHeader))
    for number in range(shape.entity_fields + shape.entity_buffers):
        items, count = words_at(payload + offsets[number]), 1
        if number >= shape.entity_fields:
            items, count = words_at(payload + (items[0] >> 32)), items[0] & INDEX_MASK
        for item in range(count):
            items[item] = _resolved(state, items[item])


@inline
def _find_move(state: State, source: TableRecord, shape: ShapeHeader, payload: int) -> Transition:
    found = lookup(state, address(source) if source else NO_TABLE, address(shape))
    if shape.shared_words:
        offsets = words_at(
            address(shape) + size_of(ShapeHeader) + 8 * (shape.entity_fields + shape.entity_buffers)
        )
        for number in range(shape.shared_words):
            if found < 0:
                found = lookup(state, found, words_at(payload + offsets[number])[0])
    return at(Transition, found)


@inline
def _vacate(state: State, table: TableRecord, row: int) -> None:
    moved = close_gap(table, row)
    if moved:
        state.slots[moved & INDEX_MASK].row = row
        if table.versions:
            stamp(state, table, row, ARRIVALS, state.version)
    elif table.shared and table.count == 0:
        state.chores |= RETIRE_TABLES


@native
def _holds_sparse(state: State, entity: int) -> bool:
    for number in range(state.sparse_count):
        if at(Component, state.sparse[number]).positions[entity & INDEX_MASK]:
            return True
    return False


@inline
def _check(
    state: State, transition: Transition, operation: int, source: TableRecord, entity: int, payload: int
) -> int:
    target, creates = transition.target, operation <= CLONE
    if target and target.count == target.capacity and (creates or address(target) != address(source)):
        state.needs = address(target)
        return NEEDS_ROWS
    if creates:
        if state.free_count == 0 and state.slot_count == state.slot_capacity:
            return NEEDS_SLOTS
        if not reserve(state.spawned, 8):
            return NO_MEMORY
        if operation == CLONE and (transition.in_python or _holds_sparse(state, entity)):
            return NEEDS_PYTHON
    status = (
        call(state.effects_function, state, transition, CHECK, entity, payload)
        if transition.effect_count
        else OK
    )
    if status == OK and state.relation_count and CLONE <= operation <= DESPAWN:
        return call(state.links_function, state, 0, operation, entity, payload)  # last: it cuts links
    return status


@inline
def _apply(state: State, shape: ShapeHeader, entity: int, payload: int) -> int:
    """The entity changed or made, or a negative status."""
    operation, source, row = shape.operation, at(TableRecord, 0), 0
    if operation != SPAWN:
        slot = find(state, entity)
        if not slot or (operation == DESPAWN and slot.generation < 0):
            return OK if operation == DESPAWN else DEAD
        source, row = table_of(state, slot), slot.row
    transition = _find_move(state, source, shape, payload)
    if not transition or (transition.target and transition.target.retired):
        return NEEDS_TRANSITION
    if transition.refused:
        return DEAD
    if operation >= RELATE:
        return call(state.links_function, state, transition.relation, operation, entity, payload)
    status = _check(state, transition, operation, source, entity, payload)
    if status != OK:
        return status

    target, creates, state.last_transition = transition.target, operation <= CLONE, transition
    if creates:
        entity = new_entity(state)
    elif transition.effect_count:
        call(state.effects_function, state, transition, LEAVE, entity, payload)
    slot = state.slots[entity & INDEX_MASK]
    if operation == DESPAWN:
        slot.generation = -slot.generation
        state.alive -= 1
    new_row = row
    if creates or address(target) != address(source):
        if target:
            new_row = target.count
            target.count = new_row + 1
            target.ids[new_row] = entity
            for number in range(transition.carry_count):
                carry = transition.carries[number]
                size = carry.source.size
                copy_item(carry.target.data + new_row * size, carry.source.data + row * size, size)
            slot.table, slot.row = target.number, new_row
            if target.versions:
                stamp(state, target, new_row, ARRIVALS, state.version)
        else:
            free_slot(state, slot, entity)
        if not creates:
            _vacate(state, source, row)
    for number in range(transition.fill_count):
        fill = transition.fills[number]
        size = fill.target.size
        copy_item(fill.target.data + new_row * size, payload + fill.offset, size)
    if transition.effect_count:
        call(state.effects_function, state, transition, ARRIVE, entity, payload)
    if target and target.hollow and not _holds_sparse(state, entity):
        _vacate(state, target, new_row)
        free_slot(state, slot, entity)
    return entity


@entry
def play(state: State, single_shape: int, single_entity: int) -> int:
    """Play from `cursor` to `end`; or, given a command shape, the one command whose payload is in `request`.

    Returns the last entity changed or made, or a negative status.
    """
    if single_shape:
        words_at(state.request)[0] = single_shape | FIRST_OF_CALL
        words_at(state.request)[1] = single_entity
        state.cursor, state.end = state.request, state.request + HEADER
    state.epoch += 1
    state.last_transition = at(Transition, 0)
    cursor, doomed, result, scout = state.cursor, state.doomed, OK, 0
    while cursor < state.end or doomed.size:
        cascading, transition = doomed.size != 0, state.last_transition
        # After a spawn, whose move has no source, a despawn may go on with the batch too.
        if (
            transition
            and not cascading
            and (words_at(cursor)[0] & ~FIRST_OF_CALL == transition.shape or not transition.source)
        ):
            if transition.batch:
                cursor, state.last_transition = (
                    call(transition.batch, state, transition, cursor),
                    at(Transition, 0),
                )
                continue
            transition.repeats -= 1
            if transition.repeats == 0:
                state.cursor, state.needs, state.needs_shape = cursor, address(transition), transition.shape
                return NEEDS_BATCH
        payload, scout = cursor + HEADER, scout_ahead(state, scout, cursor)
        if cascading:
            shape, written = at(ShapeHeader, state.despawn_shape), words_at(doomed.data)[state.doomed_cursor]
        else:
            first_word, written = words_at(cursor)[0], words_at(cursor)[1]
            shape = at(ShapeHeader, first_word & ~FIRST_OF_CALL)
            if first_word & FIRST_OF_CALL:
                state.spawned.size = 0
            elif shape.entity_fields + shape.entity_buffers:
                _resolve_payload(state, shape, payload)
        entity = state.needs_entity = _resolved(state, written)
        result = _apply(state, shape, entity, payload)
        if result == DEAD and not state.refuses_dead:
            state.dropped += 1
            result = OK
        if result < 0:
            state.cursor, state.needs_shape = cursor, address(shape)
            return result
        if cascading:
            state.doomed_cursor += 1
            if 8 * state.doomed_cursor == doomed.size:
                doomed.size = state.doomed_cursor = 0
            continue
        if shape.operation <= CLONE and reserve(state.spawned, 8):
            if state.spawned.size == 0:
                state.first_provisional = written if shape.operation == SPAWN else words_at(payload)[0]
            push(state.spawned, result)
        cursor += shape.size + (words_at(payload)[0] if shape.has_tail else 0)
        state.played += 1
    state.cursor, state.needs_entity = cursor, result
    return CHORES if state.chores else result
