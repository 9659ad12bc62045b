"""What a call of a built-in, or of a function of `math`, `heapq` or NumPy, means in a body."""

from __future__ import annotations

import dataclasses
import enum
import functools
import heapq
import math
import operator
from typing import Any

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype
from numba.np.ufunc.dufunc import DUFunc

from ecsjobs.kernels import emitters, operators, python_builtins
from ecsjobs.kernels.arithmetic import arrays, combinators, numbers, scalars, ufuncs
from ecsjobs.kernels.arithmetic.numbers import PYTHON_BOOL, WEAK, convert
from ecsjobs.kernels.emitters import calling, cast, composed
from ecsjobs.kernels.helpers import calling_helper, shared
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.buffers import BufferType
from ecsjobs.kernels.values.vectors import FloatPartsType
from ecsjobs.native import extension
from ecsjobs.native.extension import I1, Emitter, Refusal, raise_if, unchanged
from ecsjobs.native.system import call_symbol

_ROUNDINGS = {math.floor: "floor", math.ceil: "ceil", round: "rint", math.trunc: "trunc", int: "trunc"}
_OVER_ITEMS = {
    sum: python_builtins.total,
    any: python_builtins.any_true,
    all: python_builtins.all_true,
    sorted: python_builtins.ordered,
    reversed: python_builtins.backwards,
}
_SCALAR_TYPES = (np.integer, np.float32, np.float64, np.bool_)
_HEAP_STORES = (heapq.heappush, heapq.heapreplace, heapq.heappushpop)
_UNARY = (operator.neg, operator.pos, operator.invert, operator.not_)
_ON_CONTAINERS: dict[Any, Any] = {
    operator.contains: operators.contains,
    operator.getitem: operators.getitem,
    operator.setitem: operators.setitem,
    operator.delitem: operators.delitem,
}
_IN_PLACE = {
    getattr(operator, f"__i{plain.__name__.rstrip('_')}__"): plain
    for plain in scalars.OPERATORS
    if plain not in (*scalars.COMPARISONS, *_UNARY)
}
_OPERATORS = (*scalars.OPERATORS, *_UNARY, *_ON_CONTAINERS, *_IN_PLACE)
_BUILTINS = (*_OPERATORS, min, max, abs, round, int, float, pow, divmod, *_OVER_ITEMS, *_HEAP_STORES)


def is_wrapped(function: Any) -> bool:
    """Whether calls of this function go through `call`."""
    if isinstance(function, DUFunc) or any(function is known for known in _BUILTINS):
        return True
    module = "numpy" if isinstance(function, np.ufunc) else getattr(function, "__module__", None) or ""
    return callable(function) and not isinstance(function, type) and module.split(".")[0] in ("math", "numpy")


def is_wrapped_when_called(value: Any) -> bool:
    """These must stay what they are elsewhere: a dtype, or a pattern that numba looks for."""
    is_scalar_type = isinstance(value, type) and issubclass(value, _SCALAR_TYPES)
    return is_scalar_type or any(value is known for known in (bool, range, slice))


def call(function: Any, *given: Any, **named: Any) -> Emitter:
    kinds = [*given, *named.values()]
    if found := _taking_anything(function, *given):
        return found
    if function is not slice and any(isinstance(kind, types.Optional) for kind in kinds):
        kinds = [emitters.present(kind) for kind in kinds]
        emitter = call(function, *kinds[: len(given)], **dict(zip(named, kinds[len(given) :], strict=True)))
        return Emitter(emitter.result, emitter.emit, emitter.arguments or kinds)
    if function in (range, slice):
        parts = [unchanged(k) if isinstance(k, types.Optional) else operators.as_index(k) for k in given]
        return composed(calling(function, *(part.result for part in parts)), parts)
    if isinstance(function, np.ufunc) and set(named) <= {"out"}:
        parts = [unchanged(kind) if numbers.is_number(kind) else _for_numba(kind) for kind in kinds]
        return composed(ufuncs.ufunc(function, *(part.result for part in parts)), parts)
    if function is np.array and len(kinds) == 1 and arrays.is_array(kinds[0]):  # numba has no such form
        return calling(np.copy, *kinds)
    is_in_order = list(named) in ([], ["a_max"], ["a_min", "a_max"], ["ndigits"])
    if function in (np.where, np.clip) and is_in_order and len(kinds) == 3:
        return ufuncs.choosing(function, *kinds)
    takes_numbers = given and is_in_order and all(map(numbers.is_number, kinds))
    if takes_numbers and (own := _on_numbers(function, *kinds)):
        return own
    if function in (min, max) and given:
        return _extreme(function, *given, **named)
    if function in _OVER_ITEMS and given:
        items = cast(given[0], numbers.uniform(given[0]))
        emitter = calling_helper(_OVER_ITEMS[function], items.result, *given[1:], **named)
        return composed(emitter, [items, *map(unchanged, kinds[1:])])
    parts = [_for_numba(kind) for kind in kinds]
    plain = [numbers.strong(part.result) for part in parts]
    emitter = calling(function, *plain[: len(given)], **dict(zip(named, plain[len(given) :], strict=True)))
    return composed(emitter, parts)


