"""Operators on integers, which give Python's value whenever 64 bits can hold it, and else wrap.

Signed operands give an int64. With an unsigned one the result is unsigned, or an int64 if it is below zero;
but NumPy's uint64 always wraps. No operation has an undefined result, since that could differ between a
fused loop and a single one.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.arithmetic import combinators, numbers
from ecsjobs.kernels.arithmetic.numbers import UNSIGNED, WEAK, convert
from ecsjobs.kernels.emitters import calling
from ecsjobs.native.extension import I1, I32, I64, Emitter, raise_if
from ecsjobs.native.system import call_symbol

I128 = ir.IntType(128)
_EITHER_SIGN = numbers.union(types.int64, UNSIGNED)
INSTRUCTIONS = {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
}


def can_be_negative(kind: Any) -> bool:
    if isinstance(kind, types.IntegerLiteral):
        return bool(kind.literal_value < 0)
    return not isinstance(kind, types.Boolean) and getattr(kind, "signed", True)


def exact(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """The value in 128 bits, where signed and unsigned ones can meet."""
    own = numbers.promoted(kind)
    return (builder.sext if own.signed else builder.zext)(convert(context, builder, value, kind, own), I128)


def _from_exact(context: Any, builder: Any, value: Any, result: Any) -> Any:
    bits = builder.trunc(value, I64)
    if result != _EITHER_SIGN:
        return bits
    is_signed = builder.icmp_signed("==", builder.ashr(value, I128(63)), I128(-1))
    signed, unsigned = (convert(context, builder, bits, kind, result) for kind in result.alternatives)
    return numbers.select(builder, is_signed, signed, unsigned)


def _divide_exactly(builder: Any, left: Any, right: Any) -> tuple[Any, Any]:
    """Python's `divmod`, by way of magnitudes: a division in 128 bits would call a library."""

    def signed(value: Any, is_negative: Any) -> Any:
        return builder.select(is_negative, builder.neg(value), value)

    signs = [builder.icmp_signed("<", side, I128(0)) for side in (left, right)]
    sizes = [builder.trunc(signed(*pair), I64) for pair in zip((left, right), signs, strict=True)]
    quotient, rest = (builder.zext(divide(*sizes), I128) for divide in (builder.udiv, builder.urem))
    quotient, rest = signed(quotient, builder.xor(*signs)), signed(rest, signs[0])
    rounds_down = builder.and_(builder.xor(*signs), builder.icmp_signed("!=", rest, I128(0)))
    return (
        builder.sub(quotient, builder.zext(rounds_down, I128)),
        builder.select(rounds_down, builder.add(rest, right), rest),
    )


def _with_unsigned(operation: Any, left: Any, right: Any) -> Emitter:
    if operation is operator.mod:
        is_signed = can_be_negative(right)
    else:
        either = can_be_negative(left) or can_be_negative(right)
        is_signed = operation is operator.sub or (either and operation is not operator.and_)
    result = _EITHER_SIGN if is_signed else UNSIGNED

    def emit(context: Any, builder: Any, first: Any, second: Any) -> Any:
        sides = exact(context, builder, first, left), exact(context, builder, second, right)
        if operation in INSTRUCTIONS:
            value = INSTRUCTIONS[operation](builder, *sides)
        else:
            value = _divide_exactly(builder, *sides)[operation is operator.mod]
        return _from_exact(context, builder, value, result)

    return Emitter(result, emit)


def _shift(operation: Any, kind: Any, left: Any, right: Any) -> Emitter:
    def emit(context: Any, builder: Any, value: Any, bits: Any) -> Any:
        if can_be_negative(right):
            is_negative = builder.icmp_signed("<", bits, I64(0))
            raise_if(context, builder, is_negative, ValueError, "negative shift count")
        within = builder.icmp_unsigned("<", bits, I64(64))
        bits = builder.select(within, bits, I64(63))
        if operation is operator.rshift and kind.signed:
            return builder.ashr(value, bits)
        shifted = builder.shl(value, bits) if operation is operator.lshift else builder.lshr(value, bits)
        return builder.select(within, shifted, I64(0))

    return combinators.converting(kind, (left, right), Emitter(kind, emit))


def _whole_power(builder: Any, base: Any, exponent: Any) -> Any:
    """By squaring. LLVM unrolls it when the exponent is a constant."""
    result, square = (cgutils.alloca_once_value(builder, start) for start in (I64(1), base))
    bits = builder.sub(I64(64), builder.ctlz(exponent, cgutils.false_bit))
    with cgutils.for_range(builder, bits) as loop:
        is_set = builder.trunc(builder.lshr(exponent, loop.index), cgutils.bool_t)
        factor = builder.load(square)
        builder.store(builder.mul(builder.load(result), builder.select(is_set, factor, I64(1))), result)
        builder.store(builder.mul(factor, factor), square)
    return builder.load(result)


