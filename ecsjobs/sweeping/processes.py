"""Runs on processes of our own, each at the end of a pipe. `serving` is the other end.

A process answers each run as it ends, so one that dies takes only that run with it, and no result waits
behind another. Local ones rest between sweeps, and serve again only where new ones would do the same.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import multiprocessing.util
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

import psutil
from joblib.externals.loky.backend import get_context

from ecsjobs.jobs import pool
from ecsjobs.runtime.workers import default_workers
from ecsjobs.schema.layout import Declaration, Layout, declared_layouts
from ecsjobs.sweeping import serialization, serving
from ecsjobs.sweeping.runs import WAIT_SECONDS, Runs

_THREAD_LIMITS = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
# After a short run, a process gets one ahead, so that it need not wait for us. That must fit in the pipe:
# the process may be blocked, sending a reply.
_AHEAD_SECONDS, _AHEAD_BYTES = 0.05, 4000
_WINDOWS_PIPES = 60  # the most that it waits on at once


class RunProcess:
    def __init__(
        self, context: Any, environment: dict[str, str] | None, initializer: Any, arguments: tuple[Any, ...]
    ) -> None:
        self.pipe, theirs = context.Pipe()
        options = {"env": environment} if environment else {}
        self._process = context.Process(
            target=serving.serve, args=(theirs, initializer, arguments), **options
        )
        self._process.start()
        theirs.close()
        self.sweep = ""  # the one whose function it has
        # At exit, all are told to stop and then waited for, before `multiprocessing` waits for its children.
        multiprocessing.util.Finalize(self, _tell_to_stop, (self.pipe,), exitpriority=1)
        self.stop = multiprocessing.util.Finalize(self, _stop, (self._process, self.pipe), exitpriority=0)

    def send(self, *message: Any) -> None:
        with contextlib.suppress(OSError):  # it has died, as `receive` will find
            self.pipe.send(message)

    def receive(self, is_ready: bool = False) -> Any:
        """Its next answer, or None if it has died."""
        with contextlib.suppress(EOFError, OSError):
            while not (is_ready or self.pipe.poll(WAIT_SECONDS)):
                if not self.is_alive():  # a child of its own may hold the pipe open
                    return None
            return self.pipe.recv()
        return None

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def kill(self) -> int | None:
        """Ends it and its descendants, and returns its status."""
        if self.is_alive():
            with contextlib.suppress(psutil.Error):
                for descendant in psutil.Process(self._process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        descendant.kill()
            with contextlib.suppress(psutil.Error):
                psutil.Process(self._process.pid).kill()
        self.stop()
        return self._process.exitcode


def _tell_to_stop(pipe: Any) -> None:
    with contextlib.suppress(OSError):
        pipe.send((serving.STOP,))


def _stop(process: Any, pipe: Any) -> None:
    _tell_to_stop(pipe)
    pipe.close()
    process.join()


@contextlib.contextmanager
def _killed_on_error(processes: list[RunProcess]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for process in processes:
            process.kill()
        raise


def _dismiss(processes: list[RunProcess]) -> None:
    for process in processes:  # all are told first, so that they end together
        process.send(serving.STOP)
    for process in processes:
        process.stop()


def _agreeing(processes: list[RunProcess], question: str) -> list[RunProcess]:
    """Those that answer yes. The others have ended."""
    for process in processes:
        process.send(question)
    agreeing = [process for process in processes if process.receive()]
    _dismiss([process for process in processes if process not in agreeing])
    return agreeing


def _ready(pipes: list[Any]) -> list[Any]:
    if os.name != "nt" or len(pipes) <= _WINDOWS_PIPES:
        return wait(pipes, WAIT_SECONDS)
    groups = (pipes[start : start + _WINDOWS_PIPES] for start in range(0, len(pipes), _WINDOWS_PIPES))
    return [pipe for group in groups for pipe in wait(group, 0.001)]


def _share_out(
    runs: Runs,
    positions: Iterable[int],
    processes: list[RunProcess],
    start: Callable[[], RunProcess],
    cpus: int,
) -> None:
    """A process that dies is replaced in `processes`, if there is a run left for it."""
    waiting = collections.deque(positions)
    given = [collections.deque[int]() for _ in processes]  # to each; the first is the one that it is running
    began = [0.0] * len(processes)

    def give_next(number: int, ahead: bool = False) -> None:
        while waiting and not (arguments := runs.packed_arguments(waiting[0])):
            waiting.popleft()
        if not waiting or not arguments or (ahead and len(arguments) > _AHEAD_BYTES):
            return
        if processes[number].pipe.closed:
            processes[number] = start()
        if (process := processes[number]).sweep != runs.name:
            process.send(serving.BEGIN, runs.packed_function, cpus)
            process.sweep = runs.name
        process.send(serving.RUN, arguments)
        given[number].append(waiting.popleft())

    def take_reply(number: int, is_ready: bool) -> None:
        reply, position = processes[number].receive(is_ready), given[number].popleft()
        if reply == serving.INTERRUPTED:
            raise KeyboardInterrupt
        was_short = reply and time.monotonic() - began[number] < _AHEAD_SECONDS
        began[number] = time.monotonic()
        if not reply:
            reply = serialization.death_reply(processes[number].kill())
            waiting.extendleft(given[number])
            given[number].clear()
        try:
            if not given[number]:
                give_next(number)
            if was_short and len(waiting) > 2 * len(processes):
                give_next(number, ahead=True)
        finally:
            runs.end_with(position, reply)

    for number in range(len(processes)):
        give_next(number)
    while busy := {processes[number].pipe: number for number, own in enumerate(given) if own}:
        ready = _ready(list(busy))
        for pipe in ready or [pipe for pipe, number in busy.items() if not processes[number].is_alive()]:
            take_reply(busy[pipe], bool(ready))


def run_on_new(runs: Runs, positions: list[int], start: Callable[[], RunProcess], count: int) -> None:
    processes: list[RunProcess] = []
    with _killed_on_error(processes):
        processes.extend(start() for _ in range(min(count, len(positions))))
        _share_out(runs, positions, processes, start, 1)
        _dismiss(processes)


@dataclass
class _Resting:
    processes: list[RunProcess]
    inherited: tuple[Any, ...]
    declarations: dict[Layout, Declaration]

    def suits(self, inherited: tuple[Any, ...]) -> bool:
        """A notebook's cell can declare a class again, which a process that has it would not follow."""
        is_current = all(layout.declaration is known for layout, known in self.declarations.items())
        return is_current and inherited == self.inherited


