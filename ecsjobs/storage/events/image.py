"""Event queues as plain data. They are in no digest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.storage.events.queues import ChannelKey
from ecsjobs.storage.files.archive import distinct, require, whole
from ecsjobs.storage.files.reading import Input, split
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import Holding, StorageImage
from ecsjobs.storage.store import Store


@dataclass
class QueueImage:
    pending: np.ndarray  # packed events, or ids
    waited: int
    warned: int


@dataclass
class ChannelImage:
    recent: np.ndarray
    began: int  # in events
    ended: int
    receivers: dict[str, QueueImage]


@dataclass
class EventsImage(StorageImage):
    channels: dict[ChannelKey, ChannelImage]

    @classmethod
    def capture(cls, store: Store) -> Self:
        channels = {}
        for key, live in store.events.channels.items():
            began, ended = (at // live.dtype.itemsize for at in (live.native.began, live.native.ended))
            queues = {
                name: QueueImage(queue.log.items(live.dtype), queue.native.waited, queue.native.warned)
                for name, queue in live.queues.items()
            }
            channels[key] = ChannelImage(live.recent.items(live.dtype), began, ended, queues)
        return cls(channels)

    def restore(self, store: Store) -> None:
        for key, channel in self.channels.items():
            live = store.events.channel(key)
            for name, held in channel.receivers.items():
                queue = store.event_queue(key, name)
                queue.clear()
                queue.log.append(held.pending.tobytes())
                queue.native.link(waited=held.waited, warned=held.warned)
            live.recent.append(channel.recent.tobytes())
            size = live.dtype.itemsize
            live.native.link(began=channel.began * size, ended=channel.ended * size)

    def write(self, file: Output) -> dict[str, Any]:
        listed = []
        for (word, layout), channel in self.channels.items():
            pieces = [channel.recent, *(queue.pending for queue in channel.receivers.values())]
            if word != "Receive":
                file.array(layout, f".{word.lower()}", np.int64, pieces)
            elif layout.fields:
                file.records(layout, pieces)
            else:  # a byte each, so that a file cannot claim more events than it holds
                file.array(layout, ".marks", np.uint8, [np.zeros(len(piece), np.uint8) for piece in pieces])
            queues = {name: vars(q) | {"pending": len(q.pending)} for name, q in channel.receivers.items()}
            counted = vars(channel) | {"recent": len(channel.recent), "receivers": queues}
            listed.append({"kind": word, "class": file.numbers[layout]} | counted)
        return {"mail": listed}

    @classmethod
    def read(cls, file: Input) -> Self:
        channels = {}
        distinct([(channel["kind"], channel["class"]) for channel in file.manifest["mail"]], "a channel")
        for channel in (each for each in file.manifest["mail"] if file.is_wanted(each["class"])):
            word, readers = channel["kind"], channel["receivers"]
            require(word in ("Receive", "Added", "Removed"), "it has events of an unknown kind")
            saved = file.saved(channel["class"], "event" if word == "Receive" else "component")
            counts = [whole(channel["recent"]), *(whole(queue["pending"]) for queue in readers.values())]
            total = sum(counts)
            items = (
                saved.events(total) if word == "Receive" else saved.array(f".{word.lower()}", np.int64, total)
            )
            recent, *pending = split(items, counts)
            queues = {
                name: QueueImage(own, whole(queue["waited"]), whole(queue["warned"], 0, 1))
                for (name, queue), own in zip(readers.items(), pending, strict=True)
            }
            began, ended = (whole(channel[key], 0, len(recent)) for key in ("began", "ended"))
            channels[word, saved.layout] = ChannelImage(recent, began, ended, queues)
        return cls(channels)

    def holdings(self) -> Iterator[Holding]:
        for (_, layout), channel in self.channels.items():
            pending = any(len(queue.pending) for queue in channel.receivers.values())
            yield layout, pending or len(channel.recent), channel.receivers
