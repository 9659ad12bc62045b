"""Steps over eight values at once, for loops that LLVM would not vectorize by itself."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models

from ecsjobs.native.extension import I8, I32, I64, Emitter, Value, primitive
from ecsjobs.native.system import call_symbol

LANES = 8
_INDICES = ir.VectorType(I32, LANES)
# For each set of lanes, their numbers packed from the lowest byte up.
_LANES_SET = [
    int.from_bytes(bytes(lane for lane in range(LANES) if bits >> lane & 1), "little")
    for bits in range(1 << LANES)
]


class _Floats(Value):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"eight {item}")

    def model(self, manager: Any) -> Any:
        return models.PrimitiveModel(manager, self, ir.VectorType(manager[self.item].get_value_type(), LANES))


def _spread(builder: Any, value: Any) -> Any:
    kind = ir.VectorType(value.type, LANES)
    first = builder.insert_element(kind(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


@primitive
def to_single(value: Any) -> Emitter:
    return Emitter(types.float32, lambda c, b, rounded: rounded, [types.float32])


@primitive
def squared_gaps(values: Any, first: Any, centre: Any, wrap: Any, scale: Any) -> Emitter:
    """For the floats from `first` on at an address: the shorter way to `centre`, times `scale`, squared.

    They, and the arithmetic, have the type of `scale`. A `wrap` of 0 takes the direct way.
    """

    def emit(context: Any, builder: Any, place: Any, index: Any, *numbers: Any) -> Any:
        centres, wraps, scales = (_spread(builder, number) for number in numbers)
        kind, size = scales.type, scale.bitwidth // 8
        start = builder.add(place, builder.mul(index, I64(size)))
        signed = builder.fsub(builder.load(builder.inttoptr(start, kind.as_pointer()), align=size), centres)
        direct = call_symbol(builder, f"llvm.fabs.v{LANES}f{scale.bitwidth}", kind, signed)
        around = builder.fsub(wraps, direct)
        shorter = builder.select(builder.fcmp_ordered("<", around, direct), around, direct)
        is_direct = builder.fcmp_ordered("==", wraps, kind(None))
        gaps = builder.fmul(builder.select(is_direct, signed, shorter), scales)
        return builder.fmul(gaps, gaps)

    return Emitter(_Floats(scale), emit, [types.int64, types.int64, *[scale] * 3])


@primitive
def add_lanes(first: Any, second: Any) -> Emitter:
    return Emitter(first, lambda c, b, *both: b.fadd(*both))


@primitive
def lanes_at_most(values: Any, limit: Any) -> Emitter:
    """A bit for each lane."""

    def emit(context: Any, builder: Any, floats: Any, most: Any) -> Any:
        holds = builder.fcmp_ordered("<=", floats, _spread(builder, most))
        return builder.zext(builder.bitcast(holds, I8), I64)

    return Emitter(types.int64, emit, [values, values.item])


@primitive
def list_lanes(target: Any, bits: Any, first: Any) -> Emitter:
    """Write `first` plus each set lane's number as int32s, and count them. `target` has room for eight."""

    def emit(context: Any, builder: Any, place: Any, chosen: Any, start: Any) -> Any:
        table = cgutils.global_constant(builder, "lanes_set", ir.ArrayType(I64, 1 << LANES)(_LANES_SET))
        packed = builder.load(builder.gep(table, [I64(0), chosen]))
        numbers = builder.zext(builder.bitcast(packed, ir.VectorType(I8, LANES)), _INDICES)
        listed = builder.add(numbers, _spread(builder, builder.trunc(start, I32)))
        builder.store(listed, builder.inttoptr(place, _INDICES.as_pointer()), align=4)
        return builder.ctpop(chosen)

    return Emitter(types.int64, emit, [types.int64] * 3)
