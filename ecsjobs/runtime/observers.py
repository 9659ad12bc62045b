"""The one hook for code that watches or steers calls of `Schedule.run`, such as `record` and the command."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ecsjobs.world.many import Worlds
from ecsjobs.world.runtime_access import RuntimeAccess
from ecsjobs.world.world import World


@dataclass(slots=True)
class RunRequest:
    """The arguments of one call of `run`. An observer may change them before it passes the request on."""

    schedule: Any
    world: World | Worlds
    frames: int
    dt: float
    workers: int | None
    fuse: bool
    compiled: bool
    progress: bool
    errors: dict[int, Exception] | None = None  # if given, those of a `Worlds` go here by index, unraised


Proceed = Callable[[RunRequest], None]


class Observer:
    """Is called for every thread's schedules, on that thread. It turns the fast path away."""

    steers = True  # whether `run` is called

    def schedule_made(self, schedule: Any) -> None:
        pass

    def run(self, proceed: Proceed, request: RunRequest) -> None:
        """Stands in for the run, which `proceed` makes. Before and after that, the world is free to use."""
        proceed(request)


observers: list[Observer] = []
steering: list[Observer] = []
_with_unobserved: list[RuntimeAccess] = []


def leave_unobserved(schedule: Any, world: World) -> None:
    """Let this schedule's runs of one frame go past the only steering observer, until `observe_all`.

    Standing in for a run adds 7% to a frame that leaves the caches cold, and even reading a clock adds 3%.
    """
    if len(steering) == 1 and schedule not in world._runtime.unobserved:
        world._runtime.unobserved += (schedule,)
        _with_unobserved.append(world._runtime)


def observe_all() -> None:
    """Any thread may call it."""
    with contextlib.suppress(IndexError):
        while True:
            _with_unobserved.pop().unobserved = ()


@contextlib.contextmanager
def observing(observer: Observer) -> Iterator[None]:
    lists = (observers, steering) if observer.steers else (observers,)
    for each in lists:
        each.append(observer)
    observe_all()
    try:
        yield
    finally:
        for each in lists:
            each.remove(observer)
        observe_all()


def run_observed(proceed: Proceed, request: RunRequest) -> None:
    for observer in steering.copy():  # the newest ends up outermost
        proceed = functools.partial(observer.run, proceed)
    proceed(request)