def _power(kind: Any, left: Any, right: Any) -> Emitter:
    given = left, right
    whole = combinators.computing(kind, given, _whole_power)
    if not can_be_negative(right):
        return whole
    floats = Emitter(WEAK, calling(operator.pow, types.float64, types.float64).emit)
    fraction = _checking_zero(combinators.converting(WEAK, given, floats), 0, left, "0 to a negative power")
    if isinstance(right, types.IntegerLiteral):
        return fraction
    result = numbers.union(kind, WEAK, settling_as=[kind])

    def emit(context: Any, builder: Any, *sides: Any) -> Any:
        arms = (
            partial(combinators.giving(result, arm).emit, context, builder, *sides)
            for arm in (fraction, whole)
        )
        return combinators.either(builder, builder.icmp_signed("<", sides[1], sides[1].type(0)), *arms)

    return Emitter(result, emit)


def _checking_zero(emitter: Emitter, place: int, kind: Any, message: str) -> Emitter:
    def emit(context: Any, builder: Any, *sides: Any) -> Any:
        is_zero = builder.not_(convert(context, builder, sides[place], kind, types.boolean))
        raise_if(context, builder, is_zero, ZeroDivisionError, message)
        return emitter.emit(context, builder, *sides)

    return Emitter(emitter.result, emit)


def _unless_in_range(remainder: Emitter) -> Emitter:
    """`index % size` is mostly the index. This saves a division, and lets LLVM drop it where it always is."""

    def emit(context: Any, builder: Any, index: Any, size: Any) -> Any:
        within = builder.and_(builder.icmp_unsigned("<", index, size), builder.icmp_signed(">", size, I64(0)))
        return combinators.either(
            builder, within, lambda: index, partial(remainder.emit, context, builder, index, size)
        )

    return Emitter(remainder.result, emit)


def _narrowed_if_small(operation: Any, divisor: int, general: Emitter) -> Emitter:
    """`//` or `%` by a constant, in 32 bits if LLVM can prove that the value fits. Only that vectorizes."""

    def emit(context: Any, builder: Any, value: Any, wide_divisor: Any) -> Any:
        fits = builder.icmp_unsigned("<", builder.add(value, I64(2**32)), I64(2**33))
        is_proved = builder.and_(fits, call_symbol(builder, "llvm.is.constant.i1", I1, fits))
        is_negative = builder.icmp_signed("<", value, I64(0))
        # Below zero, value // d is ~(~value // d), and value % d is d - 1 - ~value % d.
        size = builder.trunc(builder.select(is_negative, builder.not_(value), value), I32)
        divide = builder.urem if operation is operator.mod else builder.udiv
        result = builder.zext(divide(size, I32(divisor)), I64)
        mirrored = builder.sub(I64(divisor - 1 if operation is operator.mod else -1), result)
        narrow = builder.select(is_negative, mirrored, result)
        return builder.select(is_proved, narrow, general.emit(context, builder, value, wide_divisor))

    return Emitter(general.result, emit) if 0 < divisor < 2**31 and divisor.bit_count() > 1 else general


def binary(operation: Any, left: Any, right: Any) -> Emitter:
    """Any arithmetic operator, on two integers, bools or enums."""
    given, kind = (left, right), numbers.promoted(left, right)
    if operation in (operator.pow, operator.lshift, operator.rshift):
        kind = types.uint64 if right == types.uint64 else numbers.promoted(left)  # the left side has the sign
        return _power(kind, *given) if operation is operator.pow else _shift(operation, kind, *given)
    if operation is operator.truediv:
        emitter = combinators.computing(WEAK, given, ir.IRBuilder.fdiv)
    elif kind == UNSIGNED:
        emitter = _with_unsigned(operation, left, right)
    elif operation in INSTRUCTIONS:
        emitter = combinators.computing(kind, given, INSTRUCTIONS[operation])
    else:
        general = calling(operation, kind, kind)
        if kind == types.int64 and isinstance(right, types.IntegerLiteral):
            general = _narrowed_if_small(operation, right.literal_value, general)
        elif kind == types.int64 and operation is operator.mod:
            general = _unless_in_range(general)
        emitter = combinators.converting(kind, given, general)
    divides = operation not in INSTRUCTIONS
    return _checking_zero(emitter, 1, right, "integer division by zero") if divides else emitter


def unary(operation: Any, given: Any) -> Emitter:
    """`-`, `~`, `+` or `abs`."""
    kind = numbers.promoted(given)
    if operation is operator.pos or (operation is abs and not can_be_negative(given)):
        return combinators.computing(kind, [given], lambda b, value: value)
    if operation is abs:
        return combinators.converting(kind, [given], calling(abs, kind))
    start = 0 if operation is operator.neg else -1
    difference = binary(operator.sub, types.int64, given)
    return Emitter(difference.result, lambda c, b, value: difference.emit(c, b, I64(start), value))
