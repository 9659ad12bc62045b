"""The names that annotate fields, and what each annotation means."""

from __future__ import annotations

import enum
import typing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.entity import Entity
from ecsjobs.schema.errors import DeclarationError, LimitError
from ecsjobs.schema.rotations import Quat
from ecsjobs.schema.vectors import Vec2, Vec3

if TYPE_CHECKING:
    # One field is a scalar in a system and an array in a chunk system or a batch, so its type is `Any`.
    # pyright refuses to call `Any` itself, as in `f32(0.5)`, but not one that an alias has wrapped.
    _Item = typing.TypeVar("_Item")
    _Number: TypeAlias = Annotated[_Item, "a number or an array"]
    f32: TypeAlias = _Number[Any]
    f64: TypeAlias = _Number[Any]
    i8: TypeAlias = _Number[Any]
    i16: TypeAlias = _Number[Any]
    i32: TypeAlias = _Number[Any]
    i64: TypeAlias = _Number[Any]
    u8: TypeAlias = _Number[Any]
    u16: TypeAlias = _Number[Any]
    u32: TypeAlias = _Number[Any]
    u64: TypeAlias = _Number[Any]
else:
    f32, f64 = np.float32, np.float64
    i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
    u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64

_NUMBERS = (f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool, np.bool_, float, int)


class Shape(enum.Enum):
    SCALAR = "scalar"
    VECTOR = "vector"  # a column per part
    QUAT = "quat"  # stored as a vector is, but no position, and nothing to add up
    ARRAY = "array"  # one wide column
    BUFFER = "buffer"  # a column of pointers to growable lists
    NDARRAY = "ndarray"  # a resource's array: its address and extents


@dataclass(frozen=True)
class FieldType:
    dtype: np.dtype
    shape: Shape = Shape.SCALAR
    length: int = 1  # parts of a vector or a Quat, items of an array, dimensions of an ndarray
    holds_entities: bool = False
    enum: type[enum.IntEnum] | None = None
    weak: bool = False  # reads as a Python float, which takes its partner's precision

    @property
    def axes(self) -> str:
        """The names of the parts, if each has a column of its own. Otherwise it is empty."""
        return "xyzw"[: self.length] if self.shape in (Shape.VECTOR, Shape.QUAT) else ""

    def __str__(self) -> str:
        item = "bool" if self.dtype.kind == "b" else f"{self.dtype.kind}{self.dtype.itemsize * 8}"
        item = self.enum.__name__ if self.enum else "Entity" if self.holds_entities else item
        return {
            Shape.SCALAR: item,
            Shape.VECTOR: f"Vec{self.length}",
            Shape.QUAT: "Quat",
            Shape.ARRAY: f"Array[{item}, {self.length}]",
            Shape.BUFFER: f"Buffer[{item}]",
            Shape.NDARRAY: f"NDArray[{item}, {self.length}]",
        }[self.shape]


WEAK_FLOAT = FieldType(np.dtype(np.float64), weak=True)


def _container(shape: Shape, item: Any, length: int = 1) -> FieldType:
    if not any(item is known for known in (*_NUMBERS, Entity)):
        raise DeclarationError(f"{shape.name.title()} holds numbers or Entity, not {item!r}. Try f32 or i32.")
    return replace(field_type(item), shape=shape, length=length)


if TYPE_CHECKING:
    from typing import Annotated as Array  # lets a length stand in the brackets

    Buffer: TypeAlias = Annotated[Any, _Item] | list[_Item]
else:

    class Array:
        """`Array[f32, 4]`: a field of fixed length."""

        def __class_getitem__(cls, arguments: Any) -> FieldType:
            match arguments:
                case (item, int() | np.integer() as length) if length > 0:
                    if length > limits.ARRAY_LENGTH:
                        raise LimitError(
                            f"An Array holds at most {limits.ARRAY_LENGTH:,} items, not {length:,}. "
                            "Use a Buffer, or a NumPy array in a resource."
                        )
                    return _container(Shape.ARRAY, item, int(length))
            raise DeclarationError("Array takes an item type and a positive length, as in `Array[f32, 4]`.")

    class Buffer:
        """`Buffer[f32]`: a field that is a growable list."""

        def __class_getitem__(cls, item: Any) -> FieldType:
            return _container(Shape.BUFFER, item)


def field_type(annotation: Any) -> FieldType:
    """What an annotation means. Raises `DeclarationError` if it is no field type."""
    dimensions = 1
    if typing.get_origin(annotation) is Annotated:
        annotation, *notes = typing.get_args(annotation)
        dimensions = next((note for note in notes if type(note) is int), 1)
    if isinstance(annotation, FieldType):
        return annotation
    if any(annotation is number for number in _NUMBERS):
        return FieldType(np.dtype(annotation))
    if annotation is Entity:
        return FieldType(np.dtype(np.int64), holds_entities=True)
    if annotation is Vec2 or annotation is Vec3:
        return FieldType(np.dtype(np.float32), Shape.VECTOR, len(annotation.axes))
    if annotation is Quat:
        return FieldType(np.dtype(np.float32), Shape.QUAT, len(Quat.axes))
    if isinstance(annotation, type) and issubclass(annotation, enum.IntEnum) and len(annotation):
        narrow = all(-(2**31) <= member < 2**31 for member in annotation)
        return FieldType(np.dtype(np.int32 if narrow else np.int64), enum=annotation)
    if (item := _ndarray_item(annotation)) is not None and dimensions > 0:
        return _container(Shape.NDARRAY, item, dimensions)
    raise DeclarationError(
        f"{getattr(annotation, '__name__', annotation)} is not a field type. Use a number type such as f32 "
        "or i32, bool, Entity, an IntEnum, Vec2, Vec3, Quat, Array[f32, 4] or Buffer[f32]; or keep any "
        'Python value with `storage="object"`.'
    )


def _ndarray_item(annotation: Any) -> Any:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is np.ndarray and len(arguments) == 2:
        return next(iter(typing.get_args(arguments[1])), None)
    return arguments[0] if getattr(origin, "__name__", "") == "NDArray" else None  # a `type` alias
