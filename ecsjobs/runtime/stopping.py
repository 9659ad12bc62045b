"""`run(..., until=)`: runs one frame at a time, until a function of the world is true."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from ecsjobs.runtime.many_worlds.run import failure_of
from ecsjobs.runtime.observers import Proceed, RunRequest
from ecsjobs.schema import limits
from ecsjobs.world.many import Worlds


@contextlib.contextmanager
def _counting(request: RunRequest) -> Iterator[Callable[[], Any]]:
    if not request.progress:
        yield lambda: None
        return
    from ecsjobs.runtime.progress import new_bar  # late, since it imports rich

    with new_bar() as bar:
        task = bar.add_task("Frames", total=None if request.frames == limits.FRAMES else request.frames)
        yield lambda: bar.advance(task)


def run_until(proceed: Proceed, request: RunRequest, until: Callable[[Any], Any]) -> None:
    with _counting(request) as count_frame:
        if isinstance(request.world, Worlds):
            return _run_each_until(proceed, request, request.world, until, count_frame)
        world, options = request.world, (request.dt, request.workers, request.fuse, request.compiled)
        for _ in range(request.frames):
            request.schedule.run(world, 1, *options)
            count_frame()
            if until(world):
                return


def _run_each_until(
    proceed: Proceed,
    request: RunRequest,
    worlds: Worlds,
    until: Callable[[Any], Any],
    count_frame: Callable[[], Any],
) -> None:
    running = dict(enumerate(worlds))  # held, so that they stay live
    errors: dict[int, Exception] = {}
    for _ in range(request.frames):
        if not (indices := list(running)):
            break
        frame = dataclasses.replace(request, world=worlds[indices], frames=1, progress=False, errors={})
        proceed(frame)
        count_frame()
        errors |= {indices[place]: error for place, error in (frame.errors or {}).items()}
        for index in indices:
            try:
                if index in errors or until(running[index]):
                    del running[index]
            except Exception as error:
                errors[index] = error
                del running[index]
    if errors:
        raise failure_of(errors, len(worlds))
