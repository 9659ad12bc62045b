"""The threads behind a `PoolState`, and who may use them.

A pool serves one run at a time: `acquire` one, and give it back to `idle`. Its threads stop before its memory
goes, whether it is dropped, the process forks or the process exits.
"""

from __future__ import annotations

import functools
import os
import threading
import weakref
from contextvars import ContextVar

from ecsjobs.jobs import cpus
from ecsjobs.jobs.parallel import STOP, take_part
from ecsjobs.jobs.state import PoolState, WorkerState
from ecsjobs.native.structs import address_of, field_view, run_of
from ecsjobs.native.system import held_lock
from ecsjobs.schema.errors import LimitError

cpu_share = ContextVar("cpu_share", default=0)  # if not 0, the CPUs left to this run of a sweep


@functools.cache
def available_cpus() -> int:
    """The CPUs that this process may really use, given its affinity and its container's quota."""
    return cpus.count()


class Pool:
    def __init__(self, size: int) -> None:
        self.size = size
        worker_states = run_of(
            WorkerState, [WorkerState(lock=held_lock() if size > 1 else 0) for _ in range(size)]
        )
        self.pool_state = PoolState(
            worker_states=worker_states, size=size, eager=int(os.environ.get("ECSJOBS_EAGER") == "1")
        )
        self.address = address_of(self.pool_state)
        self.span_log = field_view(self.pool_state, "span_log")
        threads: list[threading.Thread] = []
        self.close = weakref.finalize(self, _stop, self.pool_state, threads, os.getpid())
        if size > 1:
            self.pool_state.link(take_part=take_part.address, cpus=available_cpus())
        for worker in range(1, size):
            arguments = (self.address, worker, 0)
            thread = threading.Thread(
                target=take_part.call, args=arguments, name=f"ecsjobs-{worker}", daemon=True
            )
            try:
                thread.start()
            except RuntimeError as error:
                self.close()
                raise LimitError(
                    f"The system allowed only {worker} of {size} workers ({error}). Pass a lower `workers`, "
                    "or set ECSJOBS_WORKERS."
                ) from error
            threads.append(thread)


def _stop(pool_state: PoolState, threads: list[threading.Thread], owner: int) -> None:
    if threads and owner == os.getpid():
        take_part.call(address_of(pool_state), STOP, 0)
        for thread in threads:
            thread.join()


idle: list[Pool] = []


def acquire(workers: int) -> Pool:
    try:
        pool = idle.pop()
    except IndexError:
        return Pool(workers)
    return pool if pool.size >= workers else Pool(workers)


def close_idle() -> None:
    while idle:
        acquire(1).close()


def _after_fork() -> None:
    idle.clear()
    available_cpus.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=close_idle, after_in_child=_after_fork)
