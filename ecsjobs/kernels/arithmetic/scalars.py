"""Operators on numbers, with the result and the type that plain Python and NumPy 2 give.

numba by itself would widen a float32 to float64 whenever it met a Python number.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.extending import overload_method
from numba.core.typing import templates

from ecsjobs.kernels import portable
from ecsjobs.kernels.arithmetic import combinators, integers, numbers
from ecsjobs.kernels.arithmetic.combinators import computing, converting
from ecsjobs.kernels.arithmetic.numbers import PYTHON_BOOL, WEAK, Union, convert
from ecsjobs.kernels.emitters import calling
from ecsjobs.native.extension import I1, Emitter, Refusal, primitive
from ecsjobs.native.system import call_symbol

COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_FLOAT_INSTRUCTIONS = {
    operator.add: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}
_LOGICAL = (operator.and_, operator.or_, operator.xor)
_FOR_INTEGERS = (*_LOGICAL, operator.lshift, operator.rshift, operator.invert)
_CALLED = (operator.floordiv, operator.mod, operator.pow)  # on floats, these are numba's own
OPERATORS = {*COMPARISONS, *_FLOAT_INSTRUCTIONS, *_FOR_INTEGERS, *_CALLED}


def _is_numpys(kind: Any) -> bool:
    is_narrow = isinstance(kind, types.Integer) and kind.bitwidth < 64  # an array's item
    return is_narrow or kind in (types.float32, types.float64, types.boolean, types.uint64)


def _needs_no_tag(given: Sequence[Any]) -> bool:
    """Whether the operands meet in one of NumPy's floats, the same whatever their tags."""
    met = {numbers.promoted(*each) for each in itertools.product(*map(numbers.alternatives, given))}
    return met in ({types.float32}, {types.float64})


def _compare_floats(builder: Any, symbol: str, *sides: Any) -> Any:
    return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, *sides)


def _compare(symbol: str, *given: Any) -> Emitter:
    kind = numbers.promoted(*given)
    result = types.boolean if any(map(_is_numpys, (kind, *given))) else PYTHON_BOOL
    if kind == types.int64:
        return computing(kind, given, lambda b, *sides: b.icmp_signed(symbol, *sides), result)

    def exactly(context: Any, builder: Any, *values: Any) -> Any:
        pairs = zip(values, given, strict=True)
        return builder.icmp_signed(symbol, *(integers.exact(context, builder, *pair) for pair in pairs))

    if isinstance(kind, types.Integer):
        return Emitter(result, exactly)
    rounded = computing(kind, given, lambda b, *sides: _compare_floats(b, symbol, *sides), result)
    place = next((n for n, each in enumerate(given) if kind == WEAK and _may_round(each)), None)
    if place is None:
        return rounded

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        """Python compares an int with a float exactly. If they tie once rounded, the int's error decides."""
        whole, own = values[place], given[place]
        near, wide = convert(context, builder, whole, own, WEAK), numbers.promoted(own)
        bits = convert(context, builder, whole, own, wide)
        low = builder.and_(bits, bits.type(2047))
        high, low = (convert(context, builder, part, wide, WEAK) for part in (builder.sub(bits, low), low))
        errors = [near.type(0.0)] * 2
        errors[place] = builder.fadd(builder.fsub(high, near), low)
        return builder.select(
            builder.fcmp_ordered("==", near, values[1 - place]),
            _compare_floats(builder, symbol, *errors),
            rounded.emit(context, builder, *values),
        )

    return Emitter(result, emit)


def _may_round(kind: Any) -> bool:
    if isinstance(kind, types.IntegerLiteral):
        return bool(abs(kind.literal_value) > 2**53)
    return kind in (types.int64, numbers.UNSIGNED)


def _refuse_float(operation: Any) -> Refusal:
    name = operation.__name__.strip("_")
    return Refusal(f"applies the bitwise `{name}` to a float", "Convert it with `int(...)` first.")


@functools.cache
def binary(operation: Any, left: Any, right: Any) -> Emitter:
    given, kind = (left, right), numbers.promoted(left, right)
    if numbers.has_union(given) and not _needs_no_tag(given):
        return combinators.branching(functools.partial(binary, operation), *given)
    if operation in COMPARISONS:
        return _compare(COMPARISONS[operation], left, right)
    if operation in _LOGICAL and all(isinstance(each, types.Boolean) for each in given):
        result = types.boolean if types.boolean in given else PYTHON_BOOL
        return Emitter(result, lambda c, b, *sides: integers.INSTRUCTIONS[operation](b, *sides))
    if isinstance(kind, types.Integer):
        return integers.binary(operation, left, right)
    if operation in _FOR_INTEGERS:
        raise _refuse_float(operation)
    if operation in _FLOAT_INSTRUCTIONS:
        return computing(kind, given, _FLOAT_INSTRUCTIONS[operation])
    numbas = calling(operation, *[numbers.strong(kind)] * 2)
    emit = functools.partial(_remainder, numbas) if operation is operator.mod else numbas.emit
    return converting(kind, given, Emitter(kind, emit))


