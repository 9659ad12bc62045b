"""A field's value as text."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ecsjobs.explorer.reading import objects
from ecsjobs.explorer.reading.selection import entity_label
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.store import Store

_BRIEF_ITEMS = 4


def items_of(store: Store, layout: Layout, field: Field, columns: list[np.ndarray], row: int) -> np.ndarray:
    """It may be the world's own memory."""
    first = field.column
    match field.type.shape:
        case Shape.VECTOR | Shape.QUAT:
            return np.array([column[row] for column in columns[first : first + field.type.length]])
        case Shape.BUFFER:
            return buffers.items(columns[first], row, field.type.dtype)
        case Shape.NDARRAY:
            return store.resources[layout].arrays[field.name].live
    return np.atleast_1d(columns[first][row])


def item_text(field: Field, item: Any, brief: bool = False) -> str:
    """Unless it is brief, it reads back as the same bits."""
    kind = field.type
    if kind.holds_entities:
        return entity_label(int(item))
    if kind.enum:
        return getattr(field.item_to_python(item), "name", str(item))
    if brief and kind.dtype.kind == "f":
        return (
            f"{float(item):.0f}" if math.isfinite(item) and 1e4 <= abs(item) < 1e9 else f"{float(item):.4g}"
        )
    return str(item)


def brief_text(field: Field, items: np.ndarray) -> str:
    if field.type.shape is Shape.NDARRAY:
        return f"{' x '.join(map(str, items.shape))} cells"
    texts = [item_text(field, item, brief=True) for item in items[:_BRIEF_ITEMS]]
    joined = ", ".join(texts + ["…"] * (len(items) > _BRIEF_ITEMS))
    if field.type.shape is Shape.SCALAR:
        return joined
    return f"({joined})" if field.type.axes else f"[{joined}]"


def summary(store: Store, layout: Layout, columns: list[np.ndarray], row: int) -> str:
    """One line, such as "x=1.5, y=2"."""
    if layout in store.states.held:
        present, asked = (item_text(each, columns[each.column][0]) for each in layout.fields.values())
        return present + f", next {asked}" * (asked != present)
    if layout.is_object:
        own = objects.attributes(objects.held(store, layout, columns, row))
        return ", ".join(f"{name}={objects.text(item, 1)}" for name, item in own.items())[:300]
    return ", ".join(
        f"{name}={brief_text(field, items_of(store, layout, field, columns, row))}"
        for name, field in layout.fields.items()
    )
