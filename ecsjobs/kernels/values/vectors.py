"""Vec2 and Vec3 in compiled bodies: a few floats in registers. `schema.vectors` is the same for Python."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing.typeof import typeof_impl

from ecsjobs.kernels.arithmetic import numbers, scalars
from ecsjobs.kernels.values.buffers import Indexed
from ecsjobs.native.extension import I32, Emitter, Refusal, composed, structure, unchanged
from ecsjobs.native.system import call_symbol
from ecsjobs.schema.vectors import Vector

F32 = ir.FloatType()
_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.eq, operator.ne)


class VectorType(Indexed):
    item = types.float32

    def __init__(self, size: int) -> None:
        self.size, self.axes = size, tuple("xyz"[:size])
        super().__init__(f"Vec{size}")

    def members(self) -> Sequence[Any]:
        return [types.float32] * self.size

    def attribute(self, name: str) -> Emitter | None:
        if name in self.axes:
            return Emitter(types.float32, lambda c, b, vector: b.extract_value(vector, self.axes.index(name)))
        if emitter := super().attribute(name):
            return emitter
        raise Refusal(
            f"reads `{name}` of a {self}", f"It has {', '.join(self.axes)}, dot, length and normalized."
        )

    def assign(self, name: str, given: Any) -> Emitter:
        raise Refusal(
            f"sets `{name}` of a {self} that is not a field",
            f"A vector is a value. Build a new one with `{self}(...)`, "
            f"or write the field's part: `pos.value.{name} = ...`.",
        )

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return context.get_constant(types.int64, self.size)

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        first, *others = cgutils.unpack_tuple(builder, value)
        for number, part in enumerate(others, 1):
            is_chosen = builder.icmp_signed("==", builder.trunc(index, I32), I32(number))
            first = builder.select(is_chosen, part, first)
        return first

    def op_neg(self) -> Emitter:
        return Emitter(
            self, lambda c, b, v: structure(c, b, self, [b.fneg(p) for p in cgutils.unpack_tuple(b, v)])
        )

    def call_dot(self, other: Any) -> Emitter:
        if other != self:
            raise Refusal(f"takes the dot product of a {self} and a {other}", f"Give it another {self}.")
        return Emitter(types.float32, lambda c, b, left, right: _dot(b, left, right))

    def call_length(self) -> Emitter:
        return Emitter(types.float32, lambda c, b, vector: _length(b, vector))

    def call_normalized(self) -> Emitter:
        def emit(context: Any, builder: Any, vector: Any) -> Any:
            length = _length(builder, vector)
            length = builder.select(builder.fcmp_unordered("!=", length, F32(0)), length, F32(1))
            parts = [builder.fdiv(part, length) for part in cgutils.unpack_tuple(builder, vector)]
            return structure(context, builder, self, parts)

        return Emitter(self, emit)

    def parts_of(self, given: Any) -> Emitter:
        """A vector, a tuple of numbers or one number for all parts, as this vector."""
        if given == self:
            return unchanged(self)
        items = list(given) if isinstance(given, types.BaseTuple) else [given] * self.size
        if len(items) != self.size or not all(map(numbers.is_number, items)):
            raise Refusal(f"uses a {types.unliteral(given)} as a {self}", f"Build one with `{self}(...)`.")

        def emit(context: Any, builder: Any, value: Any) -> Any:
            values = [value] * self.size if numbers.is_number(given) else cgutils.unpack_tuple(builder, value)
            pairs = zip(values, items, strict=True)
            parts = [numbers.convert(context, builder, *pair, types.float32) for pair in pairs]
            return structure(context, builder, self, parts)

        return Emitter(self, emit)


def _dot(builder: Any, left: Any, right: Any) -> Any:
    products = map(builder.fmul, cgutils.unpack_tuple(builder, left), cgutils.unpack_tuple(builder, right))
    return functools.reduce(builder.fadd, products)


def _length(builder: Any, vector: Any) -> Any:
    return call_symbol(builder, "llvm.sqrt.f32", F32, _dot(builder, vector, vector))


def binary(operation: Any, left: Any, right: Any) -> Emitter:
    vector = left if isinstance(left, VectorType) else right
    operands = [vector.parts_of(kind) for kind in (left, right)]
    if operation not in _OPERATORS:
        raise Refusal(
            f"applies `{operation.__name__}` to a {vector}", "Vectors have + - * / and ==. Use their parts."
        )
    scalar = scalars.binary(operation, types.float32, types.float32)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        sides = [cgutils.unpack_tuple(builder, value) for value in values]
        parts = [scalar.emit(context, builder, *pair) for pair in zip(*sides, strict=True)]
        if scalar.result == types.boolean:
            return functools.reduce(builder.and_ if operation is operator.eq else builder.or_, parts)
        return structure(context, builder, vector, parts)

    result = numbers.PYTHON_BOOL if scalar.result == types.boolean else vector
    return composed(Emitter(result, emit), operands)


def construct(size: int, *given: Any, **named: Any) -> Emitter:
    vector = VectorType(size)
    names, kinds = [*vector.axes[: len(given)], *named], [*given, *named.values()]
    if len(set(names) & set(vector.axes)) != len(kinds) or not all(map(numbers.is_number, kinds)):
        raise Refusal(f"builds a {vector} wrongly", f"It takes the numbers {', '.join(vector.axes)}.")

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        parts = dict(zip(names, values, strict=True))
        return structure(context, builder, vector, [parts.get(axis, F32(0)) for axis in vector.axes])

    return numbers.converting(types.float32, kinds, Emitter(vector, emit))


typeof_impl.register(Vector)(lambda value, context: VectorType(len(value)))


@imputils.lower_constant(VectorType)
def _constant(context: Any, builder: Any, kind: VectorType, value: Vector) -> Any:
    return structure(context, builder, kind, [F32(float(part)) for part in value])
