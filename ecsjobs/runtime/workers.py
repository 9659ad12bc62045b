"""How many workers a run may use, and the pool that it gets."""

from __future__ import annotations

import os
from typing import Any

from ecsjobs.jobs import pool
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.schema import limits
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import LimitError


def default_workers() -> int:
    if not (text := os.environ.get("ECSJOBS_WORKERS", "").strip()):
        return min(pool.cpu_share.get() or pool.available_cpus(), limits.WORKERS)
    return checked_workers(int(text) if text.isdecimal() else text, "ECSJOBS_WORKERS")


def checked_workers(workers: Any, name: str = "workers") -> int:
    if whole_number(name, workers, 1) > limits.WORKERS:
        raise LimitError(f"`{name}` is at most {limits.WORKERS}, not {workers}.")
    return int(workers)


def acquire_pool(workers: int) -> pool.Pool:
    if (last := pool.idle[-1:]) and last[0].size >= workers:
        return pool.acquire(workers)
    del last  # so that a pool too small stops its threads while Ctrl-C is held
    with HeldInterrupt():  # a thread left half started or half stopped would outlive its pool's memory
        return pool.acquire(workers)
