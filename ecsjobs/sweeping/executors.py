"""Hands runs to local processes or to the user's executor, and yields each outcome as it comes."""

from __future__ import annotations

import os
import queue
import signal
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any

from joblib.externals import loky

from ecsjobs.jobs import pool
from ecsjobs.runtime.workers import default_workers
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.sweeping import parcels

Runs = list[dict[str, Any]]
Outcome = tuple[int, Any, BaseException | None]  # a run's position, and its result or its failure
Outcomes = Generator[Outcome, None, None]
_THREAD_LIMITS = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]


def outcomes(function: Callable[..., Any], runs: Runs, executor: Any) -> Outcomes:
    """On the user's executor a run gets one CPU, since its owner chose how many run at once."""
    if isinstance(executor, ThreadPoolExecutor):
        return _all_at_once(
            runs, lambda run: executor.submit(parcels.run_here, function, run, 1), lambda r: r
        )
    is_dask = hasattr(executor, "get_executor")
    if not (executor is None or is_dask or isinstance(executor, Executor)):
        raise DeclarationError(
            f"`executor` is a Dask `Client` or a `concurrent.futures.Executor`, not {executor!r:.80}."
        )
    packed = parcels.pack(function, "The function, or something it uses,")
    if executor is None:
        return _locally(packed, runs)
    if is_dask:  # as a task, the function is sent once, and is not lost with a worker
        packed, executor = executor.submit(bytes, packed, pure=False), executor.get_executor(pure=False)
    return _all_at_once(runs, lambda run: _submit(executor, packed, run, 1), parcels.opened)


def _submit(executor: Executor, function: bytes, run: dict[str, Any], cpus: int) -> Future[Any]:
    try:
        return executor.submit(parcels.run_packed, function, parcels.pack(run, "A parameter"), cpus)
    except (DeclarationError, BrokenExecutor) as error:
        refused: Future[Any] = Future()
        refused.set_exception(error)
        return refused


def _outcome(position: int, future: Future[Any], opened: Callable[[Any], Any]) -> Outcome:
    try:
        return position, opened(future.result()), None
    except (Exception, SystemExit) as error:
        return position, None, error


def _all_at_once(
    runs: Runs, submit: Callable[[dict[str, Any]], Future[Any]], opened: Callable[[Any], Any]
) -> Outcomes:
    pending: dict[Future[Any], int] = {}
    done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    try:
        for position, run in enumerate(runs):
            pending[future := submit(run)] = position
            future.add_done_callback(done.put)
        while pending:
            future = done.get()
            yield _outcome(pending.pop(future), future, opened)
    finally:
        for future in pending:
            future.cancel()


def _ignore_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller hears it, and stops the processes


def _locally(function: bytes, runs: Runs) -> Outcomes:
    """Each process is an executor of its own, so that one that dies takes only its own run with it."""
    cpus = pool.cpu_share.get() or pool.available_cpus()
    chosen = default_workers() if os.environ.get("ECSJOBS_WORKERS", "").strip() else 0
    share = chosen or max(cpus // max(len(runs), 1), 1)
    limits = {name: str(share) for name in _THREAD_LIMITS if name not in os.environ}
    waiting = iter(enumerate(runs))
    processes: list[Any] = [None] * max(cpus // share, 1)
    running: dict[Future[Any], tuple[int, int]] = {}
    done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def start_next(lane: int) -> None:
        if following := next(waiting, None):
            if processes[lane] is None:
                processes[lane] = loky.ProcessPoolExecutor(1, initializer=_ignore_ctrl_c, env=limits)
            running[future := _submit(processes[lane], function, following[1], share)] = lane, following[0]
            future.add_done_callback(done.put)

    try:
        for lane in range(len(processes)):
            start_next(lane)
        while running:
            lane, position = running.pop(future := done.get())
            if isinstance(broken := future.exception(), BrokenExecutor):
                processes[lane].shutdown(kill_workers=True)
                processes[lane] = None
                died = EcsError("Its process died: it crashed, was killed, or ran out of memory.")
                died.__cause__ = broken
                outcome: Outcome = position, None, died
            else:
                outcome = _outcome(position, future, parcels.opened)
            start_next(lane)
            yield outcome
    finally:
        for process in filter(None, processes):
            process.shutdown(kill_workers=bool(running))
