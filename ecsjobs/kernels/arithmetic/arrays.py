"""Stores into arrays, with the checks of shape and overlap that NumPy makes and numba leaves out."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, imputils, types
from numba.np import arrayobj

from ecsjobs.kernels.arithmetic import numbers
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
    if not all(map(is_array, kinds)) or len({(item_of(kind), kind.ndim) for kind in kinds}) > 1:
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


def unaliased(operand: Emitter, output: Any) -> Emitter:
    """An input that fits the output's shape, copied if writing the output could change it."""
    kind = operand.result
    if not is_array(kind):
        return Emitter(kind, lambda c, b, value, target: operand.emit(c, b, value))
    if kind.ndim > output.ndim:
        raise Refusal(f"puts a {kind.ndim}-D result into a {output.ndim}-D array", "Give them one shape.")
    overlap = may_overlap(kind, output)

    def emit(context: Any, builder: Any, value: Any, target: Any) -> Any:
        value = operand.emit(context, builder, value)
        shapes = shape_of(context, builder, kind, value), shape_of(context, builder, output, target)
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
        sizes = shape_of(context, builder, container, owner)
        for kind, part in zip(
            parts, [subscript] if is_array(index) else cgutils.unpack_tuple(builder, subscript), strict=True
        ):
            for size in shape_of(context, builder, kind, part) if _is_mask(kind) else [None]:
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
        filling = fill(view.result, given)

        def emit(context: Any, builder: Any, owner: Any, subscript: Any, value: Any) -> None:
            target = view.emit(context, builder, owner, subscript)
            filling.emit(context, builder, target, value)
            context.nrt.decref(builder, view.result, target)

        return Emitter(types.none, emit)
    elif is_array(given) and any(map(is_array, parts)) and item_of(given) == item:
        source = calling(np.copy, given)  # numba looks for an overlap only when the index is of slices
    else:
        source = as_type(given, item)
    store = calling(operator.setitem, array, index, source.result)
    return composed(store, [unchanged(array), unchanged(index), source])


def fill(array: Any, given: Any) -> Emitter:
    """`array[...] = value`. numba's own takes seconds to compile, and its loop is not vectorized."""
    if is_array(given) and given.ndim > array.ndim:  # it may have leading dimensions of one
        everything = calling(
            operator.setitem, array, types.ellipsis, (items := as_type(given, item_of(array))).result
        )
        store = Emitter(
            types.none, lambda c, b, target, value: everything.emit(c, b, target, c.get_dummy_value(), value)
        )
        return composed(store, [unchanged(array), items])
    source = unaliased(unchanged(given), array)

    def emit(context: Any, builder: Any, target: Any, value: Any) -> None:
        value = source.emit(context, builder, value, target)
        with cgutils.loop_nest(builder, shape_of(context, builder, array, target), I64) as index:
            item = load(context, builder, given, value, index) if is_array(given) else value
            item = numbers.convert(context, builder, item, item_of(given), item_of(array))
            arrayobj.store_item(
                context, builder, array, item, item_pointer(context, builder, array, target, index)
            )
        context.nrt.decref(builder, given, value)

    return Emitter(types.none, emit)


def item_pointer(context: Any, builder: Any, kind: Any, value: Any, index: Sequence[Any]) -> Any:
    return cgutils.get_item_pointer(
        context, builder, kind, context.make_array(kind)(context, builder, value), index
    )


def load(context: Any, builder: Any, kind: Any, value: Any, index: Sequence[Any]) -> Any:
    """The item at an index of any shape that the array broadcasts to."""
    pairs = zip(shape_of(context, builder, kind, value), index[len(index) - kind.ndim :], strict=True)
    own = [builder.mul(at, builder.zext(builder.icmp_signed("!=", size, I64(1)), I64)) for size, at in pairs]
    return arrayobj.load_item(context, builder, kind, item_pointer(context, builder, kind, value, own))
