"""Steps over eight values at once, for loops that LLVM would not vectorize by itself."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.native.extension import I1, I8, I32, I64, Plan, Value, primitive
from ecsjobs.native.system import call_symbol

LANES = 8
_DOUBLES, _INDICES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(I32, LANES)
# For each set of lanes, their numbers packed from the lowest byte up.
_LANES_SET = [
    int.from_bytes(bytes(lane for lane in range(LANES) if bits >> lane & 1), "little")
    for bits in range(1 << LANES)
]


class _Doubles(Value):
    def members(self) -> list[Any]:
        return [types.float64] * LANES


DOUBLES = _Doubles("eight float64")


def _spread(builder: Any, value: Any) -> Any:
    kind = ir.VectorType(value.type, LANES)
    first = builder.insert_element(kind(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _vector(builder: Any, doubles: Any) -> Any:
    vector = _DOUBLES(ir.Undefined)
    for lane in range(LANES):
        vector = builder.insert_element(vector, builder.extract_value(doubles, lane), I32(lane))
    return vector


def _doubles(context: Any, builder: Any, vector: Any) -> Any:
    doubles = context.get_value_type(DOUBLES)(ir.Undefined)
    for lane in range(LANES):
        doubles = builder.insert_value(doubles, builder.extract_element(vector, I32(lane)), lane)
    return doubles


def _rounded_if(builder: Any, condition: Any, vector: Any) -> Any:
    """To float32. Given a constant, LLVM drops this, or does the operation before it in float32."""
    single = builder.fptrunc(vector, ir.VectorType(ir.FloatType(), LANES))
    return builder.select(condition, builder.fpext(single, _DOUBLES), vector)


@primitive
def squared_gaps(values: Any, centre: Any, wrap: Any, scale: Any, single: Any, single_wrap: Any) -> Plan:
    """For the float64s at an address: the shorter way round to `centre`, times `scale`, squared.

    A `wrap` of 0 takes the direct way. With `single` the gap and its square are rounded to float32, and with
    `single_wrap` so is the direct way before it is wrapped.
    """

    def emit(context: Any, builder: Any, place: Any, *numbers: Any) -> Any:
        centres, wraps, scales = (_spread(builder, number) for number in numbers[:3])
        rounds, rounds_first = numbers[3:]
        loaded = builder.load(builder.inttoptr(place, _DOUBLES.as_pointer()), align=8)
        signed = builder.fsub(loaded, centres)
        direct = call_symbol(builder, f"llvm.fabs.v{LANES}f64", _DOUBLES, signed)
        direct, wraps = (_rounded_if(builder, rounds_first, each) for each in (direct, wraps))
        around = builder.fsub(wraps, direct)
        shorter = builder.select(builder.fcmp_ordered("<", around, direct), around, direct)
        is_direct = builder.fcmp_ordered("==", wraps, _DOUBLES(None))
        gaps = builder.fmul(builder.select(is_direct, signed, shorter), scales)
        gaps = _rounded_if(builder, rounds, gaps)
        return _doubles(context, builder, _rounded_if(builder, rounds, builder.fmul(gaps, gaps)))

    return Plan(DOUBLES, emit, [types.int64, *[types.float64] * 3, types.boolean, types.boolean])


@primitive
def add_lanes(first: Any, second: Any, single: Any) -> Plan:
    def emit(context: Any, builder: Any, left: Any, right: Any, rounds: Any) -> Any:
        total = builder.fadd(_vector(builder, left), _vector(builder, right))
        return _doubles(context, builder, _rounded_if(builder, rounds, total))

    return Plan(DOUBLES, emit, [DOUBLES, DOUBLES, types.boolean])


@primitive
def to_single(value: Any) -> Plan:
    """The nearest float32, as a float64."""
    return Plan(types.float64, lambda c, b, v: b.fpext(b.fptrunc(v, ir.FloatType()), v.type), [types.float64])


@primitive
def lanes_at_most(values: Any, limit: Any) -> Plan:
    """A bit for each lane."""

    def emit(context: Any, builder: Any, doubles: Any, most: Any) -> Any:
        holds = builder.fcmp_ordered("<=", _vector(builder, doubles), _spread(builder, most))
        assert holds.type == ir.VectorType(I1, LANES)
        return builder.zext(builder.bitcast(holds, I8), I64)

    return Plan(types.int64, emit, [DOUBLES, types.float64])


@primitive
def list_lanes(target: Any, bits: Any, first: Any) -> Plan:
    """Write `first` plus each set lane's number as int32s, and count them. `target` has room for eight."""

    def emit(context: Any, builder: Any, place: Any, chosen: Any, start: Any) -> Any:
        table = cgutils.global_constant(builder, "lanes_set", ir.ArrayType(I64, 1 << LANES)(_LANES_SET))
        packed = builder.load(builder.gep(table, [I64(0), chosen]))
        numbers = builder.zext(builder.bitcast(packed, ir.VectorType(I8, LANES)), _INDICES)
        listed = builder.add(numbers, _spread(builder, builder.trunc(start, I32)))
        builder.store(listed, builder.inttoptr(place, _INDICES.as_pointer()), align=4)
        return builder.ctpop(chosen)

    return Plan(types.int64, emit, [types.int64] * 3)
