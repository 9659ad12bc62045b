"""A field of a record, and the checks that turn what a user gives into what is stored."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ecsjobs.schema import columns, limits
from ecsjobs.schema.columns import is_list
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import FieldError, LimitError, warn
from ecsjobs.schema.fieldtypes import FieldType, Shape
from ecsjobs.schema.rotations import CLASS_BY_PARTS, HOW_TO_BUILD, Quat

_FILL = "Fill it first, as with `fillna` or `fill_null`, or leave that row out."


@dataclass(frozen=True, eq=False)
class Field:
    owner: str
    name: str
    type: FieldType
    column: int  # its first column among its record's
    offset: int  # its place in the packed record

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"

    @cached_property
    def column_dtypes(self) -> tuple[np.dtype, ...]:
        dtype, length = self.type.dtype, self.type.length
        match self.type.shape:
            case Shape.VECTOR | Shape.QUAT:
                return (dtype,) * length
            case Shape.ARRAY:
                return (np.dtype((dtype, (length,))),)
            case Shape.BUFFER:
                return (np.dtype(np.int64),)
            case Shape.NDARRAY:
                return (np.dtype((np.int64, (1 + length,))),)
        return (dtype,)

    @cached_property
    def size(self) -> int:
        return sum(dtype.itemsize for dtype in self.column_dtypes)

    @property
    def item_shape(self) -> tuple[int, ...]:
        return (self.type.length,) if self.type.shape in (Shape.VECTOR, Shape.QUAT, Shape.ARRAY) else ()

    @cached_property
    def exact_range(self) -> tuple[float, float]:
        """Python numbers in this range are stored with no further check."""
        dtype = self.type.dtype
        if dtype.kind == "f":
            return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
        return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def zero(self) -> Any:
        """The value of a field that has no default."""
        kind = self.type
        if kind.shape is Shape.SCALAR:
            return min(kind.enum, key=bool) if kind.enum else self.to_python(kind.dtype.type(0))
        if kind.shape is Shape.BUFFER:
            return []
        if kind.shape is Shape.QUAT:
            return Quat()
        shape = (0,) * kind.length if kind.shape is Shape.NDARRAY else self.item_shape
        return self.to_python(np.zeros(shape, kind.dtype))

    def item_to_python(self, item: Any) -> Any:
        kind = self.type
        if kind.dtype.kind == "f" and not kind.weak:
            return item
        plain = item.item()
        if kind.enum:  # a write through an array can leave a number that is no member
            return kind.enum._value2member_map_.get(plain, plain)
        return Entity(plain) if kind.holds_entities else plain

    def to_python(self, stored: Any) -> Any:
        """A stored value as Python reads it."""
        match self.type.shape:
            case Shape.SCALAR:
                return self.item_to_python(stored[()])
            case Shape.VECTOR | Shape.QUAT:
                return CLASS_BY_PARTS[self.type.length](*stored)
            case Shape.BUFFER:
                return [self.item_to_python(item) for item in stored]
        return stored

    def one(self, value: Any, *row: int) -> np.ndarray:
        """`value` as one entity stores it. `row` is its place in a batch, for an error to name."""
        array, shape = self._whole(value, *row), self.type.shape
        if shape in (Shape.BUFFER, Shape.NDARRAY):
            if array.ndim != self.type.length:
                raise self._refuse(value, f"Give it a list or array of {self.type.length} dimension(s).")
            return array
        if array.shape == self.item_shape:
            return array
        if array.shape == ():
            return np.full(self.item_shape, array)
        wanted = f"{self.type.length} numbers" if self.item_shape else "one value"
        raise self._refuse(value, f"Give it {wanted}; for many entities use `spawn_batch` or `add`.")

    def many(self, value: Any, count: int) -> Any:
        """`value` as `count` entities store it: an array that broadcasts over them, or a list of buffers."""
        if self.type.shape is Shape.BUFFER:
            value = columns.plain(value)
            if not columns.has_rows(value):
                return [self.one(value)] * count
            if len(value) != count:
                raise self._refuse(value, f"It has {len(value)} lists for {count} entities.")
            return [self.one(items, row) for row, items in enumerate(value)]
        array = self._whole(value)
        if array.shape == (count,) == (0,):
            return array.reshape(0, *self.item_shape)
        if array.shape not in ((), self.item_shape, (count, *self.item_shape)):
            raise FieldError(
                f"{self} got an array of shape {array.shape} for {count} entities. "
                f"Give one value for all, or an array of shape {(count, *self.item_shape)}."
            )
        return array

    def _whole(self, value: Any, *row: int) -> np.ndarray:
        """One number fills a vector, but given for a Quat it is an angle, as three numbers are."""
        array = self.items(value, *row)
        if self.type.shape is Shape.QUAT and array.size and array.shape[-1:] != self.item_shape:
            raise self._refuse(value, f"A Quat is x, y, z and w. {HOW_TO_BUILD}")
        return array

    def items(self, value: Any, *row: int) -> np.ndarray:
        """`value`, of any shape, in this field's dtype. Raises if a number would not survive."""
        dtype = self.type.dtype
        if self.type.shape is Shape.BUFFER and is_list(value) and len(value) > limits.BUFFER_LENGTH:
            raise LimitError(f"{self} holds at most {limits.BUFFER_LENGTH:,} items, not {len(value):,}.")
        if np.ma.is_masked(value):
            place = np.argwhere(np.ma.getmaskarray(value))[0].tolist()
            raise self._missing((*row, *place), "Fill its masked items first.")
        array = self._array(value)
        if array.dtype != dtype and (array.ndim or row):
            place = columns.first_missing(array, or_nan=dtype.kind != "f")
            if place is not None:
                raise self._missing((*row, *place))
        if array.dtype.kind not in "biuf":
            for item in array.flat:
                if array.dtype.kind != "O" or not columns.is_number(item):
                    shown = item.item() if isinstance(item, np.str_) else item
                    raise self._refuse(shown, "Give it a number.")
        elif (
            dtype.kind == "f"
            and columns.is_foreign(value)
            and (null := columns.first_null(value)) is not None
        ):
            warn(f"{self} got a missing value at position {null}, and holds NaN for it. {_FILL}")
        stored = array if array.dtype == dtype else self._convert(array)
        if self.type.enum and not (valid := np.isin(stored, list(self.type.enum))).all():
            raise self._refuse(stored[~valid].flat[0].item(), f"Give it a member of {self.type}.")
        return stored

    def _array(self, value: Any) -> np.ndarray:
        value = columns.plain(value)
        if isinstance(value, np.ndarray) and value.dtype.kind == "O" and columns.has_rows(value):
            value = list(map(columns.plain, value))
        try:
            array = np.asarray(value)
        except ValueError:
            for row in (row for row, items in enumerate(value) if columns.is_missing(items)):
                raise self._missing((row,)) from None
            raise self._refuse(value, "Its rows differ in length.") from None
        if array.dtype.kind == "f" and self.type.dtype.kind != "f" and isinstance(value, list | tuple):
            return np.array(value, object)  # NumPy would round large integers to float64
        return array

    def _missing(self, place: tuple[int, ...], fix: str = _FILL) -> FieldError:
        where = f" at position {', item '.join(map(str, place))}" if place else ""
        return FieldError(f"{self} is {self.type}, and its value{where} is missing. {fix}")

    def _convert(self, array: np.ndarray) -> np.ndarray:
        dtype, (low, high) = self.type.dtype, self.exact_range
        with np.errstate(all="ignore"):
            if dtype.kind == "f":
                try:
                    with np.errstate(over="raise"):
                        return array.astype(dtype)
                except (FloatingPointError, OverflowError):
                    raise self._refuse(array, f"It holds up to {high:.3g}; use a wider type.") from None
            if array.size:
                ends = [np.asarray(end).item() for end in (array.min(), array.max())]
                for end in ends:
                    if not low <= end <= high:
                        raise self._refuse(end, f"It holds {low} to {high}; use a wider type or clip it.")
            if array.dtype.kind in "fO" and (broken := np.asarray(array % 1 != 0)).any():
                raise self._refuse(array[broken].tolist()[0], "Round it, or make the field f32.")
            return array.astype(dtype)

    def _refuse(self, value: Any, fix: str) -> FieldError:
        shown = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
        text = " ".join(reprlib.repr(shown).split())
        return FieldError(f"{self} is {self.type} and cannot hold {text}. {fix}")
