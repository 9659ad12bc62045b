"""`exp` and `log`, and all that follows from them: powers, roots and the hyperbolic functions."""

from __future__ import annotations

import math

from ecsjobs.kernels.elementary import constants as c
from ecsjobs.kernels.elementary.lanes import (
    Lanes,
    clamp,
    is_finite,
    nearest_integer,
    polynomial,
    power_of_two,
    scaled,
    where,
    where_rare,
)
from ecsjobs.kernels.elementary.pairs import Pair, Wide, choose, narrow, ordered_sum, times, widen

_BEYOND = 800.0  # exp of this overflows, and of its negative is 0


def _exp_parts(x: Wide) -> tuple[Lanes, Wide]:
    """`k` and `u`, such that exp(x) = 2**k (1 + u) and |u| < 0.42."""
    whole, k = nearest_integer(x.hi * c.LOG2_E)
    if not isinstance(x, Pair):
        r = x - whole * c.LN2
        return k, r + r * r * polynomial(r, c.EXP_WIDE)
    left = whole * -c.LN2_PARTS_64[1]
    r = Pair(x.hi - whole * c.LN2_PARTS_64[0]) + (left if x.lo is None else left + x.lo)
    return k, ordered_sum(r.hi, (r.lo + r.lo * r.hi) + r.hi * r.hi * polynomial(r.hi, c.EXP_64))


def _one_plus(u: Wide) -> Wide:
    if not isinstance(u, Pair):
        return 1 + u
    total = ordered_sum(u.hi.like(1), u.hi)
    return ordered_sum(total.hi, total.lo + u.lo)


def exp_times(x: Wide, factor: Wide | None = None) -> Lanes:
    """`exp(x) * factor`, rounded once. The factor is near 1 beside the range of floats."""
    bound = _BEYOND if isinstance(x, Pair) else 200.0
    k, u = _exp_parts(choose(abs(x.hi) > bound, x.hi.like(bound).with_sign_of(x.hi), x))
    value = _one_plus(u) if factor is None else _one_plus(u) * factor
    return scaled(value.hi, k) if isinstance(x, Pair) else narrow(value * power_of_two(k))


def _exp_of_float(x: Lanes) -> tuple[Lanes, Lanes]:
    """`k` and `v`, such that exp(x) = 2**k v."""
    if x.width == 64:
        k, u = _exp_parts(Pair(x))
        return k, _one_plus(u).hi
    whole, k = nearest_integer(x * c.LOG2_E)
    r = (x - whole * c.LN2_PARTS_32[0]) - whole * c.LN2_PARTS_32[1]
    return k, 1 + (r + r * r * polynomial(r, c.EXP_32))


def exp(x: Lanes) -> Lanes:
    normal, beyond = (86.0, 104.0) if x.width == 32 else (707.0, 746.0)

    def extreme() -> Lanes:
        k, value = _exp_of_float(where(x < -beyond, 0, where(x > beyond, beyond, x)))
        return where(x < -beyond, 0, scaled(value, k))  # with no subnormal on the way, as those are slow

    k, value = _exp_of_float(x)
    return where_rare(~(abs(x) < normal), extreme, (value.bits + (k << x.fraction_bits)).from_bits())


def exp2(x: Lanes) -> Lanes:
    return exp_times(widen(clamp(x, -2000, 2000)) * c.LN2)


def _expm1(x: Lanes) -> Wide:
    """For |x| up to 80."""
    k, u = _exp_parts(widen(x))
    scale = power_of_two(k)
    return times(u, scale) + ((Pair(scale) if isinstance(u, Pair) else scale) - 1)


def _unless_tiny(x: Lanes, value: Lanes, order: int = 2) -> Lanes:
    """For a function that is `x (1 + O(x**order))`. This keeps the sign of 0 too."""
    return where(abs(x) < 2.0 ** -((x.fraction_bits + 3) / order), x, value)


