"""`parameter_grid`: every combination of some values, for `sweep`."""

from __future__ import annotations

import enum
import itertools
import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ecsjobs.schema import columns, limits
from ecsjobs.schema.errors import DeclarationError, LimitError
from ecsjobs.schema.vectors import FloatParts


def parameter_grid(**values: Any) -> list[dict[str, Any]]:
    """A dict for each combination, with the last name varying fastest.

    A list, range, array or the like gives its items. Anything else, such as a string, is one value.
    """
    choices: list[list[Any]] = []
    for name, given in values.items():
        room = limits.COMBINATIONS // math.prod(map(len, choices))
        choices.append(_choices(name, given, room + 1))  # no more, since a generator may be endless
        if not choices[-1]:
            raise DeclarationError(
                f"`{name}` has no values, so there would be no runs. To pass {reprlib.repr(given)} itself, "
                "put it in a list."
            )
        if len(choices[-1]) > room:
            raise LimitError(
                f"With `{name}`, the grid has over {limits.COMBINATIONS:,} combinations. Take fewer values, "
                "or sweep a random sample."
            )
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*choices)]


def _is_one_value(given: Any) -> bool:
    """Some things can be iterated, but nobody means to sweep over their parts."""
    is_whole = isinstance(given, str | bytes | bytearray | Mapping | FloatParts | enum.Enum)
    is_record = isinstance(given, tuple) and hasattr(given, "_fields")
    is_table = columns.is_foreign(given) and hasattr(given, "columns")
    is_ours = type(given).__module__.startswith("ecsjobs.world")
    is_graph = not isinstance(given, type) and hasattr(given, "adjacency")
    return is_whole or is_record or is_table or is_ours or is_graph or not isinstance(given, Iterable)


def _choices(name: str, given: Any, most: int) -> list[Any]:
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given[()]
    if columns.is_foreign(given) and hasattr(given, "to_pylist") and not hasattr(given, "columns"):
        given = given.to_pylist()
    if _is_one_value(given):
        return [given]
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "biufU":
        return given[:most].tolist()  # Python's own numbers, which print plainly and do not wrap
    if isinstance(given, set | frozenset):  # its own order differs from one process to the next
        try:
            return sorted(given)
        except TypeError:
            raise DeclarationError(f"`{name}` is a set whose items have no order. Give a list.") from None
    return list(itertools.islice(given, most))
