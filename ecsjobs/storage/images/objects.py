"""The user's Python objects. Their digest is the same in any process and after any copy.

Each object is opened once, breadth first, so neither depth nor references among them cost more than their
size. It is opened as `pickle` would open it; one that shows nothing counts by its type alone.
"""

from __future__ import annotations

import collections
import enum
import inspect
import itertools
import numbers
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from ecsjobs.storage.images.protocol import Digest, StorageImage, hash_of, invariant
from ecsjobs.storage.store import Store

_ATOMS = (type(None), str, bytes, numbers.Number, enum.Enum, np.generic, np.dtype, range)
_Known = dict[int, tuple[int, Any]]  # by `id`: its number, and itself, so that no other takes that id


@dataclass
class ObjectsImage(StorageImage):
    """It holds nothing: an object is captured with the row or the resource that holds it."""

    @staticmethod
    def check(store: Store) -> None:
        keys = store.object_keys()
        invariant(len(set(keys) & store.objects.keys()) == len(keys), "each entity has an object of its own")

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        if digest.objects:
            digest.hashes.append(hash_of(*itertools.starmap(hash_of, _describe(digest.objects))))


def _describe(objects: list[Any]) -> Iterator[tuple[Any, ...]]:
    known: _Known = {}
    queue = collections.deque(objects)
    for value in objects:
        known.setdefault(id(value), (len(known), value))
    opened: set[int] = set()
    while queue:
        value = queue.popleft()
        kind = type(value).__name__
        if isinstance(value, _ATOMS):
            yield kind, repr(value)
        elif id(value) in opened:
            yield ("again", str(known[id(value)][0]))
        else:
            if type(value) not in (tuple, frozenset):  # equal ones may or may not be one object
                known.setdefault(id(value), (len(known), value))
                opened.add(id(value))
            if isinstance(value, np.ndarray) and value.dtype.kind != "O":
                yield str(value.dtype), value
            else:
                parts = _parts(value, known)
                queue += parts
                yield kind, str(len(parts))


def _parts(value: Any, known: _Known) -> list[Any]:
    cls = type(value)
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return [getattr(value, "__name__", "")]
    if isinstance(getattr(value, "__dict__", {}).get("_store"), Store):  # a world or a query
        return []
    if cls in (list, tuple):
        return list(value)
    if isinstance(value, Mapping | Set):
        keys = sorted(value, key=lambda key: _rank(key, known))
        return [*keys, *(value[key] for key in keys if isinstance(value, Mapping)), *_attributes(value)]
    try:
        if cls.__reduce_ex__ is not object.__reduce_ex__ or cls.__reduce__ is not object.__reduce__:
            reduced = value.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [reduced]
            return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
        items = list(value) if isinstance(value, list | tuple) else []
        if cls.__getstate__ is not object.__getstate__:
            return [*items, value.__getstate__()]
    except Exception:  # it refuses to be pickled, as a file or a socket does
        return []
    return [*items, *_attributes(value)]


def _attributes(value: Any) -> list[Any]:
    state = object.__getstate__(value)
    parts: Iterable[Any] = state if isinstance(state, tuple) else [state]
    return [pair for part in parts if part for pair in sorted(part.items())]


def _rank(key: Any, known: _Known, depth: int = 3) -> str:
    """Orders a set's members, which Python orders by their addresses or by a salted hash."""
    if isinstance(key, _ATOMS):
        return repr(key)
    if id(key) in known:
        return f"#{known[id(key)][0]}"
    parts = _parts(key, known) if depth and not isinstance(key, Mapping | set) else []
    return f"{type(key).__name__}({', '.join(_rank(part, known, depth - 1) for part in parts)})"
