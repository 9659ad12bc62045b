"""Hands a sweep's runs to local processes or to the user's executor."""

from __future__ import annotations

import functools
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from joblib.externals import loky

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.sweeping import cluster, processes, running
from ecsjobs.sweeping.pending import PendingFutures
from ecsjobs.sweeping.runs import Runs


def prepare(runs: Runs, executor: Any) -> functools.partial[None]:
    """The call that runs them. On the user's executor each gets one CPU, as the user chose how many run."""
    if isinstance(executor, ThreadPoolExecutor):
        return functools.partial(_on_threads, runs, executor)
    is_dask = hasattr(executor, "get_executor")
    if not (executor is None or is_dask or isinstance(executor, Executor)):
        raise DeclarationError(
            f"`executor` is a Dask `Client` or a `concurrent.futures.Executor`, not {executor!r:.80}."
        )
    runs.packed_function  # noqa: B018 - so that it is refused before anything starts
    if executor is None:
        return functools.partial(processes.run_locally, runs)
    return functools.partial(cluster.run_on_dask if is_dask else _on_executor, runs, executor)


def _on_threads(runs: Runs, executor: ThreadPoolExecutor) -> None:
    with PendingFutures() as pending:
        for position, arguments in enumerate(runs.parameters):
            pending.start(position, executor.submit, running.call_with_cpus, runs.function, arguments, 1)
        for position, result, failure in pending:
            runs.end(position, result, failure)


def _on_executor(runs: Runs, executor: Any) -> None:
    """One death breaks a pool of processes for good, so the runs left go to new processes like its own."""
    is_pool, lost = isinstance(executor, ProcessPoolExecutor | loky.ProcessPoolExecutor), []
    with PendingFutures() as pending:
        for position in range(len(runs)):
            if arguments := runs.packed_arguments(position):
                pending.start(
                    position, executor.submit, running.run_packed, runs.packed_function, arguments, 1
                )
        for position, reply, failure in pending:
            if failure is None:
                runs.end_with(position, reply)
            elif is_pool and isinstance(failure, BrokenExecutor):
                lost.append(position)
            else:
                runs.end(position, None, failure)
    if lost:
        own = vars(executor)
        context = own.get("_mp_context") or own["_context"]
        start = functools.partial(
            processes.RunProcess, context, own.get("_env"), own["_initializer"], own["_initargs"]
        )
        processes.run_on_new(runs, sorted(lost), start, own["_max_workers"])
