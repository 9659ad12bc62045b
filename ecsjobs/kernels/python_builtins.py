"""Python's built-ins written in Python, where numba has none or its own gives another value.

They are compiled as a body's helpers are, so their operators follow a body's rules.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def _itself(item: Any) -> Any:
    return item


def contains(items: Any, wanted: Any) -> Any:
    for item in items:  # noqa: SIM110 - numba takes no generator expression
        if item == wanted:
            return True
    return False


def array_contains(array: Any, wanted: Any) -> Any:
    return contains(array.flat, wanted)


def are_equal(first: Any, second: Any) -> Any:
    if len(first) != len(second):
        return False
    for index in range(len(first)):  # noqa: SIM110
        if first[index] != second[index]:
            return False
    return True


def listed(items: Any) -> Any:
    return [item for item in items]


def backwards(items: Any) -> Any:
    return listed(items)[::-1]


def no_rows(empty: Any) -> Any:
    return np.empty(0, np.int64)


def joined(first: Any, second: Any) -> Any:
    items = [item for item in first]
    items.extend(second)
    return items


def append_all(target: Any, items: Any) -> None:
    for item in items:
        target.append(item)


def add_all(target: Any, items: Any) -> None:
    for item in items:
        target.add(item)


def total(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        start = start + item
    return start


def any_true(iterable: Any) -> Any:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


def all_true(iterable: Any) -> Any:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


def _extreme(items: Any, key: Any, wants_least: bool) -> Any:
    best: Any = None
    record: Any = None
    for item in items:
        score = key(item)
        if record is None or (score < record if wants_least else score > record):
            best, record = item, score
    return best


def least(items: Any, key: Any = _itself) -> Any:
    return _extreme(items, key, True)


def greatest(items: Any, key: Any = _itself) -> Any:
    return _extreme(items, key, False)


def ordered(iterable: Any, key: Any = _itself, reverse: Any = False) -> Any:
    """`sorted`, by merging: numba's quicksort would not keep equal items in their order."""
    items = listed(iterable)
    keys = [key(item) for item in items]
    count, width = len(items), 1
    order, merged = list(range(count)), [0] * count
    while width < count:
        for begin in range(0, count, 2 * width):
            middle, end = min(begin + width, count), min(begin + 2 * width, count)
            left, right = begin, middle
            for place in range(begin, end):
                takes_right = left == middle
                if left < middle and right < end:
                    first, second = keys[order[left]], keys[order[right]]
                    takes_right = bool(first < second if reverse else second < first)
                if takes_right:
                    merged[place], right = order[right], right + 1
                else:
                    merged[place], left = order[left], left + 1
        order, merged, width = merged, order, 2 * width
    return [items[index] for index in order]


def sort(items: Any, key: Any = _itself, reverse: Any = False) -> None:
    items[:] = ordered(items, key, reverse)


def round_integer(number: Any, ndigits: Any) -> Any:
    if ndigits >= 0:
        return +number
    if ndigits < -18:
        return 0
    step = int(10**-ndigits)
    steps, rest = divmod(number, step)
    return (steps + (2 * rest > step or (2 * rest == step and steps % 2 == 1))) * step


def round_as_numpy(number: Any, ndigits: int) -> Any:
    step = 10.0 ** abs(ndigits)
    return np.rint(number * step) / step if ndigits >= 0 else np.rint(number / step) * step


def _halves(number: float) -> tuple[float, float]:
    """Two floats of 26 bits that add up to the number, so that their products are exact (Dekker)."""
    spread = number * 134217729.0
    high = spread - (spread - number)
    return high, number - high


def _product_error(first: float, second: float) -> float:
    (a, b), (c, d) = _halves(first), _halves(second)
    return a * c - first * second + a * d + b * c + b * d


def round_float(number: float, ndigits: Any) -> float:
    """Python rounds the exact value: 2.675 is a little less than it looks, and gives 2.67."""
    step = 10.0 ** min(abs(ndigits), 308)
    scaled = number * step if ndigits >= 0 else number / step
    if not abs(scaled) < 2.0**53:
        return number
    whole = float(round(scaled))
    if abs(whole - scaled) == 0.5:
        exact = ndigits >= 0
        error = (
            _product_error(number, step) if exact else number - scaled * step - _product_error(scaled, step)
        )
        if error != 0:
            whole = scaled + math.copysign(0.5, error)
    return math.copysign(whole / step if ndigits >= 0 else whole * step, number)
