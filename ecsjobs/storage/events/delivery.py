"""The job that moves sent events into every reader's queue. A unit is a copy of some of them.

The queues' sizes change only as the job ends, so a frame that fails meanwhile leaves them as they were.
"""

from __future__ import annotations

from collections.abc import Sequence

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog, reserve
from ecsjobs.native.structs import Many, Struct, at, pointers_to, size_of
from ecsjobs.native.system import copy_bytes
from ecsjobs.storage.events.queues import ChannelRecord, QueueRecord
from ecsjobs.storage.journals import JournalRecord, next_run, unread_bytes

_COPY_BYTES = 1 << 15


class EventCopy(Struct):
    channel: ChannelRecord
    source: int
    size: int
    offset: int  # from the end of each queue


class Delivery(Struct):
    journals: Many[int]  # those of one channel are side by side, in the order of their systems
    count: int
    copies: Log


def delivery_of(journals: Sequence[JournalRecord]) -> Delivery:
    return Delivery(journals=pointers_to(journals), count=len(journals), copies=OwnedLog())


@inline
def _log_of(channel: ChannelRecord, number: int) -> Log:
    """A reader's queue; or, after the last of them, the channel's own."""
    return at(QueueRecord, channel.queues[number]).log if number < channel.count else channel.recent


@inline
def _list_copies(delivery: Delivery) -> int:
    copies, last_channel, offset = delivery.copies, 0, 0
    copies.size = 0
    for number in range(delivery.count):
        entries = at(JournalRecord, delivery.journals[number])
        channel, offset = at(ChannelRecord, entries.channel), offset if entries.channel == last_channel else 0
        last_channel, entries.unit = entries.channel, 0
        while next_run(entries, entries.units):
            for source in range(entries.start, entries.end, _COPY_BYTES):
                if not reserve(copies, size_of(EventCopy)):
                    return -1
                copy, size = at(EventCopy, copies.data + copies.size), min(entries.end - source, _COPY_BYTES)
                copy.channel, copy.source, copy.size, copy.offset = channel, source, size, offset
                copies.size += size_of(EventCopy)
                offset += size
        for reader in range(channel.count + 1):
            if not reserve(_log_of(channel, reader), offset):
                return -1
    return max(copies.size // size_of(EventCopy), 1)


@entry
def deliver(delivery: Delivery, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return _list_copies(delivery)
    for number in range(delivery.count if worker == FINISH else 0):
        entries = at(JournalRecord, delivery.journals[number])
        channel, size = at(ChannelRecord, entries.channel), unread_bytes(entries)
        for reader in range(channel.count + 1):
            _log_of(channel, reader).size += size
        entries.units = 0
    for number in range(begin, end if delivery.copies.size else 0):
        copy = at(EventCopy, delivery.copies.data)[number]
        for reader in range(copy.channel.count + 1):
            log = _log_of(copy.channel, reader)
            copy_bytes(log.data + log.size + copy.offset, copy.source, copy.size)
    return 0
