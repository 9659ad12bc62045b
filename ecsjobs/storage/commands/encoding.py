"""Writes commands from Python, in the form that compiled bodies write them (see `shapes`)."""

from __future__ import annotations

import copy
import enum
import inspect
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ecsjobs.native.structs import padded
from ecsjobs.schema.columns import is_foreign, is_list
from ecsjobs.schema.errors import warn
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands.shapes import FIRST_OF_CALL, HEADER, CommandShape
from ecsjobs.storage.store import Store

# For each class, its checked fields (see `Field.many`); or, for an object component, one object an entity.
Values = Mapping[Layout, Any]

pack_header = struct.Struct("<qq").pack
pack_word = struct.Struct("<q").pack
_BLOCK = 16384
# An annotation's text, since it may name what cannot be evaluated here.
_ONE_VALUE = re.compile(
    r"(\w+\.)*(Optional\[)?(str|bytes|bool|dict|Entity|(u?int|float|[iuf])\d*)(\[.*\])?(\]| \| None)?"
)


def payload(store: Store, shape: CommandShape, given: Sequence[Any]) -> bytes:
    """The payload of one spawn or add. Objects get keys once all else has passed its checks."""
    if (pack := shape.quick_pack) is not None:
        try:
            if (packed := pack(given)) is not None:
                return packed
        except (struct.error, TypeError, OverflowError):
            pass  # the checks below convert it, or say what is wrong
    if shape.is_simple:
        return b"".join(map(Layout.pack, shape.layouts, given)).ljust(shape.payload_size, b"\0")
    pairs = [(layout, layout.instance(value)) for layout, value in zip(shape.layouts, given, strict=True)]
    fixed, lists = bytearray(shape.payload_size), []
    for layout, value in pairs:
        if not layout.is_object:
            start = shape.offsets[layout]
            fixed[start : start + layout.size] = layout.pack(value)
            lists += [
                (start + field.offset, field.one(getattr(value, field.name))) for field in layout.buffers
            ]
    for layout, value in pairs:
        if layout.is_object:
            start = shape.offsets[layout]
            fixed[start : start + 8] = pack_word(store.add_object(value))
    return _with_tail(fixed, lists)


def _with_tail(fixed: bytearray, lists: Sequence[tuple[int, np.ndarray]]) -> bytes:
    size = len(fixed)
    for offset, items in lists:
        fixed[offset : offset + 8] = pack_word(len(fixed) << 32 | len(items))
        fixed += items.tobytes().ljust(padded(items.nbytes), b"\0")
    if lists:
        fixed[:8] = pack_word(len(fixed) - size)
    return bytes(fixed)


def copying_memo(source: Store, target: Store) -> dict[int, Any]:
    """For `deepcopy`: where an object refers to its world, the copy refers to the world that will hold it."""
    return {id(source.owner()): target.owner()}


def _warn_of_columns(layout: Layout, value: Any, count: int) -> None:
    """An object is copied whole, even if an attribute looks like one value for each entity."""
    cls = type(value)
    declared = {
        name: hint
        for owner in (cls.__init__, *reversed(cls.__mro__))
        for name, hint in inspect.get_annotations(owner).items()
    }
    for name in dict.fromkeys([*getattr(value, "__dict__", ()), *declared]):
        held: Any = getattr(value, name, None)
        if not (isinstance(held, list | tuple | range | np.ndarray) or is_foreign(held)) or not is_list(held):
            continue
        hint = declared.get(name)
        text = hint.__name__ if isinstance(hint, type) else str(hint)
        if (
            len(held) == count
            if hint is None
            else _ONE_VALUE.fullmatch(text) or isinstance(hint, enum.EnumType)
        ):
            warn(
                f"{layout} is an object component, so each of the {count} entities gets the whole of "
                f"{layout}.{name}, not one item. To give one each, loop over the ids and call "
                f"`world.add(entity, {layout}({name}=item))`. If each should get it all, annotate "
                f"`{name}: list`."
            )


def checked_values(store: Store, layouts: Sequence[Layout], given: Sequence[Any], count: int) -> Values:
    values: dict[Layout, Any] = {}
    for layout, value in zip(layouts, given, strict=True):
        if not layout.is_object:
            instance = layout.instance(value)
            values[layout] = {
                name: f.many(getattr(instance, name), count) for name, f in layout.fields.items()
            }
        elif isinstance(value, type):
            values[layout] = [value() for _ in range(count)]
        else:  # as with columns, each entity gets a value of its own
            if count > 1:
                _warn_of_columns(layout, value, count)
            copies = (copy.deepcopy(value, copying_memo(store, store)) for _ in range(count))
            values[layout] = [value] if count == 1 else list(copies)
    return values


def scratch_bytes(shape: CommandShape, count: int) -> int:
    """More than a batch takes on the way: two blocks at once, and a few lists of ids."""
    return 3 * min(count, _BLOCK) * (HEADER + shape.payload_size) + 48 * count


def _own_arrays(fields: dict[str, Any]) -> dict[str, Any]:
    """Copies of those fields that are views. A list given for every entity is copied once."""
    owned = dict(fields)
    for name, held in fields.items():
        if isinstance(held, list):
            copies = {key: items.copy() for key, items in {id(items): items for items in held}.items()}
            owned[name] = [copies[id(items)] for items in held]
        elif not held.flags.owndata:
            owned[name] = held.copy()
    return owned


def blocks(
    store: Store, shape: CommandShape, ids: np.ndarray, values: Values, targets: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """One command for each of `ids`, as blocks of bytes. A block's spawns are listed, as one call's."""
    if len(ids) > _BLOCK:  # a value may be a zero-copy array, which playing the first block would change
        values = {c: fields if c.is_object else _own_arrays(fields) for c, fields in values.items()}
    for begin in range(0, len(ids), _BLOCK):
        rows = slice(begin, begin + _BLOCK)
        count = len(ids[rows])
        block = np.zeros((count, HEADER + shape.payload_size), np.uint8)
        words = block.view(np.int64)
        words[:, 0], words[:, 1] = shape.address, ids[rows]
        words[0, 0] |= FIRST_OF_CALL
        if targets is not None:
            words[:, 2] = targets[rows]
        lists = []
        for layout, fields in values.items():
            start, stride = shape.offsets[layout], block.strides[:1]
            if layout.is_object:
                keys = np.ndarray(count, np.int64, block, HEADER + start, stride)
                keys[:] = [store.add_object(value) for value in fields[rows]]
            for name, field in layout.fields.items():
                if field in layout.buffers:
                    lists.append((start + field.offset, fields[name][rows]))
                else:
                    column = np.ndarray(count, layout.dtype, block, HEADER + start, stride)[name]
                    column[:] = (
                        fields[name][rows] if fields[name].ndim > len(field.item_shape) else fields[name]
                    )
        if lists:
            commands = (
                row[:HEADER].tobytes()
                + _with_tail(bytearray(row[HEADER:]), [(at, each[n]) for at, each in lists])
                for n, row in enumerate(block)
            )
            block = np.frombuffer(bytearray().join(commands), np.uint8)
        yield block
