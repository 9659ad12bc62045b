"""Quat as plain Python sees it. Its arithmetic is in `geometry`, which compiled bodies share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from ecsjobs.schema import geometry
from ecsjobs.schema.vectors import FloatParts, Parts, Vec2, Vec3, Vector, computed, number_of, parts_of

HOW_TO_BUILD = "Build one with `Quat.from_axis_angle(axis, radians)`, or `Quat()` for no rotation."
HOW_TO_ROTATE = "To turn a vector, write `rotation.rotate(vector)`, with a Vec3."
HOW_TO_COMBINE = "`a * b` combines two Quats, `inverse()` undoes one, and `slerp` takes a part of one."


class Quat(FloatParts):
    """A rotation in three dimensions, as a quaternion of length 1. `Quat()` is the identity."""

    __slots__ = ("w", "z")
    axes = "xyzw"
    z: Any
    w: Any

    def __init__(self, x: Any = 0.0, y: Any = 0.0, z: Any = 0.0, w: Any = 1.0) -> None:
        if isinstance(x, tuple | list | np.ndarray) and np.ndim(x) and not any(map(np.ndim, (y, z, w))):
            raise TypeError("Quat takes its four parts one by one. Write `Quat(*parts)`, or `Quat(*rows.T)`.")
        self._fill(x, y, z, w)

    if TYPE_CHECKING:
        # As for Vec2.
        def __get__(self, owner: object, kind: object = None, /) -> Self: ...
        def __set__(self, owner: object, value: Quat | Parts, /) -> None: ...

    @staticmethod
    def from_axis_angle(axis: Vec3 | tuple[Any, Any, Any], radians: Any) -> Quat:
        """A turn by the right-hand rule, about an axis of any length. A zero axis gives the identity."""
        given = parts_of(Vec3, axis, "from_axis_angle"), number_of(np.float64, radians, "radians")
        return Quat(*computed(geometry.from_axis_angle, *given))

    def __mul__(self, other: Quat) -> Quat:
        """First `other`, then this."""
        if not isinstance(other, Quat):
            _refuse_product(other)
        return Quat(*computed(geometry.multiply, tuple(self), tuple(other)))

    def __rmul__(self, other: NoReturn) -> NoReturn:
        _refuse_product(other)

    def rotate(self, vector: Vec3 | tuple[Any, Any, Any]) -> Vec3:
        """The vector, turned by this rotation."""
        return Vec3(*computed(geometry.rotate, tuple(self), parts_of(Vec3, vector, "rotate")))

    def inverse(self) -> Quat:
        """The rotation that undoes this one."""
        return Quat(*computed(geometry.inverse, tuple(self)))

    def normalized(self) -> Quat:
        """This at length 1, from which many products drift. Zero becomes the identity."""
        return Quat(*computed(geometry.normalized, tuple(self)))

    def slerp(self, other: Quat, t: Any) -> Quat:
        """This at `t` = 0 and `other` at 1, at a steady rate along the shorter arc. `t` is not clamped."""
        given = parts_of(Quat, other, "slerp"), number_of(np.float32, t, "t")
        return Quat(*computed(geometry.slerp, tuple(self), *given))


def _refuse_product(other: object) -> NoReturn:
    fix = HOW_TO_ROTATE if isinstance(other, Vector | tuple) else HOW_TO_COMBINE
    raise TypeError(f"A Quat multiplies only with a Quat, not with {other!r:.80}. {fix}")


CLASS_BY_PARTS: dict[int, type[Vec2] | type[Vec3] | type[Quat]] = {2: Vec2, 3: Vec3, 4: Quat}
