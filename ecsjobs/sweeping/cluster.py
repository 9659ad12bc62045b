"""Runs on a Dask cluster, in batches. `batches` is the workers' side."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ecsjobs.schema.errors import EcsError
from ecsjobs.sweeping import batches
from ecsjobs.sweeping.batches import Batch
from ecsjobs.sweeping.pending import PendingFutures, caused
from ecsjobs.sweeping.runs import Runs
from ecsjobs.sweeping.serialization import DIED

_MOST_RUNS, _MOST_BYTES = 200, 2**20  # in one batch
_ABANDON_SECONDS = 2


def run_on_dask(runs: Runs, client: Any) -> None:
    """Dask blames every run that a worker held when it died, so those go again, in child processes."""
    waiting = {
        position: packed for position in range(len(runs)) if (packed := runs.packed_arguments(position))
    }
    suspects, _ = _attempt(runs, client, batches.run_batch, waiting)
    lost, death = _attempt(runs, client, batches.run_batch_in_child, suspects)
    for position in lost:
        runs.end(position, None, caused(EcsError(DIED), death))


def _split(waiting: Batch, threads: int) -> Iterator[Batch]:
    """Batches shrink from half a thread's share to a fiftieth, so that all threads end together."""
    batch, size, left = {}, 0, len(waiting)
    for position, arguments in waiting.items():
        batch[position], size, left = arguments, size + len(arguments), left - 1
        wanted = min(max(left // 2, len(waiting) // 50) // threads, _MOST_RUNS)
        if len(batch) >= wanted or size >= _MOST_BYTES or not left:
            yield batch
            batch, size = {}, 0


def _threads(client: Any) -> int:
    with contextlib.suppress(Exception):  # submitting will say what is wrong
        return max(sum(client.nthreads().values()), 1)
    return 1


def _attempt(runs: Runs, client: Any, task: Callable[..., Batch], waiting: Batch) -> tuple[Batch, Any]:
    """Ends what runs it can. Returns those that Dask gave up on after deaths, and one of its errors."""
    from distributed import KilledWorker

    # As a task, the function is sent once, and is not lost with a worker.
    sent = functools.cache(lambda: client.submit(bytes, runs.packed_function, pure=False))

    def submit(batch: Batch) -> Any:
        # Not by `get_executor`, whose future never ends if a result is lost and its run then fails.
        return client.submit(functools.partial(task, runs.name, batch=batch), sent(), pure=False)

    lost: Batch = {}
    death = None
    with PendingFutures() as pending:
        try:
            for batch in _split(waiting, _threads(client)) if waiting else ():
                pending.start(batch, submit, batch)
            for batch, replies, failure in pending:
                if isinstance(failure, KilledWorker):
                    lost, death = lost | batch, failure
                elif failure is not None:
                    for position in batch:
                        runs.end(position, None, failure)
                else:
                    for position, reply in replies.items():
                        runs.end_with(position, reply)
                    for part in _parts(batch, replies):
                        pending.start(part, submit, part)
        except KeyboardInterrupt:
            _salvage(runs, client, pending)
            raise
    return dict(sorted(lost.items())), death


def _parts(batch: Batch, replies: Batch) -> Iterator[Batch]:
    """What a task had no time for, in at most four parts: one slow run says little of the next."""
    left = [item for item in batch.items() if item[0] not in replies]
    size = max(-(-len(left) // 4), len(replies) // 4, 1)
    return (dict(left[start : start + size]) for start in range(0, len(left), size))


def _salvage(runs: Runs, client: Any, pending: PendingFutures) -> None:
    """After Ctrl-C, fetch the runs that have ended inside tasks that have not been taken."""
    with contextlib.suppress(Exception):
        ask = functools.partial(client.run, batches.abandon, runs.name, on_error="ignore")
        found = list(client.sync(ask, callback_timeout=_ABANDON_SECONDS).values())
        for replies in (*found, *pending.results_so_far()):
            for position, reply in replies.items():
                runs.end_with(position, reply)
