"""Structural changes that `World`'s own methods make, most of them by playing a command."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.native.system import view
from ecsjobs.schema.entity import INDEX_MASK, Entity
from ecsjobs.schema.errors import MissingComponentError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands import encoding, shapes, statuses
from ecsjobs.storage.commands.cloning.rows import clone_family
from ecsjobs.storage.commands.playback import play
from ecsjobs.storage.commands.providing import do_deferred, play_on, prepare_cloning, provide
from ecsjobs.storage.commands.shapes import HEADER, CommandShape
from ecsjobs.storage.commands.transitions import destination
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, field_array
from ecsjobs.storage.turns import NOTHING

Groups = list[tuple[Table, np.ndarray, np.ndarray]]  # see `Store.by_table`
F = TypeVar("F", bound=Callable[..., Any])


def _one_change(function: F) -> F:
    """Neither Ctrl-C nor a signal handler's call finds it half done."""
    return cast(F, functools.wraps(function)(lambda store, *rest: store.turn.change(function, store, *rest)))


@_one_change
def clone_many(store: Store, entity: int, count: int) -> np.ndarray | None:
    """The new ids of a live entity's copies. None, with no entity made, if Python must copy its family."""
    cloning, playback, shape = prepare_cloning(store), store.playback.native, shapes.shape_for(shapes.CLONE)
    playback.link(needs_shape=shape.address, cursor=playback.request)
    try:
        while (status := clone_family.call(cloning.address, shape.address, entity, count)) < 0:
            if status == statuses.NEEDS_PYTHON:
                return None
            provide(store, status)
        begin_change(store)
        made = cloning.logs["made"]
        return view(made.data, count * cloning.native.size, np.int64)[:: cloning.native.size].copy()
    finally:
        cloning.logs["made"].release()
        playback.deferred |= statuses.RETIRE_TABLES
        do_deferred(store)


def begin_change(store: Store) -> None:
    store.epoch += 1
    if store.borrows.held:
        store.borrows.revoke(store.state.version)


def apply_one(store: Store, shape: CommandShape, entity: int, payload: bytes = b"") -> int:
    store.turn.allows = NOTHING  # as `close` does, without the call
    store.epoch += 1
    playback = store.playback
    if payload:
        if len(payload) + HEADER > len(playback.request):
            playback.set_request_size(2 * len(payload) + HEADER)
        playback.request[HEADER : HEADER + len(payload)] = payload
    result = play.call(playback.address, shape.address, entity)
    if result < 0:
        result = store.turn.change(play_on, store, result)
    if store.borrows.held:
        store.borrows.revoke(store.state.version)
    if playback.native.deferred:
        store.turn.change(do_deferred, store)
    return result


@_one_change
def apply_many(
    store: Store,
    shape: CommandShape,
    ids: np.ndarray,
    values: encoding.Values,
    targets: np.ndarray | None = None,
) -> np.ndarray:
    """Apply one kind of command to each of `ids`, which are checked. Returns the entities spawned."""
    if not len(ids):
        return np.zeros(0, np.int64)
    groups = list(store.by_table(ids)) if shape.operation in (shapes.ADD, shapes.REMOVE) else []
    has_all = all(layout in table.first for table, _, _ in groups for layout in shape.layouts)
    if shape.operation == shapes.ADD and shape.is_simple and has_all:
        _overwrite(store, groups, values)
        return np.zeros(0, np.int64)
    _reserve(store, shape, ids, groups)
    np.empty(encoding.scratch_bytes(shape, len(ids)), np.uint8)  # so as to run out now, not between blocks
    begin_change(store)
    spawned = []
    for block in encoding.blocks(store, shape, ids, values, targets):
        store.playback.native.link(cursor=address_of(block), end=address_of(block) + block.nbytes)
        play_on(store, play.call(store.playback.address, 0, 0))
        spawned.append(store.playback.spawned.items(np.int64))
    do_deferred(store)
    return np.concatenate(spawned)


def _overwrite(store: Store, groups: Groups, values: encoding.Values) -> None:
    """An `add` of components that every entity has already, as bytes in its table."""
    # All is read before any is written, since a value may be a zero-copy array.
    writes = []
    for table, places, table_rows in groups:
        indices = table_rows.astype(np.intp)
        for layout, fields in values.items():
            for name, field in layout.fields.items():
                given = fields[name]
                own = given[places] if given.ndim > len(field.item_shape) else given.copy()
                writes.append((field_array(field, table.columns[layout]), indices, own))
            if column := store.component(layout).version_column:
                writes.append((table.versions[:, column], indices >> table.chunk_shift, store.state.version))
    begin_change(store)
    for array, indices, own in writes:
        array[indices] = own


def _reserve(store: Store, shape: CommandShape, ids: np.ndarray, groups: Groups) -> None:
    """Take the memory for a whole batch first, so that running out changes nothing."""
    for layout in shape.layouts:
        if layout.role == "relation":
            store.relation(layout).reserve(len(ids))
        elif store.component(layout).layout.sparse and shape.operation in (shapes.SPAWN, shapes.ADD):
            sparse, spawns = store.sparse[layout], shape.operation == shapes.SPAWN
            lacking = len(ids) if spawns else np.sum(sparse.positions[ids & INDEX_MASK] == 0)
            store.reserve_rows(sparse.dense, int(lacking))
    if shape.operation == shapes.SPAWN:
        store.reserve_slots(len(ids))
    if shape.operation not in (shapes.SPAWN, shapes.ADD, shapes.REMOVE) or shape.shared_words:
        return
    sources: Any = [(None, ids, None)] if shape.operation == shapes.SPAWN else groups
    arriving: dict[Any, int] = {}
    for source, places, _ in sources:
        target = None if source and source.dead else destination(store, source, shape, b"")
        if target and target is not source:
            arriving[target] = arriving.get(target, 0) + len(places)
    for target, count in arriving.items():
        store.reserve_rows(target, count)


@_one_change
def spawn_many(store: Store, shape: CommandShape, count: int, values: encoding.Values) -> np.ndarray:
    store.reserve_slots(count)
    if not count or not all(store.component(c).is_plain and not c.shared for c in shape.layouts):
        return apply_many(store, shape, np.broadcast_to(np.int64(0), count), values)
    table = store.table(shape.layouts, {})  # plain components need no playback, nor its compiling
    store.reserve_rows(table, count)
    for layout, fields in values.items():
        for name, field in layout.fields.items():
            field_array(field, table.columns[layout])[len(table) : len(table) + count] = fields[name]
    begin_change(store)
    return store.entities.spawn(table, count)


@_one_change
def set_switches(store: Store, layout: Layout, ids: np.ndarray, on: bool) -> None:
    """Switch a component of live entities. No row moves, so queries and borrowed arrays stay good."""
    storage, groups = store.component(layout), list(store.by_table(ids))
    if layout.sparse:
        positions = store.sparse[layout].positions[ids & INDEX_MASK]
        lacking = ids[positions == 0]
    else:
        lacking = np.array([ids[places[0]] for table, places, _ in groups if layout not in table.first])
    if len(lacking):
        raise MissingComponentError(f"{Entity(lacking[0])!r} has no {layout} to switch. `add` it first.")
    if layout.sparse:
        store.sparse[layout].dense.columns[layout][-1][positions - 1] = on
    for table, _, table_rows in groups:
        if not layout.sparse:
            table.columns[layout][-1][table_rows] = on
        if storage.version_column:
            table.versions[table_rows >> table.chunk_shift, storage.version_column] = store.state.version
