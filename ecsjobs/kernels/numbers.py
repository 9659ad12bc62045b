"""Arithmetic in bodies, with NumPy 2's precision where numba would widen to float64.

A Python number is weak: it takes the precision of the float that it meets. Integers compute in 64 bits and
wrap. No operation has an undefined result, since that could differ between a fused loop and a single one.
"""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import imputils, types
from numba.core.datamodel import default_manager, models
from numba.core.pythonapi import box
from numba.core.typeconv import Conversion
from numba.core.typing.typeof import typeof_impl

from ecsjobs.native.extension import I64, Plan, calling
from ecsjobs.native.system import call_symbol


class WeakType(types.Float):
    def __init__(self) -> None:
        types.Number.__init__(self, "float")
        self.bitwidth = 64

    def __str__(self) -> str:
        return "float64"  # numba turns a number type into a dtype by this text

    def cast_python_value(self, value: Any) -> float:
        return float(value)

    def can_convert_to(self, typing: Any, other: Any) -> Any:
        if other == types.float64:
            return Conversion.exact
        return typing.can_convert(types.float64, other) if isinstance(other, types.Number) else None

    def unify(self, typing: Any, other: Any) -> Any:
        return promoted(self, other) if is_number(other) else None


class WeakFloat(float):
    """A Python float in a body's code."""


WEAK = WeakType()
default_manager.register(
    WeakType, lambda manager, weak: models.PrimitiveModel(manager, weak, ir.DoubleType())
)
typeof_impl.register(WeakFloat)(lambda value, context: WEAK)
box(WeakType)(lambda kind, value, boxer: boxer.pyapi.float_from_double(value))


