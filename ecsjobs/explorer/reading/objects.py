"""The user's Python objects as text. None of their code is run: even a `__repr__` may fill a cache."""

from __future__ import annotations

import collections
import contextlib
import enum
import itertools
import types
from typing import Any

import numpy as np

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store

ABSENT: Any = object()
MOST_ATTRIBUTES, MOST_CHARACTERS, _MOST_ITEMS, _DEPTH = 40, 200, 8, 3
PLAIN = (bool, int, float, str)
_BRACKETS: dict[Any, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", collections.deque: "[]"}


def held(store: Store, layout: Layout, columns: list[np.ndarray], row: int) -> Any:
    """`ABSENT` in an earlier frame, and for a resource that has yet to be made."""
    if layout.role != "resource":
        return store.objects.get(columns[0].item(row), ABSENT)
    return storage.object if (storage := store.resources[layout]).has_object else ABSENT


def attributes(value: Any) -> dict[str, Any]:
    found = {}
    for cls in type(value).__mro__:
        for name, slot in list(vars(cls).items()) if "__slots__" in vars(cls) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    with contextlib.suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    return dict(itertools.islice(((str(name), item) for name, item in found.items()), MOST_ATTRIBUTES))


def text(value: Any, depth: int = _DEPTH) -> str:
    cls = type(value)
    if cls is int and value.bit_length() > 256:
        return f"an int of {value.bit_length():,} bits"
    if cls in (str, bytes):
        return repr(value[:MOST_CHARACTERS]) + "…" * (len(value) > MOST_CHARACTERS)
    if value is None or cls in (*PLAIN, complex, range):
        return repr(value)
    if issubclass(cls, enum.Enum):
        return f"{cls.__name__}.{value._name_}"
    if issubclass(cls, int | float):
        return text(int.__int__(value) if issubclass(cls, int) else float.__float__(value))
    if issubclass(cls, np.generic):
        return str(value)
    if cls is np.ndarray:
        return f"array of {value.dtype}, {' x '.join(map(str, value.shape))}"
    if not depth:
        return f"{cls.__name__}(…)"
    base = next((each for each in (dict, *_BRACKETS) if issubclass(cls, each)), None)
    if base is dict:
        pairs = list(itertools.islice(dict.items(value), _MOST_ITEMS + 1))
        parts, left, right = [f"{text(k, depth - 1)}: {text(v, depth - 1)}" for k, v in pairs], "{", "}"
    elif base is not None:
        items = list(itertools.islice(base.__iter__(value), _MOST_ITEMS + 1))
        parts, left, right = [text(item, depth - 1) for item in items], _BRACKETS[base][0], _BRACKETS[base][1]
    else:
        own = itertools.islice(attributes(value).items(), _MOST_ITEMS + 1)
        parts, left, right = (
            [f"{name}={text(item, depth - 1)}" for name, item in own],
            f"{cls.__name__}(",
            ")",
        )
    inner = ", ".join(parts[:_MOST_ITEMS] + ["…"] * (len(parts) > _MOST_ITEMS))
    return left + inner[:MOST_CHARACTERS] + "…" * (len(inner) > MOST_CHARACTERS) + right
