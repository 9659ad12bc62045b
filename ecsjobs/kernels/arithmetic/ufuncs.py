"""Operators and NumPy's ufuncs on arrays, with NumPy's types and results where numba's differ.

One thing is not NumPy's: an integer array that meets a Python int computes in 64 bits, as a field does.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import as_dtype, from_dtype, ufunc_find_matching_loop

from ecsjobs.kernels.arithmetic import arrays, combinators, integers, numbers, scalars
from ecsjobs.kernels.arithmetic.arrays import is_array, item_of
from ecsjobs.kernels.emitters import calling, chained, composed
from ecsjobs.native.extension import I64, Emitter, Refusal, unchanged

UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.true_divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
_SHIFTS = {np.left_shift: operator.lshift, np.right_shift: operator.rshift}
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def _dtypes(given: Sequence[Any], unsigned: bool) -> list[Any]:
    """Each operand's dtype; or `int` or `float`, for a Python number that takes its partner's."""
    items = [item_of(kind) for kind in given]
    has_float = any(isinstance(item, types.Float) for item in items)

    def dtype(kind: Any, item: Any) -> Any:
        if isinstance(item, types.Boolean):
            return np.dtype(bool)
        if isinstance(item, types.Float):
            return float if kind == numbers.WEAK else as_dtype(item)
        if is_array(kind) or (has_float and kind == types.uint64):
            return as_dtype(item)
        return int if has_float else np.dtype(np.uint64 if unsigned else np.int64)

    return [dtype(*pair) for pair in zip(given, items, strict=True)]


def _loop_types(function: Any, given: Sequence[Any], output: Any) -> tuple[Any, ...]:
    """The type in which NumPy would take each operand."""
    items, has_scalar = [item_of(kind) for kind in given], not all(map(is_array, given))
    unsigned = not getattr(numbers.promoted(*items), "signed", True)
    if unsigned and function in _COMPARISONS:
        return tuple(types.int64 if integers.can_be_negative(item) else types.uint64 for item in items)
    fills_unsigned = is_array(output) and not getattr(output.dtype, "signed", True)
    dtypes = _dtypes(given, unsigned or fills_unsigned)
    if unsigned and has_scalar:  # NumPy would take a float64 for a signed array and a uint64
        dtypes = [np.dtype(np.uint64)] * len(given)
    if not isinstance(function, np.ufunc):
        common = np.result_type(*(each(0) if isinstance(each, type) else each for each in dtypes))
        loop = [common] * len(given)
    else:
        try:
            loop = list(function.resolve_dtypes((*dtypes, *[None] * function.nout))[: function.nin])
        except TypeError:
            loop = [np.dtype(each) for each in dtypes]
    return tuple(types.float32 if each == np.float16 else from_dtype(each) for each in loop)


def _operands(function: Any, given: Sequence[Any], output: Any = None) -> list[Emitter]:
    """Emitters that make each operand one for which numba picks the loop that NumPy would."""
    choices = itertools.product(*(k.alternatives if isinstance(k, numbers.Union) else [k] for k in given))
    loops = {_loop_types(function, choice, output) for choice in choices}
    loop = _loop_types(function, [numbers.settled(kind) for kind in given], output)
    # numba converts an array's items as it goes, but would put any integer beside a float32 into a float32.
    items = [item_of(kind) if is_array(kind) else item for kind, item in zip(given, loop, strict=True)]
    numbas = isinstance(function, np.ufunc) and ufunc_find_matching_loop(function, items)
    numba_agrees = function is np.where or (numbas and tuple(numbas.inputs) == loop)
    if function in _SHIFTS and set(items) == {types.boolean}:
        numba_agrees = False  # ours takes its result's type from `add`, for which that is a bool

    def emitter(kind: Any, item: Any) -> Emitter:
        if not is_array(kind):
            if len(loops) == 1:
                return arrays.as_type(kind, next(iter(loops))[given.index(kind)])
            return Emitter(item, lambda c, b, value: c.cast(b, value, kind, item))
        return unchanged(kind) if numba_agrees else arrays.as_type(kind, item)

    return [emitter(*pair) for pair in zip(given, loop, strict=True)]


def ufunc(function: np.ufunc, *given: Any) -> Emitter:
    """A ufunc of arrays or numbers, with or without an array for its output."""
    inputs, outputs = given[: function.nin], given[function.nin :]
    if not all(map(arrays.is_numeric, given)) or len(inputs) < function.nin or len(outputs) > 1:
        return calling(function, *(numbers.strong(numbers.settled(kind)) for kind in given))
    if numbers.has_union(given) and not any(map(is_array, given)):
        return combinators.branching(functools.partial(ufunc, function), *given)
    operands = _operands(function, inputs, *outputs)
    kinds = [numbers.strong(emitter.result) for emitter in operands]
    fresh = calling(function, *kinds)
    own = _in_place_of(function, inputs, kinds, item_of(fresh.result))
    fresh = own or fresh
    if not outputs:
        return composed(fresh, operands)
    (output,) = outputs
    arrays.require_writable(output)
    made, wanted = item_of(fresh.result), item_of(output)
    wraps = all(isinstance(each, types.Integer) for each in (made, wanted)) and made.signed > wanted.signed
    if not (wraps or np.can_cast(as_dtype(made), as_dtype(wanted), "same_kind")):
        raise Refusal(
            f"puts the {made} result of `{function.__name__}` into an array of {wanted}",
            "NumPy refuses that in place. Assign it, as in `a = a / 2`, or use `//` for integers.",
        )
    if wraps or own:
        return chained(composed(fresh, operands), len(operands), _copying(fresh.result, output))
    sources = [arrays.unaliased(emitter, output) for emitter in operands]
    into = calling(function, *kinds, numbers.strong(output))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        paired = [
            Emitter(source.result, lambda c, b, value, source=source: source.emit(c, b, value, values[-1]))
            for source in sources
        ]
        return composed(into, [*paired, unchanged(output)]).emit(context, builder, *values)

    return Emitter(output, emit)


def _in_place_of(function: Any, given: Sequence[Any], kinds: Sequence[Any], item: Any) -> Emitter | None:
    """Our own, where numba's ufunc is wrong.

    Its 2.5 // 0.1 is 25, its remainder of zero may have the wrong sign, and its long shifts wrap round. Its
    `cbrt` has `fastmath`, and its `signbit` reads the sign of a NaN, which differs between processors.
    """
    if function is np.cbrt:
        return _item_by_item(np.sqrt, kinds, item, scalars.elementary("cbrt", item))
    if function is np.signbit:
        return _item_by_item(np.isnan, kinds, types.float64, Emitter(types.boolean, _is_signed))
    operation = None
    if function in (np.floor_divide, np.remainder) and isinstance(item, types.Float):
        operation = operator.mod if function is np.remainder else operator.floordiv
    elif function in _SHIFTS and not 0 <= getattr(given[1], "literal_value", -1) < item.bitwidth:
        operation = _SHIFTS[function]
    if operation is None:
        return None
    return _item_by_item(np.add, kinds, item, combinators.giving(item, scalars.binary(operation, item, item)))


def _is_signed(context: Any, builder: Any, value: Any) -> Any:
    has_sign = builder.icmp_signed("<", builder.bitcast(value, I64), I64(0))
    return builder.and_(has_sign, builder.fcmp_ordered("==", value, value))


def _item_by_item(model: np.ufunc, kinds: Sequence[Any], item: Any, scalar: Emitter) -> Emitter:
    """numba's `model` checks the shapes and makes the result, which `scalar` of `item`s overwrites."""
    numbas, compute = calling(model, *kinds), combinators.converting(item, [*map(item_of, kinds)], scalar)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        result = numbas.emit(context, builder, *values)
        arrays.store_each(context, builder, numbas.result, result, compute, zip(kinds, values, strict=True))
        return result

    return Emitter(numbas.result, emit if is_array(numbas.result) else compute.emit)


