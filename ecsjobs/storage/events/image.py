"""Event queues as plain data. They are in no digest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.schema.states import Condition, StateLayout
from ecsjobs.storage.events.queues import ChannelKey, EventQueue
from ecsjobs.storage.files.checks import distinct, require, whole
from ecsjobs.storage.files.reading import Input, split
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import Holding, StorageImage
from ecsjobs.storage.states import condition_address, condition_at
from ecsjobs.storage.store import Store


@dataclass
class QueueImage:
    pending: np.ndarray  # packed events, or ids
    waited: int
    warned: int
    during: Condition = ()

    @classmethod
    def of(cls, queue: EventQueue) -> Self:
        held = queue.native
        return cls(queue.log.items(queue.dtype), held.waited, held.warned, condition_at(held.raw("during")))

    def described(self, file: Output) -> dict[str, Any]:
        during = [[(file.numbers[state], value) for state, value in some] for some in self.during]
        return {"pending": len(self.pending), "waited": self.waited, "warned": self.warned, "during": during}

    @classmethod
    def read(cls, file: Input, described: dict[str, Any], pending: np.ndarray) -> Self:
        def member(number: Any, value: Any) -> tuple[StateLayout, int]:
            state: Any = file.saved(number, "resource").layout
            require(isinstance(state, StateLayout), f"it uses {state} as a state")
            return state, int(state.members(value))

        during = tuple(tuple(member(*each) for each in some) for some in described.get("during", ()))
        return cls(pending, whole(described["waited"]), whole(described["warned"], 0, 1), during)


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
            queues = {name: QueueImage.of(queue) for name, queue in live.queues.items()}
            channels[key] = ChannelImage(live.recent.items(live.dtype), began, ended, queues)
        return cls(channels)

    def restore(self, store: Store) -> None:
        for key, channel in self.channels.items():
            live = store.events.channel(key)
            for name, held in channel.receivers.items():
                queue = store.event_queue(key, name)
                queue.clear()
                queue.log.append(held.pending.tobytes())
                queue.native.link(
                    waited=held.waited, warned=held.warned, during=condition_address(held.during)
                )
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
            queues = {name: queue.described(file) for name, queue in channel.receivers.items()}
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
                name: QueueImage.read(file, queue, own)
                for (name, queue), own in zip(readers.items(), pending, strict=True)
            }
            began, ended = (whole(channel[key], 0, len(recent)) for key in ("began", "ended"))
            channels[word, saved.layout] = ChannelImage(recent, began, ended, queues)
        return cls(channels)

    def holdings(self) -> Iterator[Holding]:
        for (_, layout), channel in self.channels.items():
            pending = any(len(queue.pending) for queue in channel.receivers.values())
            yield layout, pending or len(channel.recent), channel.receivers
            for some in (some for queue in channel.receivers.values() for some in queue.during):
                yield from ((state, False, True) for state, _ in some)
