"""Runs a user's script as `python script.py` would, and can stop it at a frame."""

from __future__ import annotations

import contextlib
import runpy
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from ecsjobs.runtime.schedule import Schedule
from ecsjobs.schema.arguments import whole_number
from ecsjobs.world.world import World

INTERRUPTED = 130


class Stop(BaseException):
    """Ends the script through its `finally` blocks, and past its `except Exception`."""


@dataclass(frozen=True)
class Call:
    schedule: Schedule
    world: World
    dt: float
    fuse: bool


def run(script: Path, is_module: bool, arguments: Sequence[str]) -> int:
    """Returns the script's exit status. A failure is printed, and not raised."""
    home = Path.cwd() if is_module else script.resolve().parent
    with mock.patch.multiple(sys, argv=[str(script), *arguments], path=[str(home), *sys.path]):
        try:
            if is_module:
                runpy.run_module(str(script), run_name="__main__", alter_sys=True)
            else:
                runpy.run_path(str(script), run_name="__main__")
        except Stop:
            pass
        except KeyboardInterrupt:
            return INTERRUPTED
        except SystemExit as leaving:
            if leaving.code is None or isinstance(leaving.code, int):
                return leaving.code or 0
            print(leaving.code, file=sys.stderr)
            return 1
        except Exception as error:
            own = error.__traceback__
            while own and own.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
                own = own.tb_next
            traceback.print_exception(type(error), error, own)
            return 1
    return 0


@contextlib.contextmanager
def collecting_schedules() -> Iterator[list[Schedule]]:
    made, original = [], Schedule.__init__

    def collect(schedule: Schedule, *items: Any) -> None:
        original(schedule, *items)
        made.append(schedule)

    with mock.patch.object(Schedule, "__init__", collect):
        yield made


@contextlib.contextmanager
def stopping(after: int | None, last_act: Callable[[Call], None] = lambda call: None) -> Iterator[list[Call]]:
    """Stop the script where a schedule that has run `after` frames is asked for another.

    The list holds the latest call of `run`. `last_act` runs while the script's files and windows are open.
    """
    latest: list[Call] = []
    done: weakref.WeakKeyDictionary[Schedule, int] = weakref.WeakKeyDictionary()
    original, inside = Schedule.run, threading.Lock()

    def counted_run(
        schedule: Schedule,
        world: World,
        frames: int = 1,
        dt: float = 1 / 60,
        workers: int | None = None,
        fuse: bool = True,
        *more: Any,
        **named: Any,
    ) -> None:
        # A run inside a run is a Python system's, a progress bar's or a trial's.
        if threading.current_thread() is not threading.main_thread() or not inside.acquire(False):
            return original(schedule, world, frames, dt, workers, fuse, *more, **named)
        try:
            frames, before = whole_number("frames", frames, 0), done.get(schedule, 0)
            allowed = frames if after is None else min(frames, after - before)
            original(schedule, world, allowed, dt, workers, fuse, *more, **named)
            done[schedule], latest[:] = before + allowed, [Call(schedule, world, dt, fuse)]
            if allowed < frames:
                last_act(latest[0])
                raise Stop
        finally:
            inside.release()

    with mock.patch.object(Schedule, "run", counted_run):
        yield latest