def expm1(x: Lanes) -> Lanes:
    return where_rare(x > 80, lambda: exp(x), _unless_tiny(x, narrow(_expm1(clamp(x, -80, 80))), 1))


def _half_exp(x: Lanes) -> Lanes:
    return exp_times(widen(abs(x)) - c.LN2)


def sinh(x: Lanes) -> Lanes:
    t = _expm1(clamp(abs(x), 0, 40))
    value = where_rare(
        abs(x) > 40, lambda: _half_exp(clamp(x, -_BEYOND, _BEYOND)), 0.5 * narrow(t + t / (t + 1))
    )
    return _unless_tiny(x, value.with_sign_of(x))


def cosh(x: Lanes) -> Lanes:
    e = _expm1(clamp(abs(x), 0, 40)) + 1
    return where_rare(abs(x) > 40, lambda: _half_exp(clamp(x, -_BEYOND, _BEYOND)), 0.5 * narrow(e + 1 / e))


def tanh(x: Lanes) -> Lanes:
    t = _expm1(2 * clamp(abs(x), 0, 20))
    return _unless_tiny(x, narrow(t / (t + 2)).with_sign_of(x))


def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    """`k` and `m`, such that a positive normal x is 2**k m, with m from sqrt(1/2) to sqrt(2)."""
    k = (x.bits - x.like(math.sqrt(0.5)).bits) >> x.fraction_bits
    return k, (x.bits - (k << x.fraction_bits)).from_bits()


def _is_subnormal(x: Lanes) -> Lanes:
    return x < 2.0 ** (-126 if x.width == 32 else -1022)


def wide_log(x: Wide) -> Wide:
    """Of a positive finite number; for a pair, to 64 bits. log(m) is 2 atanh(s), s = (m - 1) / (m + 1)."""
    if not isinstance(x, Pair):
        k, m = _split(x)
        s = (m - 1) / (m + 1)
        return k.resized(32).to_float(64) * c.LN2 + s * (2 + s * s * polynomial(s * s, c.LOG_WIDE))
    is_subnormal = _is_subnormal(x.hi)
    k, m = _split(x.hi * where(is_subnormal, 2.0**64, x.hi.like(1)))
    f = Pair(m - 1) if x.lo is None else Pair(m - 1) + x.lo * power_of_two(where(k > 1022, -1022, -k))
    s = f / (f + 2)
    square = Pair(s.hi) * s.hi
    series = ordered_sum(
        s.hi.like(2 * c.THIRD), 2 * c.THIRD.rest + square.hi * polynomial(square.hi, c.LOG_TAIL_64)
    )
    cubic = square * s.hi * series
    slope = 2 * s.lo * (1 + square.hi * (1 + square.hi))  # what the low part of s adds
    whole = where(is_subnormal, k - 64, k).resized(32).to_float(64)
    total = Pair(whole * c.LN2_PARTS_64[0]) + 2 * s.hi
    top = ordered_sum(total.hi, cubic.hi)
    return ordered_sum(top.hi, top.lo + (total.lo + (cubic.lo + (slope + whole * c.LN2_PARTS_64[1]))))


def _log_or_limit(x: Lanes, value: Lanes) -> Lanes:
    return where(x > 0, where(x < math.inf, value, x), where(x == 0, -math.inf, x.like(math.nan)))


def _log_of_normal(x: Lanes, shift: Lanes | int) -> Lanes:
    """log(x) - shift log(2). With f = m - 1, 2 s is f - s f: so f, which is exact, leads the sum."""
    k, m = _split(x)
    (hi, lo), terms = (c.LN2_PARTS_32, c.LOG_32) if x.width == 32 else (c.LN2_PARTS_64, c.LOG_64)
    whole, f = (k - shift).resized(32).to_float(x.width), m - 1
    s, half_square = f / (m + 1), 0.5 * f * f
    correction = half_square - (s * (half_square + s * s * polynomial(s * s, terms)) + whole * lo)
    return whole * hi + (f - correction)


