"""A hash of what a world holds, whatever the order of its tables and rows."""

from __future__ import annotations

import enum
import hashlib
import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.resources import ResourceEntry
from ecsjobs.storage.store import Store
from ecsjobs.storage.transfer import read_values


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


def _object_hash(value: Any, parents: tuple[int, ...] = ()) -> bytes:
    """An object by its type's name and its attributes. One that shows none counts by its type alone."""
    kind = type(value).__name__
    if value is None or isinstance(value, str | bytes | numbers.Number | enum.Enum | np.generic | range):
        return _hash(kind, repr(value))
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        return _hash(str(value.dtype), value)
    if id(value) in parents or callable(value):
        return _hash(kind, getattr(value, "__qualname__", ""))
    parents = (*parents, id(value))
    items = value.items() if isinstance(value, Mapping) else value if hasattr(value, "__len__") else ()
    hashes = [_object_hash(item, parents) for item in items] if isinstance(items, Iterable) else []
    state: Any = object.__getstate__(value)
    attributes = [sorted(part.items()) for part in (state if isinstance(state, tuple) else [state]) if part]
    named = (_hash(name, _object_hash(held, parents)) for part in attributes for name, held in part)
    return _hash(kind, *(sorted(hashes) if isinstance(value, Set | Mapping) else hashes), *named)


def _component_hash(store: Store, layout: Layout) -> bytes | None:
    tables = [table for table in store.holding(layout) if len(table)]
    if not tables:
        return None
    ids = np.concatenate([table.ids[: len(table)] for table in tables])
    order = np.argsort(ids, kind="stable")
    read = [read_values(store, layout, table.columns[layout], slice(len(table))) for table in tables]
    parts: list[Any] = [layout.name, ids[order]]
    if layout.is_object:
        objects = [value for values in read for value in values]
        parts += [_object_hash(objects[place]) for place in order]
    for name, field in layout.fields.items():
        if field in layout.buffers:
            lists = [items for values in read for items in values[name]]
            parts += [name, *(lists[place] for place in order)]
        else:
            parts += [name, np.concatenate([values[name] for values in read])[order]]
    if layout.enableable:
        parts.append(np.concatenate([table.columns[layout][-1][: len(table)] for table in tables])[order])
    return _hash(*parts)


def _resource_hash(entry: ResourceEntry) -> bytes | None:
    layout = entry.layout
    if layout.is_object:
        return _hash(layout.name, _object_hash(entry.object)) if entry.has_object else None
    defaults = layout.cls()
    held = _hash(layout.name, *map(entry.read, layout.fields.values()))
    unset = _hash(layout.name, *(field.one(getattr(defaults, name)) for name, field in layout.fields.items()))
    return None if held == unset else held  # looking at a resource must not change the digest


def digest(store: Store) -> str:
    living = [table.ids[: len(table)] for table in store.tables.values() if not table.dead]
    hashes = [_component_hash(store, layout) for layout in store.components]
    hashes += map(_resource_hash, store.resources.values())
    for layout, relation in store.relations.items():
        if len(links := relation.live_links()):
            links = links[np.lexsort(relation.ends[links].T)]
            hashes.append(
                _hash(layout.name, relation.ends[links], *(relation.data[n][links] for n in layout.fields))
            )
    ids = np.sort(np.concatenate([np.zeros(0, np.int64), *living]))
    return _hash(ids, *sorted(filter(None, hashes))).hex()[:32]
