"""Entity ids as users give them: one, or an array or list of them."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ecsjobs.schema import columns
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.storage.commands.providing import dead_entity
from ecsjobs.storage.store import Store

Ids = int | np.integer | np.ndarray | Iterable[int]


def is_one(entities: Any) -> bool:
    return isinstance(entities, int | np.integer) or getattr(entities, "shape", None) == ()


def one_id(entity: Any) -> int:
    try:
        if isinstance(entity, bool):
            raise TypeError
        number = operator.index(entity)
    except TypeError:
        raise DeclarationError(
            f"Expected an entity's id, as `spawn` returns it, not {entity!r:.80}."
        ) from None
    return number if -(2**63) <= number < 2**63 else -1


def many_ids(entities: Any) -> np.ndarray:
    listed = entities = columns.plain(entities)
    if isinstance(entities, set | frozenset):
        listed = sorted(map(one_id, entities))
    elif isinstance(entities, Iterable) and not isinstance(entities, str | bytes):
        listed = entities if hasattr(entities, "dtype") else list(entities)
    try:
        ids = np.asarray(listed)
    except ValueError:  # ragged
        ids = np.array(listed, object)
    if ids.dtype.kind == "f" and isinstance(listed, list):  # as NumPy takes signed with unsigned integers
        ids = np.array(listed, object)
    if ids.ndim and (place := columns.first_missing(ids, or_nan=True)):
        raise DeclarationError(f"The entity id at position {place[0]} is missing. Leave that row out.")
    if ids.size and ids.dtype.kind == "O" and ids.ndim:
        return np.array([one_id(entity) for entity in ids.flat], np.int64)
    if ids.size and ids.dtype.kind not in "iu":
        hint = " To choose by a mask, pass `ids[mask]`." if ids.dtype.kind == "b" else ""
        raise DeclarationError(f"Expected entity ids, which are integers, not {entities!r:.80}.{hint}")
    return ids.astype(np.int64).ravel()


def living_ids(store: Store, entities: Any, action: str, or_awaiting_cleanup: bool = False) -> np.ndarray:
    ids = store.turn.lend(many_ids, entities)  # a generator may use the world
    require_living(store, ids, action, or_awaiting_cleanup)
    return ids


def require_living(store: Store, ids: np.ndarray, action: str, or_awaiting_cleanup: bool = False) -> None:
    alive = store.entities.are_alive(ids, or_awaiting_cleanup)
    if not alive.all():
        raise dead_entity(int(ids[~alive][0]), action)
