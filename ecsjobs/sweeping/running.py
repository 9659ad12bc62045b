"""The worker's side of a run.

Each run starts from the function as it was sent, so what it does to a global or a closure cannot reach the
next. Unpacking the function means planning its schedules and finding their kernels, which takes longer than
a short run. So a copy serves again for as long as runs leave it as they found it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ecsjobs.jobs import pool
from ecsjobs.sweeping import serialization
from ecsjobs.sweeping.fingerprints import StateReader
from ecsjobs.sweeping.schedules import ReusedSchedule

_MOST_REUSED_BYTES = 2**23  # checking a larger function costs more than it saves


class _FunctionCopy:
    def __init__(self, packed: bytes) -> None:
        self.packed, self._reader = packed, StateReader(follows_imports=False)
        with serialization.unpacking:
            self.function = serialization.unpack(packed)
            self._state = self._reader.read(self.function) if len(packed) <= _MOST_REUSED_BYTES else None
        self.schedules = [each for each in self._reader.schedules if isinstance(each, ReusedSchedule)]
        self.is_reusable = self._state is not None and self.schedules == self._reader.schedules

    def is_as_new(self) -> bool:
        with serialization.unpacking:
            return (
                self._reader.read(self.function) == self._state and self._reader.schedules == self.schedules
            )


_idle: list[_FunctionCopy] = []  # at most one for each thread, since a run takes its copy out


def call_with_cpus(function: Callable[..., Any], arguments: dict[str, Any], cpus: int) -> Any:
    token = pool.cpu_share.set(cpus)
    try:
        return function(**arguments)
    finally:
        pool.cpu_share.reset(token)


def run_packed(function: bytes, arguments: bytes, cpus: int) -> bytes:
    """Returns the reply, which holds the result or the failure."""
    try:
        last = _idle.pop()
    except IndexError:
        last = None
    try:
        copy = last if last and last.packed == function and last.is_as_new() else _FunctionCopy(function)
        for schedule in copy.schedules:
            schedule._begin_run()
        try:
            return serialization.result_reply(
                call_with_cpus(copy.function, serialization.unpack(arguments), cpus)
            )
        finally:
            if copy.is_reusable:
                _idle.append(copy)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return serialization.failure_reply(error)
