"""A move is what one site does to the entities of one table, worked out once in Python.

Playback finds it by (table, site), and then by each word of any shared values, in a hash table that only
Python writes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ecsjobs.native.structs import address_of, run_of
from ecsjobs.schema.builtin import PREFAB
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.terms import shared_value
from ecsjobs.storage.commands import batches, shapes
from ecsjobs.storage.records import MIX, Carry, Fill, Move, Part, State
from ecsjobs.storage.table import Table

if TYPE_CHECKING:
    from ecsjobs.storage.store import Store

PUT, DROP, SWITCH_ON, SWITCH_OFF, COPY = range(5)
STREAK_AFTER = 2000  # repeats; fewer would not repay compiling the function
NO_TABLE = 1  # stands for the source of a spawn in a key


class MoveIndex:
    def __init__(self, state: State) -> None:
        self._state = state
        self.clear()

    def clear(self) -> None:
        self._values: dict[tuple[int, int], int] = {}
        self._moves: list[Move] = []
        self._rebuild(16)

    def _rebuild(self, size: int) -> None:
        self._entries = np.zeros((size, 3), np.int64)
        self._state.link(moves=self._entries, move_mask=size - 1)
        for key, value in self._values.items():
            self._write(key, value)

    def _write(self, key: tuple[int, int], value: int) -> None:
        place, mask = (key[0] ^ key[1] * MIX) * MIX >> 32, len(self._entries) - 1
        while (held := self._entries[place & mask]).any() and tuple(held[:2]) != key:
            place += 1
        held[:] = *key, value

    def _set(self, key: tuple[int, int], value: int) -> None:
        if 4 * len(self._values) > len(self._entries):
            self._rebuild(4 * len(self._entries))
        self._values[key] = value
        self._write(key, value)

    def insert(self, source: Table | None, site_address: int, words: list[int], move: Move) -> None:
        key = (source.address if source else NO_TABLE, site_address)
        for word in words:
            if key not in self._values:
                self._set(key, -1 - len(self._values))  # a step on the way: negative, so no address
            key = (self._values[key], word)
        move.site = site_address
        self._moves.append(move)
        self._set(key, address_of(move))


def destination(store: Store, source: Table | None, site: shapes.Site, payload: bytes) -> Table | None:
    """The table in which an entity of `source` ends up."""
    layouts, values = set(source.layouts if source else ()), dict(source.values if source else {})
    dead = bool(source and source.dead)
    match site.operation:
        case shapes.SPAWN | shapes.ADD:
            layouts.update(layout for layout in site.layouts if not layout.sparse)
            for layout in (layout for layout in site.layouts if layout.shared):
                start = site.offsets[layout]
                values[layout] = shared_value(layout, payload[start : start + layout.size])
        case shapes.REMOVE:
            layouts.difference_update(site.layouts)
        case shapes.DESPAWN:
            layouts, dead = {layout for layout in layouts if layout.cleanup}, True
        case shapes.CLONE:
            layouts = {layout for layout in layouts if not layout.cleanup and layout is not PREFAB}
    if dead and not layouts and not any(layout.cleanup for layout in store.sparse):
        return None
    return store.table(layouts, {layout: values[layout] for layout in layouts if layout.shared}, dead)


def _can_streak(
    store: Store, source: Table, target: Table | None, site: shapes.Site, parts: list[Part]
) -> bool:
    """Whether all that the move does is copy bytes: between two tables, or in one sparse set."""
    if source.dead or site.operation not in (shapes.ADD, shapes.REMOVE, shapes.DESPAWN):
        return False
    if target is not source:
        return not (parts or source.values or (target and (target.dead or target.values)))
    if len(site.layouts) != 1 or not site.layouts[0].sparse or not parts:
        return False
    entry = store.component(site.layouts[0])
    return entry.is_only_bytes and not entry.layout.cleanup


def streak_function(move: Move) -> int:
    if not move.raw("source"):
        return batches.come_and_go.address
    if not move.part_count:
        return batches.move_rows.address
    adds = Part.from_address(move.raw("parts")).action == PUT
    return (batches.put_sparse if adds else batches.drop_sparse).address


def plan_move(store: Store, source: Table | None, site: shapes.Site, payload: bytes) -> Move:
    operation = site.operation
    if source and source.dead and not (operation == shapes.REMOVE and all(c.cleanup for c in site.layouts)):
        return Move(refused=1)
    if operation in (shapes.RELATE, shapes.UNRELATE):
        return Move(relation=store.relation(site.layouts[0]).native)
    for layout in site.layouts:
        store.component(layout)
    target = destination(store, source, site, payload)
    held = source.layouts if source else ()
    kept = [layout for layout in held if target and layout in target.first]
    carries, fills, parts = [], [], []

    def attend(action: int, layout: Layout, table: Table | None, fresh: bool = False) -> None:
        holder = store.sparse[layout].dense if layout.sparse else table
        assert holder is not None
        component, offset = store.component(layout).native, site.offsets.get(layout, 0)
        columns = holder.column_address(layout)
        parts.append(
            Part(action=action, component=component, columns=columns, offset=offset, fresh=int(fresh))
        )

    if source and target and (target is not source or operation == shapes.CLONE):
        for layout in kept:
            for column in range(layout.value_columns if layout.shared else 0, len(layout.columns)):
                ends = (table.column_address(layout, column) for table in (source, target))
                carries.append(Carry(source=next(ends), target=next(ends)))
    match operation:
        case shapes.SPAWN | shapes.ADD:
            assert target is not None
            for layout in site.layouts:
                if not store.component(layout).is_plain:
                    attend(PUT, layout, target, fresh=layout not in held)
                    continue
                offset = site.offsets[layout]
                for column, dtype in enumerate(() if layout.shared else layout.columns):
                    fills.append(Fill(target=target.column_address(layout, column), offset=offset))
                    offset += dtype.itemsize
        case shapes.REMOVE | shapes.DESPAWN:
            sparse = [c for c in store.sparse if (c in site.layouts if site.layouts else not c.cleanup)]
            for layout in (*(layout for layout in held if layout not in kept), *sparse):
                if not store.component(layout).is_plain:
                    attend(DROP, layout, source)
        case shapes.ENABLE | shapes.DISABLE:
            for layout in (layout for layout in site.layouts if layout.sparse or layout in held):
                attend(SWITCH_ON if operation == shapes.ENABLE else SWITCH_OFF, layout, source)
        case shapes.CLONE:
            for layout in kept:
                if not store.component(layout).is_plain or store.component(layout).holds_entities:
                    attend(COPY, layout, source)
    move = Move(source=source.native if source else None, target=target.native if target else None)
    if operation == shapes.SPAWN and not parts and not site.shared_words:
        move.repeats = STREAK_AFTER
    elif source and _can_streak(store, source, target, site, parts):
        onward = np.zeros(source.native.column_count, np.int64)
        for layout in kept:
            assert target is not None
            for column in range(len(layout.columns)):
                onward[source.first[layout] + column] = target.column_address(layout, column)
        move.link(repeats=STREAK_AFTER, onward=onward)
    move.link(in_python=int(operation == shapes.CLONE and any(c.buffers or c.is_object for c in kept)))
    move.link(carries=run_of(Carry, carries), carry_count=len(carries))
    move.link(
        fills=run_of(Fill, fills), fill_count=len(fills), parts=run_of(Part, parts), part_count=len(parts)
    )
    return move
