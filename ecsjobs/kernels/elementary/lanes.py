"""A number, or a vector of numbers, in LLVM code being written. Python's operators emit the instructions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.native.extension import I1, I32
from ecsjobs.native.system import call_symbol

FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}


def _operator(of_floats: str, of_integers: str, reflected: bool = False) -> Any:
    def emit(self: Lanes, other: Any) -> Any:
        if not isinstance(other, Lanes | int | float):
            return NotImplemented
        sides = self.value, self.like(other).value
        instruction = getattr(self.builder, of_floats if self.is_float else of_integers)
        return self.holding(instruction(*(reversed(sides) if reflected else sides)))

    return emit


def _comparison(symbol: str) -> Any:
    def emit(self: Lanes, other: Any) -> Lanes:
        floats = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        compare = floats if self.is_float else self.builder.icmp_signed
        return self.holding(compare(symbol, self.value, self.like(other).value))

    return emit


class Lanes:
    """Floats, signed integers or conditions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value
        self.count = value.type.count if isinstance(value.type, ir.VectorType) else 0  # 0 for one number
        self.item = value.type.element if self.count else value.type
        self.is_float = not isinstance(self.item, ir.IntType)
        self.width = (32 if self.item == FLOATS[32] else 64) if self.is_float else self.item.width

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add", True)
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul", True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", True)
    __and__, __or__, __xor__ = _operator("", "and_"), _operator("", "or_"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("Lanes have no truth while code is being written. Use `where`.")

    def __neg__(self) -> Lanes:
        return self.holding(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __abs__(self) -> Lanes:
        return self._intrinsic("fabs")

    def sqrt(self) -> Lanes:
        return self._intrinsic("sqrt")

    def with_sign_of(self, other: Lanes) -> Lanes:
        return self._intrinsic("copysign", other)

    def _intrinsic(self, name: str, *others: Lanes) -> Lanes:
        symbol = f"llvm.{name}.{f'v{self.count}' * bool(self.count)}f{self.width}"
        values = (each.value for each in (self, *others))
        return self.holding(call_symbol(self.builder, symbol, self.value.type, *values))

    def holding(self, value: Any) -> Lanes:
        return Lanes(self.builder, value)

    def _type(self, item: Any) -> Any:
        return ir.VectorType(item, self.count) if self.count else item

    def like(self, number: Any) -> Lanes:
        """A constant in each lane. `Lanes` stay as they are."""
        if isinstance(number, Lanes):
            return number
        constant = self.item(float(number) if self.is_float else number)
        return self.holding(self.value.type([constant] * self.count) if self.count else constant)

    @property
    def bits(self) -> Lanes:
        return self.holding(self.builder.bitcast(self.value, self._type(ir.IntType(self.width))))

    def from_bits(self) -> Lanes:
        return self.holding(self.builder.bitcast(self.value, self._type(FLOATS[self.width])))

    def resized(self, width: int) -> Lanes:
        """A float rounded or extended; an integer cut or extended."""
        if width == self.width:
            return self
        name = ("fptrunc", "fpext") if self.is_float else ("trunc", "sext")
        item = FLOATS[width] if self.is_float else ir.IntType(width)
        return self.holding(getattr(self.builder, name[width > self.width])(self.value, self._type(item)))

    def to_float(self, width: int) -> Lanes:
        return self.holding(self.builder.sitofp(self.value, self._type(FLOATS[width])))

    @property
    def fraction_bits(self) -> int:
        return 23 if self.width == 32 else 52

    @property
    def hi(self) -> Lanes:
        """As a `Pair` has."""
        return self

    def any(self) -> Any:
        """One LLVM condition: whether any lane's holds."""
        if not self.count:
            return self.value
        return call_symbol(self.builder, f"llvm.vector.reduce.or.v{self.count}i1", I1, self.value)


def where(condition: Lanes, chosen: Any, other: Any) -> Any:
    """One of the two may be a constant."""
    model = chosen if isinstance(chosen, Lanes) else other
    return model.holding(
        model.builder.select(condition.value, model.like(chosen).value, model.like(other).value)
    )


def clamp(x: Lanes, low: float, high: float) -> Lanes:
    """NaN stays NaN."""
    return where(x < low, low, where(x > high, high, x))


def is_finite(x: Lanes) -> Lanes:
    return abs(x) < math.inf


def where_rare(condition: Lanes, compute: Callable[[], Lanes], usual: Lanes) -> Lanes:
    """`where(condition, compute(), usual)`, behind a branch that is taken only if some lane needs it."""
    builder, before = usual.builder, usual.builder.block
    with builder.if_then(condition.any(), likely=False):
        mixed, inside = where(condition, compute(), usual), builder.block
    result = builder.phi(usual.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(mixed.value, inside)
    return usual.holding(result)


def lane_by_lane(function: Callable[[Lanes], Lanes], x: Lanes) -> Lanes:
    """For a function that is too long to inline, or that has no vector form."""
    builder, name = x.builder, f"{function.__name__}.f{x.width}"
    if (callee := builder.module.globals.get(name)) is None:
        callee = ir.Function(builder.module, ir.FunctionType(x.item, [x.item]), name)
        callee.linkage = "internal"
        callee.attributes.add("noinline")
        inner = ir.IRBuilder(callee.append_basic_block())
        inner.ret(function(Lanes(inner, callee.args[0])).value)
    if not x.count:
        return x.holding(builder.call(callee, [x.value]))
    results = cgutils.alloca_once_value(builder, x.value)
    with cgutils.for_range(builder, I32(x.count)) as loop:
        held = builder.load(results)
        result = builder.call(callee, [builder.extract_element(held, loop.index)])
        builder.store(builder.insert_element(held, result, loop.index), results)
    return x.holding(builder.load(results))


def polynomial(x: Lanes, terms: Sequence[float]) -> Lanes:
    """The even and the odd terms apart, which halves the wait of Horner's rule."""

    def horner(at: Lanes, own: Sequence[float]) -> Lanes:
        return own[0] + at * horner(at, own[1:]) if len(own) > 1 else at.like(own[0])

    if len(terms) < 5:
        return horner(x, terms)
    square = x * x
    return terms[0] + (x * horner(square, terms[1::2]) + square * horner(square, terms[2::2]))


def nearest_integer(x: Lanes) -> tuple[Lanes, Lanes]:
    """As a float and as an integer. |x| is below half of 2**fraction_bits, or both are meaningless."""
    shifter = x.like(1.5 * 2.0**x.fraction_bits)  # adding it leaves no bits for a fraction
    shifted = x + shifter
    return shifted - shifter, shifted.bits - shifter.bits


def power_of_two(exponent: Lanes) -> Lanes:
    """For an exponent of the normal numbers."""
    return ((exponent + (127 if exponent.width == 32 else 1023)) << exponent.fraction_bits).from_bits()


def scaled(x: Lanes, exponent: Lanes) -> Lanes:
    """`x * 2**exponent`, in two steps so that it can overflow, or round once to a subnormal."""
    half = exponent >> 1
    return x * power_of_two(half) * power_of_two(exponent - half)
