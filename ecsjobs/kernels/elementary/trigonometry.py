"""The circular functions and their inverses.

An angle is reduced to `n` quarter turns and a rest `r` of at most an eighth. Moderate angles subtract the
parts of pi / 2 (Cody and Waite), and huge ones multiply by the bits of 2 / pi that matter (Payne and Hanek).
"""

from __future__ import annotations

import math
from collections.abc import Callable

from llvmlite import ir

from ecsjobs.kernels.elementary import constants as c
from ecsjobs.kernels.elementary.lanes import (
    Lanes,
    is_finite,
    lane_by_lane,
    nearest_integer,
    polynomial,
    where,
    where_rare,
)
from ecsjobs.kernels.elementary.pairs import Pair, Wide, choose, narrow, ordered_sum, times, widen

_HUGE = {32: 2.0**23, 64: 2.0**20}  # below these, `n` times a short part of pi / 2 is exact
_WINDOW = 192  # the bits of 2 / pi that a huge angle needs
Angle = tuple[Lanes, Pair]


def _reduced(x: Lanes) -> Angle:
    whole, n = nearest_integer(x.resized(64) * (2 / math.pi))
    if x.width == 32:
        first, second = c.HALF_PI_PARTS_32
        return n.resized(32), Pair(((x.resized(64) - whole * first) - whole * second).resized(32))
    first, second, third, last = c.HALF_PI_PARTS_64
    coarse = ordered_sum(x - whole * first, whole * -second)
    fine = ordered_sum(coarse.hi, whole * -third)
    return n, Pair(fine.hi, (coarse.lo + fine.lo) - whole * last)


def _reduced_huge(x: Lanes) -> Angle:
    """For one positive float64. Its product with the window is the quarter turns modulo 4, in fixed point."""
    bits = where((x >= 1) & is_finite(x), x, 1).bits
    significand, exponent = bits & 2**52 - 1 | 2**52, (bits >> 52) - 1075
    table = x.holding(ir.IntType(1280)(c.TWO_OVER_PI))
    window = (table >> (c.TWO_OVER_PI_BITS - (_WINDOW - 2) - exponent).resized(1280)).resized(_WINDOW)
    turns = window * significand.resized(_WINDOW)
    n, rest = ((turns + 2 ** (_WINDOW - 3)) >> _WINDOW - 2).resized(64), turns << 2
    top, middle, bottom = ((rest >> _WINDOW - 48 * place).resized(64) for place in (1, 2, 3))
    middle, bottom = middle & 2**48 - 1, bottom & 2**48 - 1
    fraction = (
        Pair(top.to_float(64) * 2.0**-48) + middle.to_float(64) * 2.0**-96 + bottom.to_float(64) * 2.0**-144
    )
    return n, times(fraction * c.PI, 0.5)


def _sine(n: Lanes, r: Pair) -> Pair:
    """Of n quarter turns and r. The pair is not normalized, and is exact only to a fraction of an ulp."""
    square, is_odd = r.hi * r.hi, (n & 1) != 0
    half = 0.5 * square
    if r.lo is None:
        sine = r.hi, r.hi * square * polynomial(square, c.SIN_32)
        cosine = r.hi.like(1), square * square * polynomial(square, c.COS_32) - half
    else:
        sine = r.hi, r.hi * square * polynomial(square, c.SIN_64) + (r.lo - r.lo * half)
        top = ordered_sum(r.hi.like(1), -half)
        cosine = top.hi, top.lo + (square * square * polynomial(square, c.COS_64) - r.hi * r.lo)
    return Pair(where(is_odd, cosine[0], sine[0]), where(is_odd, cosine[1], sine[1]))


def _flipped(value: Lanes, sign: Lanes) -> Lanes:
    """Negated where the integer `sign` is negative."""
    return (value.bits ^ (sign & -(2 ** (sign.width - 1)))).from_bits()


def _sin(n: Lanes, r: Pair) -> Lanes:
    value = _sine(n, r)
    return _flipped(value.hi + value.lo, n << n.width - 2)


def _cos(n: Lanes, r: Pair) -> Lanes:
    return _sin(n + 1, r)


