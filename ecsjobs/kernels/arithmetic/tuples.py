"""An item of a tuple of numbers, by an index that is only known as the body runs.

numba jumps to one of the items, which the processor seldom predicts.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.native.extension import I1, I64

_MOST_SELECTED = 4  # numbers, up to which selects are worth it: unlike a load, they vectorize well


def is_uniform_numbers(kind: Any) -> bool:
    """Whether its items have one type, and are numbers or tuples of them."""
    return isinstance(kind, types.UniTuple) and _is_numbers(kind)


def _is_numbers(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return len(kind) > 0 and all(map(_is_numbers, kind))
    return numbers.is_number(kind)


def _scalars(builder: Any, value: Any) -> Iterator[Any]:
    if isinstance(value.type, ir.Aggregate):
        for item in cgutils.unpack_tuple(builder, value):
            yield from _scalars(builder, item)
    else:
        yield value


def _packed(builder: Any, kind: Any, scalars: Iterator[Any]) -> Any:
    if not isinstance(kind, ir.Aggregate):
        return next(scalars)
    packed = kind(ir.Undefined)
    for place, element in enumerate(kind.elements):
        packed = builder.insert_value(packed, _packed(builder, element, scalars), place)
    return packed


def _selected(builder: Any, items: list[Any], index: Any) -> Any:
    chosen = items[0]
    for place, item in enumerate(items[1:], 1):
        chosen = builder.select(builder.icmp_signed("==", index, I64(place)), item, chosen)
    return chosen


def _switched(builder: Any, items: list[Any], index: Any) -> Any:
    """LLVM turns a switch among constants into a load from an array, if each phi is one scalar."""
    rows = [list(_scalars(builder, item)) for item in items]
    default, end = builder.append_basic_block(), builder.append_basic_block()
    ir.IRBuilder(default).unreachable()
    switch = builder.switch(index, default)
    builder.position_at_end(end)
    chosen = [builder.phi(scalar.type) for scalar in rows[0]]
    for place, row in enumerate(rows):
        case = builder.append_basic_block()
        switch.add_case(I64(place), case)
        ir.IRBuilder(case).branch(end)
        for phi, scalar in zip(chosen, row, strict=True):
            phi.add_incoming(scalar, case)
    return _packed(builder, items[0].type, iter(chosen))


def _is_constant(builder: Any, value: Any) -> Any:
    """LLVM answers this as it optimizes. It only chooses between right answers, so one scalar will do."""
    *_, last = _scalars(builder, value)
    test = builder.module.declare_intrinsic("llvm.is.constant", [last.type], ir.FunctionType(I1, [last.type]))
    return builder.call(test, [last])


def item_at(builder: Any, value: Any, index: Any) -> Any:
    """The index is in range, and counts from the start."""
    items, kind = cgutils.unpack_tuple(builder, value), value.type.element
    if len(items) <= _MOST_SELECTED and not isinstance(kind, ir.Aggregate):
        return _selected(builder, items, index)
    chosen = cgutils.alloca_once(builder, kind)
    with builder.if_else(_is_constant(builder, items[-1])) as (constant, computed):
        with constant:
            builder.store(_switched(builder, items, index), chosen)
        with computed:
            copy = cgutils.alloca_once_value(builder, value)
            builder.store(builder.load(builder.gep(copy, [I64(0), index])), chosen)
    return builder.load(chosen)
