"""What each operator and subscript in a body means, by the types of its operands."""

from __future__ import annotations

import functools
import operator
from typing import Any

from numba.core import cgutils, imputils, types

from ecsjobs.kernels import emitters, python_builtins
from ecsjobs.kernels.arithmetic import arrays, combinators, numbers, scalars, tuples, ufuncs
from ecsjobs.kernels.arithmetic.numbers import PYTHON_BOOL, WEAK, convert
from ecsjobs.kernels.emitters import calling, cast, composed
from ecsjobs.kernels.helpers import calling_helper
from ecsjobs.kernels.values import fields, rotations, vectors
from ecsjobs.kernels.values.buffers import BufferType
from ecsjobs.native.extension import I1, I64, Emitter, Refusal, Value, unchanged
from ecsjobs.native.iteration import Iterable

_EQUALITIES = (operator.eq, operator.ne)


class HugeType(Value):
    """An integer constant past 64 bits. It can meet floats, and `% 2**64` is how a hash is often written."""

    def __init__(self, value: int) -> None:
        self.value = value
        super().__init__("integer past 64 bits", value)


imputils.lower_constant(HugeType)(lambda context, builder, kind, value: context.get_dummy_value())


def _with_huge(operation: Any, left: Any, right: Any) -> Emitter:
    huge, other = (left, right) if isinstance(left, HugeType) else (right, left)
    is_whole = numbers.is_number(other) and isinstance(numbers.promoted(other), types.Integer)
    if operation is operator.mod and is_whole and huge is right and huge.value == 2**64:
        return Emitter(numbers.UNSIGNED, lambda c, b, value, _: convert(c, b, value, other, numbers.UNSIGNED))
    if is_whole and operation is not operator.truediv and operation not in scalars.COMPARISONS:
        raise Refusal(
            f"computes with {huge.value:#x}, which is past 64 bits",
            "Integers have 64 bits. To keep the low ones, write `& 0xFFFFFFFFFFFFFFFF`.",
        )
    operands = [
        Emitter(WEAK, lambda c, b, _, kind=kind: c.get_constant(types.float64, float(kind.value)))
        if isinstance(kind, HugeType)
        else unchanged(kind)
        for kind in (left, right)
    ]
    return composed(binary(operation, *(emitter.result for emitter in operands)), operands)


_as_bool = functools.partial(combinators.giving, PYTHON_BOOL)


def _negated(test: Emitter) -> Emitter:
    return Emitter(PYTHON_BOOL, lambda c, b, *values: b.not_(test.emit(c, b, *values)))


def _constant(answer: bool) -> Emitter:
    return Emitter(PYTHON_BOOL, lambda c, b, *values: I1(answer))


def _with_optional(operation: Any, in_place: Any, *given: Any) -> Emitter:
    """None equals only None. Any other use of it raises TypeError, by way of the cast."""
    place = next(n for n, kind in enumerate(given) if isinstance(kind, types.Optional))
    inner = [kind.type if n == place else kind for n, kind in enumerate(given)]
    present = composed(binary(operation, inner[0], inner[1], in_place), list(map(cast, given, inner)))
    if operation not in _EQUALITIES or not numbers.is_number(present.result):
        return present
    absent = binary(operation, *(types.none if n == place else kind for n, kind in enumerate(given)))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        is_there = builder.trunc(context.make_helper(builder, given[place], values[place]).valid, I1)
        arms = (functools.partial(_as_bool(arm).emit, context, builder, *values) for arm in (present, absent))
        return combinators.either(builder, is_there, *arms)

    return Emitter(PYTHON_BOOL, emit)


def _compare_tuples(operation: Any, left: Any, right: Any) -> Emitter:
    """The first pair that differs decides, and else the lengths do."""
    pairs = list(zip(left, right, strict=False))
    equals = [_as_bool(binary(operator.eq, *pair)) for pair in pairs]
    deciders = [
        _constant(operation is operator.ne) if operation in _EQUALITIES else _as_bool(binary(operation, *p))
        for p in pairs
    ]

    def emit(context: Any, builder: Any, first: Any, second: Any) -> Any:
        answer = I1(operation(len(left), len(right)))
        for place in reversed(range(len(pairs))):
            sides = builder.extract_value(first, place), builder.extract_value(second, place)
            decided = deciders[place].emit(context, builder, *sides)
            answer = builder.select(equals[place].emit(context, builder, *sides), answer, decided)
        return answer

    return Emitter(PYTHON_BOOL, emit)


def _on_lists(operation: Any, in_place: Any, left: Any, right: Any) -> Emitter | None:
    if isinstance(left, BufferType) and in_place is operator.iadd:
        extend = left.call_extend(right)
        return Emitter(
            left, lambda c, b, own, items: extend.emit(c, b, own, items) or unchanged(left).emit(c, b, own)
        )
    if not all(isinstance(kind, types.List | BufferType) for kind in (left, right)):
        return None
    if operation in _EQUALITIES:
        equal = calling_helper(python_builtins.are_equal, left, right)
        return equal if operation is operator.eq else _negated(_as_bool(equal))
    is_join = operation is operator.add and not in_place and left != right
    return calling_helper(python_builtins.joined, left, right) if is_join else None


