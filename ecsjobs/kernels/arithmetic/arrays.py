"""Operations on arrays, with NumPy's types and checks where numba's differ.

One thing is not NumPy's: an integer array that meets a Python int computes in 64 bits, as a field does.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, imputils, types
from numba.np import arrayobj
from numba.np.numpy_support import as_dtype, from_dtype, ufunc_find_matching_loop

from ecsjobs.kernels.arithmetic import integers, numbers, scalars
from ecsjobs.native.compiler import allocating
from ecsjobs.native.extension import (
    I1,
    I64,
    Emitter,
    Refusal,
    calling,
    composed,
    primitive,
    raise_if,
    unchanged,
)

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
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)


def _item(kind: Any) -> Any:
    return numbers.strong(kind.dtype) if is_array(kind) else kind


@primitive
def as_item(value: Any, array: Any) -> Emitter:
    return Emitter(array.dtype, lambda c, b, item, _: numbers.convert(c, b, item, value, array.dtype))


@allocating
def _converted(array: Any, dtype: Any) -> np.ndarray:
    copy = np.empty(array.shape, dtype)
    items, count = copy.flat, 0
    for item in array.flat:
        items[count] = as_item(item, copy)
        count += 1  # noqa: SIM113 - `enumerate` would be one more thing to compile
    return copy


def as_type(given: Any, item: Any) -> Emitter:
    """A number, or an array's items, converted as a field would store them."""
    if not is_array(given):
        return Emitter(item, lambda c, b, value: numbers.convert(c, b, value, given, item))
    if _item(given) == item:
        return unchanged(given)
    emitter = calling(_converted, given, types.NumberClass(item))
    return Emitter(emitter.result, lambda c, b, array: emitter.emit(c, b, array, c.get_dummy_value()))


def _dtypes(given: Sequence[Any], unsigned: bool) -> list[Any]:
    """Each operand's dtype; or `int` or `float`, for a Python number that takes its partner's."""
    items = [_item(kind) for kind in given]
    has_float = any(isinstance(item, types.Float) for item in items)

    def dtype(kind: Any, item: Any) -> Any:
        if isinstance(item, types.Boolean):
            return np.dtype(bool)
        if isinstance(item, types.Float):
            return float if kind == numbers.WEAK else as_dtype(item)
        if is_array(kind):
            return as_dtype(item)
        return int if has_float else np.dtype(np.uint64 if unsigned else np.int64)

    return [dtype(*pair) for pair in zip(given, items, strict=True)]


def _loop_types(function: Any, given: Sequence[Any], output: Any) -> tuple[Any, ...]:
    """The type in which NumPy would take each operand."""
    is_whole = isinstance(numbers.promoted(*map(_item, given)), types.Integer)
    has_scalar = not all(map(is_array, given))
    unsigned = is_whole and not numbers.promoted(*map(_item, given)).signed
    if unsigned and function in _COMPARISONS:
        return tuple(types.int64 if integers.can_be_negative(_item(kind)) else types.uint64 for kind in given)
    fills_unsigned = is_array(output) and not getattr(output.dtype, "signed", True)
    dtypes = _dtypes(given, unsigned or fills_unsigned)
    if unsigned and has_scalar:  # NumPy would take a float64 for a signed array and a uint64
        dtypes = [np.dtype(np.uint64)] * len(given)
    if not isinstance(function, np.ufunc):
        loop = [np.result_type(*(each(0) if isinstance(each, type) else each for each in dtypes))] * len(
            given
        )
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
    items = [_item(kind) if is_array(kind) else item for kind, item in zip(given, loop, strict=True)]
    numbas = isinstance(function, np.ufunc) and ufunc_find_matching_loop(function, items)
    numba_agrees = function is np.where or (numbas and tuple(numbas.inputs) == loop)

    def emitter(kind: Any, item: Any) -> Emitter:
        if not is_array(kind):
            if len(loops) == 1:
                return as_type(kind, next(iter(loops))[given.index(kind)])
            return Emitter(item, lambda c, b, value: c.cast(b, value, kind, item))
        return unchanged(kind) if numba_agrees else as_type(kind, item)

    return [emitter(*pair) for pair in zip(given, loop, strict=True)]


def _is_numeric(kind: Any) -> bool:
    return numbers.is_number(_item(kind))


