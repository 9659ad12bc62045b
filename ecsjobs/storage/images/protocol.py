"""What each kind of storage does, so that a world can be copied, saved, checked and hashed."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, all_ids

_BLOCK_BYTES = 1 << 17
Holding = tuple[Layout, Any, Any]  # a class; whether it has values; whether it has left any other trace


@dataclass
class Digest:
    """What a world's digest is made from. The order of `hashes` does not count."""

    hashes: list[bytes]
    objects: list[Any]  # hashed together, since they may refer to each other
    _orders: dict[tuple[Table, ...], tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)

    def by_id(self, tables: tuple[Table, ...]) -> tuple[np.ndarray, np.ndarray | None]:
        """The tables' ids, sorted; and the order of their rows that gives those, or None if they are in it.

        Many components are in the same tables, so the last few answers are kept.
        """
        if tables not in self._orders:
            ids = tables[0].ids[: len(tables[0])] if len(tables) == 1 else all_ids(tables)
            order = None if (ids[1:] > ids[:-1]).all() else np.argsort(ids)
            self._orders = dict(list(self._orders.items())[-2:])
            self._orders[tables] = ids if order is None else ids[order], order
        return self._orders[tables]


class StorageImage:
    """One kind of storage as a dataclass of plain data, with no addresses. `world/snapshot` lists the kinds.

    Pickles hold the fields of all kinds by name. So names are unique, and a new field needs a default.
    """

    @classmethod
    def capture(cls, store: Store) -> Self:
        """Its arrays may be views of the live world."""
        return cls()

    def restore(self, store: Store) -> None:
        """Fill a new store, which has the earlier kinds already. Compiled code trusts what is written."""

    def write(self, file: Output) -> dict[str, Any]:
        """Add its arrays to a file, and return its entries for the manifest."""
        return {}

    @classmethod
    def read(cls, file: Input) -> Self:
        """The inverse of `write`. It trusts no count, and leaves the rest of the checking to `check`."""
        return cls()

    def holdings(self) -> Iterable[Holding]:
        """Every class that it names."""
        return ()

    def map_objects(self, function: Callable[[Layout, Any], Any]) -> None:
        """Replace each of the user's Python objects in it by `function(its class, it)`."""

    @staticmethod
    def check(store: Store) -> None:
        """Call `invariant` for all that compiled code relies on."""

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        """Add what the user can see of it, whatever the order of tables and rows. If empty, add nothing."""


def invariant(holds: Any, claim: str) -> None:
    if not np.all(holds):
        raise EcsError(f"The world is broken: it is not so that {claim}.")


@dataclass
class Reordered:
    """`array[order]`, for `hash_of`, which never makes all of it at once."""

    array: np.ndarray
    order: np.ndarray


def _blocks(array: np.ndarray, order: np.ndarray | None) -> Iterator[Any]:
    """Its bytes in C order, a cacheful at a time."""
    step = max(_BLOCK_BYTES * len(array) // max(array.nbytes, 1), 1)
    for start in range(0, len(array) if array.size else 0, step):
        block = array[start : start + step] if order is None else array.take(order[start : start + step], 0)
        if block.dtype.kind == "f" and np.isnan(block).any():  # which NaN it is, is the processor's choice
            block = np.where(np.isnan(block), block.dtype.type("nan"), block)
        is_plain = type(block) is np.ndarray and block.dtype.kind in "biuf"
        yield np.ascontiguousarray(block) if is_plain else block.tobytes()


def hash_of(*parts: Any) -> bytes:
    hashed = hashlib.sha256()
    for part in parts:
        part, order = (part.array, part.order) if isinstance(part, Reordered) else (part, None)
        if isinstance(part, np.ndarray):
            hashed.update(repr(part.shape).encode() + part.nbytes.to_bytes(8))
            for block in _blocks(np.atleast_1d(part), order):
                hashed.update(block)
        else:
            content = part.encode() if isinstance(part, str) else part
            hashed.update(len(content).to_bytes(8))
            hashed.update(content)
    return hashed.digest()
