"""Columns as pandas, Arrow and polars hold them, without importing any of the three."""

from __future__ import annotations

import decimal
import numbers
from typing import Any

import numpy as np

_LIBRARIES = ("pandas", "pyarrow", "polars")


def is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0 and not isinstance(value, str | bytes)


def is_foreign(value: Any) -> bool:
    return type(value).__module__.startswith(_LIBRARIES)


def plain(value: Any) -> Any:
    """A library's column as an array, whose items are arrays if it has a list in each row."""
    if not is_foreign(value):
        return value
    if hasattr(value, "as_py"):  # one value of Arrow's
        return value.as_py()
    return np.asarray(value) if is_list(value) else value


def is_number(item: Any) -> bool:
    return isinstance(item, numbers.Real | np.bool_ | decimal.Decimal)


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (is_number(item) and item != item)


def has_rows(value: Any) -> bool:
    """Whether it is a list of lists, some of which may be missing."""
    return is_list(value) and is_list(next((item for item in value if not is_missing(item)), None))


def first_missing(array: np.ndarray, or_nan: bool) -> tuple[int, ...] | None:
    """The place of the first None or `pandas.NA`. NumPy gets other missing numbers as NaN."""
    if array.dtype.kind == "O":
        flags = [is_missing(item) and (or_nan or not is_number(item)) for item in array.flat]
        missing = np.array(flags, bool).reshape(array.shape)
    elif array.dtype.kind == "f" and or_nan:
        missing = np.isnan(array)
    else:
        return None
    return tuple(np.argwhere(missing)[0].tolist()) if missing.any() else None


def first_null(column: Any) -> int | None:
    """The first row that its library marks as missing. A NaN among plain floats is a value."""
    if hasattr(column, "is_null"):
        nulls = column.is_null()
    elif hasattr(column, "isna") and not isinstance(getattr(column, "dtype", np.dtype(float)), np.dtype):
        nulls = column.isna()
    else:
        return None
    return next(iter(np.flatnonzero(np.asarray(nulls)).tolist()), None)