def ufunc(function: np.ufunc, *given: Any) -> Emitter:
    """A ufunc of arrays or numbers, with or without an array for its output."""
    inputs, outputs = given[: function.nin], given[function.nin :]
    if not all(map(_is_numeric, given)) or len(inputs) < function.nin or len(outputs) > 1:
        return calling(function, *(numbers.strong(numbers.settled(kind)) for kind in given))
    if numbers.has_union(given) and not any(map(is_array, given)):
        return numbers.branching(functools.partial(ufunc, function), *given)
    operands = _operands(function, inputs, *outputs)
    kinds = [numbers.strong(emitter.result) for emitter in operands]
    fresh = calling(function, *kinds)
    operation = _operator_in_place_of(function, inputs, _item(fresh.result))
    if operation:
        fresh = _item_by_item(operation, kinds)
    if not outputs:
        return composed(fresh, operands)
    (output,) = outputs
    require_writable(output)
    made, wanted = _item(fresh.result), _item(output)
    if isinstance(made, types.Integer) and isinstance(wanted, types.Integer) and made.signed > wanted.signed:
        return _by_way_of_copy(composed(fresh, operands), output)
    if not np.can_cast(as_dtype(made), as_dtype(wanted), "same_kind"):
        raise Refusal(
            f"puts the {made} result of `{function.__name__}` into an array of {wanted}",
            "NumPy refuses that in place. Assign it, as in `a = a / 2`, or use `//` for integers.",
        )
    if operation:
        return _by_way_of_copy(composed(fresh, operands), output)
    sources = [_apart(emitter, output) for emitter in operands]
    into = calling(function, *kinds, numbers.strong(output))

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        paired = [
            Emitter(source.result, lambda c, b, value, source=source: source.emit(c, b, value, values[-1]))
            for source in sources
        ]
        return composed(into, [*paired, unchanged(output)]).emit(context, builder, *values)

    return Emitter(output, emit)


def _operator_in_place_of(function: Any, given: Sequence[Any], item: Any) -> Any:
    """Our own operator, where numba's ufunc is wrong.

    Its 2.5 // 0.1 is 25, its remainder of zero may have the wrong sign, and its long shifts wrap round.
    """
    if function in (np.floor_divide, np.remainder) and isinstance(item, types.Float):
        return operator.mod if function is np.remainder else operator.floordiv
    shift = {np.left_shift: operator.lshift, np.right_shift: operator.rshift}.get(function)
    is_short = shift and 0 <= getattr(given[1], "literal_value", -1) < item.bitwidth
    return None if is_short else shift


def _item_by_item(operation: Any, kinds: Sequence[Any]) -> Emitter:
    """numba's `np.add` checks the shapes and makes the result, whose items are then overwritten."""
    numbas = calling(np.add, *kinds)
    item = _item(numbas.result)
    scalar = numbers.converting(item, [*map(_item, kinds)], scalars.binary(operation, item, item))

    def compute(context: Any, builder: Any, *values: Any) -> Any:
        return numbers.convert(context, builder, scalar.emit(context, builder, *values), scalar.result, item)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        result = numbas.emit(context, builder, *values)
        with cgutils.loop_nest(builder, _shape(context, builder, numbas.result, result), I64) as index:
            pairs = zip(kinds, values, strict=True)
            items = (load(context, builder, k, v, index) if is_array(k) else v for k, v in pairs)
            place = _place(context, builder, numbas.result, result, index)
            arrayobj.store_item(context, builder, numbas.result, compute(context, builder, *items), place)
        return result

    return Emitter(numbas.result, emit if is_array(numbas.result) else compute)


def _by_way_of_copy(fresh: Emitter, output: Any) -> Emitter:
    store = fill(output, fresh.result)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        made = fresh.emit(context, builder, *values[:-1])
        store.emit(context, builder, values[-1], made)
        context.nrt.decref(builder, fresh.result, made)
        return imputils.impl_ret_borrowed(context, builder, output, values[-1])

    return Emitter(output, emit)


def choosing(function: Any, *given: Any) -> Emitter:
    """`np.where` or `np.clip`, whose result has the type in which its values meet."""
    places = [n for n, kind in enumerate(given) if _is_numeric(kind) and (n or function is np.clip)]
    emitters = [as_type(k, numbers.settled(k)) if numbers.is_number(k) else unchanged(k) for k in given]
    if places:
        for place, emitter in zip(places, _operands(function, [given[n] for n in places]), strict=True):
            emitters[place] = emitter
    return composed(calling(function, *(numbers.strong(emitter.result) for emitter in emitters)), emitters)


def require_writable(array: Any) -> None:
    if not array.mutable:
        raise Refusal("writes to a read-only array")


def _extent(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any]:
    array = context.make_array(kind)(context, builder, value)
    shape, strides = (cgutils.unpack_tuple(builder, member) for member in (array.shape, array.strides))
    return arrayobj.get_array_memory_extents(context, builder, kind, array, shape, strides, array.data)


