"""`sweep`: one function over many sets of parameters, on processes or on a cluster."""

from __future__ import annotations

import contextlib
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.sweeping.results import Results

T = TypeVar("T")
_NAMED_FAILURES = 10


class SweepFailed(EcsError):
    """Some runs raised. `results` has None in their places, and `failures` their exceptions, by position."""

    def __init__(self, message: str, results: Results[Any], failures: dict[int, BaseException]) -> None:
        super().__init__(message)
        self.results, self.failures = results, failures

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.results, self.failures)


def sweep(
    function: Callable[..., T],
    parameters: Iterable[Mapping[str, Any]],
    executor: Any = None,
    *,
    progress: bool = True,
) -> Results[T]:
    """`function(**p)` for each dict, with the results in order, as a list that also has `to_pandas`.

    It runs on local processes, or on `executor`: a Dask client or a `concurrent.futures.Executor`. If some
    runs fail the others still finish, and the error that is then raised has them as `.results`.
    """
    from ecsjobs.sweeping.executors import prepare  # late, since these import joblib and cloudpickle
    from ecsjobs.sweeping.runs import Runs

    if not callable(function):
        raise DeclarationError(f"`sweep` takes a function first, not {function!r:.80}.")
    runs = Runs(function, _checked(parameters))
    run_all = prepare(runs, executor)
    try:
        with _bar(len(runs), progress) as runs.on_end:
            run_all()
    except KeyboardInterrupt as interrupt:
        interrupt.results = runs.results  # type: ignore[attr-defined]
        raise
    if failures := dict(sorted(runs.failures.items())):
        raise SweepFailed(_report(runs.parameters, failures), runs.results, failures) from failures[
            min(failures)
        ]
    return runs.results


def _checked(parameters: Any) -> list[dict[str, Any]]:
    fix = "Give a dict of keyword arguments for each run, as `parameter_grid(seed=range(10))` does."
    if isinstance(parameters, Mapping | str) or not isinstance(parameters, Iterable):
        raise DeclarationError(f"`parameters` cannot be {reprlib.repr(parameters)}. {fix}")
    runs = []
    for position, run in enumerate(parameters):
        if not isinstance(run, Mapping) or not all(isinstance(name, str) for name in run):
            raise DeclarationError(f"`parameters[{position}]` cannot be {reprlib.repr(run)}. {fix}")
        runs.append(dict(run))
    return runs


@contextlib.contextmanager
def _bar(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    from ecsjobs.runtime.progress import new_bar  # late, since it imports rich

    if not (shown and total):
        yield lambda failed: None
        return
    with new_bar() as bar:
        task = bar.add_task("Runs", total=total)
        yield lambda failed: bar.update(
            task, advance=1, description=f"Runs ({failed} failed)" if failed else None
        )


def _report(runs: list[dict[str, Any]], failures: dict[int, BaseException]) -> str:
    lines = [f"{len(failures):,} of {len(runs):,} runs failed:"]
    for position, failure in list(failures.items())[:_NAMED_FAILURES]:
        arguments = ", ".join(f"{name}={value!r:.80}" for name, value in runs[position].items())
        reason = str(failure).partition("\n")[0]
        lines.append(f"  run {position} ({arguments}): {type(failure).__name__}: {reason:.200}".rstrip(": "))
    if len(failures) > _NAMED_FAILURES:
        lines.append(f"  and {len(failures) - _NAMED_FAILURES:,} more")
    lines.append("This error's `.results` has the other results, and `.failures` each exception.")
    return "\n".join(lines)
