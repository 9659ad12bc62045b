"""Resources in a snapshot: a part for the fields of fixed size, and one for each Buffer or array."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ecsjobs.native.entry import entry
from ecsjobs.native.structs import address, address_of, at, padded, words_at
from ecsjobs.native.system import view
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.array_cells import size_of_array
from ecsjobs.storage.resource_arrays import ArrayRecord
from ecsjobs.storage.snapshots.protocol import PartKind, plain_part
from ecsjobs.storage.snapshots.sections import (
    CAPTURE,
    CHECK,
    LOST_A_BUFFER,
    NEEDS_ROOM,
    OK,
    RESTORE,
    Part,
    PartList,
    transfer,
)
from ecsjobs.storage.snapshots.tables import transfer_buffer
from ecsjobs.storage.store import Store


def sized_fields(layout: Layout) -> tuple[Field, ...]:
    """The fields whose size is part of their value: Buffers and arrays."""
    return *layout.buffers, *layout.arrays


@functools.cache
def fixed_dtype(layout: Layout) -> np.dtype:
    """The dtype of a resource's section that holds its fields of fixed size."""
    fields = [field for field in layout.fields.values() if field not in sized_fields(layout)]
    formats = [(field.type.dtype, field.item_shape) for field in fields]
    size = padded(sum(field.size for field in fields))
    return np.dtype({"names": [field.name for field in fields], "formats": formats, "itemsize": size})


def fixed_content(layout: Layout, values: Mapping[str, np.ndarray], count: int = 1) -> np.ndarray:
    content = np.zeros(count, fixed_dtype(layout))
    for name in content.dtype.names or ():
        content[name] = values[name]
    return content


def sized_content(field: Field, arrays: np.ndarray) -> np.ndarray:
    """For each of `arrays`, a row with its section's content: its shape, and then its items."""
    header, items = np.array(arrays.shape[1:], np.int64).view(np.uint8), arrays.reshape(len(arrays), -1)
    content = np.zeros((len(arrays), padded(len(header) + items[0].nbytes)), np.uint8)
    content[:, : len(header)] = header
    content[:, len(header) : len(header) + items[0].nbytes] = np.ascontiguousarray(items).view(np.uint8)
    return content


def sized_shape(field: Field, content: int) -> tuple[int, ...]:
    return tuple(view(content, field.type.length, np.int64).tolist())


def defaults(layout: Layout) -> dict[str, np.ndarray]:
    # A notebook's new defaults come with a new constructor.
    return _defaults(layout, vars(layout.cls).get("__init__"))


@functools.cache
def _defaults(layout: Layout, _constructor: Any) -> dict[str, np.ndarray]:
    value = layout.cls()
    return {name: field.one(getattr(value, name)).copy() for name, field in layout.fields.items()}


@entry
def _transfer_list(parts: PartList, part: Part, action: int, content: int) -> int:
    if action == CHECK:
        return OK
    end = transfer_buffer(action, content, words_at(part.target), part.size)
    return end - content if action != RESTORE else OK if end > 0 else LOST_A_BUFFER


@entry
def _transfer_array(parts: PartList, part: Part, action: int, content: int) -> int:
    array = at(ArrayRecord, part.target)
    if action == CHECK:
        for axis in range(array.dimensions):
            if words_at(content)[axis] != array.header[1 + axis]:
                return NEEDS_ROOM
        return OK
    if action == CAPTURE:
        transfer(action, content, address(array.header) + 8, 8 * array.dimensions)
    end = transfer(
        action, content + 8 * array.dimensions, array.header[0], size_of_array(array) * array.item_size
    )
    return OK if action == RESTORE else end - content


class ResourceParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[Layout]:
        return [layout for layout in store.resources if not layout.is_object]

    @staticmethod
    def part(store: Store, name: Layout) -> Part:
        sized = {field.column for field in sized_fields(name)}
        columns = [
            column for number, column in enumerate(store.resources[name].columns) if number not in sized
        ]
        runs = [(address_of(column), column.nbytes) for column in columns]
        return plain_part(runs, fixed_content(name, defaults(name)).tobytes())

    @staticmethod
    def make_room(store: Store, name: Layout, content: int) -> None:
        store.resource(name)


class SizedFieldParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[tuple[Layout, Field]]:
        return [(layout, field) for layout in store.resources for field in sized_fields(layout)]

    @staticmethod
    def part(store: Store, name: tuple[Layout, Field]) -> Part:
        (layout, field), storage = name, store.resources[name[0]]
        part = Part(
            blank=sized_content(field, defaults(layout)[field.name][None]), size=field.type.dtype.itemsize
        )
        if field in layout.arrays:
            part.link(function=_transfer_array.address, target=storage.arrays[field.name].native)
        else:
            part.link(function=_transfer_list.address, target=storage.columns[field.column])
        return part

    @staticmethod
    def make_room(store: Store, name: tuple[Layout, Field], content: int) -> None:
        (layout, field), storage = name, store.resource(name[0])
        if field in layout.arrays:
            shape, array = sized_shape(field, content), storage.arrays[field.name]
            if shape != array.live.shape:
                array.replace(np.zeros(shape, field.type.dtype))
