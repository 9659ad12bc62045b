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
from ecsjobs.storage.commands.shapes import CLONE, DESPAWN, FIRST_OF_CALL, HEADER, RELATE, SPAWN, SiteHeader
from ecsjobs.storage.commands.side_effects import ARRIVE, CHECK, LEAVE, RETIRE_TABLES
from ecsjobs.storage.commands.transitions import NO_TABLE
from ecsjobs.storage.records import (
    ARRIVALS,
    Component,
    Move,
    Rows,
    State,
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
    NEEDS_MOVE,
    NEEDS_PYTHON,
    NEEDS_ROWS,
    NEEDS_SLOTS,
    NEEDS_STREAK,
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
def _resolve_payload(state: State, site: SiteHeader, payload: int) -> None:
    offsets = words_at(address(site) + size_of(SiteHeader))
    for number in range(site.entity_fields + site.entity_buffers):
        items, count = words_at(payload + offsets[number]), 1
        if number >= site.entity_fields:
            items, count = words_at(payload + (items[0] >> 32)), items[0] & INDEX_MASK
        for item in range(count):
            items[item] = _resolved(state, items[item])


@inline
def _find_move(state: State, source: Rows, site: SiteHeader, payload: int) -> Move:
    found = lookup(state, address(source) if source else NO_TABLE, address(site))
    if site.shared_words:
        offsets = words_at(
            address(site) + size_of(SiteHeader) + 8 * (site.entity_fields + site.entity_buffers)
        )
        for number in range(site.shared_words):
            if found < 0:
                found = lookup(state, found, words_at(payload + offsets[number])[0])
    return at(Move, found)


@inline
def _vacate(state: State, table: Rows, row: int) -> None:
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
def _check(state: State, move: Move, operation: int, source: Rows, entity: int, payload: int) -> int:
    target, creates = move.target, operation <= CLONE
    if target and target.count == target.capacity and (creates or address(target) != address(source)):
        state.needs = address(target)
        return NEEDS_ROWS
    if creates:
        if state.free_count == 0 and state.slot_count == state.slot_capacity:
            return NEEDS_SLOTS
        if not reserve(state.spawned, 8):
            return NO_MEMORY
        if operation == CLONE and (move.in_python or _holds_sparse(state, entity)):
            return NEEDS_PYTHON
    status = call(state.parts_function, state, move, CHECK, entity, payload) if move.part_count else OK
    if status == OK and state.relation_count and CLONE <= operation <= DESPAWN:
        return call(state.links_function, state, 0, operation, entity, payload)  # last: it cuts links
    return status


@inline
def _apply(state: State, site: SiteHeader, entity: int, payload: int) -> int:
    """The entity changed or made, or a negative status."""
    operation, source, row = site.operation, at(Rows, 0), 0
    if operation != SPAWN:
        slot = find(state, entity)
        if not slot or (operation == DESPAWN and slot.generation < 0):
            return OK if operation == DESPAWN else DEAD
        source, row = table_of(state, slot), slot.row
    move = _find_move(state, source, site, payload)
    if not move or (move.target and move.target.retired):
        return NEEDS_MOVE
    if move.refused:
        return DEAD
    if operation >= RELATE:
        return call(state.links_function, state, move.relation, operation, entity, payload)
    status = _check(state, move, operation, source, entity, payload)
    if status != OK:
        return status

    target, creates, state.last_move = move.target, operation <= CLONE, move
    if creates:
        entity = new_entity(state)
    elif move.part_count:
        call(state.parts_function, state, move, LEAVE, entity, payload)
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
            for number in range(move.carry_count):
                carry = move.carries[number]
                size = carry.source.size
                copy_item(carry.target.data + new_row * size, carry.source.data + row * size, size)
            slot.table, slot.row = target.number, new_row
            if target.versions:
                stamp(state, target, new_row, ARRIVALS, state.version)
        else:
            free_slot(state, slot, entity)
        if not creates:
            _vacate(state, source, row)
    for number in range(move.fill_count):
        fill = move.fills[number]
        size = fill.target.size
        copy_item(fill.target.data + new_row * size, payload + fill.offset, size)
    if move.part_count:
        call(state.parts_function, state, move, ARRIVE, entity, payload)
    if target and target.hollow and not _holds_sparse(state, entity):
        _vacate(state, target, new_row)
        free_slot(state, slot, entity)
    return entity


@entry
def play(state: State, single_site: int, single_entity: int) -> int:
    """Play from `cursor` to `end`; or, given a site, the one command whose payload is in `request`.

    Returns the last entity changed or made, or a negative status.
    """
    if single_site:
        words_at(state.request)[0] = single_site | FIRST_OF_CALL
        words_at(state.request)[1] = single_entity
        state.cursor, state.end = state.request, state.request + HEADER
    state.epoch += 1
    state.last_move = at(Move, 0)
    cursor, doomed, result, scout = state.cursor, state.doomed, OK, 0
    while cursor < state.end or doomed.size:
        cascading, move = doomed.size != 0, state.last_move
        # After a spawn, whose move has no source, a despawn may go on with the streak too.
        if move and not cascading and (words_at(cursor)[0] & ~FIRST_OF_CALL == move.site or not move.source):
            if move.streak:
                cursor, state.last_move = call(move.streak, state, move, cursor), at(Move, 0)
                continue
            move.repeats -= 1
            if move.repeats == 0:
                state.cursor, state.needs, state.needs_site = cursor, address(move), move.site
                return NEEDS_STREAK
        payload, scout = cursor + HEADER, scout_ahead(state, scout, cursor)
        if cascading:
            site, written = at(SiteHeader, state.despawn_site), words_at(doomed.data)[state.doomed_cursor]
        else:
            first_word, written = words_at(cursor)[0], words_at(cursor)[1]
            site = at(SiteHeader, first_word & ~FIRST_OF_CALL)
            if first_word & FIRST_OF_CALL:
                state.spawned.size = 0
            elif site.entity_fields + site.entity_buffers:
                _resolve_payload(state, site, payload)
        entity = state.needs_entity = _resolved(state, written)
        result = _apply(state, site, entity, payload)
        if result == DEAD and not state.refuses_dead:
            state.dropped += 1
            result = OK
        if result < 0:
            state.cursor, state.needs_site = cursor, address(site)
            return result
        if cascading:
            state.doomed_cursor += 1
            if 8 * state.doomed_cursor == doomed.size:
                doomed.size = state.doomed_cursor = 0
            continue
        if site.operation <= CLONE and reserve(state.spawned, 8):
            if state.spawned.size == 0:
                state.first_provisional = written if site.operation == SPAWN else words_at(payload)[0]
            push(state.spawned, result)
        cursor += site.size + (words_at(payload)[0] if site.has_tail else 0)
        state.played += 1
    state.cursor, state.needs_entity = cursor, result
    return CHORES if state.chores else result
