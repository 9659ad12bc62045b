"""Channels and their queues in a snapshot."""

from __future__ import annotations

from collections.abc import Iterable

from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Struct, at, size_of
from ecsjobs.storage.events.queues import ChannelKey, ChannelRecord, QueueRecord, subscribe
from ecsjobs.storage.snapshots.protocol import PartKind
from ecsjobs.storage.snapshots.sections import CAPTURE, CHECK, OK, RESTORE, Part, PartList, room_in, transfer
from ecsjobs.storage.states import ConditionRecord
from ecsjobs.storage.store import Store


class ChannelContent(Struct):
    """Its recent events follow it."""

    size: int
    began: int
    ended: int


class QueueContent(Struct):
    size: int
    waited: int
    warned: int
    during: ConditionRecord


@inline
def _transfer_log(log: Log, action: int, content: int, header: int) -> int:
    end = transfer(action, content + header, log.data, log.size)
    return OK if action == RESTORE else end - content


@entry
def _transfer_channel(parts: PartList, part: Part, action: int, content: int) -> int:
    channel, held = at(ChannelRecord, part.target), at(ChannelContent, content)
    if action == CHECK:
        return room_in(channel.recent, held.size)
    if action == CAPTURE:
        held.size, held.began, held.ended = channel.recent.size, channel.began, channel.ended
    elif action == RESTORE:
        channel.count = 0  # its queues are restored next, and subscribe again
        channel.recent.size, channel.began, channel.ended = held.size, held.began, held.ended
    return _transfer_log(channel.recent, action, content, size_of(ChannelContent))


@entry
def _transfer_queue(parts: PartList, part: Part, action: int, content: int) -> int:
    queue, held = at(QueueRecord, part.target), at(QueueContent, content)
    if action == CHECK:
        return room_in(queue.log, held.size)
    if action == RESTORE and held:
        queue.log.size, queue.waited, queue.warned = held.size, held.waited, held.warned
        queue.during = held.during
        subscribe(queue)
    elif action == RESTORE:
        parts.state.order += queue.subscribed
        queue.subscribed = 0
    if not queue.subscribed:
        return 0
    if action == CAPTURE:
        held.size, held.waited, held.warned = queue.log.size, queue.waited, queue.warned
        held.during = queue.during
    return _transfer_log(queue.log, action, content, size_of(QueueContent))


class ChannelParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[ChannelKey]:
        return store.events.channels

    @staticmethod
    def part(store: Store, name: ChannelKey) -> Part:
        channel = store.events.channels[name]
        return Part(function=_transfer_channel.address, target=channel.native, blank=ChannelContent())

    @staticmethod
    def make_room(store: Store, name: ChannelKey, content: int) -> None:
        store.events.channel(name)


class QueueParts(PartKind):
    @staticmethod
    def names(store: Store) -> Iterable[tuple[ChannelKey, str]]:
        return [(key, reader) for key, channel in store.events.channels.items() for reader in channel.known]

    @staticmethod
    def part(store: Store, name: tuple[ChannelKey, str]) -> Part:
        queue = store.events.channels[name[0]].known[name[1]]
        return Part(function=_transfer_queue.address, target=queue.native)

    @staticmethod
    def make_room(store: Store, name: tuple[ChannelKey, str], content: int) -> None:
        store.event_queue(*name)
