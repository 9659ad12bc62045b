"""The state that a pool's threads share, and how they wait for each other.

Guarantee: no wake-up is lost. A waiter reads `epoch`, looks for work, raises its `parked` flag, and reads
`epoch` again; a signaller advances `epoch` and then reads the flags. One of the two sees the other. Whoever
lowers a raised flag, other than its owner, owes exactly one `unpark`.
"""

from __future__ import annotations

from ecsjobs.jobs.spans import SpanLog
from ecsjobs.native import ctrl_c
from ecsjobs.native.compiler import outlined
from ecsjobs.native.structs import Atomic, Many, Padding, Struct, address
from ecsjobs.native.system import now, park, park_for, pause, unpark

SPIN_NS = 50_000
CALLER = 0


class WorkerState(Struct):
    parked: Atomic
    lock: int
    _apart: Padding


class PoolState(Struct):
    worker_states: Many[WorkerState]
    size: int
    cpus: int
    take_part: int  # the address of `parallel.take_part`, if the pool has threads
    eager: int  # use every worker however small the work, to test the pool itself
    _apart: Padding
    limit: int  # the most workers that this run may use
    last_end: int
    _caller_only: Padding
    span_log: SpanLog  # set and cleared by each recorded run, so apart from what threads spin on
    _unless_recording: Padding
    epoch: Atomic
    graph: Atomic  # the open graph's address, or 0
    width: Atomic  # workers with a lower number take part
    stop: Atomic
    _read_mostly: Padding
    inside: Atomic  # threads that may be reading the graph
    _end: Padding


@outlined
def signal(pool_state: PoolState, first: int, last: int, wanted: int) -> None:
    """Tell spinning workers that something changed, and wake `wanted` of those from `first` to `last`."""
    pool_state.epoch.add(1)
    while first < last and wanted > 0:
        worker_state = pool_state.worker_states[first]
        if worker_state.parked.load() and worker_state.parked.exchange(0):
            unpark(worker_state.lock)
            wanted -= 1
        first += 1


@outlined
def wait(pool_state: PoolState, worker: int, seen: int) -> None:
    """Return once `epoch` may have passed `seen`."""
    width = pool_state.width.load()
    if worker < width <= pool_state.cpus:  # with more workers than CPUs, spinning would starve the busy ones
        deadline, spins = now() + SPIN_NS, 0
        while spins & 31 or now() < deadline:
            if pool_state.epoch.load() != seen:
                return
            pause()
            spins += 1
    worker_state = pool_state.worker_states[worker]
    worker_state.parked.store(1)
    if pool_state.epoch.load() == seen or worker_state.parked.exchange(0) == 0:
        if worker != CALLER:
            park(worker_state.lock)
        else:
            while not park_for(worker_state.lock, ctrl_c.LISTEN_NS // 4000):
                ctrl_c.listen_for(address(pool_state))
