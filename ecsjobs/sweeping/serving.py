"""What a process of our own does: it answers the messages of `processes`."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import random
import site
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ecsjobs.sweeping.running import run_packed

BEGIN, RUN, REST, WAKE, STOP, INTERRUPTED = "begin", "run", "rest", "wake", "stop", "interrupted"
RESTING_SECONDS = 120
_MOST_RESTING_BYTES = 2**30


def serve(pipe: Any, initializer: Callable[..., object] | None, arguments: tuple[Any, ...]) -> None:
    if initializer:
        initializer(*arguments)
    with contextlib.suppress(Exception):  # there may be no standard error
        faulthandler.enable()
    gc.freeze()  # or each full collection would walk all of numba
    function, cpus, started, settings = b"", 1, time.time(), _settings()
    with contextlib.suppress(EOFError, ConnectionError):  # the caller has gone
        while (message := pipe.recv())[0] != STOP:
            if message[0] == BEGIN:
                _, function, cpus = message
            elif message[0] == RUN:
                pipe.send(_run(function, message[1], cpus))
            elif message[0] == WAKE:
                _refresh()
                pipe.send(not _has_edits(started))
            elif message[0] == REST:
                function = b""
                is_small = psutil.Process().memory_info().rss <= _MOST_RESTING_BYTES
                pipe.send(is_small and _settings() == settings and not _has_users_modules())
                if not pipe.poll(RESTING_SECONDS):
                    return


def _run(function: bytes, arguments: bytes, cpus: int) -> bytes | str:
    try:
        return run_packed(function, arguments, cpus)
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        for stream in (sys.stdout, sys.stderr):  # the process outlives the sweep
            with contextlib.suppress(Exception):
                stream.flush()


def _settings() -> tuple[Any, ...]:
    """What a run could leave changed for the next sweep."""
    return dict(os.environ), sys.path.copy(), os.stat(".")[1:3], sys.stdout, sys.stderr


def _refresh() -> None:
    importlib.invalidate_caches()
    random.seed()
    np.random.seed()


def _module_files() -> list[str]:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


def _has_users_modules() -> bool:
    """Those that are not installed. They may keep what they read or what runs did, which no check can see."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed += [os.path.join(sys.base_exec_prefix, "DLLs"), str(Path(__file__).parents[1])]
    folders = tuple(os.path.normcase(os.path.join(folder, "")) for folder in installed)
    files = (file for file in _module_files() if os.path.basename(file) != "sitecustomize.py")
    return not all(os.path.normcase(file).startswith(folders) for file in files if os.path.exists(file))


def _has_edits(since: float) -> bool:
    """Whether a module has changed on disk, as when a package is upgraded."""
    for file in _module_files():
        with contextlib.suppress(OSError):
            status = os.stat(file)
            if max(status.st_mtime, status.st_ctime) >= since:
                return True
    return False
