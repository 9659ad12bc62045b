"""Halves a run of a tree's entries along one axis, by quickselect. Ids settle ties.

The entries are columns that lie `room` words apart: the ids, and then each axis's coordinates. Comparisons
are made eight at a time and kept as bits, so that no branch and no address waits for one.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.simd import LANES, count_lanes, first_lane, lanes_before
from ecsjobs.native.structs import Many, address, float64s_at

_BITS = 7 * LANES  # so that they fit a positive word


@inline
def _swap(ids: Many[int], room: int, axis_count: int, first: int, second: int) -> None:
    ids[first], ids[second] = ids[second], ids[first]
    ids[room + first], ids[room + second] = ids[room + second], ids[room + first]
    first, second = first + 2 * room, second + 2 * room
    ids[first], ids[second] = ids[second], ids[first]
    if axis_count == 3:
        ids[room + first], ids[room + second] = ids[room + second], ids[room + first]


@inline
def _before(ids: Many[int], values: int, begin: int, end: int, pivot: int, flip: int) -> int:
    """A bit for each of up to `_BITS` entries that sorts before the pivot; if `flip` is -1, that does not."""
    bits, count, value, entity = 0, min(end - begin, _BITS), float64s_at(values)[pivot], ids[pivot]
    for first in range(0, count, LANES):
        place = 8 * (begin + first)
        bits |= lanes_before(values + place, address(ids) + place, value, entity) << first
    return (bits ^ flip) & (1 << count) - 1


@inline
def _partition(ids: Many[int], room: int, axis_count: int, values: int, low: int, pivot: int) -> int:
    """Of the entries from `low` up to the pivot, put first those that sort before it. Returns their end."""
    split = low
    for begin in range(low, pivot, _BITS):
        split += count_lanes(_before(ids, values, begin, pivot, pivot, 0))
    right, arriving = split - _BITS, 0
    for left in range(low, split, _BITS):
        leaving = _before(ids, values, left, split, pivot, -1)
        while leaving:
            while arriving == 0:
                right += _BITS
                arriving = _before(ids, values, right, pivot, pivot, 0)
            _swap(ids, room, axis_count, left + first_lane(leaving), right + first_lane(arriving))
            leaving, arriving = leaving & leaving - 1, arriving & arriving - 1
    return split


@outlined
def select(ids: Many[int], room: int, axis_count: int, axis: int, low: int, high: int, middle: int) -> None:
    """Put the entries from `low` to `high`, inclusive, on their sides of the one that belongs at `middle`."""
    values = address(ids) + 8 * room * (1 + axis)
    while low < middle <= high:
        chosen = low + ((low * 2246822519 + high * 2654435761 & 0xFFFFFFFF) * (high - low + 1) >> 32)
        _swap(ids, room, axis_count, chosen, high)
        split = _partition(ids, room, axis_count, values, low, high)
        _swap(ids, room, axis_count, split, high)
        low, high = (split + 1, high) if split < middle else (low, split - 1)
