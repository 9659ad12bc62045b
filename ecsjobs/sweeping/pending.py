"""Futures under way, Dask's or the standard library's, taken as they end."""

from __future__ import annotations

import contextlib
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from typing import Any, Self

from ecsjobs.sweeping.runs import WAIT_SECONDS

_CANCELLED = "Cancelled by its executor, as when that is shut down, restarted or cut off. Run it again."


def caused(error: BaseException, cause: BaseException | None) -> BaseException:
    error.__cause__ = cause
    return error


class PendingFutures:
    """Each future has a label of the caller's. Leaving the `with` cancels those that have not been taken."""

    def __init__(self) -> None:
        self._labels: dict[Future[Any], Any] = {}
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for future in self._labels:
            future.cancel()

    def start(self, label: Any, submit: Callable[..., Future[Any]], *arguments: Any) -> None:
        try:
            future = submit(*arguments)
        except Exception as error:  # as when the executor has been shut down
            future = Future()
            future.set_exception(error)
        self._labels[future] = label
        future.add_done_callback(self._done.put)

    def __iter__(self) -> Iterator[tuple[Any, Any, BaseException | None]]:
        """Each one's label, and its result or its failure. More may be started meanwhile."""
        while self._labels:
            future = None
            with contextlib.suppress(queue.Empty):
                future = self._done.get(timeout=WAIT_SECONDS)
            if future is not None:
                yield self._labels.pop(future), *_outcome(future)

    def results_so_far(self) -> list[Any]:
        """Those of the futures that have succeeded, but have not been taken."""
        outcomes = [_outcome(future) for future in self._labels if future.done()]
        return [result for result, failure in outcomes if failure is None]


def _outcome(future: Future[Any]) -> tuple[Any, BaseException | None]:
    try:
        return future.result(), None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return None, caused(CancelledError(_CANCELLED), error) if future.cancelled() else error
