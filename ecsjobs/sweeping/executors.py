"""Hands runs to local processes or to the user's executor, and yields each outcome as it comes."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import signal
from collections.abc import Callable, Generator
from concurrent import futures
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from typing import Any

from joblib.externals import loky

from ecsjobs.jobs import pool
from ecsjobs.runtime.workers import default_workers
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.sweeping import serialization
from ecsjobs.sweeping.serialization import DIED, pack

Arguments = dict[str, Any]
Submit = Callable[[Arguments], Future[Any]]
Outcome = tuple[int, Any, BaseException | None]  # a run's position, and its result or its failure
Outcomes = Generator[Outcome, None, None]
_THREAD_LIMITS = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
_CANCELLED = "Cancelled by its executor, as when that is shut down, restarted or cut off. Run it again."


def outcomes(function: Callable[..., Any], runs: list[Arguments], executor: Any) -> Outcomes:
    """Start the runs. On the user's executor each gets one CPU, since the user chose how many run at once."""
    numbered = dict(enumerate(runs))
    if isinstance(executor, futures.ThreadPoolExecutor):
        return _all_at_once(numbered, lambda run: executor.submit(serialization.run_here, function, run, 1))
    is_dask = hasattr(executor, "get_executor")
    if not (executor is None or is_dask or isinstance(executor, Executor)):
        raise DeclarationError(
            f"`executor` is a Dask `Client` or a `concurrent.futures.Executor`, not {executor!r:.80}."
        )
    packed = pack(function, "The function, or something it uses,")
    if executor is None:
        return _locally(packed, numbered)
    return (_on_dask if is_dask else _on_executor)(executor, packed, numbered)


def _submitter(executor: Executor, function: bytes, cpus: int) -> Submit:
    return lambda run: executor.submit(serialization.run_packed, function, pack(run, "A parameter"), cpus)


def _started(submit: Submit, run: Arguments) -> Future[Any]:
    try:
        return submit(run)
    except Exception as error:  # as when the executor has been shut down
        refused: Future[Any] = Future()
        refused.set_exception(error)
        return refused


def _outcome(position: int, future: Future[Any]) -> Outcome:
    try:
        return position, future.result(), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return position, None, _caused(CancelledError(_CANCELLED), error) if future.cancelled() else error


def _caused(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


def _next_done(done: queue.SimpleQueue[Future[Any]]) -> Future[Any]:
    while True:
        with contextlib.suppress(queue.Empty):
            return done.get(timeout=0.1)  # on Windows, Ctrl-C is heard only when a wait ends


def _all_at_once(runs: dict[int, Arguments], submit: Submit) -> Outcomes:
    pending: dict[Future[Any], int] = {}
    done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    try:
        for position, run in runs.items():
            pending[future := _started(submit, run)] = position
            future.add_done_callback(done.put)
        while pending:
            future = _next_done(done)
            yield _outcome(pending.pop(future), future)
    finally:
        for future in pending:
            future.cancel()


def _surviving(
    runs: dict[int, Arguments], submit: Submit, death: type[Exception]
) -> Generator[Outcome, None, dict[int, BaseException]]:
    """Yields the outcomes of the runs that ended, and returns the errors of those lost with a process."""
    lost: dict[int, BaseException] = {}
    with contextlib.closing(_all_at_once(runs, submit)) as replies:
        for position, reply, failure in replies:
            if isinstance(failure, death):
                lost[position] = failure
            elif failure is not None:
                yield position, None, failure
            else:
                yield position, *serialization.unpack_reply(reply)
    return dict(sorted(lost.items()))


def _on_dask(client: Any, function: bytes, runs: dict[int, Arguments]) -> Outcomes:
    """Dask blames every run that a worker held when it died, so each of those gets a process of its own."""
    from distributed import KilledWorker

    def attempt(some: dict[int, Arguments], task: Any) -> Generator[Outcome, None, dict[int, BaseException]]:
        # As a task, the function is sent once, and is not lost with a worker.
        sent = functools.cache(lambda: client.submit(bytes, function, pure=False))

        def submit(run: Arguments) -> Any:
            # Not by `get_executor`, whose future never ends if a result is lost and its run then fails.
            return client.submit(task, sent(), pack(run, "A parameter"), 1, pure=False)

        return _surviving(some, submit, KilledWorker)

    lost = yield from attempt(runs, serialization.run_packed)
    suspects = {position: runs[position] for position in lost}
    lost = yield from attempt(suspects, serialization.run_in_subprocess)
    yield from ((position, None, _caused(EcsError(DIED), error)) for position, error in lost.items())


def _on_executor(executor: Any, function: bytes, runs: dict[int, Arguments]) -> Outcomes:
    """One death breaks a pool of processes for good, so the runs left go to new processes like its own."""
    lost = yield from _surviving(runs, _submitter(executor, function, 1), BrokenExecutor)
    if lost and isinstance(executor, ProcessPoolExecutor | loky.ProcessPoolExecutor):
        setup = {"initializer": executor._initializer, "initargs": executor._initargs}
        if isinstance(executor, ProcessPoolExecutor):
            setup["context"] = executor._mp_context
        else:
            setup |= {"context": executor._context, "env": executor._env}
        left = {position: runs[position] for position in lost}
        yield from _on_own_processes(function, left, vars(executor)["_max_workers"], 1, **setup)
    else:
        yield from ((position, None, error) for position, error in lost.items())


def _locally(function: bytes, runs: dict[int, Arguments]) -> Outcomes:
    cpus = pool.cpu_share.get() or pool.available_cpus()
    chosen = default_workers() if os.environ.get("ECSJOBS_WORKERS", "").strip() else 0
    share = chosen or max(cpus // max(len(runs), 1), 1)
    limits = {name: str(share) for name in _THREAD_LIMITS if name not in os.environ}
    # The processes ignore Ctrl-C. The caller hears it, and stops them.
    setup = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN), "env": limits}
    return _on_own_processes(function, runs, max(cpus // share, 1), share, **setup)


def _on_own_processes(
    function: bytes, runs: dict[int, Arguments], count: int, cpus: int, **setup: Any
) -> Outcomes:
    """Each process is an executor of its own, so that one that dies takes only its own run with it."""
    waiting = iter(runs.items())
    processes: list[Any] = [None] * count
    running: dict[Future[Any], tuple[int, int]] = {}
    done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def start_next(number: int) -> None:
        if following := next(waiting, None):
            if processes[number] is None:
                processes[number] = loky.ProcessPoolExecutor(1, **setup)
            future = _started(_submitter(processes[number], function, cpus), following[1])
            running[future] = number, following[0]
            future.add_done_callback(done.put)

    try:
        for number in range(count):
            start_next(number)
        while running:
            number, position = running.pop(future := _next_done(done))
            outcome = _, reply, failure = _outcome(position, future)
            if isinstance(failure, BrokenExecutor):
                processes[number].shutdown(kill_workers=True)
                processes[number] = None
                outcome = position, None, _caused(EcsError(DIED), failure)
            elif failure is None:
                outcome = position, *serialization.unpack_reply(reply)
            start_next(number)
            yield outcome
    finally:
        for process in filter(None, processes):
            process.shutdown(kill_workers=bool(running))