def log(x: Lanes) -> Lanes:
    def extreme() -> Lanes:
        return _log_or_limit(x, _log_of_normal(where(_is_subnormal(x), x, 1) * 2.0**64, 64))

    return where_rare(_is_subnormal(x) | ~(x < math.inf), extreme, _log_of_normal(x, 0))


def closest_log(x: Lanes) -> Lanes:
    """Nearly always the nearest float, so that `math.log(8, 2)` is whole wherever Python's is."""
    return _log_or_limit(x, narrow(wide_log(widen(x))))


def log2(x: Lanes) -> Lanes:
    return _log_or_limit(x, narrow(wide_log(widen(x)) * c.LOG2_E))


def log10(x: Lanes) -> Lanes:
    return _log_or_limit(x, narrow(wide_log(widen(x)) * c.LOG10_E))


def log1p(x: Lanes) -> Lanes:
    return _unless_tiny(x, _log_or_limit(1 + x, narrow(wide_log(widen(x) + 1))), 1)


def _log_of_sum_with_root(x: Lanes, offset: int) -> Lanes:
    """log(x + sqrt(x**2 + offset)), which is log(2 x) long before the square would overflow."""
    wide, is_large = widen(x), x > 2.0**60
    logarithm = wide_log(choose(is_large, wide, wide + (wide * wide + offset).sqrt()))
    return where(x < math.inf, narrow(choose(is_large, logarithm + c.LN2, logarithm)), x)


def asinh(x: Lanes) -> Lanes:
    return _unless_tiny(x, _log_of_sum_with_root(abs(x), 1).with_sign_of(x))


def acosh(x: Lanes) -> Lanes:
    return where(x >= 1, _log_of_sum_with_root(x, -1), math.nan)


def atanh(x: Lanes) -> Lanes:
    wide = widen(abs(x))
    value = 0.5 * narrow(wide_log((1 + wide) / (1 - wide)))
    value = where(abs(x) < 1, value, where(abs(x) == 1, math.inf, x.like(math.nan)))
    return _unless_tiny(x, value.with_sign_of(x))


def cbrt(x: Lanes) -> Lanes:
    root = exp_times(wide_log(widen(abs(x))) * c.THIRD)
    return where((x != 0) & is_finite(x), root.with_sign_of(x), x)


def is_whole(x: Lanes) -> Lanes:
    shifter = 2.0**x.fraction_bits
    return (abs(x) >= shifter) | ((abs(x) + shifter) - shifter == abs(x))


def general_power(x: Lanes, y: Lanes) -> Lanes:
    size = abs(x)
    value = exp_times(wide_log(widen(size)) * widen(clamp(y, -(2.0**70), 2.0**70)))

    def extreme() -> Lanes:
        limit = where((size == 0) ^ (y < 0), 0, x.like(math.inf))
        found = where((size == 0) | (size == math.inf), limit, value)
        found = where(is_whole(y) & ~is_whole(0.5 * y), found.with_sign_of(x), found)
        is_undefined = (x != x) | (y != y) | ((x < 0) & is_finite(x) & ~is_whole(y))
        return where((y == 0) | (x == 1), 1, where(is_undefined, math.nan, found))

    return where_rare(~((x > 0) & (x < math.inf) & is_finite(y)), extreme, value)


def hypot(x: Lanes, y: Lanes) -> Lanes:
    def length(a: Lanes, b: Lanes) -> Lanes:
        return (a * a + b * b).sqrt()

    def extreme() -> Lanes:
        scale = where(usual > 1, 2.0**-600, x.like(2.0**600)) if x.width == 64 else None
        found = usual if scale is None else length(x * scale, y * scale) / scale
        return where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, found)

    usual = length(x.resized(64), y.resized(64)).resized(x.width)
    is_usual = (usual < math.inf) & (usual > 2.0**-480) if x.width == 64 else usual == usual
    return where_rare(~is_usual, extreme, usual)
