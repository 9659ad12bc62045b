"""Wide numbers, in which a function is computed so that only its last rounding matters.

For a float32 that is a float64. For a float64 it is a `Pair` of them, with about 100 bits (Dekker, "A
floating-point technique for extending the available precision", 1971). Both take the same operators.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ecsjobs.kernels.elementary.lanes import Lanes, where

Wide = Any  # a `Pair`, or `Lanes` of float64


class Precise(float):
    """A constant, and what a float leaves out of it."""

    rest: float

    def __new__(cls, value: float, rest: float) -> Precise:
        made = super().__new__(cls, value)
        made.rest = rest
        return made


def ordered_sum(large: Lanes, small: Lanes) -> Pair:
    """Exact if the first is the larger, or if they cancel."""
    hi = large + small
    return Pair(hi, small - (hi - large))


def _sum(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    hi = first + second
    taken = hi - first
    return hi, (first - (hi - taken)) + (second - taken)


def _product(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    """Halves of the significands multiply exactly, but for the two low ones."""
    hi, (a, c) = first * second, ((each.bits & -(2**27)).from_bits() for each in (first, second))
    b, d = first - a, second - c
    return hi, ((a * c - hi) + a * d + b * c) + b * d


def _plus(total: Lanes, *others: Lanes | None) -> Lanes:
    return sum((other for other in others if other is not None), total)


@dataclass(frozen=True, eq=False)
class Pair:
    """`hi + lo`, where `hi` is that sum rounded. A `lo` of None is 0, and costs nothing."""

    hi: Lanes
    lo: Any = None

    def like(self, other: Any) -> Pair:
        if isinstance(other, Pair):
            return other
        return Pair(self.hi.like(other), self.hi.like(other.rest) if isinstance(other, Precise) else None)

    def __neg__(self) -> Pair:
        return Pair(-self.hi, None if self.lo is None else -self.lo)

    def __add__(self, other: Any) -> Pair:
        hi, lo = _sum(self.hi, (other := self.like(other)).hi)
        return Pair(hi, lo) if self.lo is other.lo is None else ordered_sum(hi, _plus(lo, self.lo, other.lo))

    def __sub__(self, other: Any) -> Pair:
        return self + -self.like(other)

    def __rsub__(self, other: Any) -> Pair:
        return -self + other

    def __mul__(self, other: Any) -> Pair:
        hi, lo = _product(self.hi, (other := self.like(other)).hi)
        crossed = [a.hi * b.lo for a, b in ((self, other), (other, self)) if b.lo is not None]
        return ordered_sum(hi, _plus(lo, *crossed)) if crossed else Pair(hi, lo)

    def __truediv__(self, other: Any) -> Pair:
        quotient = self.hi / (other := self.like(other)).hi
        hi, lo = _product(quotient, other.hi)
        left = _plus((self.hi - hi) - lo, self.lo, None if other.lo is None else -(quotient * other.lo))
        return ordered_sum(quotient, left / other.hi)

    def __rtruediv__(self, other: Any) -> Pair:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def sqrt(self) -> Pair:
        root = self.hi.sqrt()
        hi, lo = _product(root, root)
        return ordered_sum(root, where(root > 0, _plus((self.hi - hi) - lo, self.lo) / (root + root), 0))


def widen(x: Lanes) -> Wide:
    return x.resized(64) if x.width == 32 else Pair(x)


def narrow(wide: Wide) -> Lanes:
    return wide.hi if isinstance(wide, Pair) else wide.resized(32)


def times(wide: Wide, factor: Any) -> Wide:
    """By a power of two or its negative, which is exact."""
    if not isinstance(wide, Pair):
        return wide * factor
    return Pair(wide.hi * factor, None if wide.lo is None else wide.lo * factor)


def choose(condition: Lanes, chosen: Any, other: Any) -> Wide:
    """`where`, for wide numbers."""
    model = chosen if isinstance(chosen, Pair) else other
    if not isinstance(model, Pair):
        return where(condition, chosen, other)
    pairs = model.like(chosen), model.like(other)
    lows = [model.hi.like(0) if pair.lo is None else pair.lo for pair in pairs]
    is_exact = pairs[0].lo is pairs[1].lo is None
    return Pair(where(condition, pairs[0].hi, pairs[1].hi), None if is_exact else where(condition, *lows))