def _taking_anything(function: Any, *given: Any) -> Emitter | None:
    """The calls that see to None and to unions by themselves."""
    if function is bool and len(given) == 1:
        return scalars.truth(*given)
    if function in _UNARY:
        return operators.unary(function, *given)
    if function in _ON_CONTAINERS:
        return _ON_CONTAINERS[function](*given)
    if function in _IN_PLACE:
        return operators.augmented(function, _IN_PLACE[function], *given)
    if function in _OPERATORS:
        return operators.binary(function, *given)
    if function is abs and any(map(arrays.is_array, given)):
        return ufuncs.ufunc(np.absolute, *given)
    if function in _HEAP_STORES and len(given) == 2 and isinstance(heap := given[0], types.List):
        return dataclasses.replace(calling(function, heap, heap.dtype), arguments=[heap, heap.dtype])
    return None


def _on_numbers(function: Any, *given: Any) -> Emitter | None:
    if function in (min, max) and len(given) > 1:
        return scalars.extreme(function, *given)
    if function is pow and len(given) == 2:
        return scalars.binary(operator.pow, *given)
    if function is divmod and len(given) == 2:
        parts = [scalars.binary(operation, *given) for operation in (operator.floordiv, operator.mod)]
        pair = types.Tuple([part.result for part in parts])
        return Emitter(pair, lambda c, b, *both: c.make_tuple(b, pair, [p.emit(c, b, *both) for p in parts]))
    if len(given) == 1 and function is abs:
        return scalars.unary(abs, *given)
    if len(given) == 1 and (function is float or is_wrapped_when_called(function)):
        return arrays.as_type(given[0], WEAK if function is float else from_dtype(np.dtype(function)))
    is_math = getattr(function, "__module__", "") == "math"
    if numbers.has_union(given) and (is_math or function in (int, round)):
        return combinators.branching(functools.partial(call, function), *given)
    if function in _ROUNDINGS and len(given) == 1:
        return _to_integer(_ROUNDINGS[function], given[0])
    if function is math.log and len(given) == 2:
        return _logarithm(*given)
    if function is round and len(given) == 2:
        return _rounded(*given)
    return _math(function, *given) if is_math and function not in (math.gcd, math.ldexp) else None


def _to_integer(rounding: str, given: Any) -> Emitter:
    result = types.int64 if getattr(numbers.promoted(given), "signed", True) else numbers.UNSIGNED

    def emit(context: Any, builder: Any, value: Any) -> Any:
        if isinstance(given, types.Float):
            value = call_symbol(builder, f"llvm.{rounding}.f{given.bitwidth}", value.type, value)
        return convert(context, builder, value, given, types.int64)

    return Emitter(result, emit)


def _rounded(number: Any, digits: Any) -> Emitter:
    of_float = python_builtins.round_float if number == WEAK else python_builtins.round_as_numpy
    helper = of_float if isinstance(number, types.Float) else python_builtins.round_integer
    rounding = calling(shared(helper), types.unliteral(number), types.int64)
    return composed(rounding, [unchanged(number), operators.as_index(digits)])


def _float_for(*given: Any) -> Any:
    return types.float32 if numbers.promoted(*given) == types.float32 else WEAK