_resting: list[_Resting] = []  # a sweep takes its processes out, so no two threads share them

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resting.clear)


def _inherited(limits: dict[str, str]) -> tuple[Any, ...]:
    """What a process that started now would take from this one."""
    places = []
    for place in (".", 1, 2):  # the folder, and where output goes
        with contextlib.suppress(OSError):
            places.append((place, os.stat(place)[1:3]))
    return os.environ | limits, sys.path.copy(), sys.argv.copy(), places


def run_locally(runs: Runs) -> None:
    if not len(runs):
        return
    cpus = pool.cpu_share.get() or pool.available_cpus()
    chosen = default_workers() if os.environ.get("ECSJOBS_WORKERS", "").strip() else 0
    share = chosen or max(cpus // len(runs), 1)
    count = min(max(cpus // share, 1), len(runs))
    limits = {name: str(share) for name in _THREAD_LIMITS if name not in os.environ}
    # The processes ignore Ctrl-C. The caller hears it, and stops them.
    ignoring = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    start = functools.partial(RunProcess, get_context("loky"), limits, *ignoring)
    inherited, processes = _inherited(limits), list[RunProcess]()
    declarations = {layout: layout.declaration for layout in declared_layouts()}
    with _killed_on_error(processes):
        with contextlib.suppress(IndexError):
            resting = _resting.pop()
            wanted = count if resting.suits(inherited) else 0
            processes += resting.processes
            _dismiss(processes[wanted:])
            processes[:] = _agreeing(processes[:wanted], serving.WAKE)
        processes.extend(start() for _ in range(count - len(processes)))
        _share_out(runs, range(len(runs)), processes, start, share)
        _resting.append(_Resting(_agreeing(processes, serving.REST), inherited, declarations))