def binary(operation: Any, left: Any, right: Any, in_place: Any = None) -> Emitter:
    given = left, right
    if numbers.is_number(left) and numbers.is_number(right):
        return scalars.binary(operation, left, right)
    if any(isinstance(kind, types.Optional) for kind in given):
        return _with_optional(operation, in_place, left, right)
    if any(isinstance(kind, HugeType) for kind in given):
        return _with_huge(operation, left, right)
    if any(map(arrays.is_array, given)) and any(isinstance(k, types.BaseTuple | types.List) for k in given):
        operands = [unchanged(kind) if arrays.is_array(kind) else _as_array(kind) for kind in given]
        return composed(binary(operation, operands[0].result, operands[1].result, in_place), operands)
    if any(map(arrays.is_array, given)):
        if not (in_place and arrays.is_array(left)):
            return ufuncs.ufunc(ufuncs.UFUNCS[operation], left, right)
        emitter = ufuncs.ufunc(ufuncs.UFUNCS[operation], left, right, left)
        return Emitter(left, lambda c, b, own, other: emitter.emit(c, b, own, other, own))
    is_vector = [isinstance(kind, vectors.FloatPartsType) for kind in given]
    if operation in _EQUALITIES and (types.none in given or (any(is_vector) and left != right)):
        return _constant(operation(left, right))
    if any(isinstance(kind, rotations.QuatType) for kind in given):
        return rotations.binary(operation, left, right)
    if any(is_vector):
        return vectors.binary(operation, left, right)
    if operation in scalars.COMPARISONS and all(isinstance(kind, types.BaseTuple) for kind in given):
        return _compare_tuples(operation, left, right)
    if found := _on_lists(operation, in_place, left, right):
        return found
    repeats = any(isinstance(kind, types.List | types.UnicodeType | types.StringLiteral) for kind in given)
    operands = [as_index(kind) if repeats else cast(kind, _plain(kind)) for kind in given]
    applied = in_place if in_place and left.mutable else operation
    emitter = calling(applied, *(each.result for each in operands))
    return composed(_as_bool(emitter) if emitter.result == types.boolean else emitter, operands)


def _as_array(given: Any) -> Emitter:
    """A tuple or a list as NumPy would make it an array."""
    item = getattr(numbers.uniform(given), "dtype", None)
    if not numbers.is_number(item):
        raise Refusal(f"computes with an array and a {given}", "Make it an array with `np.array`.")
    return fields.as_array(given, _plain(item))


def _plain(kind: Any) -> Any:
    return numbers.strong(numbers.settled(kind)) if numbers.is_number(kind) else kind


def augmented(in_place: Any, operation: Any, left: Any, right: Any) -> Emitter:
    """`left += right` and its like."""
    return binary(operation, left, right, in_place)


def unary(operation: Any, given: Any) -> Emitter:
    if operation is operator.not_:
        return _negated(scalars.truth(given))
    if isinstance(given, types.Optional):
        emitter = unary(operation, given.type)
        return Emitter(emitter.result, emitter.emit, [given.type])
    return scalars.unary(operation, given) if numbers.is_number(given) else calling(operation, given)


def contains(container: Any, item: Any) -> Emitter:
    """`item in container`, which is true where `==` is."""
    if isinstance(container, types.BaseTuple):
        tests = [_as_bool(binary(operator.eq, kind, item)) for kind in container]

        def emit(context: Any, builder: Any, items: Any, value: Any) -> Any:
            pairs = zip(tests, cgutils.unpack_tuple(builder, items, len(tests)), strict=True)
            matches = (test.emit(context, builder, each, value) for test, each in pairs)
            return functools.reduce(builder.or_, matches, I1(0))

        return Emitter(PYTHON_BOOL, emit)
    if isinstance(container, types.Set | types.DictType):
        key = container.dtype if isinstance(container, types.Set) else container.key_type
        return Emitter(PYTHON_BOOL, calling(operator.contains, container, key).emit, [container, key])
    if isinstance(container, types.Array | types.List | Iterable) and not hasattr(container, "op_contains"):
        search = python_builtins.array_contains if arrays.is_array(container) else python_builtins.contains
        return _as_bool(calling_helper(search, container, types.unliteral(item)))
    kinds = [container, numbers.settled(getattr(item, "dtype", item) if numbers.is_number(item) else item)]
    return Emitter(PYTHON_BOOL, calling(operator.contains, *kinds).emit, kinds)


def contains_exactly(container: Any, item: Any) -> Emitter:
    """`item in {...}` of constants. A set goes by hashes, so a float32 is not rounded to meet them."""
    has_single = numbers.is_number(item) and types.float32 in numbers.alternatives(item)
    widened = arrays.as_type(item, WEAK) if has_single else unchanged(item)
    return composed(contains(container, widened.result), [unchanged(container), widened])


