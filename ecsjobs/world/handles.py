"""Live handles: objects of a component's class whose fields are the world's memory."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import MissingComponentError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout, alias, layout_of
from ecsjobs.schema.redeclaring import version_mismatch
from ecsjobs.schema.rotations import CLASS_BY_PARTS
from ecsjobs.storage import buffers
from ecsjobs.storage.commands.providing import dead_entity
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world import field_views
from ecsjobs.world.buffer_handle import BufferHandle
from ecsjobs.world.permissions import Permission, checked_value, for_body, refuse_write

_STORE = "handle._ecs_cursor.store"


def locate(store: Store, layout: Layout, entity: int) -> tuple[list[np.ndarray], int]:
    place = store.place(entity)
    if place and (columns := place[0].columns.get(layout)) is not None:
        return columns, place[1]
    if found := place and store.locate(layout, entity, *place):
        return found
    if place is None or (place[0].dead and not layout.cleanup):
        raise dead_entity(entity, f"get {layout} of")
    held = [
        other
        for other in layout.versions
        if other in store.components and store.locate(other, entity, *place)
    ]
    fix = version_mismatch(layout, held) or f"Test with `world.has(entity, {layout})`, or `add` it first."
    raise MissingComponentError(f"{Entity(entity)!r} has no {layout}. {fix}")


class Cursor:
    """Where an entity's component lay when the store was at `epoch`."""

    __slots__ = ("columns", "entity", "epoch", "layout", "row", "stamps", "store")

    store: Any
    layout: Layout
    entity: int
    epoch: int
    columns: Any
    row: int
    stamps: bool  # whether a write marks the chunk as changed; a running system marks its own

    def follow(self) -> None:
        self.columns, self.row = locate(self.store, self.layout, self.entity)
        self.epoch, self.stamps = self.store.epoch, True

    def current(self) -> Cursor:
        if self.epoch != self.store.epoch:
            self.follow()
        return self

    def stamp(self) -> None:
        if self.stamps:
            stamp(self.store, self.layout, self.entity)


def stamp(store: Store, layout: Layout, entity: int) -> None:
    if (column := store.components[layout].version_column) and (place := store.place(entity)):
        table, row = place
        table.versions[row >> table.chunk_shift, column] = store.state.version


class _ResourceStore:
    """Stands for the store in a resource's cursor: its row never moves."""

    epoch, tracked = 0, ()

    def __init__(self, store: Store, resource: Any) -> None:
        self.resource, self.turn = resource, store.turn
        self._store = store  # which frees the resource's buffers when it goes


def _reader(field: Field, layout: Layout, permission: Permission) -> Callable[[Any], Any]:
    column, kind, convert = field.column, field.type, field.item_to_python

    def number(handle: Any) -> Any:
        cursor = handle._ecs_cursor
        if cursor.epoch != cursor.store.epoch:
            cursor.follow()
        return cursor.columns[column][cursor.row]

    def vector(handle: Any) -> Any:
        cursor = handle._ecs_cursor.current()
        value = CLASS_BY_PARTS[kind.length](
            *(axis[cursor.row] for axis in cursor.columns[column : column + kind.length])
        )
        object.__setattr__(value, "_home", (handle, field.name))
        return value

    def array(handle: Any) -> Any:
        cursor = handle._ecs_cursor.current()
        store = cursor.store
        items = (
            store.resource.arrays[field.name].lend()
            if kind.shape is Shape.NDARRAY
            else cursor.columns[column][cursor.row]
        )
        if permission is Permission.READ:
            items = items.view()
            items.flags.writeable = False
        elif cursor.stamps:
            table, row = store.place(cursor.entity)
            items = store.borrows.borrow(items, table, store.components[layout], row >> table.chunk_shift)
        if permission is Permission.BODY and kind.shape is Shape.ARRAY:
            return field_views.track(
                items.view(field_views.FieldArray), field, cursor.columns[column], cursor.row
            )
        return items

    if kind.shape is Shape.BUFFER:
        return lambda handle: BufferHandle(handle._ecs_cursor, field, permission)
    if kind.shape is Shape.SCALAR:
        read = reads(_STORE)(number)
        return read if kind.dtype.kind == "f" and not kind.weak else lambda handle: convert(read(handle))
    return reads(_STORE)(vector if kind.axes else array)