def _tan(n: Lanes, r: Pair) -> Lanes:
    above, below = (ordered_sum(pair.hi, pair.lo) for pair in (_sine(n, r), _sine(n + 1, r)))
    return _flipped((above / below).hi, n << n.width - 1)


def _of_any_angle(function: Callable[[Lanes, Pair], Lanes], x: Lanes) -> Lanes:
    def huge(angle: Lanes) -> Lanes:
        return where(
            is_finite(angle), function(*_reduced_huge(angle.resized(64))).resized(angle.width), math.nan
        )

    huge.__name__ += function.__name__
    return where_rare(
        abs(x) >= _HUGE[x.width], lambda: lane_by_lane(huge, abs(x)), function(*_reduced(abs(x)))
    )


def sin(x: Lanes) -> Lanes:
    return _flipped(_of_any_angle(_sin, x), x.bits)


def cos(x: Lanes) -> Lanes:
    return _of_any_angle(_cos, x)


def tan(x: Lanes) -> Lanes:
    return _flipped(_of_any_angle(_tan, x.resized(64)).resized(x.width), x.bits)


def sin_of_half_turns(x: Lanes) -> Pair:
    """|sin(pi x)|, for a float64 below 2**52."""
    size = abs(x)
    whole, n = nearest_integer(2 * (rest := size - ((size + 2.0**52) - 2.0**52)))
    value = _sine(n, Pair(rest - 0.5 * whole) * c.PI)
    return times(ordered_sum(value.hi, value.lo), x.like(1).with_sign_of(value.hi))


def _angle(above: Wide, beside: Wide, is_left: Lanes) -> Lanes:
    """Of the point (beside, above), or of its mirror image on the left. Neither is negative, nor both 0."""
    is_steep = above.hi > beside.hi
    small, large = choose(is_steep, beside, above), choose(is_steep, above, beside)
    is_diagonal = small.hi > (math.sqrt(2) - 1) * large.hi  # then measure from the diagonal
    t = choose(is_diagonal, small - large, small) / choose(is_diagonal, small + large, large)
    square, one = t.hi * t.hi, t.hi.like(1)
    rest = t + t.hi * square * polynomial(square, c.ATAN_64 if isinstance(t, Pair) else c.ATAN_WIDE)
    half_turns = where(is_diagonal, 0.25, one.like(0))
    half_turns = where(is_steep, 0.5 - half_turns, half_turns)
    half_turns = where(is_left, 1 - half_turns, half_turns)
    start = (Pair(half_turns) if isinstance(t, Pair) else half_turns) * c.PI
    return narrow(start + times(rest, where(is_steep ^ is_left, -1, one)))


def atan2(y: Lanes, x: Lanes) -> Lanes:
    above, beside = abs(y), abs(x)
    has_infinity = (above == math.inf) | (beside == math.inf)
    sides = [where(has_infinity, where(side == math.inf, 1, 0 * side), side) for side in (above, beside)]
    sides[1] = where((x == 0) & (y == 0), 1, sides[1])
    if x.width == 64:  # a pair's low part must not underflow, nor a sum overflow
        is_tiny = ((above < 2.0**-800) | (beside < 2.0**-800)) & (above + beside < 2.0**400)
        scale = where(above + beside > 2.0**1000, 0.25, where(is_tiny, 2.0**300, x.like(1)))
        sides = [side * scale for side in sides]
    return _angle(widen(sides[0]), widen(sides[1]), x.bits < 0).with_sign_of(y)


def atan(x: Lanes) -> Lanes:
    size = where(abs(x) > 2.0**100, 2.0**100, abs(x))
    return _angle(widen(size), widen(x.like(1)), size < 0).with_sign_of(x)


def _other_side(x: Lanes) -> Wide:
    return ((1 - widen(x)) * (1 + widen(x))).sqrt()


def asin(x: Lanes) -> Lanes:
    return _angle(widen(abs(x)), _other_side(x), abs(x) < 0).with_sign_of(x)


def acos(x: Lanes) -> Lanes:
    return _angle(_other_side(x), widen(abs(x)), x < 0)
