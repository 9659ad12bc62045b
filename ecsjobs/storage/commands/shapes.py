"""The shape of a command: what it does, to which classes, and where its values lie.

A command is two words (its shape's address, the entity), then its payload. A shape is a run of constant
words, so a cached kernel carries its own. The first word's lowest bit marks a body's first command in a call.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ecsjobs.native.structs import Struct, address_of, padded
from ecsjobs.native.system import view
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout, layout_by_key, layout_of
from ecsjobs.schema.vocabulary import require_enableable

NAMES = ("spawn", "clone", "despawn", "add", "remove", "enable", "disable", "relate", "unrelate", "set_state")
SPAWN, CLONE, DESPAWN, ADD, REMOVE, ENABLE, DISABLE, RELATE, UNRELATE, SET_STATE = range(len(NAMES))
PUT, DROP, SWITCH_ON, SWITCH_OFF, COPY = range(5)  # what an operation does to one component
HEADER = 16
FIRST_OF_CALL = 1


class ShapeHeader(Struct):
    """Followed by the offsets counted here, in this order, and by the classes' keys."""

    operation: int
    size: int  # of a command, not counting buffers' items
    has_tail: int  # the payload's first word is the bytes of buffers' items that follow it
    entity_fields: int
    entity_buffers: int
    shared_words: int
    classes: int


class CommandShape:
    """A buffer's place in a payload holds `offset of its items << 32 | length`.

    A clone's payload is its provisional id; a link's is its target, then its data; a state's is the member.
    """

    def __init__(self, operation: int, layouts: Sequence[Layout]) -> None:
        self.operation, self.layouts, self.name = operation, tuple(layouts), NAMES[operation]
        carried = self.layouts if operation in (SPAWN, ADD, RELATE) else ()
        for layout in carried:
            if carried.count(layout) > 1:
                raise DeclarationError(f"`{self.name}` is given {layout} twice. An entity holds one of each.")
        for layout in layouts if operation in (ENABLE, DISABLE) else ():
            require_enableable(layout)
        self.has_tail = any(layout.buffers for layout in carried)
        size = 8 if self.has_tail or operation in (CLONE, RELATE, UNRELATE, SET_STATE) else 0
        self.offsets: dict[Layout, int] = {}
        entity_fields = [0] if operation in (RELATE, UNRELATE) else []
        entity_buffers: list[int] = []
        self.shared_words: list[int] = []
        for layout in carried:
            self.offsets[layout] = size
            for field in layout.fields.values():
                if field.type.holds_entities:
                    listed = entity_buffers if field.type.shape is Shape.BUFFER else entity_fields
                    listed += range(size + field.offset, size + field.offset + field.size, 8)
            if layout.shared:
                self.shared_words += range(size, size + layout.size, 8)
            size += padded(layout.size) if layout.shared else layout.size
        self.payload_size = padded(size)
        self.is_simple = not any(layout.buffers or layout.shared or layout.is_object for layout in carried)
        lists = (entity_fields, entity_buffers, self.shared_words, [layout.key for layout in layouts])
        header = [operation, HEADER + self.payload_size, self.has_tail, *map(len, lists)]
        self.words = np.array([*header, *(word for listed in lists for word in listed)], np.int64)
        self.address = address_of(self.words)
        self.quick_pack = self._quick_packer() if self.is_simple else None

    def _quick_packer(self) -> Callable[[Sequence[Any]], bytes | None] | None:
        """If all fields are plain numbers, what packs instances in one call. For a class it gives None."""
        layouts = list(self.offsets)
        if self.operation == RELATE or not all(c.quick_codes for c in layouts):
            return None
        codes = "<" + "".join(layout.quick_codes for layout in layouts)
        pack = struct.Struct(f"{codes}{self.payload_size - struct.calcsize(codes)}x").pack
        # Generated for speed. Field names were checked to be identifiers.
        values = ", ".join(f"given[{n}].{name}" for n, c in enumerate(layouts) for name in c.fields)
        classes = " or ".join(f"isinstance(given[{n}], type)" for n in range(len(layouts))) or "False"
        return eval(f"lambda given: None if {classes} else pack({values})", {"pack": pack})


# Transitions know a shape by its address, so each is kept for ever, even when two threads make it at once.
_shapes: dict[tuple[int, tuple[Layout, ...]], CommandShape] = {}


def shape_for(operation: int, layouts: tuple[Layout, ...] = ()) -> CommandShape:
    key = operation, layouts
    return _shapes.get(key) or _shapes.setdefault(key, CommandShape(*key))


_by_classes: dict[tuple[Any, ...], CommandShape] = {}


def shape_of(operation: int, given: tuple[Any, ...]) -> CommandShape:
    """The command shape for these classes or instances."""
    try:  # as they are usually given; this is much of a single spawn's time
        return _by_classes[operation, *(given if operation == REMOVE else map(type, given))]
    except (KeyError, TypeError):
        pass
    key = (operation, *[value if isinstance(value, type) else type(value) for value in given])
    if key not in _by_classes:
        role = "relation" if operation in (RELATE, UNRELATE) else "component"
        _by_classes[key] = shape_for(operation, tuple(layout_of(value, role) for value in given))
    return _by_classes[key]


def shape_at(address: int) -> CommandShape:
    header = ShapeHeader.from_address(address)
    offsets = header.entity_fields + header.entity_buffers + header.shared_words
    before = len(ShapeHeader.__annotations__) + offsets
    keys = view(address, before + header.classes, np.int64)[before:]
    return shape_for(header.operation, tuple(map(layout_by_key, keys.tolist())))