def _writer(field: Field, layout: Layout, permission: Permission) -> Callable[[Cursor, Any], None]:
    column, kind = field.column, field.type
    low, high = field.exact_range
    quick = {"f": (float, int, kind.dtype.type), "b": (bool,)}.get(kind.dtype.kind, (int, Entity))

    def scalar(cursor: Cursor, value: Any) -> None:
        if kind.enum or type(value) not in quick or not low <= value <= high:
            value = checked_value(field, permission, value)
        cursor.columns[column][cursor.row] = value

    def other(cursor: Cursor, value: Any) -> None:
        if kind.shape is Shape.NDARRAY:
            old = cursor.store.resource.arrays[field.name].lend()
            if permission is Permission.BODY and np.isscalar(value):
                old[...] = for_body(field, value)
            elif value is not old:
                cursor.store.resource.write(field, checked_value(field, permission, value).copy())
            return
        stored = checked_value(field, permission, value)
        if permission is Permission.BODY and not kind.axes:
            items, row = cursor.columns[column], cursor.row
            if isinstance(value, BufferHandle) and value._is_at(items, row):
                return
            if kind.shape is Shape.BUFFER or field_views.replaces(value, items[row]):
                field_views.detach_all(items, row)
        cursor.store.turn.close()
        if kind.shape is Shape.BUFFER:
            buffers.assign(cursor.columns[column], cursor.row, stored)
        else:
            for number, axis in enumerate(stored if kind.axes else [stored], column):
                cursor.columns[number][cursor.row] = axis

    if permission is Permission.READ:
        return lambda cursor, value: refuse_write(field, layout)
    return scalar if kind.shape is Shape.SCALAR else other


@reads(_STORE)
def detached(handle: Any) -> Any:
    """A plain instance with the handle's present values."""
    layout = handle._ecs_cursor.layout
    return layout.build(
        {
            name: f.to_python(np.array(getattr(handle, name), f.type.dtype))
            for name, f in layout.fields.items()
        }
    )


@functools.cache
def handle_maker(layout: Layout, permission: Permission) -> Callable[[Any, int, Any, int, bool], Any]:
    permission = Permission.READ if layout.shared else permission
    writers = {name: _writer(field, layout, permission) for name, field in layout.fields.items()}

    @writes(_STORE)
    def assign(handle: Any, name: str, value: Any) -> None:
        if name not in writers:
            if not isinstance(getattr(layout.cls, name, None), property):
                layout.field(name)
            return handle._ecs_cursor.store.turn.lend(object.__setattr__, handle, name, value)
        cursor = handle._ecs_cursor
        if cursor.epoch != cursor.store.epoch:
            cursor.follow()
        writers[name](cursor, value)
        if cursor.store.tracked:
            cursor.stamp()

    def replace(cls: type, *values: Any, **named: Any) -> Any:
        """`dataclasses.replace` calls a handle's class with its live fields."""
        return layout.cls(*values, **{name: copy.copy(value) for name, value in named.items()})

    body: dict[str, Any] = {
        name: property(_reader(field, layout, permission)) for name, field in layout.fields.items()
    }
    body |= {
        "__slots__": ("_ecs_cursor",),
        "__module__": layout.cls.__module__,
        "__setattr__": assign,
        "__new__": replace,
        "__copy__": detached,
        "__reduce_ex__": lambda handle, protocol: (layout.build, (vars(detached(handle)),)),
    }
    cls: Any = type(layout.cls)(layout.name, (layout.cls,), body)
    alias(cls, layout)
    new, attach = object.__new__, cls._ecs_cursor.__set__

    def make(store: Any, entity: int, columns: Any, row: int, stamps: bool) -> Any:
        handle, cursor = new(cls), Cursor()  # filled here: an `__init__` would be a third of `world.get`
        cursor.store, cursor.layout, cursor.entity = store, layout, entity
        cursor.columns, cursor.row = columns, row
        cursor.epoch, cursor.stamps = store.epoch, stamps
        attach(handle, cursor)
        return handle

    return make


@functools.cache
def getter(component: type) -> tuple[Layout, Any]:
    """The layout, and what makes its writable handles; an object component has none."""
    layout = layout_of(component, "component")
    return layout, None if layout.is_object else handle_maker(layout, Permission.WRITE)


def resource_handle(store: Store, resource: ResourceStorage, permission: Permission) -> Any:
    if resource.layout.is_object:
        return resource.object if resource.has_object else store.turn.lend(lambda: resource.object)
    return handle_maker(resource.layout, permission)(
        _ResourceStore(store, resource), 0, resource.columns, 0, False
    )


def loose_handle(
    store: Store, layout: Layout, columns: list[np.ndarray], row: int, resource: Any = None
) -> Any:
    """For a body: a handle on a row that is no entity's, such as a cell or a fold's partial result."""
    return handle_maker(layout, Permission.BODY)(_ResourceStore(store, resource), 0, columns, row, False)
