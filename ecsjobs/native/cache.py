"""Machine code on disk, one file per key.

A file is written under a private name and renamed, and starts with its own checksum. So processes need no
lock: a reader sees a whole file, or treats it as missing. A file's modification time is that of its last use.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import platformdirs

SUFFIX = ".kernel"
MOST_BYTES = 256 * 10**6
MOST_FILES = 4000  # each write lists them all
_DRAFT = "kernel-draft-"
_OLD_DRAFTS = f"tmp{'?' * 8}/{'[0-9a-f]' * 40}"  # version 1.0 gave their folders no name of their own
_ABANDONED_SECONDS = 60
_CHECKSUM_BYTES = 32

statistics = SimpleNamespace(compiled=0, loaded=0)  # modules of machine code, in this process


def folder() -> Path:
    return Path(os.environ.get("ECSJOBS_CACHE") or platformdirs.user_cache_dir("ecsjobs"))


def read(key: str) -> bytes | None:
    path = folder() / (key + SUFFIX)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):  # a read-only cache still serves
        os.utime(path)
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    # A folder that cannot be written costs the next process a compile, and nothing else.
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=folder()) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(_checksum(key, payload) + payload)
            draft.replace(folder() / (key + SUFFIX))
        _evict()
        delete_drafts(_ABANDONED_SECONDS)


def files() -> list[tuple[int, int, str]]:
    """The time of last use, size and path of each file, from the most recently used."""
    found = []
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder()) as entries:
        for entry in entries:
            if entry.name.endswith(SUFFIX):
                with contextlib.suppress(FileNotFoundError):  # another process has just evicted it
                    found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    return sorted(found, reverse=True)


def _evict() -> None:
    total = 0
    for count, (_, size, path) in enumerate(files(), 1):
        total += size
        if total > MOST_BYTES or count > MOST_FILES:
            with contextlib.suppress(OSError):
                os.unlink(path)


def delete_drafts(seconds_old: float = float("-inf")) -> None:
    """Delete what writers left when they died. A live writer would lose only the file that it is writing."""
    for scratch in [*folder().glob(f"{_DRAFT}*"), *(draft.parent for draft in folder().glob(_OLD_DRAFTS))]:
        with contextlib.suppress(OSError):
            is_ours = len(os.listdir(scratch)) <= 1  # others may use the cache's folder too
            if is_ours and time.time() - scratch.stat().st_mtime > seconds_old:
                shutil.rmtree(scratch)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
