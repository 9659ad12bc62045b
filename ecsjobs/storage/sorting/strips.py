"""Sorts a run of keys with their ids, in time that follows their number however they are spread.

A counting sort deals them into about as many buckets as there are keys, between the least and the greatest.
A bucket that gets many is dealt again over its own range, by id if its keys are equal. One pass of insertion
then finishes the small ones.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, outlined
from ecsjobs.native.structs import Int32, Many, address, words_at
from ecsjobs.native.system import copy_bytes, zero_bytes
from ecsjobs.storage.sorting.keys import GREATEST, Keyed

_FEW = 12
_NONE = -1


@inline
def precedes(key: int, entity: int, other: Keyed) -> bool:
    return (key < other.key) | ((key == other.key) & (entity < other.entity))


@inline
def _range_of(values: Many[int], count: int) -> tuple[int, int]:
    least, greatest = GREATEST, -GREATEST - 1
    for number in range(count):
        least, greatest = min(least, values[2 * number]), max(greatest, values[2 * number])
    return least, greatest


@inline
def _deal(items: Many[Keyed], spare: Many[Keyed], ends: Many[Int32], count: int) -> int:
    """Leaves in `ends` where each bucket ends. Returns how many there are, or 0 if none has many."""
    values, shift = words_at(address(items)), 0
    least, greatest = _range_of(values, count)
    if least == greatest:
        values = words_at(address(items) + 8)
        least, greatest = _range_of(values, count)
    while not 0 <= (greatest >> shift) - (least >> shift) < count:  # it is negative where it overflows
        shift += 1
    least, buckets, total, most = least >> shift, (greatest >> shift) - (least >> shift) + 1, 0, 0
    zero_bytes(address(ends), 4 * buckets)
    for number in range(count):
        ends[(values[2 * number] >> shift) - least] += 1
    for bucket in range(buckets):
        ends[bucket], total, most = total, total + ends[bucket], max(most, ends[bucket])
    for number in range(count):
        bucket = (values[2 * number] >> shift) - least
        copy_bytes(address(spare[ends[bucket]]), address(items[number]), 16)
        ends[bucket] += 1
    copy_bytes(address(items), address(spare), 16 * count)
    return buckets if most > _FEW and buckets > 1 else 0


@outlined
def sort_keyed(items: Many[Keyed], spare: Many[Keyed], counts: Many[Int32], count: int) -> None:
    """A range that waits to be dealt has its end, and the next such range, in `spare` at its beginning."""
    waiting = _NONE
    if count > _FEW:
        waiting, spare[0].key, spare[0].entity = 0, count, _NONE
    while waiting != _NONE:
        begin, end, waiting = waiting, spare[waiting].key, spare[waiting].entity
        first = begin
        for bucket in range(_deal(items[begin], spare[begin], counts, end - begin)):  # type: ignore[arg-type]
            if begin + counts[bucket] - first > _FEW:
                spare[first].key, spare[first].entity, waiting = begin + counts[bucket], waiting, first
            first = begin + counts[bucket]
    for number in range(1, count):
        key, entity, place = items[number].key, items[number].entity, number
        while place and precedes(key, entity, items[place - 1]):
            items[place].key, items[place].entity = items[place - 1].key, items[place - 1].entity
            place -= 1
        items[place].key, items[place].entity = key, entity
