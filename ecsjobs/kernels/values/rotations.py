"""Quat in compiled bodies: four floats in registers. `schema.rotations` is the same for Python."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import types
from numba.core.typing.typeof import typeof_impl

from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.values import vectors
from ecsjobs.kernels.values.vectors import FloatPartsType, VectorType, applying
from ecsjobs.native.extension import Emitter, Refusal
from ecsjobs.schema import geometry
from ecsjobs.schema.rotations import HOW_TO_BUILD, HOW_TO_COMBINE, HOW_TO_ROTATE, Quat


class QuatType(FloatPartsType):
    methods = "rotate, inverse, normalized and slerp"

    def __init__(self) -> None:
        super().__init__(Quat)

    def op_neg(self) -> Emitter:
        raise Refusal("negates a Quat", HOW_TO_COMBINE)

    def call_rotate(self, *given: Any, **named: Any) -> Emitter:
        return applying(
            geometry.rotate, VectorType(3), (self, *given), named, self=self, vector=VectorType(3)
        )

    def call_inverse(self) -> Emitter:
        return applying(geometry.inverse, self, (self,), {}, self=self)

    def call_normalized(self) -> Emitter:
        return applying(geometry.normalized, self, (self,), {}, self=self)

    def call_slerp(self, *given: Any, **named: Any) -> Emitter:
        return applying(geometry.slerp, self, (self, *given), named, self=self, other=self, t=types.float32)

    def parts_of(self, given: Any) -> Emitter:
        if numbers.is_number(given) or isinstance(given, VectorType):
            shown = given if isinstance(given, VectorType) else "number"
            raise Refusal(f"uses a {shown} as a Quat", HOW_TO_BUILD)
        return super().parts_of(given)


def parts_type(size: int) -> FloatPartsType:
    """The type of a field that has a column for each part."""
    return QuatType() if size == len(Quat.axes) else VectorType(size)


def construct(cls: Any, /, *given: Any, **named: Any) -> Emitter:
    """`Vec2(...)`, `Vec3(...)` or `Quat(...)`."""
    return parts_type(len(cls.axes)).construct(*given, **named)


def from_axis_angle(*given: Any, **named: Any) -> Emitter:
    return applying(
        geometry.from_axis_angle, QuatType(), given, named, axis=VectorType(3), radians=types.float64
    )


def binary(operation: Any, left: Any, right: Any) -> Emitter:
    """An operator with a Quat on either side."""
    if left == right and operation is operator.mul:
        return applying(geometry.multiply, left, (left, right), {}, self=left, other=left)
    if left == right and operation in (operator.eq, operator.ne):
        return vectors.binary(operation, left, right)
    other = right if isinstance(left, QuatType) else left
    shown = "number" if numbers.is_number(other) else other
    fix = HOW_TO_ROTATE if isinstance(other, VectorType | types.BaseTuple) else HOW_TO_COMBINE
    raise Refusal(f"applies `{operation.__name__}` to a Quat and a {shown}", fix)


typeof_impl.register(Quat)(lambda value, context: QuatType())
