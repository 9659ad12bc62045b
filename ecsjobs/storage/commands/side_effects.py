"""Playback for components that are more than bytes in a table. Compiled only for worlds that have one."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import push, reserve
from ecsjobs.native.structs import Many, address, at, bytes_at, words_at
from ecsjobs.native.system import free
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage import buffers, records
from ecsjobs.storage.commands import statuses
from ecsjobs.storage.commands.records import PlaybackRecord, SideEffect, Transition
from ecsjobs.storage.commands.shapes import COPY, DROP, PUT, SWITCH_ON
from ecsjobs.storage.events.queues import ChannelRecord, QueueRecord
from ecsjobs.storage.records import Component, State, close_gap, copy_item, stamp, table_of

# `apply_effects` is called three times for a command: to check, before the row moves, and after it has.
CHECK, LEAVE, ARRIVE = range(3)


@native
def has_room(channel: ChannelRecord, ids: int) -> bool:
    """Here and in `notify`, the channel is null if nobody listens."""
    for number in range(channel.count if channel else 0):
        if not reserve(at(QueueRecord, channel.queues[number]).log, 8 * ids):
            return False
    return True


@native
def notify(channel: ChannelRecord, entity: int) -> None:
    for number in range(channel.count if channel else 0):
        push(at(QueueRecord, channel.queues[number]).log, entity)


@inline
def _row_of(component: Component, entity: int, table_row: int) -> int:
    """The row of the component's columns, or -1 if it is sparse and absent."""
    return component.positions[entity & INDEX_MASK] - 1 if component.positions else table_row


@native
def _names_itself(state: State, effect: SideEffect, entity: int) -> bool:
    row = state.slots[entity & INDEX_MASK].row
    for number in range(effect.component.value_columns):
        column = effect.columns[number]
        for item in range(records.entities_in(effect.component, number)):
            if words_at(column.data + row * column.size)[item] == entity:
                return True
    return False


@inline
def _check(playback: PlaybackRecord, effect: SideEffect, entity: int) -> int:
    component = effect.component
    if effect.action == PUT and component.positions and component.dense.count == component.dense.capacity:
        playback.needs = address(component.dense)
        return statuses.NEEDS_ROWS
    if effect.action == COPY and component.kinds and _names_itself(playback.state, effect, entity):
        return statuses.NEEDS_CLONING
    channel = component.removed if effect.action == DROP else component.added
    if channel and not has_room(channel, 1):
        return statuses.NO_MEMORY
    if component.kinds and not reserve(playback.released, 8):
        return statuses.NO_MEMORY
    return statuses.OK


@native
def _release(playback: PlaybackRecord, kind: int, item: Many[int]) -> None:
    if kind == records.BUFFER:
        free(item[0])
    elif kind == records.OBJECT:
        if reserve(playback.released, 8):
            push(playback.released, item[0])
        playback.deferred |= statuses.RELEASE_OBJECTS


@inline
def _drop(playback: PlaybackRecord, effect: SideEffect, entity: int, table_row: int) -> None:
    component = effect.component
    row = _row_of(component, entity, table_row)
    if row < 0:
        return
    if component.kinds:
        for number in range(component.value_columns):
            _release(playback, component.kinds[number], words_at(effect.columns[number].data + 8 * row))
    if component.positions:
        component.positions[entity & INDEX_MASK] = 0
        moved = close_gap(component.dense, row)
        if moved:
            component.positions[moved & INDEX_MASK] = row + 1
    if component.removed:
        notify(component.removed, entity)


@inline
def _put(playback: PlaybackRecord, effect: SideEffect, entity: int, table_row: int, payload: int) -> None:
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
            _release(playback, kind, words_at(target))
        if kind == records.BUFFER:
            words_at(target)[0] = 0
            items, count = payload + (words_at(source)[0] >> 32), words_at(source)[0] & INDEX_MASK
            item_size = component.kinds[component.value_columns + number]
            if not buffers.fill(words_at(target), items, count, item_size):
                playback.deferred |= statuses.LOST_A_BUFFER
        else:
            copy_item(target, source, size)
        source += size
    if fresh:
        if component.switched:
            bytes_at(effect.columns[component.value_columns].data)[row] = 1
        if component.added:
            notify(component.added, entity)


@entry
def apply_effects(
    playback: PlaybackRecord, transition: Transition, moment: int, entity: int, payload: int
) -> int:
    state = playback.state
    for number in range(transition.effect_count):
        effect = transition.effects[number]
        if moment == CHECK:
            status = _check(playback, effect, entity)
            if status != statuses.OK:
                return status
            continue
        slot, component = state.slots[entity & INDEX_MASK], effect.component
        if effect.action == DROP:
            if moment == LEAVE:
                _drop(playback, effect, entity, slot.row)
        elif moment == ARRIVE:
            if effect.action == PUT:
                _put(playback, effect, entity, slot.row, payload)
            elif effect.action == COPY:
                if component.added:
                    notify(component.added, entity)
            else:
                row = _row_of(component, entity, slot.row)
                if row < 0:
                    continue
                bytes_at(effect.columns[component.value_columns].data)[row] = effect.action == SWITCH_ON
            if component.version_column:
                stamp(state, table_of(state, slot), slot.row, component.version_column, state.version)
    return statuses.OK
