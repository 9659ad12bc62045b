"""What the page has selected: an entity, by its id, or a resource, by its layout."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store

Selected = int | Layout


def selection_of(store: Store, name: str) -> Selected | None:
    if re.fullmatch(r"e[0-9]{1,19}", name):
        return int(name[1:])
    return next((layout for layout in store.resources if name == f"r{layout.key}"), None)


def holdings(store: Store, selected: Selected) -> Iterator[tuple[Layout, list[np.ndarray], int]]:
    """Each component of the entity, or the resource itself, with its columns and row."""
    if isinstance(selected, Layout):
        yield selected, store.resources[selected].columns, 0
    elif place := store.place(selected):
        table, row = place
        for layout, columns in table.columns.items():
            yield layout, columns, row
        for layout in store.sparse:
            if found := store.locate(layout, selected, table, row):
                yield layout, *found


def entity_label(entity: int) -> str:
    """As "#12", or "#12v3" for the third to use that slot."""
    if entity <= INDEX_MASK:
        return str(entity) if entity else "none"
    generation = entity >> INDEX_BITS
    return f"#{entity & INDEX_MASK}" + f"v{generation}" * (generation > 1)


def labelled_entity(label: str) -> int | None:
    if match := re.fullmatch(r"#([0-9]{1,10})(?:v([0-9]{1,10}))?", label):
        return int(match[2] or 1) << INDEX_BITS | int(match[1]) if int(match[1]) <= INDEX_MASK else None
    return 0 if label in ("none", "") else None
