"""What each kind of part does, so that a snapshot can hold it. `parts` lists the kinds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ecsjobs.native.structs import padded
from ecsjobs.storage.snapshots.sections import Part
from ecsjobs.storage.store import Store


class PartKind:
    """One kind of part, such as tables. A part's name, such as a table's key, is the same in any store."""

    @staticmethod
    def names(store: Store) -> Iterable[Hashable]:
        raise NotImplementedError

    @staticmethod
    def part(store: Store, name: Any) -> Part:
        raise NotImplementedError

    @staticmethod
    def make_room(store: Store, name: Any, content: int) -> None:
        """Make the part if the store lacks it, and large enough to restore the content at this address."""
        raise NotImplementedError


def plain_part(runs: Sequence[tuple[int, int]], blank: bytes) -> Part:
    """A part that is only some runs of bytes, each an address and a size. `blank` is its content when new."""
    size = padded(sum(size for _, size in runs))
    content = np.frombuffer(blank.ljust(size, b"\0"), np.uint8)
    return Part(details=np.array(runs, np.int64), count=len(runs), size=size, blank=content)
