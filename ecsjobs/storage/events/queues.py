"""Event queues. A channel carries one class's events, or the ids that gained or lost one component.

Each system that reads a channel has a queue of its own, so it misses nothing however seldom it runs. The one
exception is a reader in `group(during=...)`. Its queue keeps that condition, since the frames of a world's
other schedules must honour it too.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog
from ecsjobs.native.structs import Many, Struct, address, address_of, at, pointers_to
from ecsjobs.native.system import copy_bytes
from ecsjobs.schema import limits
from ecsjobs.schema.errors import DeclarationError, LimitError, suggestion, warn
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.limits import PENDING_BYTES, PENDING_FRAMES, PENDING_WARNING_BYTES
from ecsjobs.schema.redeclaring import warn_if_mixed
from ecsjobs.storage.states import ConditionRecord, StateList, holds

FRAME_BEGINS, FRAME_ENDS, FRAME_FAILS = range(3)
PYTHON_READER = "world.receive"
ChannelKey = tuple[str, Layout]  # "Receive", "Added" or "Removed", and the class in its brackets


class QueueRecord(Struct):
    log: Log
    waited: int  # frames for which it has not been empty
    warned: int
    subscribed: int  # if 0, its reader counts as unknown
    channel: ChannelRecord
    during: ConditionRecord  # the states in which its reader runs, as the last schedule to list it said


class ChannelRecord(Struct):
    queues: Many[int]  # those that are subscribed, with room for the others
    count: int
    recent: Log  # events only: the last frame's, for a reader that is not yet known
    began: int  # where in `recent` the last frame began
    ended: int
    carries_events: int


class ChannelList(Struct):
    channels: Many[int]
    count: int
    age: int  # the address of `age_events`, once there is a channel
    states: StateList


class ReaderRecord(Struct):
    queue: QueueRecord
    during: ConditionRecord


class ReaderList(Struct):
    """Those of one schedule."""

    readers: Many[ReaderRecord]
    count: int


def event_dtype(layout: Layout) -> np.dtype:
    """An event with no fields takes a byte, so that it can be counted."""
    return layout.dtype if layout.size else np.dtype({"names": [], "formats": [], "itemsize": 1})


@inline
def subscribe(queue: QueueRecord) -> None:
    channel, queue.subscribed = queue.channel, 1
    channel.queues[channel.count] = address(queue)
    channel.count += 1


@inline
def _is_out_of_state(events: ChannelList, queue: QueueRecord) -> bool:
    return bool(queue.during) and not holds(events.states, queue.during)


@inline
def _begin_frame(events: ChannelList, listed: ReaderList) -> None:
    """The states are still the last frame's."""
    for number in range(events.count):
        channel = at(ChannelRecord, events.channels[number])
        recent = channel.recent
        recent.size -= channel.ended
        copy_bytes(recent.data, recent.data + channel.ended, recent.size)
        channel.began, channel.ended = recent.size, 0
    for number in range(listed.count):
        queue = listed.readers[number].queue
        queue.during, log, since = listed.readers[number].during, queue.log, queue.channel.began
        # A new queue starts with the last frame's events, of which this one may have only those sent since.
        if queue.channel.carries_events and log.size > since and _is_out_of_state(events, queue):
            copy_bytes(log.data, log.data + log.size - since, since)
            log.size = since


@entry
def age_events(events: ChannelList, moment: int, listed: ReaderList) -> int:
    """Forget old events as a frame begins. As one ends, returns 1 if a reader is far behind."""
    if moment == FRAME_BEGINS:
        _begin_frame(events, listed)
        return 0
    behind = 0
    for number in range(events.count):
        channel = at(ChannelRecord, events.channels[number])
        if moment == FRAME_ENDS:
            channel.ended = channel.recent.size
        for reader in range(channel.count):
            queue = at(QueueRecord, channel.queues[reader])
            size = queue.log.size
            if _is_out_of_state(events, queue):
                if channel.carries_events:
                    queue.log.size = queue.waited = queue.warned = 0
                elif size > PENDING_BYTES:
                    behind = 1
            elif moment == FRAME_ENDS:
                queue.waited = queue.waited + 1 if size else 0
                late = queue.waited > PENDING_FRAMES or size > PENDING_WARNING_BYTES
                if queue.waited > 1 and ((late and not queue.warned) or size > PENDING_BYTES):
                    behind = 1
    return behind