def _copying(source: Any, output: Any) -> Emitter:
    """Fills the output from the source, and gives the output."""
    store = arrays.fill(output, source)

    def emit(context: Any, builder: Any, made: Any, target: Any) -> Any:
        store.emit(context, builder, target, made)
        return unchanged(output).emit(context, builder, target)

    return Emitter(output, emit)


def _clip(array: Any, low: Any, high: Any) -> Emitter:
    operands = _operands(np.clip, (array, low, high))
    kinds = [numbers.strong(operand.result) for operand in operands]
    raised = calling(np.maximum, *kinds[:2])
    return composed(chained(raised, 2, calling(np.minimum, raised.result, kinds[2])), operands)


def choosing(function: Any, *given: Any) -> Emitter:
    """`np.where` or `np.clip`, whose result has the type in which its values meet."""
    if function is np.clip and is_array(given[0]) and all(map(arrays.is_numeric, given)):
        return _clip(*given)  # numba's own ignores a bound that is NaN
    places = [n for n, kind in enumerate(given) if arrays.is_numeric(kind) and (n or function is np.clip)]
    emitters = [
        arrays.as_type(k, numbers.settled(k)) if numbers.is_number(k) else unchanged(k) for k in given
    ]
    if places:
        for place, emitter in zip(places, _operands(function, [given[n] for n in places]), strict=True):
            emitters[place] = emitter
    return composed(calling(function, *(numbers.strong(emitter.result) for emitter in emitters)), emitters)
