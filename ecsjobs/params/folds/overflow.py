"""The partials of one call of a body that has touched more than one target: a hash table by key.

A body keeps pointers to its partials, so entries lie in blocks that never move. A slot of the table counts
only if the entry that it names points back to it, so emptying the table takes no time.
"""

from __future__ import annotations

import numpy as np

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, Logs, push, reserve
from ecsjobs.native.structs import Padding, Struct, address, at, run_of, size_of, words_at
from ecsjobs.native.system import copy_bytes, raw_free, reallocate

_BLOCK_BYTES = 1 << 14
_FIRST_BITS = 6


class Partial(Struct):
    """Its record follows it in memory."""

    key: int
    slot: int


class Overflow(Struct):
    """One worker's."""

    count: int  # of entries; the kernel sets it to 0 when it has taken them
    bits: int  # the table has 2**bits slots
    slots: Log
    blocks: Log  # their addresses
    block_shift: int  # a block has 2**block_shift entries
    stride: int
    size: int  # of a record
    start: int  # the address of the record that a partial begins as
    _apart: Padding


@inline
def partial_at(overflow: Overflow, number: int) -> Partial:
    block = words_at(overflow.blocks.data)[number >> overflow.block_shift]
    return at(Partial, block + (number & (1 << overflow.block_shift) - 1) * overflow.stride)


@inline
def _slot(overflow: Overflow, key: int, count: int) -> int:
    """The slot that names the key's entry, among the first `count`; or if none does, -1 - a free slot."""
    slot, last = key * 0x2545F4914F6CDD1D >> 64 - overflow.bits, (1 << overflow.bits) - 1
    while True:
        slot &= last
        number = words_at(overflow.slots.data)[slot]
        if not 0 <= number < count or partial_at(overflow, number).slot != slot:
            return -1 - slot
        if partial_at(overflow, number).key == key:
            return slot
        slot += 1


@native
def _make_room(overflow: Overflow) -> bool:
    """For one more entry."""
    count = overflow.count
    if count >> overflow.block_shift == overflow.blocks.size >> 3:
        block = reallocate(0, overflow.stride << overflow.block_shift) if reserve(overflow.blocks, 8) else 0
        if block == 0:
            return False
        push(overflow.blocks, block)
    if count and 2 * count < 1 << overflow.bits:
        return True
    bits = overflow.bits + 1 if count else _FIRST_BITS
    if not reserve(overflow.slots, 8 << bits):
        return False
    overflow.bits = bits
    for number in range(count):
        partial = partial_at(overflow, number)
        partial.slot = -1 - _slot(overflow, partial.key, number)
        words_at(overflow.slots.data)[partial.slot] = number
    return True


@entry
def record_for(overflow: Overflow, key: int) -> int:
    """The address of the key's partial, which is new if it had none; or 0 if memory ran out."""
    if not _make_room(overflow):
        return 0
    slot, slots = _slot(overflow, key, overflow.count), words_at(overflow.slots.data)
    if slot < 0:
        slot, partial = -1 - slot, partial_at(overflow, overflow.count)
        partial.key, partial.slot, slots[slot] = key, slot, overflow.count
        copy_bytes(address(partial) + size_of(Partial), overflow.start, overflow.size)
        overflow.count += 1
    return address(partial_at(overflow, slots[slot])) + size_of(Partial)


class Overflows:
    """An `Overflow` for each worker."""

    _blocks = Logs(0)

    def __init__(self, workers: int, start: np.ndarray) -> None:
        self._slots, self._blocks = Logs(workers), Logs(workers)
        stride = 8 * len(Partial.__annotations__) + -(-start.nbytes // 8) * 8
        alike = {"stride": stride, "size": start.nbytes, "start": start}
        alike["block_shift"] = max(_BLOCK_BYTES // stride, 1).bit_length() - 1
        pairs = zip(self._slots.run, self._blocks.run, strict=True)
        self.run = run_of(
            Overflow, [Overflow(slots=slots, blocks=blocks, **alike) for slots, blocks in pairs]
        )

    def __del__(self) -> None:
        for log in self._blocks.run:
            for block in log.items(np.int64).tolist():
                raw_free(block)