def _remainder(numbas: Emitter, context: Any, builder: Any, number: Any, modulus: Any) -> Any:
    """A position that wraps is nearly always in range already, and then needs no call of `fmod`."""
    result = cgutils.alloca_once_value(builder, number)
    is_in_range = builder.and_(
        builder.fcmp_ordered(">", number, number.type(0)), builder.fcmp_ordered("<", number, modulus)
    )
    with builder.if_then(builder.not_(is_in_range)):
        builder.store(numbas.emit(context, builder, number, modulus), result)
    return builder.load(result)


@functools.cache
def unary(operation: Any, given: Any) -> Emitter:
    """`-`, `+`, `~` or `abs`."""
    if isinstance(given, Union):
        return combinators.branching(functools.partial(unary, operation), given)
    if operation is operator.invert and given == types.boolean:
        return Emitter(given, lambda c, b, value: b.not_(value))
    if not isinstance(given, types.Float):
        return integers.unary(operation, given)
    if operation is operator.invert:
        raise _refuse_float(operation)
    if operation is abs:
        return Emitter(given, calling(abs, numbers.strong(given)).emit)
    return Emitter(given, lambda c, b, value: b.fneg(value) if operation is operator.neg else value)


def elementary(name: str, kind: Any) -> Emitter:
    """One of `kernels.elementary`'s functions, of one float."""
    return Emitter(
        kind, lambda c, b, value: call_symbol(b, portable.symbol(name, kind.bitwidth), value.type, value)
    )


def truth(given: Any) -> Emitter:
    """`bool(value)` of anything, as an `if` tests it."""
    if numbers.is_number(given):
        return Emitter(PYTHON_BOOL, lambda c, b, value: convert(c, b, value, given, types.boolean))
    if given == types.none:
        return Emitter(PYTHON_BOOL, lambda c, b, value: I1(0))
    if not isinstance(given, types.Optional):
        return Emitter(PYTHON_BOOL, calling(bool, given).emit)
    inner = truth(given.type)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        optional = context.make_helper(builder, given, value)
        is_there = builder.trunc(optional.valid, I1)
        tested = functools.partial(inner.emit, context, builder, optional.data)
        return combinators.either(builder, is_there, tested, lambda: I1(0))

    return Emitter(PYTHON_BOOL, emit)


def extreme(function: Any, *given: Any) -> Emitter:
    """`min` or `max` as Python does it: the first of equals, and a NaN only if it comes first."""
    *earlier, last = given
    so_far = extreme(function, *earlier) if len(earlier) > 1 else Emitter(given[0], lambda c, b, value: value)
    beats = _test(operator.lt if function is min else operator.gt, last, so_far.result)
    result = numbers.union(so_far.result, last)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        best = so_far.emit(context, builder, *values[:-1])
        wins = beats.emit(context, builder, values[-1], best)
        candidates = (values[-1], last), (best, so_far.result)
        return numbers.select(builder, wins, *(convert(context, builder, *c, result) for c in candidates))

    return Emitter(result, emit)


def _test(comparison: Any, *given: Any) -> Emitter:
    return combinators.giving(types.boolean, binary(comparison, *given))


def _teach_numba(operation: Any) -> None:
    """numba's own code compares the items of a list, heap, set or dict, which may be unions."""

    @templates.infer_global(operation)
    class Template(templates.AbstractTemplate):
        def generic(self, given: Any, named: Any) -> Any:
            is_ours = numbers.has_union(given) and all(map(numbers.is_number, given))
            return templates.signature(types.boolean, *given) if is_ours else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _test(operation, *signature.args).emit(context, builder, *values)

    for shape in ((Union, types.Any), (types.Any, Union), (Union, Union)):
        imputils.lower_builtin(operation, *shape)(lower)


for _operation in COMPARISONS:
    _teach_numba(_operation)


def _teach_method(name: str, builtin: Any) -> None:
    apply = primitive(
        lambda given: combinators.branching(lambda own: calling(builtin, numbers.strong(own)), given)
    )
    overload_method(Union, name)(lambda number: lambda number: apply(number))


for _name, _builtin in (("__hash__", hash), ("__str__", str), ("__repr__", repr)):
    _teach_method(_name, _builtin)
overload_method(numbers.WeakType, "__hash__")(lambda number: lambda number: hash(np.float64(number)))
