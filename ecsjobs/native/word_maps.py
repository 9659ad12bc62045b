"""A hash table from words to words, laid out in a `Log`, for scratch work in compiled code.

A key is not 0, and a key that was never set has the value 0.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.log import Log, reserve
from ecsjobs.native.structs import Many, words_at
from ecsjobs.native.system import zero_bytes

_MIX = 0x2545F4914F6CDD1D
_PAIR = 16


@native
def empty_map(log: Log, keys: int) -> bool:
    """Make room for so many keys. False if memory ran out."""
    size, log.size = 4 * _PAIR, 0
    while size < 2 * _PAIR * keys:
        size *= 2
    if not reserve(log, size):
        return False
    zero_bytes(log.data, size)
    log.size = size
    return True


@native
def _pair(log: Log, key: int) -> Many[int]:
    """The key's pair, or the empty one that it would take."""
    offset = (key * _MIX >> 32) * _PAIR
    while True:
        pair = words_at(log.data + (offset & log.size - 1))
        if pair[0] == key or pair[0] == 0:
            return pair
        offset += _PAIR


@inline
def value_of(log: Log, key: int) -> int:
    return _pair(log, key)[1]


@inline
def set_value(log: Log, key: int, value: int) -> None:
    pair = _pair(log, key)
    pair[0], pair[1] = key, value
