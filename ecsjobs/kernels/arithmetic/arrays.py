"""Stores into arrays, with the checks of shape and overlap that NumPy makes and numba leaves out."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.np import arrayobj

from ecsjobs.kernels import emitters
from ecsjobs.kernels.arithmetic import combinators, numbers
from ecsjobs.kernels.emitters import calling
from ecsjobs.native.compiler import allocating
from ecsjobs.native.extension import I1, I64, Emitter, Refusal, primitive, raise_if, unchanged

_MOST_PARTS = 4  # of a field with a column for each: a Quat


def is_array(kind: Any) -> bool:
    return isinstance(kind, types.Array)


def item_of(kind: Any) -> Any:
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
    if item_of(given) == item:
        return unchanged(given)
    emitter = calling(_converted, given, types.NumberClass(item))
    return Emitter(emitter.result, lambda c, b, array: emitter.emit(c, b, array, c.get_dummy_value()))


def is_numeric(kind: Any) -> bool:
    return numbers.is_number(item_of(kind))


def require_writable(array: Any) -> None:
    if not array.mutable:
        raise Refusal("writes to a read-only array")


def _opened(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, Any, Any]:
    """An array's members by name, its shape and its strides."""
    array = context.make_array(kind)(context, builder, value)
    return array, cgutils.unpack_tuple(builder, array.shape), cgutils.unpack_tuple(builder, array.strides)


@primitive
def _extents_meet(first: Any, second: Any) -> Emitter:
    def emit(context: Any, builder: Any, *values: Any) -> Any:
        ends = []
        for kind, value in zip((first, second), values, strict=True):
            array, *sizes = _opened(context, builder, kind, value)
            ends += arrayobj.get_array_memory_extents(context, builder, kind, array, *sizes, array.data)
        return arrayobj.extents_may_overlap(context, builder, *ends)

    return Emitter(types.boolean, emit)


@allocating
def _columns_meet(first: Any, second: Any) -> bool:
    """A vector field's parts are columns of their own, and other fields may lie between them."""
    if max(first.shape[1], second.shape[1]) > _MOST_PARTS:
        return _extents_meet(first, second)
    for one in range(first.shape[1]):
        for other in range(second.shape[1]):
            if _extents_meet(first[:, one], second[:, other]):
                return True
    return False


def starts_in(context: Any, builder: Any, kind: Any, value: Any, field_kind: Any, field: Any) -> Any:
    """Whether an array is a view of a field, which it is if its first item lies in it."""
    first = builder.ptrtoint(context.make_array(kind)(context, builder, value).data, I64)
    array, shape, strides = _opened(context, builder, field_kind, field)
    distance = builder.sub(first, builder.ptrtoint(array.data, I64))
    if field_kind.layout == "C":
        return builder.icmp_unsigned("<", distance, builder.mul(array.nitems, array.itemsize))
    (rows, parts), (_, step) = shape, strides
    found = I1(0)
    for part in map(I64, range(_MOST_PARTS)):  # a vector or Quat field, each of whose parts is a column
        within = builder.sub(distance, builder.mul(part, step))
        is_in_part = builder.icmp_unsigned("<", within, builder.mul(rows, array.itemsize))
        found = builder.or_(found, builder.and_(is_in_part, builder.icmp_signed("<", part, parts)))
    return found


def are_same(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any]) -> Any:
    """Whether two arrays are one view of the same memory."""
    if not all(map(is_array, kinds)) or len({(item_of(kind), kind.ndim) for kind in kinds}) > 1:
        return I1(0)
    opened = (_opened(context, builder, *pair) for pair in zip(kinds, values, strict=True))
    words = [[array.data, *shape, *strides] for array, shape, strides in opened]
    return reduce(builder.and_, (builder.icmp_unsigned("==", *p) for p in zip(*words, strict=True)))


def copied_if(context: Any, builder: Any, condition: Any, kind: Any, value: Any) -> Any:
    """A new reference to the array, or to a copy of it."""
    arms = calling(np.copy, kind), unchanged(kind)
    return combinators.either(
        builder, condition, *(partial(arm.emit, context, builder, value) for arm in arms)
    )


def unaliased(operand: Emitter, output: Any) -> Emitter:
    """An input that fits the output's shape, copied if writing the output could change it."""
    kind = operand.result
    if not is_array(kind):
        return Emitter(kind, lambda c, b, value, target: operand.emit(c, b, value))
    if kind.ndim > output.ndim:
        raise Refusal(f"puts a {kind.ndim}-D result into a {output.ndim}-D array", "Give them one shape.")
    by_column = kind.ndim == output.ndim == 2 and "A" in (kind.layout, output.layout)
    overlap = calling(_columns_meet if by_column else _extents_meet, kind, output)

    def emit(context: Any, builder: Any, value: Any, target: Any) -> Any:
        value = operand.emit(context, builder, value)
        shapes = shape_of(context, builder, kind, value), shape_of(context, builder, output, target)
        for size, wanted in zip(*map(reversed, shapes), strict=False):
            misfits = builder.and_(*(builder.icmp_signed("!=", size, fit) for fit in (wanted, I64(1))))
            raise_if(context, builder, misfits, ValueError, "an operand does not fit the shape of the output")
        differs = builder.not_(are_same(context, builder, (kind, output), (value, target)))
        owners = (_opened(context, builder, *pair)[0].meminfo for pair in ((kind, value), (output, target)))
        may_share = builder.and_(builder.icmp_unsigned("==", *owners), differs)  # LLVM folds it if one is new
        overlaps = partial(overlap.emit, context, builder, value, target)
        unsafe = combinators.either(builder, may_share, overlaps, lambda: I1(0))
        result = copied_if(context, builder, unsafe, kind, value)
        context.nrt.decref(builder, kind, value)
        return result

    return Emitter(kind, emit)


