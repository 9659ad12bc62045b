"""A line on a terminal or in a notebook, which says what is being compiled once that has taken a second.

It is erased as compiling ends, so that nothing that the program prints can run into it.
"""

from __future__ import annotations

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TextIO

QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.25
_GAP_SECONDS = 0.5  # modules that are no further apart make one wait

_wait = SimpleNamespace(began=0.0, last_end=-_GAP_SECONDS)  # the compiler's lock guards it


def _is_watched(stream: TextIO | None) -> bool:
    if type(stream).__module__.startswith("ipykernel."):
        return True
    return (
        hasattr(stream, "isatty")
        and stream is not None
        and not getattr(stream, "closed", False)
        and stream.isatty()
    )


def _draw(stream: TextIO, what: list[str], ended: threading.Event) -> None:
    width, pause = 0, _wait.began + QUIET_SECONDS - time.monotonic()
    with contextlib.suppress(OSError, ValueError):  # the terminal has gone, and compiling need not fail too
        while not ended.wait(max(pause, 0.0)):
            line = (
                f"ecsjobs: compiling {what[0]}: {time.monotonic() - _wait.began:.0f} s. Later runs reuse it."
            )
            line = ascii(line)[1:-1][: shutil.get_terminal_size().columns - 1]  # a name may hold escape codes
            width, pause = max(width, len(line)), _REDRAW_SECONDS
            print(f"\r{line:{width}}", end="", file=stream, flush=True)
        if width:
            print(f"\r{' ' * width}\r", end="", file=stream, flush=True)


@contextlib.contextmanager
def line() -> Iterator[Callable[[int, int, str], None]]:
    """Yields a function to call as each module begins, with its number, how many there are, and its name."""
    if time.monotonic() - _wait.last_end > _GAP_SECONDS:
        _wait.began = time.monotonic()
    what, ended = [""], threading.Event()
    drawer = threading.Thread(target=_draw, args=(sys.stderr, what, ended), daemon=True)

    def show(number: int, total: int, name: str) -> None:
        what[0] = f"{name}, system {number} of {total}" if total > 1 else name
        if number == 1 and _is_watched(sys.stderr):
            with contextlib.suppress(RuntimeError):  # the system refuses a thread
                drawer.start()

    try:
        yield show
    finally:
        ended.set()
        if drawer.is_alive():
            drawer.join()
        _wait.last_end = time.monotonic()
