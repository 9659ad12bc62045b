"""This process's memory as the operating system sees it, whoever allocated it."""

import ctypes
import gc
import os
from pathlib import Path

from benchmarks.harness.side import Unavailable

STATM = Path("/proc/self/statm")


def require_resident_bytes() -> None:
    if not STATM.exists():
        raise Unavailable("memory figures: they are read from Linux's /proc")


def resident_bytes() -> int:
    gc.collect()
    # Pages that malloc keeps after a free would hide the next allocation, or count as the last one's.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
