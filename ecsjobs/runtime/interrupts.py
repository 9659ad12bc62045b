"""Holds Ctrl-C back until the frame ends. A second one is let through, for a Python system that is stuck."""

from __future__ import annotations

import signal
import threading
from types import FrameType
from typing import Any

# `signal.signal` spends microseconds converting to enums; this is the function under it.
_set_handler: Any = signal._signal.signal  # type: ignore[attr-defined]
_get_handler: Any = signal._signal.getsignal  # type: ignore[attr-defined]


class HeldInterrupt:
    def __init__(self) -> None:
        self.pending = False
        self._handler: Any = None

    def __enter__(self) -> HeldInterrupt:
        if threading.current_thread() is threading.main_thread() and callable(_get_handler(signal.SIGINT)):
            self._handler = _set_handler(signal.SIGINT, self._hold)
        return self

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self.pending = not self.pending
        if not self.pending:
            self._handler(number, frame)

    def release(self) -> None:
        if self.pending:
            self.pending = False
            self._handler(signal.SIGINT, None)

    def __exit__(self, *error: object) -> None:
        if self._handler is not None:
            _set_handler(signal.SIGINT, self._handler)
            self.release()