@imputils.lower_cast(WeakType, types.Float)
def _from_weak(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value if target.bitwidth == 64 else builder.fptrunc(value, context.get_value_type(target))


@imputils.lower_cast(types.Float, WeakType)
def _to_weak(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value if source.bitwidth == 64 else builder.fpext(value, ir.DoubleType())


@imputils.lower_cast(WeakType, WeakType)
def _same(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


def is_number(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Float | types.Boolean | types.IntEnumMember)


def promoted(*kinds: Any) -> Any:
    """The type in which numbers meet."""
    return next((k for k in (types.float64, types.float32, WEAK, types.uint64) if k in kinds), types.int64)


def strong(kind: Any) -> Any:
    """The type with weak floats made float64, which changes no bits."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([strong(item) for item in kind])
    if isinstance(kind, types.List | types.Array) and kind.dtype == WEAK:
        return kind.copy(dtype=types.float64)
    return types.float64 if kind == WEAK else kind


def convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """One number as another type. A float becomes an integer by saturating to 64 bits; NaN becomes 0."""
    source, target = (k.dtype if isinstance(k, types.IntEnumMember) else k for k in (source, target))
    if isinstance(source, types.Float) and isinstance(target, types.Integer):
        value = call_symbol(builder, f"llvm.fptosi.sat.i64.f{source.bitwidth}", I64, value)
        source = types.int64
    return context.cast(builder, value, source, target)


def _in(kind: Any, result: Any, given: Sequence[Any], emit: Callable[..., Any]) -> Plan:
    """A plan whose operands are first converted to `kind`."""

    def converting(context: Any, builder: Any, *values: Any) -> Any:
        return emit(
            context,
            builder,
            *(convert(context, builder, v, k, kind) for v, k in zip(values, given, strict=True)),
        )

    return Plan(result, converting)


_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_FLOAT_INSTRUCTIONS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
_BIT_INSTRUCTIONS = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}
_INTEGER_INSTRUCTIONS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", **_BIT_INSTRUCTIONS}
OPERATORS = {*_COMPARISONS, *_FLOAT_INSTRUCTIONS, *_INTEGER_INSTRUCTIONS}
OPERATORS |= {operator.floordiv, operator.mod, operator.pow, operator.lshift, operator.rshift}


def _instruction(name: str) -> Callable[..., Any]:
    return lambda context, builder, left, right: getattr(builder, name)(left, right)


def _compare(symbol: str, left: Any, right: Any) -> Plan:
    kind = promoted(left, right)
    if isinstance(kind, types.Float):
        compare = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        return _in(kind, types.boolean, (left, right), lambda c, b, x, y: getattr(b, compare)(symbol, x, y))

    def widen(context: Any, builder: Any, value: Any, source: Any) -> Any:
        value = convert(context, builder, value, source, promoted(source))
        if kind == types.int64:
            return value
        return (builder.zext if source == types.uint64 else builder.sext)(value, ir.IntType(128))

    return Plan(
        types.boolean, lambda c, b, x, y: b.icmp_signed(symbol, widen(c, b, x, left), widen(c, b, y, right))
    )


def _shift(operation: Any, kind: Any) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, value: Any, bits: Any) -> Any:
        within = builder.icmp_unsigned("<", bits, I64(64))
        bits = builder.select(within, bits, I64(63))
        if operation is operator.rshift and kind.signed:
            return builder.ashr(value, bits)
        shifted = builder.shl(value, bits) if operation is operator.lshift else builder.lshr(value, bits)
        return builder.select(within, shifted, I64(0))

    return emit


def _nonzero_divisor(plan: Plan, divisor: Any) -> Plan:
    def emit(context: Any, builder: Any, left: Any, right: Any) -> Any:
        is_zero = builder.icmp_signed("==", convert(context, builder, right, divisor, types.int64), I64(0))
        with builder.if_then(is_zero, likely=False):
            context.call_conv.return_user_exc(builder, ZeroDivisionError, ("integer division by zero",))
        return plan.emit(context, builder, left, right)

    return Plan(plan.result, emit)


def binary(operation: Any, left: Any, right: Any) -> Plan:
    """An operator on two numbers."""
    given, kind = (left, right), promoted(left, right)
    if operation in _COMPARISONS:
        return _compare(_COMPARISONS[operation], left, right)
    whole = isinstance(kind, types.Integer)
    if operation in _BIT_INSTRUCTIONS and all(isinstance(k, types.Boolean) for k in given):
        kind = types.boolean
    elif whole and (operation is operator.truediv or (operation is operator.pow and _is_negative(right))):
        kind = WEAK
    instructions = _FLOAT_INSTRUCTIONS if isinstance(kind, types.Float) else _INTEGER_INSTRUCTIONS
    if operation in instructions:
        emit = _instruction(instructions[operation])
    elif whole and operation in (operator.lshift, operator.rshift):
        emit = _shift(operation, kind)
    else:
        emit = calling(operation, strong(kind), strong(kind)).emit
    plan = _in(kind, kind, given, emit)
    divides = operation in (operator.truediv, operator.floordiv, operator.mod)
    return _nonzero_divisor(plan, right) if whole and divides else plan


def _is_negative(kind: Any) -> bool:
    return isinstance(kind, types.IntegerLiteral) and kind.literal_value < 0


def unary(operation: Any, given: Any) -> Plan:
    kind = promoted(given)
    if operation is operator.pos:
        return _in(kind, kind, [given], lambda c, b, value: value)
    if operation is operator.neg:
        return _in(
            kind, kind, [given], lambda c, b, v: b.fneg(v) if isinstance(kind, types.Float) else b.neg(v)
        )
    return calling(operation, given)


def elementwise(function: Any, *given: Any, **named: Any) -> Plan:
    """A NumPy operation on arrays or numbers, with Python numbers made float32 if they meet one."""
    kinds = (*given, *named.values())
    met = {getattr(kind, "dtype", kind) for kind in kinds}
    narrows = types.float32 in met and types.float64 not in met

    def target(kind: Any) -> Any:
        is_python = kind == WEAK or isinstance(kind, types.Integer | types.IntEnumMember)
        if not is_python:
            return strong(kind)
        return types.float32 if narrows else getattr(kind, "dtype", kind)

    plan = calling(
        function, *(strong(target(k)) for k in given), **{n: strong(target(k)) for n, k in named.items()}
    )

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pairs = zip(values, kinds, strict=True)
        return plan.emit(
            context,
            builder,
            *(convert(context, builder, v, k, target(k)) if is_number(k) else v for v, k in pairs),
        )

    return Plan(plan.result, emit)


def _extreme(symbol: str, given: Sequence[Any]) -> Plan:
    kind = types.boolean if all(isinstance(k, types.Boolean) for k in given) else promoted(*given)
    compare = _compare(symbol, kind, kind).emit

    def emit(context: Any, builder: Any, best: Any, *others: Any) -> Any:
        for other in others:  # as Python does it: the first of equals, and a NaN only if it comes first
            best = builder.select(compare(context, builder, other, best), other, best)
        return best

    return _in(kind, kind, given, emit)


_ROUNDINGS = {math.floor: "floor", math.ceil: "ceil", round: "rint", math.trunc: "trunc", int: "trunc"}
_INTEGER_MATH = (math.gcd, math.ldexp)


def _to_integer(rounding: str, given: Any) -> Plan:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        if isinstance(given, types.Float):
            value = call_symbol(builder, f"llvm.{rounding}.f{given.bitwidth}", value.type, value)
        return convert(context, builder, value, given, types.int64)

    return Plan(types.uint64 if given == types.uint64 else types.int64, emit)


def is_wrapped(function: Any) -> bool:
    """Whether calls of this builtin, `math` or NumPy function go through `call`."""
    if any(function is known for known in (min, max, abs, round, int, float, pow, divmod)):
        return True
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", None) or ""
    return callable(function) and not isinstance(function, type) and module.split(".")[0] in ("math", "numpy")


def call(function: Any, *given: Any, **named: Any) -> Plan:
    if isinstance(function, np.ufunc) or function in (np.where, np.clip):
        return elementwise(function, *given, **named)
    if given and not named and all(map(is_number, given)):
        kind = promoted(*given)
        if function in (min, max) and len(given) > 1:
            return _extreme("<" if function is min else ">", given)
        if function in _ROUNDINGS and len(given) == 1:
            return _to_integer(_ROUNDINGS[function], given[0])
        if function is builtins.pow and len(given) == 2:
            return binary(operator.pow, *given)
        if function is float:
            return _in(WEAK, WEAK, given, lambda c, b, value: value)
        if function is divmod:
            parts = [binary(operation, *given) for operation in (operator.floordiv, operator.mod)]
            pair = types.UniTuple(kind, 2)
            return Plan(
                pair, lambda c, b, *values: c.make_tuple(b, pair, [p.emit(c, b, *values) for p in parts])
            )
        if function is abs or (function.__module__ == "math" and function not in _INTEGER_MATH):
            kind = kind if function is abs or kind == types.float32 else WEAK
            kind = promoted(*given) if types.float64 in given else kind
            plan = calling(function, *[strong(kind)] * len(given))
            return _in(kind, kind if plan.result == strong(kind) else plan.result, given, plan.emit)
    return calling(function, *map(strong, given), **{name: strong(kind) for name, kind in named.items()})