def _logarithm(*given: Any) -> Emitter:
    logarithms = [
        combinators.converting(WEAK, [kind], scalars.elementary("closest_log", WEAK)) for kind in given
    ]
    return combinators.giving(
        _float_for(*given), composed(scalars.binary(operator.truediv, WEAK, WEAK), logarithms)
    )


def _math(function: Any, *given: Any) -> Emitter:
    """Python's `math` gives a Python float. For float32 arguments ours stays in float32, which is faster."""
    kind = _float_for(*given)
    if function is math.cbrt and len(given) == 1:
        return combinators.converting(kind, given, scalars.elementary("cbrt", kind))
    emitter = calling(function, *[numbers.strong(kind)] * len(given))
    result = {numbers.strong(kind): kind, types.boolean: PYTHON_BOOL}.get(emitter.result, emitter.result)
    return combinators.converting(kind, given, Emitter(result, emitter.emit))


def _extreme(function: Any, *given: Any, **named: Any) -> Emitter:
    """`min` or `max` of an iterable, of values that are not numbers, or by a key."""
    if len(given) > 1 and any(map(arrays.is_array, given)):
        fix = f"In a chunk system fields are arrays: use `np.{function.__name__}imum`, or `@system`."
        raise Refusal(f"calls `{function.__name__}` on an array", fix)
    packed, default = types.Tuple(given) if len(given) > 1 else given[0], named.get("default")
    options = {name: kind for name, kind in named.items() if name != "default"}
    helper = python_builtins.least if function is min else python_builtins.greatest
    operands = [cast(packed, numbers.uniform(packed)), *map(unchanged, options.values())]
    search = composed(calling_helper(helper, operands[0].result, **options), operands)
    found = search.result.type
    result = found if default is None else numbers.common(found, default)
    if result is None:
        raise Refusal(f"gives `{function.__name__}` a default of another type than its items")

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        extra = dict(zip(named, values[len(given) :], strict=True))
        items = context.make_tuple(builder, packed, values[: len(given)]) if len(given) > 1 else values[0]
        best = search.emit(context, builder, items, *(extra[name] for name in options))
        best = context.make_helper(builder, search.result, best)
        is_empty = builder.not_(builder.trunc(best.valid, I1))
        if default is None:
            raise_if(context, builder, is_empty, ValueError, f"{function.__name__}() of an empty sequence")
            return best.data
        fallback = functools.partial(cast(default, result).emit, context, builder, extra["default"])
        winner = functools.partial(context.cast, builder, best.data, found, result)
        return combinators.either(builder, is_empty, fallback, winner)

    return Emitter(result, emit)


def _for_numba(given: Any) -> Emitter:
    """A value as numba's own functions can take it: with no union in it, and arrays for our sequences."""
    if numbers.is_number(given):
        return cast(given, numbers.settled(given.dtype if isinstance(given, types.IntEnumMember) else given))
    if isinstance(given, BufferType | FloatPartsType):
        item = fields.stored_type(given.field) if isinstance(given, BufferType) else given.item
        return fields.as_array(given, item)
    if isinstance(given, types.List) and _for_numba(given.dtype).result != given.dtype:
        return calling_helper(_settle_items, given)
    if isinstance(given, types.BaseAnonymousTuple):
        return emitters.per_item([_for_numba(kind) for kind in given])
    if dtype := numbers.named_dtype(given):
        return Emitter(dtype, lambda c, b, value: value)
    return unchanged(given)


_settled = extension.primitive(_for_numba)


def _settle_items(items: Any) -> Any:
    return [_settled(item) for item in items]


def as_member(members: type[enum.IntEnum], given: Any) -> Emitter:
    """`Mode(number)`."""
    if not numbers.is_number(given):
        raise Refusal(f"calls `{members.__name__}` with a {types.unliteral(given)}", "Give it a number.")
    if members._missing_.__func__ is not enum.Enum._missing_.__func__:  # type: ignore[attr-defined]
        raise Refusal(f"calls `{members.__name__}`, which has a `_missing_`", "Compare with its members.")

    def emit(context: Any, builder: Any, value: Any) -> Any:
        is_stranger = builder.not_(fields.is_member(context, builder, members, value, given))
        raise_if(context, builder, is_stranger, ValueError, f"the number is not a valid {members.__name__}")
        return convert(context, builder, value, given, types.int64)

    return Emitter(types.IntEnumMember(members, types.int64), emit)