class EventQueue:
    def __init__(self, channel: Channel) -> None:
        self.log, self.key, self.dtype = OwnedLog(), channel.key, channel.dtype
        self.native = QueueRecord(log=self.log, channel=address_of(channel.native))

    def __len__(self) -> int:
        return self.log.size // self.dtype.itemsize

    def clear(self) -> None:
        self.log.size = self.native.waited = self.native.warned = 0

    def drop(self, size: int) -> None:
        rest = self.log.items(np.uint8)[size:]
        self.clear()
        self.log.append(rest.tobytes())


class Channel:
    """The queues that get the same events or ids, by the name of their reader."""

    def __init__(self, key: ChannelKey) -> None:
        self.dtype = event_dtype(key[1]) if key[0] == "Receive" else np.dtype(np.int64)
        self.key, self.recent = key, OwnedLog()
        self.native = ChannelRecord(recent=self.recent, carries_events=key[0] == "Receive")
        self.known: dict[str, EventQueue] = {}

    @property
    def queues(self) -> dict[str, EventQueue]:
        return {name: queue for name, queue in self.known.items() if queue.native.subscribed}

    def subscribe(self, name: str, backlog: bytes) -> EventQueue:
        queue = self.known[name] if name in self.known else EventQueue(self)
        queue.clear()
        queue.log.append(backlog)
        queue.native.link(during=0)
        self.known[name], queue.native.subscribed = queue, 1
        self.publish()
        return queue

    def publish(self) -> None:
        records = sorted((queue.native for queue in self.known.values()), key=lambda each: -each.subscribed)
        self.native.link(queues=pointers_to(records), count=len(self.queues))


class Channels:
    def __init__(self, states: StateList) -> None:
        self.native = ChannelList(states=states)
        self.channels: dict[ChannelKey, Channel] = {}

    def channel(self, key: ChannelKey) -> Channel:
        if key not in self.channels:
            if key[0] == "Receive":
                warn_if_mixed(key[1], [layout for _, layout in self.channels])
            self.native.age = age_events.address
            self.channels[key] = Channel(key)
            records = [channel.native for channel in self.channels.values()]
            self.native.link(channels=pointers_to(records), count=len(records))
        return self.channels[key]

    def forget(self, name: str) -> None:
        known = sorted({each for channel in self.channels.values() for each in channel.queues})
        if not isinstance(name, str):
            raise DeclarationError(f"`forget` takes a system's name, as in `system.name`, not {name!r:.80}.")
        if name not in known:
            raise ValueError(f"This world keeps nothing for `{name}`. {suggestion(name, known, 'receivers')}")
        for channel in self.channels.values():
            if (queue := channel.known.get(name)) is not None:
                queue.native.subscribed = 0
                channel.publish()
                queue.log.release()

    def send(self, layout: Layout, packed: bytes) -> None:
        channel, packed = self.channel(("Receive", layout)), packed or b"\0"
        logs = [channel.recent, *(queue.log for queue in channel.known.values() if queue.native.subscribed)]
        for log in logs:
            if log.size + len(packed) > limits.PENDING_BYTES:
                raise LimitError(f"Over {limits.PENDING_BYTES:,} bytes of {layout} are pending. Run a frame.")
            log.room(len(packed))
        for log in logs:
            log.append(packed)

    def receive(self, layout: Layout) -> list[Any]:
        """Empty the queue of `world.receive`, which starts with all the recent events."""
        channel = self.channel(("Receive", layout))
        if PYTHON_READER not in channel.queues:
            channel.subscribe(PYTHON_READER, channel.recent.items(np.uint8).tobytes())
        queue = channel.queues[PYTHON_READER]
        events = [layout.unpack(record) for record in queue.log.items(queue.dtype)]
        queue.clear()
        return events

    def fail_frame(self) -> None:
        if self.channels:
            age_events.call(address_of(self.native), FRAME_FAILS, 0)

    def report_backlogs(self) -> None:
        for (word, layout), channel in self.channels.items():
            for name, queue in channel.queues.items():
                record, size = queue.native, queue.log.size
                problem = (
                    f"`{name}` has not read its {word}[{layout}] for {record.waited:,} frames, and "
                    f"{len(queue):,} are waiting. Let it run, or call `world.forget({name!r})`."
                )
                if (record.waited > 1 or record.raw("during")) and size > limits.PENDING_BYTES:
                    raise LimitError(f"{problem} The limit is {limits.PENDING_BYTES:,} bytes.")
                late = record.waited > limits.PENDING_FRAMES or size > limits.PENDING_WARNING_BYTES
                if record.waited > 1 and late and not record.warned:
                    record.warned = 1
                    warn(problem)
