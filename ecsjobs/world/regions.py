"""What `at` and `around` give to Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


class RegionItems(Sequence[Any]):
    """The items of some entities of a query. One that has stopped matching, as by a switch, is left out."""

    def __init__(self, query: Any, ids: np.ndarray) -> None:
        self._query, self._ids = query, ids.tolist()

    def _matching(self) -> Iterator[int]:
        return filter(self._query.__contains__, self._ids)

    def __iter__(self) -> Iterator[Any]:
        return map(self._query.__getitem__, self._matching())

    def __len__(self) -> int:
        return sum(1 for _ in self._matching())

    def __getitem__(self, index: Any) -> Any:
        chosen = list(self._matching())[index]
        return [self._query[each] for each in chosen] if isinstance(index, slice) else self._query[chosen]

    def __repr__(self) -> str:
        return repr(list(self))
