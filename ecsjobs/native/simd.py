"""Steps over eight values at once, for loops that LLVM would not vectorize by itself."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models

from ecsjobs.native.extension import I1, I8, I32, I64, Emitter, Value, primitive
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


_DOUBLES, _WORDS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(I64, LANES)


def _load(builder: Any, place: Any, kind: Any = _DOUBLES) -> Any:
    return builder.load(builder.inttoptr(place, kind.as_pointer()), align=8)


def _store(builder: Any, place: Any, lanes: Any) -> None:
    builder.store(lanes, builder.inttoptr(place, lanes.type.as_pointer()), align=8)


def _unless(builder: Any, order: str, usual: Any, other: Any) -> Any:
    """The lesser for "<" and the greater for ">"; `usual` where either is NaN."""
    return builder.select(builder.fcmp_ordered(order, other, usual), other, usual)


@primitive
def load_lanes(place: Any) -> Emitter:
    """The float64s at an address."""
    return Emitter(_Floats(types.float64), lambda c, b, start: _load(b, start), [types.int64])


@primitive
def store_lanes(place: Any, values: Any) -> Emitter:
    return Emitter(types.none, lambda c, b, *both: _store(b, *both), [types.int64, values])


@primitive
def squared_range_gaps(ranges: Any, centre: Any, wrap: Any, scale: Any) -> Emitter:
    """For eight lowest float64s and then eight highest: no more than `squared_gaps` of any value between."""

    def emit(context: Any, builder: Any, place: Any, *numbers: Any) -> Any:
        centres, wraps, scales = (_spread(builder, number) for number in numbers)
        lowest, highest = _load(builder, place), _load(builder, builder.add(place, I64(8 * LANES)))
        direct = _unless(builder, ">", builder.fsub(lowest, centres), builder.fsub(centres, highest))
        farthest = _unless(builder, ">", builder.fsub(highest, centres), builder.fsub(centres, lowest))
        shorter = _unless(builder, "<", direct, builder.fsub(wraps, farthest))
        gaps = builder.fmul(_unless(builder, ">", _DOUBLES(None), shorter), scales)
        return builder.fmul(gaps, gaps)

    return Emitter(_Floats(types.float64), emit, [types.int64, *[types.float64] * 3])


@primitive
def first_lane(bits: Any) -> Emitter:
    """The number of the lowest bit that is set."""
    return Emitter(types.int64, lambda c, b, chosen: b.cttz(chosen, I1(1)), [types.int64])


@primitive
def least_lane(values: Any, bits: Any) -> Emitter:
    """The first chosen lane with the least value, to all but its last bits. None may be negative."""

    def emit(context: Any, builder: Any, floats: Any, chosen: Any) -> Any:
        is_chosen = builder.bitcast(builder.trunc(chosen, I8), ir.VectorType(I1, LANES))
        rounded = builder.and_(builder.bitcast(floats, _WORDS), _spread(builder, I64(-LANES)))
        numbered = builder.or_(rounded, _WORDS(list(range(LANES))))
        words = builder.select(is_chosen, numbered, _spread(builder, I64(2**63 - 1)))
        least = call_symbol(builder, f"llvm.vector.reduce.smin.v{LANES}i64", I64, words)
        return builder.and_(least, I64(LANES - 1))

    return Emitter(types.int64, emit, [values, types.int64])


def _precedes(builder: Any, pairs: Any, others: Any) -> Any:
    """Each is a vector of floats, and one of the words that settle their ties."""
    is_tie = builder.fcmp_ordered("==", pairs[0], others[0])
    wins_tie = builder.and_(is_tie, builder.icmp_signed("<", pairs[1], others[1]))
    return builder.or_(builder.fcmp_ordered("<", pairs[0], others[0]), wins_tie)


@primitive
def lanes_before(floats: Any, words: Any, value: Any, word: Any) -> Emitter:
    """A bit for each of eight pairs of a float64 and an int64, at two addresses, that sorts before this."""

    def emit(context: Any, builder: Any, *given: Any) -> Any:
        held = _load(builder, given[0]), _load(builder, given[1], _WORDS)
        holds = _precedes(builder, held, [_spread(builder, each) for each in given[2:]])
        return builder.zext(builder.bitcast(holds, I8), I64)

    return Emitter(types.int64, emit, [types.int64, types.int64, types.float64, types.int64])


@primitive
def count_lanes(bits: Any) -> Emitter:
    return Emitter(types.int64, lambda c, b, chosen: b.ctpop(chosen), [types.int64])


@primitive
def insert_pair(floats: Any, words: Any, value: Any, word: Any) -> Emitter:
    """Insert into eight sorted pairs of a float64 and an int64, of which the last of the nine drops out."""

    def emit(context: Any, builder: Any, *given: Any) -> None:
        held = _load(builder, given[0]), _load(builder, given[1], _WORDS)
        new = [_spread(builder, each) for each in given[2:]]
        # Words are compared only on a tie, so that the next insertion can start sooner.
        chosen = cgutils.alloca_once_value(builder, builder.fcmp_ordered("<", new[0], held[0]))
        ties = builder.bitcast(builder.fcmp_ordered("==", new[0], held[0]), I8)
        with builder.if_then(builder.icmp_unsigned("!=", ties, I8(0)), likely=False):
            builder.store(_precedes(builder, new, held), chosen)
        gives_way = builder.load(chosen)
        up = _INDICES([LANES, *range(LANES - 1)])
        is_pushed = builder.shuffle_vector(gives_way, gives_way.type(None), up)
        # In this order of selects LLVM makes no masked store, which the next load would have to wait for.
        for place, old, arriving in zip(given, held, new, strict=False):
            unpushed = builder.select(gives_way, arriving, old)
            _store(builder, place, builder.select(is_pushed, builder.shuffle_vector(old, old, up), unpushed))

    return Emitter(types.none, emit, [types.int64, types.int64, types.float64, types.int64])
