"""Vec2 and Vec3 as plain Python sees them. Compiled bodies do the same arithmetic in the same order."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from ecsjobs.schema import geometry

V = TypeVar("V", bound="Vector")
Parts = tuple[Any, ...] | list[Any] | np.ndarray


def _elementwise(operation: Callable[[Any, Any], Any], flipped: bool = False) -> Callable[[V, Any], V]:
    def apply(self: Vector, other: Any) -> Any:
        if type(other) is type(self) or (isinstance(other, tuple) and len(other) == len(self)):
            others = tuple(map(np.float32, other))
        elif isinstance(other, numbers.Real):
            others = (np.float32(other),) * len(self)
        else:
            return NotImplemented
        return type(self)(*(map(operation, others, self) if flipped else map(operation, self, others)))

    return apply


class FloatParts:
    """A value of float32 parts. One read from a field writes `pos.value.x = ...` through to that field."""

    __slots__ = ("_home", "x", "y")
    __array_ufunc__ = None  # so that `np.float32(2) * vector` reaches __rmul__
    axes: ClassVar[str]
    x: Any
    y: Any
    _home: tuple[object, str] | None

    def _fill(self, *parts: Any) -> None:
        object.__setattr__(self, "_home", None)
        for axis, part in zip(self.axes, parts, strict=True):
            object.__setattr__(self, axis, self._part(axis, part))

    def _part(self, axis: str, part: Any) -> Any:
        if np.asarray(part).dtype.kind not in "biuf":
            raise TypeError(f"{type(self).__name__}.{axis} takes a number, not {part!r}.")
        return np.float32(part)

    if TYPE_CHECKING:
        # In a chunk system it is an array, with a row for each entity.
        @property
        def shape(self) -> tuple[int, ...]: ...
        def __setitem__(self, index: Any, parts: Any, /) -> None: ...
    else:  # a checker that saw it would allow any part

        def __setattr__(self, axis: str, part: Any) -> None:
            if len(axis) != 1 or axis not in self.axes:
                raise AttributeError(
                    f"{type(self).__name__} has no part `{axis}`, only {', '.join(self.axes)}."
                )
            if self._home is not None:  # first, so that the field's own checks speak
                current = getattr(*self._home)
                setattr(*self._home, [part if name == axis else getattr(current, name) for name in self.axes])
            object.__setattr__(self, axis, self._part(axis, part))

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, axis) for axis in self.axes)

    def __len__(self) -> int:
        return len(self.axes)

    def __getitem__(self, index: Any) -> Any:
        return getattr(self, self.axes[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*self), axis=-1, dtype=dtype)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and np.array_equal(self, other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self))})"


def parts_of(kind: type[FloatParts], given: Any, call: str) -> tuple[Any, ...]:
    """An argument that is a `kind`, or a sequence of as many numbers."""
    if isinstance(given, kind):
        return tuple(given)
    is_sequence = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    if not is_sequence or len(given) != len(kind.axes):
        raise TypeError(f"`{call}` takes a {kind.__name__}, not {given!r:.80}.")
    return tuple(kind(*given))


def number_of(kind: Callable[[Any], Any], given: Any, name: str) -> Any:
    """An argument that is a number, or an array of them for a batch."""
    if isinstance(given, FloatParts | tuple) or np.asarray(given).dtype.kind not in "biuf":
        raise TypeError(f"`{name}` is a number, not {given!r:.80}.")
    return kind(given)


def computed(formula: Callable[..., Any], *given: Any) -> Any:
    """One of `geometry`'s formulas. They work out both sides of a choice, so a warning would mislead."""
    with np.errstate(all="ignore"):
        return formula(geometry.NUMPY, *given)


class Vector(FloatParts):
    """Has arithmetic on each of its parts."""

    __slots__ = ()

    __add__, __radd__ = _elementwise(operator.add), _elementwise(operator.add, flipped=True)
    __sub__, __rsub__ = _elementwise(operator.sub), _elementwise(operator.sub, flipped=True)
    __mul__, __rmul__ = _elementwise(operator.mul), _elementwise(operator.mul, flipped=True)
    __truediv__, __rtruediv__ = _elementwise(operator.truediv), _elementwise(operator.truediv, flipped=True)

    def __neg__(self) -> Self:
        return type(self)(*(-part for part in self))

    def dot(self, other: Self) -> Any:
        first, *rest = self * other
        return sum(rest, first)

    def length(self) -> Any:
        return np.sqrt(self.dot(self))

    def normalized(self) -> Self:
        """This direction at length 1. Zero stays zero."""
        length = self.length()
        return self / (length if length != 0 else 1)

    def lerp(self, other: Self | tuple[Any, ...], t: Any) -> Self:
        """Exactly this at `t` = 0 and `other` at 1, on a straight line. `t` is not clamped."""
        given = parts_of(type(self), other, "lerp"), number_of(np.float32, t, "t")
        return type(self)(*computed(geometry.lerp, tuple(self), *given))


class Vec2(Vector):
    __slots__ = ()
    axes = "xy"

    def __init__(self, x: Any = 0.0, y: Any = 0.0) -> None:
        self._fill(x, y)

    if TYPE_CHECKING:
        # To a type checker, `__set__` says what a field of this type takes: also a tuple, or a batch.
        # pyright needs `__get__` in the same class, or it takes the field for the tuple last assigned.
        def __get__(self, owner: object, kind: object = None, /) -> Self: ...
        def __set__(self, owner: object, value: Vec2 | Parts | float, /) -> None: ...

    def cross(self, other: Vec2 | tuple[Any, Any]) -> Any:
        """A number, which is positive if `other` lies counterclockwise of this, with y up."""
        return computed(geometry.cross_2d, tuple(self), parts_of(Vec2, other, "cross"))


class Vec3(Vector):
    __slots__ = ("z",)
    axes = "xyz"
    z: Any

    def __init__(self, x: Any = 0.0, y: Any = 0.0, z: Any = 0.0) -> None:
        self._fill(x, y, z)

    if TYPE_CHECKING:
        # As for Vec2.
        def __get__(self, owner: object, kind: object = None, /) -> Self: ...
        def __set__(self, owner: object, value: Vec3 | Parts | float, /) -> None: ...

    def cross(self, other: Vec3 | tuple[Any, Any, Any]) -> Vec3:
        """The vector at right angles to both, by the right-hand rule."""
        return Vec3(*computed(geometry.cross, tuple(self), parts_of(Vec3, other, "cross")))
