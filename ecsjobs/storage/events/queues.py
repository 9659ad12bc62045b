"""Events and the notices behind `Added` and `Removed`. Each receiver has its own inbox."""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.native.entry import entry
from ecsjobs.native.log import OwnedLog
from ecsjobs.native.structs import at, pointers_to
from ecsjobs.native.system import copy_bytes
from ecsjobs.schema import limits
from ecsjobs.schema.errors import DeclarationError, LimitError, suggestion, warn
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.limits import PENDING_BYTES, PENDING_FRAMES, PENDING_WARNING_BYTES
from ecsjobs.schema.redeclaring import warn_if_mixed
from ecsjobs.storage.records import Inbox, State, Topic

FRAME_BEGINS, FRAME_ENDS = 0, 1
PYTHON_RECEIVER = "world.receive"
Subject = tuple[str, Layout]  # "Receive", "Added" or "Removed", and the class in its brackets


def event_dtype(layout: Layout) -> np.dtype:
    """An event with no fields takes a byte, so that it can be counted."""
    return layout.dtype if layout.size else np.dtype({"names": [], "formats": [], "itemsize": 1})


@entry
def turn(state: State, moment: int) -> int:
    """Forget old events as a frame begins. As one ends, returns 1 if a receiver is far behind."""
    for number in range(state.topic_count):
        topic = at(Topic, state.topics[number])
        recent = topic.recent
        if moment == FRAME_BEGINS:
            recent.size -= topic.ended
            copy_bytes(recent.data, recent.data + topic.ended, recent.size)
            topic.began, topic.ended = recent.size, 0
        else:
            topic.ended = recent.size
    behind = 0
    for number in range(state.inbox_count if moment == FRAME_ENDS else 0):
        inbox = at(Inbox, state.inboxes[number])
        size = inbox.log.size
        inbox.waited = inbox.waited + 1 if size else 0
        late = inbox.waited > PENDING_FRAMES or size > PENDING_WARNING_BYTES
        if inbox.waited > 1 and ((late and not inbox.warned) or size > PENDING_BYTES):
            behind = 1
    return behind


class Receiver:
    def __init__(self, dtype: np.dtype) -> None:
        self.log, self.dtype = OwnedLog(), dtype
        self.native = Inbox(log=self.log)

    def __len__(self) -> int:
        return self.log.size // self.dtype.itemsize

    def clear(self) -> None:
        self.log.size = self.native.waited = self.native.warned = 0

    def drop(self, size: int) -> None:
        rest = self.log.items(np.uint8)[size:]
        self.clear()
        self.log.append(rest.tobytes())


class Mailing:
    """The receivers of one subject, by name."""

    def __init__(self, subject: Subject) -> None:
        self.dtype = event_dtype(subject[1]) if subject[0] == "Receive" else np.dtype(np.int64)
        self.recent = OwnedLog()
        self.native = Topic(recent=self.recent)
        self.receivers: dict[str, Receiver] = {}


class PostOffice:
    def __init__(self, state: State) -> None:
        self._state = state
        self.mailings: dict[Subject, Mailing] = {}

    def mailing(self, subject: Subject) -> Mailing:
        if subject not in self.mailings:
            if subject[0] == "Receive":
                warn_if_mixed(subject[1], [layout for _, layout in self.mailings])
            self._state.turn_mail = turn.address
            self.mailings[subject] = Mailing(subject)
            self._publish()
        return self.mailings[subject]

    def subscribe(self, subject: Subject, name: str, backlog: bytes) -> Receiver:
        mailing = self.mailing(subject)
        receiver = Receiver(mailing.dtype)
        receiver.log.append(backlog)
        mailing.receivers[name] = receiver
        self._publish()
        return receiver

    def forget(self, name: str) -> None:
        known = sorted({each for mailing in self.mailings.values() for each in mailing.receivers})
        if not isinstance(name, str):
            raise DeclarationError(f"`forget` takes a system's name, as in `system.name`, not {name!r:.80}.")
        if name not in known:
            raise ValueError(f"This world keeps nothing for `{name}`. {suggestion(name, known, 'receivers')}")
        for mailing in self.mailings.values():
            mailing.receivers.pop(name, None)
        self._publish()

    def _publish(self) -> None:
        everyone = []
        for mailing in self.mailings.values():
            inboxes = [receiver.native for receiver in mailing.receivers.values()]
            mailing.native.link(inboxes=pointers_to(inboxes), count=len(inboxes))
            everyone += inboxes
        topics = [mailing.native for mailing in self.mailings.values()]
        self._state.link(topics=pointers_to(topics), topic_count=len(topics))
        self._state.link(inboxes=pointers_to(everyone), inbox_count=len(everyone))

    def send(self, layout: Layout, packed: bytes) -> None:
        mailing, packed = self.mailing(("Receive", layout)), packed or b"\0"
        logs = [mailing.recent, *(receiver.log for receiver in mailing.receivers.values())]
        for log in logs:
            if log.size + len(packed) > limits.PENDING_BYTES:
                raise LimitError(f"Over {limits.PENDING_BYTES:,} bytes of {layout} are pending. Run a frame.")
            log.room(len(packed))
        for log in logs:
            log.append(packed)

    def receive(self, layout: Layout) -> list[Any]:
        """Empty the inbox of `world.receive`, which starts with all the recent events."""
        mailing = self.mailing(("Receive", layout))
        if PYTHON_RECEIVER not in mailing.receivers:
            self.subscribe(("Receive", layout), PYTHON_RECEIVER, mailing.recent.items(np.uint8).tobytes())
        receiver = mailing.receivers[PYTHON_RECEIVER]
        events = [layout.unpack(record) for record in receiver.log.items(receiver.dtype)]
        receiver.clear()
        return events

    def report_backlogs(self) -> None:
        for (word, layout), mailing in self.mailings.items():
            for name, receiver in mailing.receivers.items():
                inbox, size = receiver.native, receiver.log.size
                problem = (
                    f"`{name}` has not read its {word}[{layout}] for {inbox.waited:,} frames, and "
                    f"{len(receiver):,} are waiting. Let it run, or call `world.forget({name!r})`."
                )
                if inbox.waited > 1 and size > limits.PENDING_BYTES:
                    raise LimitError(f"{problem} The limit is {limits.PENDING_BYTES:,} bytes.")
                late = inbox.waited > limits.PENDING_FRAMES or size > limits.PENDING_WARNING_BYTES
                if inbox.waited > 1 and late and not inbox.warned:
                    inbox.warned = 1
                    warn(problem)
