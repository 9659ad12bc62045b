"""The error and gamma functions, in float64. They are long and rarely used, so they are not vectorized."""

from __future__ import annotations

import math

from ecsjobs.kernels.elementary import constants as c
from ecsjobs.kernels.elementary.exponentials import exp_times, is_whole, wide_log
from ecsjobs.kernels.elementary.lanes import Lanes, clamp, polynomial, where, where_rare
from ecsjobs.kernels.elementary.pairs import Pair, choose
from ecsjobs.kernels.elementary.trigonometry import sin_of_half_turns

_STIRLING_FROM = 10


def _small_erf(x: Lanes) -> Lanes:
    return x + x * polynomial(x * x, c.ERF_64)


def _large_erfc(x: Lanes) -> Lanes:
    """Of |x|, from 0.5 on."""
    size = clamp(abs(x), 0.5, 28)
    factor = Pair(polynomial((size - 4) / (size + 4), c.ERFC_64)) + 1
    return exp_times(-(Pair(size) * size), factor / (Pair(2 * size) + 1))


def erf(x: Lanes) -> Lanes:
    return where_rare(abs(x) >= 0.5, lambda: (1 - _large_erfc(x)).with_sign_of(x), _small_erf(x))


def erfc(x: Lanes) -> Lanes:
    def large() -> Lanes:
        value = _large_erfc(x)
        return where(x < 0, 2 - value, value)

    return where_rare(abs(x) >= 0.5, large, 1 - _small_erf(x))


def _log_gamma(x: Lanes) -> Pair:
    """log |gamma(x)|. Stirling's formula is taken at z, to which the recurrence and the reflection lead."""
    is_negative, is_tiny = x < 0, abs(x) < 2.0**-60
    z, product = choose(is_negative, 1 - Pair(x), Pair(x)), Pair(x.like(1))
    for _ in range(_STIRLING_FROM):
        is_small = z.hi < _STIRLING_FROM
        z, product = choose(is_small, z + 1, z), choose(is_small, product * z, product)
    inverse = 1 / z.hi
    stirling = (
        (z - 0.5) * wide_log(z) - z + c.HALF_LOG_TAU + inverse * polynomial(inverse * inverse, c.STIRLING_64)
    )
    product = choose(is_negative, product * c.PI / sin_of_half_turns(x), product)
    logarithm = wide_log(choose(is_tiny, abs(x), product))
    return choose(is_tiny, -logarithm, choose(is_negative, logarithm - stirling, stirling - logarithm))


def gamma(x: Lanes) -> Lanes:
    size = exp_times(_log_gamma(where(x > 200, 200, x)))
    below = -x - ((-0.5 * x + 2.0**52) - 2.0**52) * 2  # how far below an even number, from -1 to 1
    value = where((x < 0) & (below > 0), -size, size)
    return where(x == 0, 1 / x, where(((x < 0) & is_whole(x)) | (x != x), math.nan, value))


def lgamma(x: Lanes) -> Lanes:
    value = _log_gamma(x).hi
    for zero, terms in ((1, c.LGAMMA_1_64), (2, c.LGAMMA_2_64)):
        t = x - zero
        value = where(abs(t) < 0.125, (Pair(t) * terms[0] + t * t * polynomial(t, terms[1:])).hi, value)
    value = where_rare(x > 2.0**900, lambda: ((wide_log(Pair(x)) - 1) * (x * 2.0**-100)).hi * 2.0**100, value)
    return where(((x <= 0) & is_whole(x)) | (x == math.inf), math.inf, where(x != x, x, value))