@primitive
def _extents_meet(first: Any, second: Any) -> Emitter:
    return Emitter(
        types.boolean,
        lambda c, b, x, y: arrayobj.extents_may_overlap(
            c, b, *_extent(c, b, first, x), *_extent(c, b, second, y)
        ),
    )


@allocating
def _columns_meet(first: Any, second: Any) -> bool:
    """A vector field's parts are columns of their own, and other fields may lie between them."""
    if max(first.shape[1], second.shape[1]) > 3:
        return _extents_meet(first, second)
    for one in range(first.shape[1]):
        for other in range(second.shape[1]):
            if _extents_meet(first[:, one], second[:, other]):
                return True
    return False


def may_overlap(first: Any, second: Any) -> Emitter:
    by_column = first.ndim == second.ndim == 2 and "A" in (first.layout, second.layout)
    return calling(_columns_meet if by_column else _extents_meet, first, second)


def starts_in(context: Any, builder: Any, kind: Any, value: Any, field_kind: Any, field: Any) -> Any:
    """Whether an array is a view of a field, which it is if its first item lies in it."""
    first = builder.ptrtoint(context.make_array(kind)(context, builder, value).data, I64)
    array = context.make_array(field_kind)(context, builder, field)
    distance = builder.sub(first, builder.ptrtoint(array.data, I64))
    if field_kind.layout == "C":
        return builder.icmp_unsigned("<", distance, builder.mul(array.nitems, array.itemsize))
    (rows, parts), (_, step) = (cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides))
    found = I1(0)
    for part in map(I64, range(3)):  # a vector field, each of whose parts is a column
        within = builder.sub(distance, builder.mul(part, step))
        is_in_part = builder.icmp_unsigned("<", within, builder.mul(rows, array.itemsize))
        found = builder.or_(found, builder.and_(is_in_part, builder.icmp_signed("<", part, parts)))
    return found


def are_same(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    """Whether two arrays are one view of the same memory."""
    if not all(map(is_array, kinds)) or len({(_item(kind), kind.ndim) for kind in kinds}) > 1:
        return I1(0)
    words = []
    for kind, value in zip(kinds, values, strict=True):
        array = context.make_array(kind)(context, builder, value)
        sizes = (cgutils.unpack_tuple(builder, member) for member in (array.shape, array.strides))
        words.append([array.data, *itertools.chain(*sizes)])
    return functools.reduce(builder.and_, (builder.icmp_unsigned("==", *p) for p in zip(*words, strict=True)))


def copied_if(context: Any, builder: Any, condition: Any, kind: Any, value: Any) -> Any:
    """A new reference to the array, or to a copy of it."""
    copy = calling(np.copy, kind)
    return numbers.either(
        builder,
        condition,
        lambda: copy.emit(context, builder, value),
        lambda: imputils.impl_ret_borrowed(context, builder, kind, value),
    )


def _apart(operand: Emitter, output: Any) -> Emitter:
    """An input that fits the output's shape, copied if writing the output could change it."""
    kind = operand.result
    if not is_array(kind):
        return Emitter(kind, lambda c, b, value, target: operand.emit(c, b, value))
    if kind.ndim > output.ndim:
        raise Refusal(f"puts a {kind.ndim}-D result into a {output.ndim}-D array", "Give them one shape.")
    overlap = may_overlap(kind, output)

    def emit(context: Any, builder: Any, value: Any, target: Any) -> Any:
        value = operand.emit(context, builder, value)
        shapes = _shape(context, builder, kind, value), _shape(context, builder, output, target)
        for size, wanted in zip(*map(reversed, shapes), strict=False):
            misfits = builder.and_(*(builder.icmp_signed("!=", size, fit) for fit in (wanted, I64(1))))
            raise_if(context, builder, misfits, ValueError, "an operand does not fit the shape of the output")
        differs = builder.not_(are_same(context, builder, (kind, output), (value, target)))
        owners = (
            context.make_array(k)(context, builder, v).meminfo for k, v in ((kind, value), (output, target))
        )
        may_share = builder.and_(
            builder.icmp_unsigned("==", *owners), differs
        )  # LLVM folds it for a new array
        unsafe = numbers.either(
            builder, may_share, lambda: overlap.emit(context, builder, value, target), lambda: I1(0)
        )
        result = copied_if(context, builder, unsafe, kind, value)
        context.nrt.decref(builder, kind, value)
        return result

    return Emitter(kind, emit)


def checking_index(emitter: Emitter, container: Any, index: Any) -> Emitter:
    """The subscript, with two checks that numba leaves out: a mask's shape, and an index into `flat`."""

    def emit(context: Any, builder: Any, owner: Any, subscript: Any, *others: Any) -> Any:
        if not is_array(container):
            size = calling(len, container).emit(context, builder, owner)
            subscript = checked_index(context, builder, subscript, index, size, "the array")
            return emitter.emit(context, builder, owner, subscript, *others)
        sizes = _shape(context, builder, container, owner)
        for kind, part in zip(
            parts, [subscript] if is_array(index) else cgutils.unpack_tuple(builder, subscript), strict=True
        ):
            for size in _shape(context, builder, kind, part) if _is_mask(kind) else [None]:
                wanted = sizes.pop(0)
                if size is not None:
                    misfits = builder.icmp_signed("!=", size, wanted)
                    raise_if(
                        context, builder, misfits, IndexError, "the mask has another shape than the array"
                    )
        return emitter.emit(context, builder, owner, subscript, *others)

    parts = list(index) if isinstance(index, types.BaseTuple) else [index]
    has_mask = (
        is_array(container) and any(map(_is_mask, parts)) and not {types.ellipsis, types.none} & {*parts}
    )
    return (
        Emitter(emitter.result, emit) if has_mask or isinstance(container, types.NumpyFlatType) else emitter
    )


def _is_mask(kind: Any) -> bool:
    return is_array(kind) and isinstance(kind.dtype, types.Boolean)


def _shape(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    return list(cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, value).shape))


