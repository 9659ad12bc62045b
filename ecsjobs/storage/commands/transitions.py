"""For one command shape and one table: the destination table, and which columns to copy.

Python works a transition out once, and playback then finds it in a hash table (see `records`).
"""

from __future__ import annotations

import numpy as np

from ecsjobs.native.structs import run_of
from ecsjobs.schema.builtin import PREFAB
from ecsjobs.schema.layout import Layout, shared_value
from ecsjobs.schema.states import ASKED
from ecsjobs.storage.commands import batches, shapes
from ecsjobs.storage.commands.records import ColumnCopy, ColumnWrite, SideEffect, Transition
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table

BATCH_AFTER = 2000  # repeats; fewer would not repay compiling the function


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
    if dead and not layouts:
        if not any(layout.cleanup for layout in store.sparse):
            return None
        # It counts as made only once an entity stays in it, so that merely knowing a class decides nothing.
        store.expect_reordering()
        return store.by_key.get((frozenset(), frozenset(), True)) or store.add_retired_table((), {}, True)
    return store.table(layouts, {layout: values[layout] for layout in layouts if layout.shared}, dead)


def _can_batch(
    store: Store, source: Table, target: Table | None, shape: shapes.CommandShape, effects: list[SideEffect]
) -> bool:
    """Whether all that the transition does is copy bytes: between two tables, or in one sparse set."""
    if source.dead or shape.operation not in (shapes.ADD, shapes.REMOVE, shapes.DESPAWN):
        return False
    if target is not source:
        # A despawn drops every sparse component, and a batch stops at an entity that has one.
        droppable = sum(not layout.cleanup for layout in store.sparse) if target is None else 0
        return not (len(effects) > droppable or source.values or (target and (target.dead or target.values)))
    if len(shape.layouts) != 1 or not shape.layouts[0].sparse or not effects:
        return False
    component = store.component(shape.layouts[0])
    return component.is_only_bytes and not component.layout.cleanup


def batch_function(transition: Transition) -> int:
    if not transition.raw("source"):
        return batches.spawn_and_despawn.address
    if transition.only_moves_bytes:
        return batches.move_rows.address
    adds = SideEffect.from_address(transition.raw("effects")).action == shapes.PUT
    return (batches.put_sparse if adds else batches.drop_sparse).address


def plan_transition(
    store: Store, source: Table | None, shape: shapes.CommandShape, payload: bytes
) -> Transition:
    operation = shape.operation
    if operation == shapes.SET_STATE:
        asked = store.resource(shape.layouts[0]).table.column_address(shape.layouts[0], ASKED)
        return Transition(writes=run_of(ColumnWrite, [ColumnWrite(target=asked)]))
    if source and source.dead and not (operation == shapes.REMOVE and all(c.cleanup for c in shape.layouts)):
        return Transition(refused=1)
    if operation in (shapes.RELATE, shapes.UNRELATE):
        return Transition(relation=store.relation(shape.layouts[0]).native)
    for layout in shape.layouts:
        store.component(layout)
    target = destination(store, source, shape, payload)
    held = source.layouts if source else ()
    kept = [layout for layout in held if target and layout in target.first]
    copies, writes, effects = [], [], []

    def add_effect(action: int, layout: Layout, table: Table | None, fresh: bool = False) -> None:
        owner = store.sparse[layout].dense if layout.sparse else table
        assert owner is not None
        component, offset = store.component(layout).native, shape.offsets.get(layout, 0)
        columns = owner.column_address(layout)
        effects.append(
            SideEffect(action=action, component=component, columns=columns, offset=offset, fresh=int(fresh))
        )

    onward = np.zeros(source.native.column_count if source else 0, np.int64)
    if source and target and (target is not source or operation == shapes.CLONE):
        for layout in kept:
            for column in range(layout.value_columns if layout.shared else 0, len(layout.columns)):
                copy = ColumnCopy(source=source.column_address(layout, column))
                copy.link(target=target.column_address(layout, column))
                onward[source.first[layout] + column] = copy.raw("target")
                copies.append(copy)
    match operation:
        case shapes.SPAWN | shapes.ADD:
            assert target is not None
            for layout in shape.layouts:
                if not store.component(layout).is_plain:
                    add_effect(shapes.PUT, layout, target, fresh=layout not in held)
                    continue
                offset = shape.offsets[layout]
                for column, dtype in enumerate(() if layout.shared else layout.columns):
                    writes.append(ColumnWrite(target=target.column_address(layout, column), offset=offset))
                    offset += dtype.itemsize
        case shapes.REMOVE | shapes.DESPAWN:
            despawns = operation == shapes.DESPAWN
            sparse = [c for c in store.sparse if (not c.cleanup if despawns else c in shape.layouts)]
            for layout in (*(layout for layout in held if layout not in kept), *sparse):
                if not store.component(layout).is_plain:
                    add_effect(shapes.DROP, layout, source)
        case shapes.ENABLE | shapes.DISABLE:
            action = shapes.SWITCH_ON if operation == shapes.ENABLE else shapes.SWITCH_OFF
            for layout in (layout for layout in shape.layouts if layout.sparse or layout in held):
                add_effect(action, layout, source)
        case shapes.CLONE:
            for layout in kept:
                if not store.component(layout).is_plain or store.component(layout).holds_entities:
                    add_effect(shapes.COPY, layout, source)
                    effects[-1].link(copied_to=target and target.column_address(layout))
    transition = Transition(source=source and source.native, target=target and target.native)
    if operation == shapes.SPAWN and not effects and not shape.shared_words:
        transition.link(repeats=BATCH_AFTER, only_moves_bytes=1)
    elif source and _can_batch(store, source, target, shape, effects):
        transition.link(repeats=BATCH_AFTER, onward=onward, only_moves_bytes=int(target is not source))
    if operation == shapes.CLONE:
        transition.copies_buffers = any(layout.buffers for layout in kept)
        transition.copies_objects = any(layout.is_object for layout in kept)
    transition.link(copies=run_of(ColumnCopy, copies), copy_count=len(copies))
    transition.link(writes=run_of(ColumnWrite, writes), write_count=len(writes))
    transition.link(effects=run_of(SideEffect, effects), effect_count=len(effects))
    return transition
