"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).

Compiled bodies and Python bodies run this same source, so they draw the same numbers.
"""

from __future__ import annotations

import math
from typing import Any

from ecsjobs.kernels.helpers import always_shared
from ecsjobs.kernels.twins import Twin
from ecsjobs.native.structs import Struct

LOW = 0xFFFFFFFF
LARGEST = 2**63 - 1
log, cos = Twin(math.log), Twin(math.cos)


class Stream(Struct):
    """Plain Python has a namespace with these attributes."""

    key: int
    run: int
    entity: int
    draws: int
    ready: int  # how many of the turn's first two draws were made early (`early_draws`)
    first: int  # and their bits
    second: int


def block(a: int, b: int, c: int, d: int, key0: int, key1: int) -> tuple[int, int, int, int]:
    for _ in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b = (second >> 32 & LOW) ^ b ^ key0, second & LOW
        c, d = (first >> 32 & LOW) ^ d ^ key1, first & LOW
        key0, key1 = (key0 + 0x9E3779B9) & LOW, (key1 + 0xBB67AE85) & LOW
    return a, b, c, d


@always_shared
def _draw(stream: Any) -> tuple[int, int]:
    """Two numbers of 63 bits."""
    key, entity, run, draws = stream.key, stream.entity, stream.run, stream.draws
    stream.draws = draws + 1
    key0, key1 = (key ^ run >> 32) & LOW, (key >> 32 ^ draws >> 32) & LOW
    a, b, c, d = block(draws & LOW, run & LOW, entity & LOW, entity >> 32 & LOW, key0, key1)
    return a << 31 | b >> 1, c << 31 | d >> 1


@always_shared
def _bits(stream: Any) -> int:
    """The first number of a draw."""
    if stream.draws >= stream.ready:
        return _draw(stream)[0]
    stream.draws += 1
    return stream.first if stream.draws == 1 else stream.second


@always_shared
def random(stream: Any) -> float:
    return (_bits(stream) >> 10) * 2.0**-53


def uniform(stream: Any, a: float = 0.0, b: float = 1.0) -> float:
    return a + (b - a) * random(stream)


@always_shared
def integers(stream: Any, a: int, b: int) -> int:
    low, count = int(a), int(b) - int(a)
    if int(b) <= low or not 0 < count <= LARGEST:
        raise ValueError("rng.integers(a, b) needs a < b, less than 2**63 apart")
    while True:  # the last, partial round of `count` would favour the low numbers
        bits = _bits(stream)
        if bits - bits % count <= LARGEST - count + 1:
            return low + bits % count


def normal(stream: Any, mean: float = 0.0, sd: float = 1.0) -> float:
    first, second = _draw(stream)
    radius = math.sqrt(-2.0 * log(((first >> 10) + 1) * 2.0**-53))
    return mean + sd * (radius * cos(math.tau * (second >> 10) * 2.0**-53))