def checked_index(context: Any, builder: Any, index: Any, given: Any, length: Any, what: str) -> Any:
    """An index from the start. It is checked even in an `unchecked` system, where it guards raw memory."""
    index = numbers.convert(context, builder, index, given, types.int64)
    index = builder.select(builder.icmp_signed("<", index, I64(0)), builder.add(index, length), index)
    is_outside = builder.icmp_unsigned(">=", index, length)
    raise_if(context, builder, is_outside, IndexError, f"index out of range for {what}")
    return index


def setitem(array: Any, index: Any, given: Any) -> Emitter:
    """`array[index] = value`, with numbers stored as a field stores them."""
    require_writable(array)
    item, parts = _item(array), list(index) if isinstance(index, types.BaseTuple) else [index]
    if not (numbers.is_number(item) and _is_numeric(given)):
        source = unchanged(given)
    elif not any(map(is_array, parts)) and is_array((view := calling(operator.getitem, array, index)).result):
        filling = fill(view.result, given)

        def emit(context: Any, builder: Any, owner: Any, subscript: Any, value: Any) -> None:
            target = view.emit(context, builder, owner, subscript)
            filling.emit(context, builder, target, value)
            context.nrt.decref(builder, view.result, target)

        return Emitter(types.none, emit)
    elif is_array(given) and any(map(is_array, parts)) and _item(given) == item:
        source = calling(np.copy, given)  # numba looks for an overlap only when the index is of slices
    else:
        source = as_type(given, item)
    store = calling(operator.setitem, array, index, source.result)
    return composed(store, [unchanged(array), unchanged(index), source])


def fill(array: Any, given: Any) -> Emitter:
    """`array[...] = value`. numba's own takes seconds to compile, and its loop is not vectorized."""
    if is_array(given) and given.ndim > array.ndim:  # it may have leading dimensions of one
        everything = calling(
            operator.setitem, array, types.ellipsis, (items := as_type(given, _item(array))).result
        )
        store = Emitter(
            types.none, lambda c, b, target, value: everything.emit(c, b, target, c.get_dummy_value(), value)
        )
        return composed(store, [unchanged(array), items])
    source = _apart(unchanged(given), array)

    def emit(context: Any, builder: Any, target: Any, value: Any) -> None:
        value = source.emit(context, builder, value, target)
        with cgutils.loop_nest(builder, _shape(context, builder, array, target), I64) as index:
            item = load(context, builder, given, value, index) if is_array(given) else value
            item = numbers.convert(context, builder, item, _item(given), _item(array))
            arrayobj.store_item(context, builder, array, item, _place(context, builder, array, target, index))
        context.nrt.decref(builder, given, value)

    return Emitter(types.none, emit)


def _place(context: Any, builder: Any, kind: Any, value: Any, index: Sequence[Any]) -> Any:
    return cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, value), index
    )


def load(context: Any, builder: Any, kind: Any, value: Any, index: Sequence[Any]) -> Any:
    """The item at an index of any shape that the array broadcasts to."""
    pairs = zip(_shape(context, builder, kind, value), index[len(index) - kind.ndim :], strict=True)
    own = [builder.mul(at, builder.zext(builder.icmp_signed("!=", size, I64(1)), I64)) for size, at in pairs]
    return arrayobj.load_item(context, builder, kind, _place(context, builder, kind, value, own))
