"""Keeps a chore within a share of the program's time."""

from __future__ import annotations

import time

_SAVED_SECONDS = 1.0  # an unused share is saved up for so long
_IDLE_SHARE = 0.5  # of the time that the program waits for its pace or a pause


class TimeBudget:
    def __init__(self, share: float) -> None:
        self._share = share
        self.ready_at = -_SAVED_SECONDS  # by `time.perf_counter`

    def spend(self, seconds: float) -> None:
        self.ready_at = max(self.ready_at, time.perf_counter() - _SAVED_SECONDS) + seconds / self._share

    def note_idle(self, seconds: float) -> None:
        self.ready_at -= seconds * _IDLE_SHARE / self._share
