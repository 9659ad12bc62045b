"""Machine code on disk, one file per key.

A file is written under a private name and renamed, and starts with its own checksum. So processes need no
lock: a reader sees a whole file, or treats it as missing.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs

SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32
_COMPILED_LAYERS = ("schema", "native", "jobs", "storage", "systems", "kernels", "params", "runtime")


@dataclass
class Statistics:
    """What this process has done, in modules of machine code."""

    compiled: int = 0
    loaded: int = 0


statistics = Statistics()


def folder() -> Path:
    return Path(os.environ.get("ECSJOBS_CACHE") or platformdirs.user_cache_dir("ecsjobs"))


@functools.cache
def toolchain() -> str:
    """A hash of what turns a body into machine code: our own source, and the versions under it."""
    digest = hashlib.sha256(
        f"{sys.version} {numba.__version__} {llvmlite.__version__} {np.__version__}".encode()
    )
    digest.update(
        repr(sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_BOUNDS"))).encode()
    )
    for layer in _COMPILED_LAYERS:
        for path in sorted((Path(__file__).parent.parent / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def read(key: str) -> bytes | None:
    try:
        content = (folder() / (key + SUFFIX)).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(key, payload) else None


def write(key: str, payload: bytes) -> None:
    # A folder that cannot be written costs the next process a compile, and nothing else.
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            draft = Path(scratch, key)
            draft.write_bytes(_checksum(key, payload) + payload)
            draft.replace(folder() / (key + SUFFIX))


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
