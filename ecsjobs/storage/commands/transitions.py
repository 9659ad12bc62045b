"""For one command shape and one table: the destination table, and which columns to copy.

Python works a transition out once. Playback finds it by (table, shape), and then by each word of any shared
values, in a hash table that only Python writes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ecsjobs.native.structs import address_of, run_of
from ecsjobs.schema.builtin import PREFAB
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.terms import shared_value
from ecsjobs.storage.commands import batches, shapes
from ecsjobs.storage.records import MIX, Carry, Fill, SideEffect, State, Transition
from ecsjobs.storage.table import Table

if TYPE_CHECKING:
    from ecsjobs.storage.store import Store

PUT, DROP, SWITCH_ON, SWITCH_OFF, COPY = range(5)
BATCH_AFTER = 2000  # repeats; fewer would not repay compiling the function
NO_TABLE = 1  # stands for the source of a spawn in a key


class TransitionIndex:
    def __init__(self, state: State) -> None:
        self._state = state
        self.clear()

    def clear(self) -> None:
        self._values: dict[tuple[int, int], int] = {}
        self._transitions: list[Transition] = []
        self._rebuild(16)

    def _rebuild(self, size: int) -> None:
        self._entries = np.zeros((size, 3), np.int64)
        self._state.link(transitions=self._entries, transition_mask=size - 1)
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

    def insert(
        self, source: Table | None, shape_address: int, words: list[int], transition: Transition
    ) -> None:
        key = (source.address if source else NO_TABLE, shape_address)
        for word in words:
            if key not in self._values:
                self._set(key, -1 - len(self._values))  # a step on the way: negative, so no address
            key = (self._values[key], word)
        transition.shape = shape_address
        self._transitions.append(transition)
        self._set(key, address_of(transition))


def destination(
    store: Store, source: Table | None, shape: shapes.CommandShape, payload: bytes
) -> Table | None:
    """The table in which an entity of `source` ends up."""
    layouts, values = set(source.layouts if source else ()), dict(source.values if source else {})
    dead = bool(source and source.dead)
    match shape.operation:
        case shapes.SPAWN | shapes.ADD:
            layouts.update(layout for layout in shape.layouts if not layout.sparse)
            for layout in (layout for layout in shape.layouts if layout.shared):
                start = shape.offsets[layout]
                values[layout] = shared_value(layout, payload[start : start + layout.size])
        case shapes.REMOVE:
            layouts.difference_update(shape.layouts)
        case shapes.DESPAWN:
            layouts, dead = {layout for layout in layouts if layout.cleanup}, True
        case shapes.CLONE:
            layouts = {layout for layout in layouts if not layout.cleanup and layout is not PREFAB}
    if dead and not layouts and not any(layout.cleanup for layout in store.sparse):
        return None
    return store.table(layouts, {layout: values[layout] for layout in layouts if layout.shared}, dead)


def _can_batch(
    store: Store, source: Table, target: Table | None, shape: shapes.CommandShape, effects: list[SideEffect]
) -> bool:
    """Whether all that the move does is copy bytes: between two tables, or in one sparse set."""
    if source.dead or shape.operation not in (shapes.ADD, shapes.REMOVE, shapes.DESPAWN):
        return False
    if target is not source:
        return not (effects or source.values or (target and (target.dead or target.values)))
    if len(shape.layouts) != 1 or not shape.layouts[0].sparse or not effects:
        return False
    entry = store.component(shape.layouts[0])
    return entry.is_only_bytes and not entry.layout.cleanup


def batch_function(transition: Transition) -> int:
    if not transition.raw("source"):
        return batches.come_and_go.address
    if not transition.effect_count:
        return batches.move_rows.address
    adds = SideEffect.from_address(transition.raw("effects")).action == PUT
    return (batches.put_sparse if adds else batches.drop_sparse).address


def plan_transition(
    store: Store, source: Table | None, shape: shapes.CommandShape, payload: bytes
) -> Transition:
    operation = shape.operation
    if source and source.dead and not (operation == shapes.REMOVE and all(c.cleanup for c in shape.layouts)):
        return Transition(refused=1)
    if operation in (shapes.RELATE, shapes.UNRELATE):
        return Transition(relation=store.relation(shape.layouts[0]).native)
    for layout in shape.layouts:
        store.component(layout)
    target = destination(store, source, shape, payload)
    held = source.layouts if source else ()
    kept = [layout for layout in held if target and layout in target.first]
    carries, fills, effects = [], [], []

    def apply_effects(action: int, layout: Layout, table: Table | None, fresh: bool = False) -> None:
        holder = store.sparse[layout].dense if layout.sparse else table
        assert holder is not None
        component, offset = store.component(layout).native, shape.offsets.get(layout, 0)
        columns = holder.column_address(layout)
        effects.append(
            SideEffect(action=action, component=component, columns=columns, offset=offset, fresh=int(fresh))
        )

    if source and target and (target is not source or operation == shapes.CLONE):
        for layout in kept:
            for column in range(layout.value_columns if layout.shared else 0, len(layout.columns)):
                ends = (table.column_address(layout, column) for table in (source, target))
                carries.append(Carry(source=next(ends), target=next(ends)))
    match operation:
        case shapes.SPAWN | shapes.ADD:
            assert target is not None
            for layout in shape.layouts:
                if not store.component(layout).is_plain:
                    apply_effects(PUT, layout, target, fresh=layout not in held)
                    continue
                offset = shape.offsets[layout]
                for column, dtype in enumerate(() if layout.shared else layout.columns):
                    fills.append(Fill(target=target.column_address(layout, column), offset=offset))
                    offset += dtype.itemsize
        case shapes.REMOVE | shapes.DESPAWN:
            sparse = [c for c in store.sparse if (c in shape.layouts if shape.layouts else not c.cleanup)]
            for layout in (*(layout for layout in held if layout not in kept), *sparse):
                if not store.component(layout).is_plain:
                    apply_effects(DROP, layout, source)
        case shapes.ENABLE | shapes.DISABLE:
            for layout in (layout for layout in shape.layouts if layout.sparse or layout in held):
                apply_effects(SWITCH_ON if operation == shapes.ENABLE else SWITCH_OFF, layout, source)
        case shapes.CLONE:
            for layout in kept:
                if not store.component(layout).is_plain or store.component(layout).holds_entities:
                    apply_effects(COPY, layout, source)
    transition = Transition(
        source=source.native if source else None, target=target.native if target else None
    )
    if operation == shapes.SPAWN and not effects and not shape.shared_words:
        transition.repeats = BATCH_AFTER
    elif source and _can_batch(store, source, target, shape, effects):
        onward = np.zeros(source.native.column_count, np.int64)
        for layout in kept:
            assert target is not None
            for column in range(len(layout.columns)):
                onward[source.first[layout] + column] = target.column_address(layout, column)
        transition.link(repeats=BATCH_AFTER, onward=onward)
    transition.link(in_python=int(operation == shapes.CLONE and any(c.buffers or c.is_object for c in kept)))
    transition.link(carries=run_of(Carry, carries), carry_count=len(carries))
    transition.link(
        fills=run_of(Fill, fills),
        fill_count=len(fills),
        effects=run_of(SideEffect, effects),
        effect_count=len(effects),
    )
    return transition
