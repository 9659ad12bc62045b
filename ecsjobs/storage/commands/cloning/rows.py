"""Copies a family. Like any command, it checks all that it needs before it changes anything."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.structs import Many, address, at, size_of, words_at
from ecsjobs.native.word_maps import empty_map, set_value, value_of
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.storage import buffers, records
from ecsjobs.storage.commands import statuses
from ecsjobs.storage.commands.cloning.links import check_links, copy_links
from ecsjobs.storage.commands.cloning.records import Cloning, Original, original_at, remapped
from ecsjobs.storage.commands.records import SideEffect, Transition, lookup
from ecsjobs.storage.commands.side_effects import has_room, notify
from ecsjobs.storage.commands.statuses import NO_MEMORY, OK
from ecsjobs.storage.order import next_serial
from ecsjobs.storage.records import Column, Component, TableRecord, copy_item, new_entity, stamp, table_of
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link, next_link

_MOST_TABLES = 256  # each may send playback to Python and back, and the family is then listed again


@native
def _add_original(cloning: Cloning, entity: int) -> bool:
    if not reserve(cloning.originals, size_of(Original)):
        return False
    original = original_at(cloning, cloning.size)
    original.entity, original.following, original.in_table = entity, 0, 0
    cloning.originals.size += size_of(Original)
    cloning.size += 1
    return True


@inline
def _list_family(cloning: Cloning, root: int) -> bool:
    relations, hierarchy, place = cloning.playback.relations, at(Relation, 0), 0
    for number in range(relations.count):
        if at(Relation, relations.items[number]).is_hierarchy:
            hierarchy = at(Relation, relations.items[number])
    cloning.size = cloning.originals.size = 0
    if not _add_original(cloning, root):
        return False
    while hierarchy and place < cloning.size:
        link, place = first_link(hierarchy, original_at(cloning, place).entity, IN), place + 1
        while link:
            if not _add_original(cloning, hierarchy.ends[2 * link + OUT]):
                return False
            link = next_link(hierarchy, link, IN)
    if not empty_map(cloning.places, cloning.size):
        return False
    for place in range(cloning.size):
        set_value(cloning.places, original_at(cloning, place).entity, place + 1)
    return True


@inline
def _check_size(cloning: Cloning) -> int:
    """Slots come before any other memory, since asking for them is what meets the limit on entities."""
    state, found, tables = cloning.playback.state, cloning.scratch_map, 0
    if state.free_count + state.slot_capacity - state.slot_count < cloning.copies * cloning.size:
        cloning.playback.needs_count = cloning.copies * cloning.size
        return statuses.NEEDS_SLOTS
    if cloning.size <= _MOST_TABLES:
        return OK
    if not empty_map(found, cloning.size):
        return NO_MEMORY
    for place in range(cloning.size):
        key = 1 + state.slots[original_at(cloning, place).entity & INDEX_MASK].table
        tables += 1 - value_of(found, key)
        set_value(found, key, 1)
    return statuses.NEEDS_PYTHON if tables > _MOST_TABLES else OK


@native
def _check_rows(cloning: Cloning, table: TableRecord, count: int) -> int:
    if table.count + count * cloning.copies <= table.capacity:
        return OK
    cloning.playback.needs, cloning.playback.needs_count = address(table), count * cloning.copies
    return statuses.NEEDS_ROWS


@inline
def _shares_an_original(cloning: Cloning, effect: SideEffect) -> bool:
    """Each copy of such a shared value needs a table of its own, and Python makes tables."""
    component = effect.component
    for number in range(component.value_columns if component.shared and component.kinds else 0):
        for item in range(records.entities_in(component, number)):
            if value_of(cloning.places, words_at(effect.columns[number].data)[item]):
                return True
    return False


@inline
def _check_transition(cloning: Cloning, transition: Transition) -> int:
    # Here, in the family's order, since that is when Python makes a table that is wholly new.
    if transition.target.serial == 0:
        transition.target.serial = next_serial(cloning.playback.state)
    for number in range(transition.effect_count):
        effect = transition.effects[number]
        if _shares_an_original(cloning, effect):
            return statuses.NEEDS_PYTHON
        if not has_room(effect.component.added, cloning.copies * cloning.size):
            return NO_MEMORY
    return statuses.NEEDS_PYTHON if transition.copies_objects else OK


@native
def _group_by_table(cloning: Cloning, shape: int) -> int:
    """`scratch_map` has, by transition, its first and last places plus one; and by target, its arrivals."""
    playback, found = cloning.playback, cloning.scratch_map
    if not empty_map(found, 3 * cloning.size):
        return NO_MEMORY
    for place in range(cloning.size):
        original = original_at(cloning, place)
        source = table_of(playback.state, playback.state.slots[original.entity & INDEX_MASK])
        key = lookup(playback, address(source), shape)
        if not key:
            playback.needs_entity = original.entity
            return statuses.NEEDS_TRANSITION
        transition = original.transition = at(Transition, key)
        if value_of(found, key):
            original_at(cloning, value_of(found, key + 1) - 1).following = place
        else:
            status = _check_transition(cloning, transition)
            if status != OK:
                return status
            set_value(found, key, place + 1)
        original_at(cloning, value_of(found, key) - 1).in_table += 1
        set_value(found, key + 1, place + 1)
        set_value(found, address(transition.target), value_of(found, address(transition.target)) + 1)
    for place in range(cloning.size):
        target = original_at(cloning, place).transition.target
        if _check_rows(cloning, target, value_of(found, address(target))) != OK:
            return statuses.NEEDS_ROWS
    return OK


@inline
def _sparse_row(cloning: Cloning, component: Component, place: int) -> int:
    """-1 if there is nothing to copy."""
    return (
        -1 if component.cleanup else component.positions[original_at(cloning, place).entity & INDEX_MASK] - 1
    )


@inline
def _check_the_rest(cloning: Cloning) -> int:
    playback, total = cloning.playback, cloning.copies * cloning.size
    for number in range(playback.sparse_count):
        component, holders = at(Component, playback.sparse[number]), 0
        for place in range(cloning.size):
            holders += _sparse_row(cloning, component, place) >= 0
        if _check_rows(cloning, component.dense, holders) != OK:
            return statuses.NEEDS_ROWS
        if not has_room(component.added, holders * cloning.copies):
            return NO_MEMORY
    cloning.made.size = 0
    return check_links(cloning) if reserve(cloning.made, 8 * total) else NO_MEMORY


@native
def _make_rows(cloning: Cloning, first: int) -> None:
    """For the originals of one table: all those of the first copy, then all those of the next."""
    state, made, leader = cloning.playback.state, words_at(cloning.made.data), original_at(cloning, first)
    transition, step = leader.transition, leader.in_table
    target = transition.target
    start = target.count
    for copy in range(cloning.copies):
        place = first
        for _ in range(step):
            entity = made[copy * cloning.size + place] = new_entity(state)
            records.put_in_row(state, target, target.count, entity)
            target.count += 1
            place = original_at(cloning, place).following
    original = leader
    for first_row in range(start, start + step):
        row = state.slots[original.entity & INDEX_MASK].row
        for number in range(transition.copy_count):
            column = transition.copies[number]
            size, data = column.source.size, column.target.data
            source = column.source.data + row * size
            for copy in range(cloning.copies):
                copy_item(data + (first_row + copy * step) * size, source, size)
        original = original_at(cloning, original.following)


@native
def _finish(
    cloning: Cloning, component: Component, columns: Many[Column], row: int, copy: int, entity: int
) -> None:
    """Make a copy of a component's bytes the clone's own."""
    playback, count = cloning.playback, component.value_columns
    for number in range(count if component.kinds and not component.shared else 0):
        items = words_at(columns[number].data + row * columns[number].size)
        ids = records.entities_in(component, number)
        if component.kinds[number] == records.BUFFER and items[0]:
            block, length = items[0], buffers.length(items)
            items[0] = 0
            if not buffers.fill(items, block + buffers.HEADER, length, component.kinds[count + number]):
                playback.deferred |= statuses.LOST_A_BUFFER
            if component.kinds[2 * count + number]:
                items, ids = words_at(items[0] + buffers.HEADER), buffers.length(items)
        for item in range(ids):
            items[item] = remapped(cloning, copy, items[item])
    notify(component.added, entity)
    if component.version_column:
        state = playback.state
        slot = state.slots[entity & INDEX_MASK]
        stamp(state, table_of(state, slot), slot.row, component.version_column, state.version)


@inline
def _finish_rows(cloning: Cloning, first: int) -> None:
    leader = original_at(cloning, first)
    transition = leader.transition
    for copy in range(cloning.copies if transition.effect_count else 0):
        place = first
        for _ in range(leader.in_table):
            entity = words_at(cloning.made.data)[copy * cloning.size + place]
            row = cloning.playback.state.slots[entity & INDEX_MASK].row
            for number in range(transition.effect_count):
                effect = transition.effects[number]
                _finish(cloning, effect.component, effect.copied_to, row, copy, entity)
            place = original_at(cloning, place).following


@inline
def _copy_sparse(cloning: Cloning, component: Component) -> None:
    dense = component.dense
    for copy in range(cloning.copies if dense.count else 0):
        for place in range(cloning.size):
            source, row = _sparse_row(cloning, component, place), dense.count
            if source < 0:
                continue
            entity = dense.ids[row] = words_at(cloning.made.data)[copy * cloning.size + place]
            dense.count = component.positions[entity & INDEX_MASK] = row + 1
            for number in range(dense.column_count):
                data, size = dense.columns[number].data, dense.columns[number].size
                copy_item(data + row * size, data + source * size, size)
            _finish(cloning, component, dense.columns, row, copy, entity)


@entry
def clone_family(cloning: Cloning, shape: int, root: int, copies: int) -> int:
    """Returns the first copy of `root`, or a negative status. `made` has all the new ids."""
    playback, cloning.copies = cloning.playback, copies
    status = _check_size(cloning) if _list_family(cloning, root) else NO_MEMORY
    status = status or _group_by_table(cloning, shape) or _check_the_rest(cloning)
    if status != OK:
        return status
    playback.state.epoch += 1
    for place in range(cloning.size):
        if original_at(cloning, place).in_table:
            _make_rows(cloning, place)
    for place in range(cloning.size):
        if original_at(cloning, place).in_table:
            _finish_rows(cloning, place)
    for number in range(playback.sparse_count):
        _copy_sparse(cloning, at(Component, playback.sparse[number]))
    copy_links(cloning)
    return words_at(cloning.made.data)[0]
