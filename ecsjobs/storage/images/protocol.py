"""What each kind of storage does, so that a world can be copied, saved, checked and hashed."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.files.reading import Input
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.store import Store

Holding = tuple[Layout, Any, Any]  # a class; whether it has values; whether it has left any other trace


@dataclass
class Digest:
    """What a world's digest is made from. The order of `hashes` does not count."""

    hashes: list[bytes]
    objects: list[Any]  # hashed together, since they may refer to each other


class StorageImage:
    """One kind of storage as a dataclass of plain data, with no addresses. `world.snapshot` lists the kinds.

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


def hash_of(*parts: Any) -> bytes:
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
