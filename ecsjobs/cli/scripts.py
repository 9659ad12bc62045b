"""Runs a user's script as `python script.py` would, and can stop it at a frame."""

from __future__ import annotations

import runpy
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path

from ecsjobs.runtime.observers import Observer, Proceed, RunRequest
from ecsjobs.runtime.schedule import Schedule

INTERRUPTED = 130


class StopScript(BaseException):
    """Ends the script through its `finally` blocks, and past its `except Exception`."""


def run(
    script: Path, is_module: bool, arguments: Sequence[str], failed: Callable[[str], None] = lambda _: None
) -> int:
    """Returns the script's exit status. A failure is printed and given to `failed`, and not raised."""
    home = Path.cwd() if is_module else script.resolve().parent
    argv, path = sys.argv, sys.path
    sys.argv, sys.path = [str(script), *arguments], [str(home), *path]
    try:
        if is_module:
            runpy.run_module(str(script), run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(str(script), run_name="__main__")
    except StopScript:
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return leaving.code or 0
        failure = f"{leaving.code}\n"
    except Exception as error:
        own = error.__traceback__
        while own and own.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            own = own.tb_next
        failure = "".join(traceback.format_exception(type(error), error, own))
    else:
        return 0
    finally:
        sys.argv, sys.path = argv, path
    sys.stderr.write(failure)
    failed(failure)
    return 1


class ScheduleCollector(Observer):
    def __init__(self) -> None:
        self.schedules: list[Schedule] = []

    def schedule_made(self, schedule: Schedule) -> None:
        self.schedules.append(schedule)


class FrameLimit(Observer):
    """Stops the script where a schedule that has run `after` frames is asked for another.

    `last_act` is called just before that, while the script's files and windows are still open.
    """

    def __init__(self, after: int | None, last_act: Callable[[RunRequest], None] = lambda _: None) -> None:
        self.latest: RunRequest | None = None
        self._after, self._last_act, self._inside = after, last_act, False
        self._frames_run: weakref.WeakKeyDictionary[Schedule, int] = weakref.WeakKeyDictionary()

    def run(self, proceed: Proceed, request: RunRequest) -> None:
        # A run inside a run is a Python system's, or a trial of `tune`.
        if threading.current_thread() is not threading.main_thread() or self._inside:
            return proceed(request)
        try:
            self._inside = True
            asked, before = request.frames, self._frames_run.get(request.schedule, 0)
            request.frames = asked if self._after is None else min(asked, self._after - before)
            proceed(request)
            self._frames_run[request.schedule], self.latest = before + request.frames, request
            if request.frames < asked:
                self._last_act(request)
                raise StopScript
        finally:
            self._inside = False
