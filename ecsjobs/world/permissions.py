"""What the holder of a handle may write, and how a value is checked or wrapped on its way in."""

from __future__ import annotations

import enum
from typing import Any, NoReturn

import numpy as np

from ecsjobs.schema.errors import FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout


class Permission(enum.IntEnum):
    READ = 0
    WRITE = 1  # a value that does not fit raises
    BODY = 2  # an integer wraps, as it does in a compiled body


def for_body(field: Field, value: Any) -> np.ndarray:
    """Numbers as a compiled body stores them: integers wrap, floats are truncated or overflow to infinity."""
    dtype = field.type.dtype
    array = np.asarray(value)
    if array.dtype.kind not in "biufO":
        return field.items(value)
    if dtype.kind in "iu" and array.dtype.kind in "fO" and isinstance(value, list | tuple):
        return np.array([for_body(field, item) for item in value], dtype)  # NumPy would round large integers
    if dtype.kind in "iu" and array.dtype.kind == "f":
        edge = float(2**63 - 1024)
        array = np.where(
            array >= 2.0**63,
            2**63 - 1,
            np.clip(np.nan_to_num(array.astype(float)), -(2.0**63), edge).astype(np.int64),
        )
    elif dtype.kind in "iu" and array.dtype.kind == "O":
        array = np.asarray(array % 2**64, np.uint64)
    with np.errstate(all="ignore"):
        return array.astype(dtype)


def as_stored(layout: Layout, value: Any) -> Any:
    """A value that a Python body built, with its numbers as a compiled body would have kept them."""
    if layout.is_object or isinstance(value, type):
        return value
    try:
        layout.pack(value)
    except FieldError:
        return layout.build(
            {name: for_body(field, getattr(value, name)) for name, field in layout.fields.items()}
        )
    return value


def checked_value(field: Field, permission: Permission, value: Any) -> np.ndarray:
    return field.one(
        for_body(field, value) if permission is Permission.BODY and not field.type.enum else value
    )


def refuse_write(field: Field, layout: Layout) -> NoReturn:
    if layout.shared:
        raise FieldError(f"{field} is shared, so it cannot change. `add` another {layout} to the entity.")
    raise FieldError(f"{field} is written, but it was asked for as `Read`. Ask for `Write[{layout}]`.")