def checking_index(emitter: Emitter, container: Any, index: Any) -> Emitter:
    """The subscript, with two checks that numba leaves out: a mask's shape, and an index into `flat`."""
    parts = list(index) if isinstance(index, types.BaseTuple) else [index]
    has_mask = any(map(_is_mask, parts)) and not {types.ellipsis, types.none} & {*parts}

    def into_flat(context: Any, builder: Any, owner: Any, subscript: Any, *others: Any) -> Any:
        size = calling(len, container).emit(context, builder, owner)
        subscript = checked_index(context, builder, subscript, index, size, "the array")
        return emitter.emit(context, builder, owner, subscript, *others)

    def by_mask(context: Any, builder: Any, owner: Any, subscript: Any, *others: Any) -> Any:
        sizes = shape_of(context, builder, container, owner)
        values = [subscript] if is_array(index) else cgutils.unpack_tuple(builder, subscript)
        for kind, part in zip(parts, values, strict=True):
            if not _is_mask(kind):
                sizes.pop(0)
            for size in shape_of(context, builder, kind, part) if _is_mask(kind) else ():
                misfits = builder.icmp_signed("!=", size, sizes.pop(0))
                raise_if(context, builder, misfits, IndexError, "the mask has another shape than the array")
        return emitter.emit(context, builder, owner, subscript, *others)

    if isinstance(container, types.NumpyFlatType):
        return Emitter(emitter.result, into_flat)
    return Emitter(emitter.result, by_mask) if is_array(container) and has_mask else emitter


def _is_mask(kind: Any) -> bool:
    return is_array(kind) and isinstance(kind.dtype, types.Boolean)


def shape_of(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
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
    item, parts = item_of(array), list(index) if isinstance(index, types.BaseTuple) else [index]
    if not (numbers.is_number(item) and is_numeric(given)):
        source = unchanged(given)
    elif not any(map(is_array, parts)) and is_array((view := calling(operator.getitem, array, index)).result):
        return emitters.chained(view, 2, fill(view.result, given))
    elif is_array(given) and any(map(is_array, parts)) and item_of(given) == item:
        source = calling(np.copy, given)  # numba looks for an overlap only when the index is of slices
    else:
        source = as_type(given, item)
    store = calling(operator.setitem, array, index, source.result)
    return emitters.composed(store, [unchanged(array), unchanged(index), source])


def fill(array: Any, given: Any) -> Emitter:
    """`array[...] = value`. numba's own takes seconds to compile, and its loop is not vectorized."""
    if is_array(given) and given.ndim > array.ndim:  # it may have leading dimensions of one
        items = as_type(given, item_of(array))
        everything = calling(operator.setitem, array, types.ellipsis, items.result).emit
        store = Emitter(types.none, lambda c, b, to, value: everything(c, b, to, c.get_dummy_value(), value))
        return emitters.composed(store, [unchanged(array), items])
    source = unaliased(unchanged(given), array)

    def emit(context: Any, builder: Any, target: Any, value: Any) -> None:
        value = source.emit(context, builder, value, target)
        store_each(context, builder, array, target, as_type(item_of(given), item_of(array)), [(given, value)])
        context.nrt.decref(builder, given, value)

    return Emitter(types.none, emit)


def store_each(context: Any, builder: Any, kind: Any, target: Any, compute: Emitter, operands: Any) -> None:
    """Compute each item of an array from `operands`, the types and values of numbers or of arrays."""
    array, shape, _ = _opened(context, builder, kind, target)
    with cgutils.loop_nest(builder, shape, I64) as index:
        items = (load(context, builder, k, value, index) if is_array(k) else value for k, value in operands)
        place = cgutils.get_item_pointer(context, builder, kind, array, index)
        arrayobj.store_item(context, builder, kind, compute.emit(context, builder, *items), place)


def load(context: Any, builder: Any, kind: Any, value: Any, index: Sequence[Any]) -> Any:
    """The item at an index of any shape that the array broadcasts to."""
    array, shape, _ = _opened(context, builder, kind, value)
    pairs = zip(shape, index[len(index) - kind.ndim :], strict=True)
    own = [builder.mul(at, builder.zext(builder.icmp_signed("!=", size, I64(1)), I64)) for size, at in pairs]
    place = cgutils.get_item_pointer(context, builder, kind, array, own)
    return arrayobj.load_item(context, builder, kind, place)
