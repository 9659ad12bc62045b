"""Replaces a file in one step, so that a crash leaves the old one or the new one."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ecsjobs.schema.errors import EcsError

_RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)


def _reach_the_disk(file: BinaryIO) -> None:
    os.fsync(file.fileno())
    if sys.platform == "darwin":  # where `fsync` stops at the drive's own cache
        import fcntl

        with contextlib.suppress(OSError):  # not every file system can
            fcntl.fcntl(file.fileno(), fcntl.F_FULLFSYNC)


def _replace(partial: Path, target: Path) -> None:
    """Windows refuses while the old file is open anywhere, as it briefly is when a scanner reads it."""
    for pause in _RETRY_SECONDS if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            return os.replace(partial, target)
        time.sleep(pause)
    try:
        os.replace(partial, target)
    except PermissionError as error:
        advice = "The old file is unchanged. If a program has it open, close that, or save under another name"
        raise PermissionError(error.errno, f"{error.strerror}. {advice}") from None


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` in one step, and only if it was written to the end."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise EcsError(f"Cannot save to {path}: it is a folder or a device. Give the name of a file.")
    partial = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "x+b") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            yield file
            file.flush()
            _reach_the_disk(file)
        _replace(partial, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
