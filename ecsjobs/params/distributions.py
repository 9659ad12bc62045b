"""`Rng`'s other draws, on top of `philox`. Compiled bodies and Python bodies run this same source."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ecsjobs.kernels.twins import Twin
from ecsjobs.params.philox import integers, normal, random

log, log1p, exp = Twin(math.log), Twin(math.log1p), Twin(math.exp)
_SMALL_MEAN = 16.0  # up to here, a count is found by adding up its probabilities
_LARGEST_MEAN = 2.0**62
_WEIGHT_ERROR = 3.5e-4  # what NumPy allows weights in float32


def _standard_exponential(stream: Any) -> float:
    return 0.0 - log1p(-random(stream))


def exponential(stream: Any, scale: float = 1.0) -> float:
    if not scale >= 0:
        raise ValueError("rng.exponential(scale) needs scale >= 0")
    return float(scale) * _standard_exponential(stream)


def lognormal(stream: Any, mean: float = 0.0, sigma: float = 1.0) -> float:
    if not sigma >= 0 or mean != mean:
        raise ValueError("rng.lognormal(mean, sigma) needs a mean that is a number, and sigma >= 0")
    return exp(normal(stream, float(mean), float(sigma)))


def _standard_gamma(stream: Any, shape: float) -> float:
    """For a shape of 1 or more (Marsaglia and Tsang, 2000)."""
    base = shape - 1 / 3
    spread = 1 / math.sqrt(9 * base)
    while True:
        x = normal(stream, 0.0, 1.0)
        step, chance = spread * x, 1 - random(stream)
        if step > -1:
            more = step * (3 + step * (3 + step))  # (1 + step) ** 3 - 1, which a large shape would round away
            if chance < 1 - 0.0331 * x * x * x * x or log(chance) < 0.5 * x * x + base * (
                3 * log1p(step) - more
            ):
                return base * (1 + step) * (1 + step) * (1 + step)


def _log_gamma(stream: Any, shape: float) -> float:
    """The logarithm of a draw, which for a small shape is too small for a float."""
    return log(_standard_gamma(stream, shape + 1)) - _standard_exponential(stream) / shape


def gamma(stream: Any, shape: float, scale: float = 1.0) -> float:
    if not (0 <= shape < math.inf and scale >= 0):
        raise ValueError("rng.gamma(shape, scale) needs a finite shape >= 0, and scale >= 0")
    if shape >= 1:
        return float(scale) * _standard_gamma(stream, float(shape))
    return float(scale) * exp(_log_gamma(stream, float(shape))) if shape else 0.0


def _beta(stream: Any, a: float, b: float) -> float:
    """For shapes of 1 or more."""
    first = _standard_gamma(stream, a)
    return 1 / (1 + _standard_gamma(stream, b) / first)


def beta(stream: Any, a: float, b: float) -> float:
    if not (0 < a < math.inf and 0 < b < math.inf):
        raise ValueError("rng.beta(a, b) needs finite a > 0 and b > 0")
    first, second = float(a), float(b)
    if first >= 1 and second >= 1:
        return _beta(stream, first, second)
    odds = _log_gamma(stream, second) - _log_gamma(stream, first)
    if odds != odds:  # both are so small that a draw is 0 or 1
        return 1.0 if random(stream) * (first + second) < first else 0.0
    return 1 / (1 + exp(odds))


def _small_binomial(stream: Any, n: int, p: float) -> int:
    """For p up to a half, and a small mean."""
    while True:
        left, chance, count = random(stream), exp(n * log1p(-p)), 0
        while left >= chance > 0:
            left, count = left - chance, count + 1
            chance *= (n - count + 1) * p / (count * (1 - p))
        if chance > 0:  # or else the probabilities, rounded, added up to less than the draw
            return count


def _binomial(stream: Any, n: int, p: float) -> int:
    """Of n uniform draws, that of rank near n * p has a beta distribution, and settles all on one side."""
    count, sign = 0, 1
    while True:
        if p > 0.5:  # count the failures
            count, sign, p = count + sign * n, -sign, 1 - p
        if n * p < _SMALL_MEAN:
            return count + sign * _small_binomial(stream, n, p)
        rank = int(n * p)
        value = _beta(stream, float(rank), float(n - rank + 1))
        if value < p:
            count, n, p = count + sign * rank, n - rank, (p - value) / (1 - value)
        else:
            n, p = rank - 1, p / value


def binomial(stream: Any, n: int, p: float) -> int:
    if not (0 <= n < 2.0**63 and n == int(n) and 0 <= p <= 1):
        raise ValueError("rng.binomial(n, p) needs a whole n >= 0, and p from 0 to 1")
    return _binomial(stream, int(n), float(p))


def poisson(stream: Any, lam: float = 1.0) -> int:
    if not 0 <= lam <= _LARGEST_MEAN:
        raise ValueError("rng.poisson(lam) needs lam from 0 to 2**62")
    count, mean = 0, float(lam)
    while mean >= _SMALL_MEAN:  # the time of a late arrival has a gamma distribution
        arrivals = int(mean - math.sqrt(mean))
        time = _standard_gamma(stream, float(arrivals))
        if time >= mean:
            return count + _binomial(stream, arrivals - 1, mean / time)
        count, mean = count + arrivals, mean - time
    while True:
        left, chance, more = random(stream), exp(-mean), 0
        while left >= chance > 0:
            left, more = left - chance, more + 1
            chance *= mean / more
        if chance > 0:
            return count + more


def any_index(stream: Any, count: int) -> int:
    if count <= 0:
        raise ValueError("rng.choice has nothing to choose from")
    return integers(stream, 0, count)


def weighted_index(stream: Any, count: int, p: Any) -> int:
    total = 0.0
    for weight in p:
        total += float(weight) if weight >= 0 else math.inf
    if len(p) != count or not abs(total - 1) < _WEIGHT_ERROR:
        raise ValueError(
            "rng.choice(items, p) needs a probability for each item: none negative, and 1 in all"
        )
    left, chosen, index = random(stream) * total, 0, 0
    for weight in p:
        if weight > 0:
            left, chosen = left - float(weight), index
            if left < 0:
                break
        index += 1  # noqa: SIM113 - `enumerate` would be one more thing to compile
    return chosen


def choice(stream: Any, items: Any) -> Any:
    return items[any_index(stream, len(items))]


def weighted_choice(stream: Any, items: Any, p: Any) -> Any:
    return items[weighted_index(stream, len(items), p)]


def choice_in_range(stream: Any, items: range) -> int:
    """A compiled range takes no index."""
    return items.start + items.step * any_index(stream, len(items))


def weighted_choice_in_range(stream: Any, items: range, p: Any) -> int:
    return items.start + items.step * weighted_index(stream, len(items), p)


def shuffle(stream: Any, items: Any) -> None:
    for last in range(len(items) - 1, 0, -1):
        other = integers(stream, 0, last + 1)
        items[last], items[other] = items[other], items[last]


def permutation(stream: Any, n: int) -> np.ndarray:
    if not (0 <= n < 2.0**63 and n == int(n)):
        raise ValueError("rng.permutation(n) needs a whole n >= 0")
    numbers = np.arange(int(n))
    shuffle(stream, numbers)
    return numbers


def shuffle_rows(stream: Any, array: Any) -> None:
    """Swapping two rows or records of an array, which are views, would lose one."""
    array[:] = array[permutation(stream, len(array))]
