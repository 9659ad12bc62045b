"""Holds Ctrl-C back until a frame or a change ends. A second one is let through, for code that is stuck.

This is Python's half. `native.ctrl_c` hears the presses that come while the main thread is in compiled code.
"""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ecsjobs.native.ctrl_c import presses, swap_action

# `signal.signal` spends microseconds converting to enums; this is the function under it.
_set_handler: Any = signal._signal.signal  # type: ignore[attr-defined]
_get_handler: Any = signal._signal.getsignal  # type: ignore[attr-defined]
_Action = ctypes.c_int64 * 32  # room for any system's `struct sigaction`
_scratch = _Action()
_SCRATCH, _IS_POSIX = ctypes.addressof(_scratch), os.name == "posix"


def despite_ctrl_c(change: Callable[..., None], *arguments: Any) -> None:
    """For a brief change that is safe to repeat. If Ctrl-C cuts it short, it is made again first."""
    try:
        change(*arguments)
    except KeyboardInterrupt:
        change(*arguments)
        raise


class HeldInterrupt:
    """Setting a Python handler also displaces one in C, such as faulthandler's, so that one is put back."""

    pending = False
    _handler: Any = None
    _displaced: Any = None
    _pythons_own = 0  # the address of the C handler behind every Python one

    def __enter__(self) -> HeldInterrupt:
        if threading.get_ident() == presses.main_thread and callable(_get_handler(signal.SIGINT)):
            if _IS_POSIX and swap_action.call(0, _SCRATCH) != self._pythons_own:
                self._displaced = _Action.from_buffer_copy(_scratch)
            self._handler = _set_handler(signal.SIGINT, self._hold)
            if self._displaced:
                HeldInterrupt._pythons_own = swap_action.call(ctypes.addressof(self._displaced), _SCRATCH)
        return self

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self.pending = not self.pending
        presses.held = 1 if self.pending else 2
        if not self.pending:
            self._handler(number, frame)
            presses.held = 0

    def stop_bodies(self) -> None:
        """Until this ends, a wait for the pool's threads stops their bodies, as a second press does."""
        if self._handler is not None:
            presses.held = 2

    def release(self) -> None:
        if self.pending:
            self.pending, presses.held = False, 0
            self._handler(signal.SIGINT, None)

    def __exit__(self, kind: Any, *error: object) -> None:
        if self._handler is None:
            return
        try:
            _set_handler(signal.SIGINT, self._handler)
        finally:  # the handler just set may raise at once
            presses.held = 0
            if self._displaced:
                swap_action.call(ctypes.addressof(self._displaced), _SCRATCH)
        if self.pending and not (kind is KeyboardInterrupt and self._handler is signal.default_int_handler):
            self.release()
