"""One resource across many worlds. In a stored world it is read and written where it lies in the bytes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from ecsjobs.native.structs import address_of
from ecsjobs.schema.errors import DeclarationError, FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.schema.states import can_be_state, state_layout
from ecsjobs.storage.snapshots import sections
from ecsjobs.storage.snapshots.parts import PartKey, sections_of
from ecsjobs.storage.snapshots.resources import (
    ResourceParts,
    SizedFieldParts,
    defaults,
    fixed_content,
    sized_content,
    sized_fields,
    sized_shape,
)
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world.many.members import Members, require_idle
from ecsjobs.world.world import World


def layout_with_fields(resource: Any, call: str) -> Layout:
    if (layout := layout_of(resource, "resource")).is_object:
        raise DeclarationError(
            f"`{call}` needs a resource with fields, and {layout} is an object. Read it from each world."
        )
    return layout


def column_of(resource: Any, field: str | None) -> tuple[Layout, Field]:
    if can_be_state(resource):
        if field is not None:
            raise FieldError(f"A state has no fields. Write `column({resource.__name__})`.")
        return state_layout(resource), state_layout(resource).field("present")
    layout = layout_with_fields(resource, "column")
    if field is None:
        raise FieldError(f"`column` needs the name of a field of {layout}: {', '.join(layout.fields)}.")
    return layout, layout.field(field)


def _rows(members: Members, numbers: np.ndarray, key: PartKey, content: np.ndarray) -> sections.SectionRows:
    """`content` has a row for each of these worlds, or one for all."""
    size = content.nbytes // len(content)
    return sections.SectionRows(
        logs=members.logs,
        numbers=numbers,
        count=len(numbers),
        place=members.catalogue.place(key),
        rows=content,
        size=size,
        step=size * (len(content) > 1),
    )


def _ragged(field: Field) -> FieldError:
    return FieldError(
        f"{field} differs in shape from one world to another, so it makes no single array. Read it from "
        "each world, as `world.resource(...)`."
    )


def _read_sized(members: Members, numbers: np.ndarray, layout: Layout, field: Field) -> np.ndarray:
    key, default = (SizedFieldParts, (layout, field)), defaults(layout)[field.name]
    first = dict(sections_of(members.log(numbers[0]))).get(members.catalogue.place(key))
    shape = sized_shape(field, first) if first else default.shape
    blank = sized_content(
        field, (default if default.shape == shape else np.zeros(shape, default.dtype))[None]
    )
    blank[:, : 8 * len(shape)] = np.array(default.shape, np.int64).view(np.uint8)
    content = np.repeat(blank, len(numbers), axis=0)
    rows = _rows(members, numbers, key, content)
    fits = sections.read_sections.call(address_of(rows)) < 0
    header, items = np.split(content, [8 * len(shape)], axis=1)
    if not fits or (header.view(np.int64) != shape).any():
        raise _ragged(field)
    items = items[:, : int(np.prod(shape)) * default.itemsize].copy()
    return np.frombuffer(items, default.dtype).reshape(len(numbers), *shape)


def _read_stored(
    members: Members, numbers: np.ndarray, layout: Layout, fields: Sequence[Field]
) -> list[np.ndarray]:
    sized, blank = sized_fields(layout), fixed_content(layout, defaults(layout))
    content = np.frombuffer(bytearray(blank.tobytes()) * len(numbers), blank.dtype) if blank.nbytes else blank
    if not set(fields) <= set(sized):
        rows = _rows(members, numbers, (ResourceParts, layout), content)
        sections.read_sections.call(address_of(rows))
    return [
        _read_sized(members, numbers, layout, field) if field in sized else content[field.name].copy()
        for field in fields
    ]


@reads("world._store")
def _read_live(world: World, layout: Layout, fields: Sequence[Field]) -> list[np.ndarray]:
    return [world._store.resource(layout).read(field).copy() for field in fields]


def read(members: Members, numbers: np.ndarray, layout: Layout, fields: Sequence[Field]) -> list[np.ndarray]:
    """For each field, a new array with a row for each world."""
    if not len(numbers):
        return [defaults(layout)[field.name][None][:0].copy() for field in fields]
    if not (is_live := members.is_live[numbers]).any():
        return _read_stored(members, numbers, layout, fields)
    live = [_read_live(members.live[number], layout, fields) for number in numbers[is_live].tolist()]
    stored = [] if is_live.all() else _read_stored(members, numbers[~is_live], layout, fields)
    columns = []
    for place, field in enumerate(fields):
        shapes = {values[place].shape for values in live} | {
            each.shape[1:] for each in stored[place : place + 1]
        }
        if len(shapes) > 1:
            raise _ragged(field)
        columns.append(column := np.empty((len(numbers), *shapes.pop()), field.type.dtype))
        column[is_live] = [values[place] for values in live]
        if stored:
            column[~is_live] = stored[place]
    return columns


def _checked(layout: Layout, field: Field, value: Any, count: int) -> np.ndarray | list[np.ndarray]:
    """One row for all the worlds, or one for each."""
    if field in layout.buffers:
        return field.many(value, count)
    array, dimensions = (
        field.items(value),
        field.type.length if field in layout.arrays else len(field.item_shape),
    )
    if (
        array.ndim == dimensions + 1
        and len(array) == count
        and (field in layout.arrays or array.shape[1:] == field.item_shape)
    ):
        return array
    if array.ndim > dimensions:
        raise FieldError(
            f"{field} got an array of shape {array.shape} for {count:,} worlds. Give one value for all, or "
            "an array with a row for each."
        )
    return field.one(array)[None]


def replace(members: Members, numbers: np.ndarray, value: Any) -> None:
    """`Worlds.set_resource`."""
    layout = layout_of(value, "resource")
    if layout.is_object:
        copies = [value() if isinstance(value, type) else copy.deepcopy(value) for _ in numbers]
        worlds = [members.world(number) for number in numbers.tolist()]
        for world in worlds:
            require_idle(world, "set_resource")
        for world, own in zip(worlds, copies, strict=True):
            world.set_resource(own)
    else:
        instance = layout.instance(value)
        values = {
            name: _checked(layout, f, getattr(instance, name), len(numbers))
            for name, f in layout.fields.items()
        }
        write(members, numbers, layout, values)


def write(members: Members, numbers: np.ndarray, layout: Layout, values: dict[str, Any]) -> None:
    """`values` has every field, checked: one row for all the worlds, or one for each."""
    live = {
        place: members.live[numbers[place]] for place in np.flatnonzero(members.is_live[numbers]).tolist()
    }
    for world in live.values():
        _require_no_frame(world)
    members.turn.change(_write, members, numbers, layout, values, live)


def _write(
    members: Members, numbers: np.ndarray, layout: Layout, values: dict[str, Any], live: dict[int, World]
) -> None:
    for place, world in live.items():
        _write_live(world, layout, {name: rows[place % len(rows)] for name, rows in values.items()})
    if live:
        places = np.flatnonzero(~members.is_live[numbers])
        values = {name: _chosen(rows, places) if len(rows) > 1 else rows for name, rows in values.items()}
        numbers = numbers[places]
    if not (len(numbers) and values):
        return
    _write_stored(
        members,
        numbers,
        (ResourceParts, layout),
        fixed_content(layout, values, max(map(len, values.values()))),
    )
    for field in sized_fields(layout):
        key, rows = (SizedFieldParts, (layout, field)), values[field.name]
        if isinstance(rows, np.ndarray):
            _write_stored(members, numbers, key, sized_content(field, rows))
            continue
        lengths = np.array(list(map(len, rows)))
        for places in (np.flatnonzero(lengths == length) for length in np.unique(lengths)):
            _write_stored(
                members, numbers[places], key, sized_content(field, np.array(_chosen(rows, places)))
            )


def _chosen(rows: Any, places: np.ndarray) -> Any:
    return rows[places] if isinstance(rows, np.ndarray) else [rows[place] for place in places]


def _write_stored(members: Members, numbers: np.ndarray, key: PartKey, content: np.ndarray) -> None:
    rows = _rows(members, numbers, key, content)
    if sections.write_sections.call(address_of(rows)) != sections.OK:
        raise MemoryError(
            "No memory to set a resource in every world. Some have it, and the rest are unchanged."
        )


@writes("world._store")
def _require_no_frame(world: World) -> None:
    world._outside_systems("set_resource")


@writes("world._store")
def _write_live(world: World, layout: Layout, values: dict[str, Any]) -> None:
    storage = world._outside_systems("set_resource").resource(layout)
    world._store.turn.close()
    storage.set([(field, np.array(values[name], order="C")) for name, field in layout.fields.items()])