def as_index(given: Any) -> Emitter:
    """Whatever Python takes for an integer, as an int64. What is too large for one stays out of range."""
    if isinstance(given, types.Optional) and numbers.is_number(given.type):
        return composed(as_index(given.type), [_present(given)])
    if isinstance(given, numbers.Union):
        return combinators.branching(as_index, given)
    if isinstance(given, types.Float):
        raise Refusal(
            "uses a float where Python needs an integer", "Convert it with `int(...)`, or use `//`."
        )
    if not numbers.is_number(given) or given == types.int64 or isinstance(given, types.IntegerLiteral):
        return unchanged(given)
    largest = I64(2**63 - 1)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        value = convert(context, builder, value, given, types.int64)
        if numbers.promoted(given).signed:
            return value
        return builder.select(builder.icmp_unsigned("<", value, largest), value, largest)

    return Emitter(types.int64, emit)


def as_key(given: Any) -> Emitter:
    """A dict's key is never a union, since numba compares keys by their bytes."""
    return cast(given, numbers.strong(numbers.settled(given)))


def _subscript(container: Any, index: Any) -> Emitter:
    if isinstance(container, types.DictType):
        return cast(index, container.key_type) if type(container) is types.DictType else unchanged(index)
    if isinstance(container, Value) and not isinstance(container, BufferType | vectors.FloatPartsType):
        is_union = isinstance(index, numbers.Union)
        return as_index(index) if is_union else unchanged(index)
    if arrays.is_array(container) and isinstance(index, types.BaseAnonymousTuple):
        return emitters.per_item([_subscript(container, kind) for kind in index])
    if arrays.is_array(container) and isinstance(index, types.Boolean):
        raise Refusal("indexes an array with one bool, which NumPy takes for a mask", "Write `int(...)`.")
    return as_index(index)


def _present(given: Any) -> Emitter:
    return cast(given, given.type) if isinstance(given, types.Optional) else unchanged(given)


def _tuple_item(items: Any, index: Any) -> Emitter:
    def emit(context: Any, builder: Any, value: Any, place: Any) -> Any:
        place = arrays.checked_index(context, builder, place, index, I64(len(items)), "the tuple")
        return tuples.item_at(builder, value, place)

    return Emitter(items.dtype, emit)


def getitem(container: Any, index: Any) -> Emitter:
    owner = _present(container)
    subscript = _subscript(owner.result, index)
    if isinstance(items := owner.result, types.BaseTuple):
        if isinstance(index, types.IntegerLiteral) and -len(items) <= index.literal_value < len(items):
            place = index.literal_value % len(items)
            item = unchanged(items[place])
            taken = Emitter(
                item.result, lambda c, b, value, _: item.emit(c, b, b.extract_value(value, place))
            )
            return composed(taken, [owner, subscript])
        owner = cast(container, numbers.uniform(items))
        if tuples.is_uniform_numbers(owner.result) and isinstance(subscript.result, types.Integer):
            return composed(_tuple_item(owner.result, subscript.result), [owner, subscript])
    kinds = owner.result, subscript.result
    return composed(arrays.checking_index(calling(operator.getitem, *kinds), *kinds), [owner, subscript])


def by_list(subscripting: Any, container: Any, index: Any, *stored: Any) -> Emitter:
    """With a global list as the index. It has become a tuple, which NumPy would read as one for each axis."""
    rows = _as_array(index) if len(index) else calling_helper(python_builtins.no_rows, index)
    parts = [unchanged(container), rows, *map(unchanged, stored)]
    return composed(subscripting(*(part.result for part in parts)), parts)


def copied_as(wanted: Any, given: Any) -> Emitter:
    """A new list or set of this type, with the items of any other."""
    is_set = isinstance(wanted, types.Set)
    filling = calling_helper(python_builtins.add_all if is_set else python_builtins.append_all, wanted, given)

    def emit(context: Any, builder: Any, items: Any) -> Any:
        made = (context.build_set if is_set else context.build_list)(builder, wanted, [])
        filling.emit(context, builder, made, items)
        return made

    return Emitter(wanted, emit)


def delitem(container: Any, index: Any) -> Emitter:
    subscript = _subscript(container, index)
    return composed(calling(operator.delitem, container, subscript.result), [unchanged(container), subscript])


def setitem(container: Any, index: Any, given: Any) -> Emitter:
    owner = _present(container)
    kind, subscript, value = owner.result, _subscript(owner.result, index), unchanged(given)
    if arrays.is_array(kind):
        value = _present(given)
        if isinstance(given, types.BaseTuple | types.List | Iterable) and numbers.is_number(kind.dtype):
            value = fields.as_array(given, numbers.strong(kind.dtype))
        store = arrays.setitem(kind, subscript.result, value.result)
    else:
        if type(kind) is types.DictType:
            value = cast(given, kind.value_type)
        elif isinstance(kind, types.List):
            is_slice = isinstance(index, types.SliceType)
            value = copied_as(kind, given) if is_slice else cast(given, kind.dtype)
        elif isinstance(kind, BufferType):
            value = _present(given)
        store = calling(operator.setitem, kind, subscript.result, value.result)
    return composed(arrays.checking_index(store, kind, subscript.result), [owner, subscript, value])
