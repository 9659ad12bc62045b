"""Where the program's thread and the server's meet: pausing, stepping, pace, and visits between frames.

A world's own turn is what keeps a visit and a frame apart. `lock` guards the explorer's state, and spares a
visit from polling for that turn. The program's thread holds it at all times inside `RunObserver.run`, but for
while it runs frames or waits. A visit copies what it needs and leaves: no socket is touched under the lock.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import time
from collections.abc import Iterator

from ecsjobs.explorer.running.subjects import Subject
from ecsjobs.runtime.observers import observe_all
from ecsjobs.schema.errors import BusyError

_PAGE_SECONDS = 4.0  # a page that has not looked for so long counts as closed
_WAKE_SECONDS = 0.25  # Windows hears Ctrl-C only between waits
_RETRY_SECONDS = 0.01
_OUTLIVED_SECONDS = 2.0
_MOST_ORDERS = 8


class Controls:
    def __init__(self, paused: bool) -> None:
        self.lock = threading.Condition()
        self.paused, self.pace = paused, 0
        self.orders: collections.deque[str] = collections.deque(maxlen=_MOST_ORDERS)  # "frame" or "system"
        self.is_holding, self.place = False, ""  # whether the program waits in a pause, and where
        self.in_frame = False
        self.ending: dict[str, str] | None = None
        self._page_until = self._outlived_until = 0.0
        self._visit: list[Subject | None] | None = None  # the visit that is waiting, and what it is for
        self.busy_share = 0.0  # of recent visits, those that found a frame under way

    @property
    def is_watched(self) -> bool:
        return time.perf_counter() < self._page_until

    @property
    def wants_every_frame(self) -> bool:
        return bool(self.paused or self.pace or self._visit)

    @property
    def is_outlived(self) -> bool:
        """Whether a thread runs frames, though the program's main code has ended."""
        return self.is_holding or self.in_frame or time.perf_counter() < self._outlived_until

    # For the server's thread

    def note_page(self) -> None:
        self._page_until = time.perf_counter() + _PAGE_SECONDS

    def obey(self, action: str, pace: int) -> None:
        with self.lock:
            if action == "pace":
                self.pace = pace
            elif action in ("play", "pause"):
                self.paused = action == "pause"
                self.orders.clear()
            else:
                self.paused = True
                self.orders.append(action)
            observe_all()
            self.lock.notify_all()

    @contextlib.contextmanager
    def visit(self, subject: Subject | None, patience: float) -> Iterator[None]:
        """Holds the program between two frames or steps. Raises `BusyError` if none ends in time."""
        deadline = time.perf_counter() + patience
        with self.lock:
            try:
                self._visit = [subject]
                observe_all()
                is_busy = self.in_frame or bool(subject and subject.is_in_use)
                self.busy_share += (is_busy - self.busy_share) / 4
                while self.in_frame or (subject and subject.is_in_use):
                    if time.perf_counter() > deadline:
                        raise BusyError("The program is in the middle of a long frame. Try again.")
                    self.lock.wait(patience if self.in_frame else _RETRY_SECONDS)
                yield
            finally:
                self._visit = None
                self.lock.notify_all()

    # For the program's thread

    def end(self, sentence: str, failure: str) -> None:
        self.ending = self.ending or {"sentence": sentence, "failure": failure}

    def note_frame(self) -> None:
        if self.ending:
            self._outlived_until = time.perf_counter() + _OUTLIVED_SECONDS

    def release(self) -> None:
        """Let any thread that is still held go on, as there will be no page to do so."""
        self.obey("pace", 0)
        self.obey("play", 0)

    def admit_visit(self) -> None:
        """Let in the visit that is waiting. One that comes after it waits for another frame."""
        # A visit to a world that another thread is using could not come in now.
        if (visit := self._visit) and not (visit[0] and visit[0].is_in_use):
            self.lock.notify_all()
            self.lock.wait_for(lambda: self._visit is not visit)

    def hold(self, place: str) -> str:
        """Wait for as long as the page has paused. Returns the step that it orders, or nothing to play on."""
        in_frame = self.in_frame
        try:
            self.place, self.in_frame = place, False
            self.lock.notify_all()
            while self.paused and not self.orders:
                self.is_holding = True
                self.lock.wait(_WAKE_SECONDS)
            return self.orders.popleft() if self.paused else ""
        finally:
            self.is_holding, self.in_frame = False, in_frame

    def keep_pace(self, last_start: float) -> float:
        """Wait until a frame is due, after one that began at this time. Returns when this one begins."""
        while self.pace and not self.paused:
            due, now = last_start + 1 / self.pace, time.perf_counter()
            if now >= due:
                return max(due, now - 1 / self.pace)  # so that waking late does not slow the pace
            self.lock.wait(due - now)
        return time.perf_counter()
