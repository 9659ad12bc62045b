"""A hash of what a world holds, whatever the order of its tables and rows."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.storage.store import Store
from ecsjobs.storage.transfer import read_values
from ecsjobs.storage.images.objects import describe


def _hash(*parts: Any) -> bytes:
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(repr(part.shape).encode())
            if part.dtype.kind == "f":  # which NaN an operation gives is the processor's choice
                part = np.where(np.isnan(part), part.dtype.type("nan"), part)
            part = part.tobytes()
        content = part.encode() if isinstance(part, str) else part
        hashed.update(len(content).to_bytes(8))
        hashed.update(content)
    return hashed.digest()


def _component_hash(store: Store, layout: Layout, objects: list[Any]) -> bytes | None:
    tables = [table for table in store.tables_with(layout) if len(table)]
    if not tables:
        return None
    ids = np.concatenate([table.ids[: len(table)] for table in tables])
    order = np.argsort(ids, kind="stable")
    read = [read_values(store, layout, table.columns[layout], slice(len(table))) for table in tables]
    parts: list[Any] = [layout.name, ids[order]]
    if layout.is_object:
        held = [value for values in read for value in values]
        objects += [held[place] for place in order]
    for name, field in layout.fields.items():
        if field in layout.buffers:
            lists = [items for values in read for items in values[name]]
            parts += [name, *(lists[place] for place in order)]
        else:
            parts += [name, np.concatenate([values[name] for values in read])[order]]
    if layout.enableable:
        parts.append(np.concatenate([table.columns[layout][-1][: len(table)] for table in tables])[order])
    return _hash(*parts)


def _resource_hash(entry: ResourceStorage, objects: list[Any]) -> bytes | None:
    layout = entry.layout
    if layout.is_object:
        objects += [entry.object] if entry.has_object else []
        return _hash(layout.name) if entry.has_object else None
    defaults = layout.cls()
    held = _hash(layout.name, *map(entry.read, layout.fields.values()))
    unset = _hash(layout.name, *(field.one(getattr(defaults, name)) for name, field in layout.fields.items()))
    return None if held == unset else held  # looking at a resource must not change the digest


def _by_name(layouts: Iterable[Layout]) -> list[Layout]:
    return sorted(layouts, key=lambda layout: (layout.name, layout.key))


def digest(store: Store) -> str:
    living = [table.ids[: len(table)] for table in store.tables.values() if not table.dead]
    objects: list[Any] = []  # hashed together, since they may refer to each other
    hashes = [_component_hash(store, layout, objects) for layout in _by_name(store.components)]
    hashes += [_resource_hash(store.resources[layout], objects) for layout in _by_name(store.resources)]
    if objects:
        hashes.append(_hash(*itertools.starmap(_hash, describe(objects))))
    for layout, relation in store.relations.items():
        if len(links := relation.live_links()):
            links = links[np.lexsort(relation.ends[links].T)]
            hashes.append(
                _hash(layout.name, relation.ends[links], *(relation.data[n][links] for n in layout.fields))
            )
    ids = np.sort(np.concatenate([np.zeros(0, np.int64), *living]))
    return _hash(ids, *sorted(filter(None, hashes))).hex()[:32]
