"""Vec2 and Vec3 in compiled bodies: a few floats in registers. `schema.vectors` is the same for Python."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing.typeof import typeof_impl

from ecsjobs.kernels.arithmetic import combinators, numbers, scalars
from ecsjobs.kernels.elementary.lanes import Lanes, where
from ecsjobs.kernels.emitters import composed
from ecsjobs.kernels.values.buffers import Indexed
from ecsjobs.native.extension import I32, Emitter, Refusal, structure, unchanged
from ecsjobs.native.system import call_symbol
from ecsjobs.schema import geometry
from ecsjobs.schema.vectors import FloatParts, Vec2, Vec3, Vector

F32 = ir.FloatType()
_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.eq, operator.ne)
_EMITTING = geometry.Operations(
    where=where,
    sqrt=Lanes.sqrt,
    rint=lambda x: x.holding(call_symbol(x.builder, f"llvm.rint.f{x.width}", x.item, x.value)),
    float32=lambda x: x.resized(32),
    float64=lambda x: x.resized(64),
)


class FloatPartsType(Indexed):
    """A vector or a Quat."""

    item = types.float32
    methods: str  # for an error to list

    def __init__(self, cls: type[FloatParts]) -> None:
        self.cls, self.size, self.axes = cls, len(cls.axes), tuple(cls.axes)
        super().__init__(cls.__name__)

    def members(self) -> Sequence[Any]:
        return [types.float32] * self.size

    def attribute(self, name: str) -> Emitter | None:
        if name in self.axes:
            return Emitter(types.float32, lambda c, b, vector: b.extract_value(vector, self.axes.index(name)))
        if emitter := super().attribute(name):
            return emitter
        raise Refusal(f"reads `{name}` of a {self}", f"It has {', '.join(self.axes)}, {self.methods}.")

    def assign(self, name: str, given: Any) -> Emitter:
        raise Refusal(
            f"sets `{name}` of a {self} that is not a field",
            f"A {self} is a value. Build a new one with `{self}(...)`, "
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

    def construct(self, /, *given: Any, **named: Any) -> Emitter:
        names, kinds = [*self.axes[: len(given)], *named], [*given, *named.values()]
        if len(set(names) & set(self.axes)) != len(kinds) or not all(map(numbers.is_number, kinds)):
            raise Refusal(f"builds a {self} wrongly", f"It takes the numbers {', '.join(self.axes)}.")
        defaults = {axis: F32(float(part)) for axis, part in zip(self.axes, self.cls(), strict=True)}

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            parts = defaults | dict(zip(names, values, strict=True))
            return structure(context, builder, self, list(parts.values()))

        return combinators.converting(types.float32, kinds, Emitter(self, emit))


class VectorType(FloatPartsType):
    methods = "dot, cross, length, normalized and lerp"

    def __init__(self, size: int) -> None:
        super().__init__(Vec2 if size == 2 else Vec3)

    def op_neg(self) -> Emitter:
        return Emitter(
            self, lambda c, b, v: structure(c, b, self, [b.fneg(p) for p in cgutils.unpack_tuple(b, v)])
        )

    def call_dot(self, other: Any) -> Emitter:
        if other != self and not isinstance(other, types.BaseTuple):
            raise Refusal(f"takes the dot product of a {self} and a {other}", f"Give it another {self}.")
        product = Emitter(types.float32, lambda c, b, left, right: _dot(b, left, right))
        return composed(product, [unchanged(self), self.parts_of(other)])

    def call_length(self) -> Emitter:
        return Emitter(types.float32, lambda c, b, vector: _length(b, vector))

    def call_normalized(self) -> Emitter:
        def emit(context: Any, builder: Any, vector: Any) -> Any:
            length = _length(builder, vector)
            length = builder.select(builder.fcmp_unordered("!=", length, F32(0)), length, F32(1))
            parts = [builder.fdiv(part, length) for part in cgutils.unpack_tuple(builder, vector)]
            return structure(context, builder, self, parts)

        return Emitter(self, emit)

    def call_cross(self, *given: Any, **named: Any) -> Emitter:
        formula, result = (geometry.cross_2d, types.float32) if self.size == 2 else (geometry.cross, self)
        return applying(formula, result, (self, *given), named, self=self, other=self)

    def call_lerp(self, *given: Any, **named: Any) -> Emitter:
        return applying(geometry.lerp, self, (self, *given), named, self=self, other=self, t=types.float32)


def applying(
    formula: Callable[..., Any], result: Any, given: Sequence[Any], named: dict[str, Any], /, **wanted: Any
) -> Emitter:
    """A call of one of `geometry`'s formulas. `wanted` is the name and type of each parameter, in order."""
    call = formula.__name__.removesuffix("_2d")
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in wanted]
    try:
        kinds = inspect.Signature(parameters).bind(*given, **named).arguments
    except TypeError as error:
        raise Refusal(f"calls `{call}` wrongly: {error}") from None
    names = [*list(wanted)[: len(given)], *named]

    def operand(name: str) -> Emitter:
        kind, target = kinds[name], wanted[name]
        is_number = numbers.is_number(kind)
        if is_number == isinstance(target, FloatPartsType):
            shown = ("number", target) if is_number else (kind, "number")
            raise Refusal(f"gives `{call}` a {shown[0]} as `{name}`", f"Give it a {shown[1]}.")
        return combinators.giving(target, unchanged(kind)) if is_number else target.parts_of(kind)

    def opened(builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, FloatPartsType):
            return [Lanes(builder, part) for part in cgutils.unpack_tuple(builder, value)]
        return Lanes(builder, value)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        passed = dict(zip(names, values, strict=True))
        made = formula(_EMITTING, *(opened(builder, kind, passed[name]) for name, kind in wanted.items()))
        if isinstance(result, FloatPartsType):
            return structure(context, builder, result, [part.value for part in made])
        return made.value

    return composed(Emitter(result, emit), list(map(operand, names)))


def _dot(builder: Any, left: Any, right: Any) -> Any:
    products = map(builder.fmul, cgutils.unpack_tuple(builder, left), cgutils.unpack_tuple(builder, right))
    return functools.reduce(builder.fadd, products)


def _length(builder: Any, vector: Any) -> Any:
    return call_symbol(builder, "llvm.sqrt.f32", F32, _dot(builder, vector, vector))


def binary(operation: Any, left: Any, right: Any) -> Emitter:
    vector = left if isinstance(left, FloatPartsType) else right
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


typeof_impl.register(Vector)(lambda value, context: VectorType(len(value)))


@imputils.lower_constant(FloatPartsType)
def _constant(context: Any, builder: Any, kind: FloatPartsType, value: FloatParts) -> Any:
    return structure(context, builder, kind, [F32(float(part)) for part in value])
