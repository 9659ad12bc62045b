"""How a field's items pass between memory and a body's variables."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.np import numpy_support
from numba.np.arrayobj import populate_array

from ecsjobs.kernels.arithmetic import arrays, numbers, scalars
from ecsjobs.kernels.arithmetic.arrays import as_item
from ecsjobs.kernels.emitters import calling, cast, composed
from ecsjobs.native.compiler import allocating
from ecsjobs.native.extension import I64, Emitter, Refusal, raise_if
from ecsjobs.native.structs import offset
from ecsjobs.schema.errors import FieldError
from ecsjobs.schema.fields import Field


class ReadOnly(Refusal):
    """A write through `Read`. `diagnosis` adds the parameter's name."""

    def __init__(self, field: Field) -> None:
        super().__init__(f"writes {field}")
        self.field = field


def stored_type(field: Field) -> Any:
    return numpy_support.from_dtype(field.type.dtype)


def item_type(field: Field) -> Any:
    """An item as a body sees it."""
    kind, stored = field.type, stored_type(field)
    if kind.enum:
        return types.IntEnumMember(kind.enum, types.int64)
    if kind.dtype.kind == "f":
        return numbers.WEAK if kind.weak else stored
    return {types.boolean: numbers.PYTHON_BOOL, types.uint64: numbers.UNSIGNED}.get(stored, types.int64)


def load_item(context: Any, builder: Any, field: Field, place: Any) -> Any:
    """`place` need not be aligned: events and commands are packed."""
    stored = stored_type(field)
    value = builder.load(offset(builder, place, 0, context.get_data_type(stored)), align=1)
    if stored == types.boolean:
        return builder.icmp_unsigned("!=", value, value.type(0))
    return numbers.convert(context, builder, value, stored, item_type(field))


def is_member(context: Any, builder: Any, members: type[enum.IntEnum], value: Any, given: Any) -> Any:
    equals = scalars.binary(operator.eq, given, types.int64)
    tests = (equals.emit(context, builder, value, I64(int(member))) for member in members)
    answers = (numbers.convert(context, builder, test, equals.result, types.boolean) for test in tests)
    return functools.reduce(builder.or_, answers)


def check_member(context: Any, builder: Any, field: Field, value: Any, given: Any) -> None:
    """An enum field holds only members. `value` is a number, or an array of them."""
    members = field.type.enum
    if members is None or given == item_type(field):
        return
    if not arrays.is_array(given):
        is_stranger = builder.not_(is_member(context, builder, members, value, given))
        message = f"{field} is {field.type} and cannot hold that number. Give it a member of {field.type}."
        return raise_if(context, builder, is_stranger, FieldError, message)
    array = context.make_array(given)(context, builder, value)
    with cgutils.loop_nest(builder, cgutils.unpack_tuple(builder, array.shape), I64) as index:
        check_member(context, builder, field, arrays.load(context, builder, given, value, index), given.dtype)


def store_item(context: Any, builder: Any, field: Field, place: Any, value: Any, given: Any) -> None:
    check_member(context, builder, field, value, given)
    stored = stored_type(field)
    value = numbers.convert(context, builder, value, given, stored)
    value = context.get_value_as_data(builder, stored, value)
    builder.store(value, offset(builder, place, 0, value.type), align=1)


def _misfit(field: Field, given: Any, wanted: str) -> Refusal:
    return Refusal(f"gives {field}, which is {field.type}, a {types.unliteral(given)}", f"Give it {wanted}.")


def require_number(field: Field, given: Any) -> None:
    if not numbers.is_number(given):
        raise _misfit(field, given, "a number")


def array_view(
    context: Any, builder: Any, kind: Any, data: Any, shape: Sequence[Any], strides: Any = None
) -> Any:
    """An array that owns nothing, so that it costs no reference counting."""
    array, item = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    size = I64(context.get_abi_sizeof(item))
    if strides is None:
        strides = [size]
        for extent in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], extent))
    populate_array(array, offset(builder, data, 0, item), list(shape), strides, size, meminfo=None)
    return array._getvalue()


@allocating
def _copied(items: Any, dtype: Any) -> np.ndarray:
    copy, count = np.empty(len(items), dtype), 0
    for item in items:
        copy[count] = as_item(item, copy)
        count += 1  # noqa: SIM113 - `enumerate` would be one more thing to compile
    return copy


@allocating
def _filled(item: Any, count: int, dtype: Any) -> np.ndarray:
    copy = np.empty(count, dtype)
    for index in range(count):
        copy[index] = as_item(item, copy)
    return copy


def as_array(given: Any, item: Any) -> Emitter:
    """A new array of the numbers in a sequence."""
    source = cast(given, numbers.uniform(given))
    emitter = calling(_copied, source.result, types.NumberClass(item))
    return composed(
        Emitter(emitter.result, lambda c, b, items: emitter.emit(c, b, items, c.get_dummy_value())), [source]
    )


def items_type(field: Field) -> Any:
    return types.Array(stored_type(field), 1, "C", readonly=True)


def copied_items(field: Field, given: Any) -> Emitter:
    """A new array of the field's items, from a sequence; or from one number, if the length is fixed."""
    stored, fixed = stored_type(field), field.item_shape
    repeats = fixed and numbers.is_number(given)
    if repeats or given == types.Tuple([]):
        filled = calling(_filled, stored, types.int64, types.NumberClass(stored))
        item = arrays.as_type(given, stored).emit if repeats else lambda c, b, _: c.get_constant(stored, 0)
        count = I64(fixed[0] if repeats else 0)
        copy = Emitter(
            filled.result, lambda c, b, v: filled.emit(c, b, item(c, b, v), count, c.get_dummy_value())
        )
    elif numbers.is_number(
        getattr(getattr(numbers.uniform(given), "iterator_type", None), "yield_type", None)
    ):
        copy = as_array(given, stored)
    else:
        raise _misfit(field, given, "a tuple, list or array of numbers")

    def emit(context: Any, builder: Any, value: Any) -> Any:
        array = copy.emit(context, builder, value)
        if fixed:
            count = context.make_array(copy.result)(context, builder, array).nitems
            with builder.if_then(builder.icmp_signed("!=", count, I64(fixed[0])), likely=False):
                context.nrt.decref(builder, copy.result, array)
                message = f"{field} holds exactly {fixed[0]} items"
                context.call_conv.return_user_exc(builder, ValueError, (message,))
        return array

    return Emitter(items_type(field), emit)
