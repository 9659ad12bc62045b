"""Playback for components that are more than bytes in a table. Compiled only for worlds that have one."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import Many, address, at, bytes_at, words_at
from ecsjobs.native.system import free
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage import buffers
from ecsjobs.storage.commands.transitions import COPY, DROP, PUT, SWITCH_ON
from ecsjobs.storage.records import (
    BUFFER,
    ENTITIES,
    TICKET,
    Component,
    Inbox,
    SideEffect,
    State,
    Topic,
    Transition,
    stamp,
    table_of,
)
from ecsjobs.storage.row_steps import NEEDS_PYTHON, NEEDS_ROWS, NO_MEMORY, OK, close_gap, copy_item

# `apply_effects` is called three times for a command: to check, before the row moves, and after it has.
CHECK, LEAVE, ARRIVE = range(3)
RELEASE_OBJECTS, RETIRE_TABLES, LOST_A_BUFFER, REBIND = 1, 2, 4, 8  # bits of `State.chores`


@native
def _has_room(topic: Topic) -> bool:
    for number in range(topic.count):  # noqa: SIM110 - generators do not compile
        if not reserve(at(Inbox, topic.inboxes[number]).log, 8):
            return False
    return True


@native
def _notify(topic: Topic, entity: int) -> None:
    for number in range(topic.count):
        push(at(Inbox, topic.inboxes[number]).log, entity)


@inline
def _row_of(component: Component, entity: int, table_row: int) -> int:
    """The row of the component's columns, or -1 if it is sparse and absent."""
    return component.positions[entity & INDEX_MASK] - 1 if component.positions else table_row


@native
def _names_itself(effect: SideEffect, entity: int, row: int) -> bool:
    for number in range(effect.component.value_columns):
        if effect.component.kinds[number] == ENTITIES:
            column = effect.columns[number]
            for item in range(max(column.size // 8, 1)):
                if words_at(column.data + row * column.size)[item] == entity:
                    return True
    return False


@inline
def _check(state: State, effect: SideEffect, entity: int) -> int:
    component = effect.component
    if effect.action == PUT and component.positions and component.dense.count == component.dense.capacity:
        state.needs = address(component.dense)
        return NEEDS_ROWS
    if (
        effect.action == COPY
        and component.kinds
        and _names_itself(effect, entity, state.slots[entity & INDEX_MASK].row)
    ):
        return NEEDS_PYTHON
    topic = component.removed if effect.action == DROP else component.added
    if topic and not _has_room(topic):
        return NO_MEMORY
    if component.kinds and not reserve(state.released, 8):
        return NO_MEMORY
    return OK


@native
def _release(state: State, kind: int, cell: Many[int]) -> None:
    if kind == BUFFER:
        free(cell[0])
    elif kind == TICKET:
        if reserve(state.released, 8):
            push(state.released, cell[0])
        state.chores |= RELEASE_OBJECTS


@inline
def _drop(state: State, effect: SideEffect, entity: int, table_row: int) -> None:
    component = effect.component
    row = _row_of(component, entity, table_row)
    if row < 0:
        return
    if component.kinds:
        for number in range(component.value_columns):
            _release(state, component.kinds[number], words_at(effect.columns[number].data + 8 * row))
    if component.positions:
        component.positions[entity & INDEX_MASK] = 0
        moved = close_gap(component.dense, row)
        if moved:
            component.positions[moved & INDEX_MASK] = row + 1
    if component.removed:
        _notify(component.removed, entity)


@inline
def _put(state: State, effect: SideEffect, entity: int, table_row: int, payload: int) -> None:
    component = effect.component
    row = _row_of(component, entity, table_row)
    fresh = row < 0 if component.positions else effect.fresh != 0
    if row < 0:
        row = component.dense.count
        component.dense.count = row + 1
        component.dense.ids[row] = entity
        component.positions[entity & INDEX_MASK] = row + 1
    source = payload + effect.offset
    for number in range(0 if component.shared else component.value_columns):
        size = effect.columns[number].size
        target = effect.columns[number].data + row * size
        kind = component.kinds[number] if component.kinds else 0
        if kind and not fresh:
            _release(state, kind, words_at(target))
        if kind == BUFFER:
            words_at(target)[0] = 0
            items, count = payload + (words_at(source)[0] >> 32), words_at(source)[0] & INDEX_MASK
            if not buffers.fill(
                words_at(target), items, count, component.kinds[component.value_columns + number]
            ):
                state.chores |= LOST_A_BUFFER
        else:
            copy_item(target, source, size)
        source += size
    if fresh:
        if component.switched:
            bytes_at(effect.columns[component.value_columns].data)[row] = 1
        if component.added:
            _notify(component.added, entity)


@entry
def apply_effects(state: State, transition: Transition, moment: int, entity: int, payload: int) -> int:
    for number in range(transition.effect_count):
        effect = transition.effects[number]
        if moment == CHECK:
            status = _check(state, effect, entity)
            if status != OK:
                return status
            continue
        slot, component = state.slots[entity & INDEX_MASK], effect.component
        if effect.action == DROP:
            if moment == LEAVE:
                _drop(state, effect, entity, slot.row)
        elif moment == ARRIVE:
            if effect.action == PUT:
                _put(state, effect, entity, slot.row, payload)
            elif effect.action == COPY:
                if component.added:
                    _notify(component.added, entity)
            else:
                row = _row_of(component, entity, slot.row)
                if row < 0:
                    continue
                bytes_at(effect.columns[component.value_columns].data)[row] = effect.action == SWITCH_ON
            if component.watch:
                stamp(state, table_of(state, slot), slot.row, component.watch, state.version)
    return OK
