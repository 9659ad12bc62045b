"""Makes the page's edits through a world's own handles, so they are checked and stamped as any write is."""

from __future__ import annotations

import contextlib
from decimal import Decimal
from typing import Any

import numpy as np

from ecsjobs.explorer.messages import EditMessage
from ecsjobs.explorer.reading import objects
from ecsjobs.explorer.reading.selection import Selected, holdings, labelled_entity
from ecsjobs.explorer.reading.values import items_of
from ecsjobs.schema.errors import FieldError, MissingComponentError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.states import StateLayout
from ecsjobs.world.permissions import Permission
from ecsjobs.world.switches import SwitchHandle
from ecsjobs.world.world import World

_TRUTHS = {"True": True, "False": False}


def apply(world: World, selected: Selected | None, edit: EditMessage) -> None:
    store, text = world._store, edit.text.strip()
    held = holdings(store, selected) if selected is not None else ()
    if not (found := next((each for each in held if str(each[0].key) == edit.owner), None)):
        raise MissingComponentError("That is no longer there.")
    layout, columns, row = found

    def handle() -> Any:
        return world.get(selected, layout.cls) if isinstance(selected, int) else world.resource(layout.cls)

    if not edit.name and layout.enableable and isinstance(selected, int) and text in _TRUTHS:
        SwitchHandle(store, layout, selected, Permission.WRITE).value = _TRUTHS[text]
    elif isinstance(layout, StateLayout):
        asked = layout.field("asked")
        world.set_state(layout.members(int(asked.one(_item(asked, text)))))
    elif layout.is_object:
        value = _attribute(layout, objects.attributes(objects.held(store, *found)), edit)
        try:
            setattr(handle(), edit.name, value)
        except Exception as error:  # the class's own refusal
            raise FieldError(f"{layout}.{edit.name} cannot be set: {error}") from None
    else:
        field = layout.field(edit.name)
        old = items_of(store, layout, field, columns, row)
        value = _value(field, old, text, edit.part)
        if field.type.shape is Shape.NDARRAY:
            old[...] = value.reshape(old.shape)  # in place, since the program may hold the array
        else:
            setattr(handle(), field.name, value)


def _number(text: str) -> Any:
    """Or the text itself, for the field to refuse."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            number = kind(text)
            return text if abs(number) == np.inf and "inf" not in text.lower() else number
    return _TRUTHS.get(text, text)


def _item(field: Field, text: str) -> Any:
    if field.type.enum and text in field.type.enum.__members__:
        return field.type.enum[text]
    if not field.type.holds_entities:
        number = _number(text)
        if field.type.dtype.kind in "iu" and type(number) is float and 2**53 <= abs(number) < np.inf:
            exact = Decimal(text)  # the float has lost its last digits
            return int(exact) if exact == int(exact) else text
        return number
    if (entity := labelled_entity(text)) is None:
        raise FieldError(f"{field} is {field.type} and cannot hold {text!r:.40}. Give it #12, #12v3 or none.")
    return entity


def _value(field: Field, old: np.ndarray, text: str, part: int) -> Any:
    shape = field.type.shape
    if shape is Shape.SCALAR:
        return _item(field, text)
    if field.type.axes:
        if part >= len(old):
            raise FieldError(f"{field} has {len(old)} parts.")
        old[part] = field.items(_item(field, text))
        return old
    pieces = text.strip("[]").replace(",", " ").split()
    items = np.array([field.items(_item(field, piece)) for piece in pieces], field.type.dtype)
    if shape is not Shape.BUFFER and items.size != old.size:
        raise FieldError(f"{field} holds {old.size:,} items, not {items.size:,}.")
    return items


def _attribute(layout: Layout, attributes: dict[str, Any], edit: EditMessage) -> Any:
    """An attribute keeps its type."""
    kind, name = type(attributes.get(edit.name)), f"{layout}.{edit.name}"
    if kind not in objects.PLAIN:
        raise FieldError(f"{name} cannot be edited here. Only numbers, bools and strings can.")
    value = edit.text if kind is str else _number(edit.text.strip())
    if kind is float and type(value) is int:
        value = _number(f"{value}.0")
    if type(value) is not kind:
        raise FieldError(f"{name} is {kind.__name__} and cannot hold {edit.text!r:.40}.")
    return value
