"""Stands in for the program's calls of `run`: cuts them into batches, and does the explorer's work between.

Splitting a run changes no result, and nor does running a frame by `steps`. While nothing asks for every
frame, one is sampled whenever the budget allows, and the rest go by in one batch, or without the observer
until the server's thread calls `tick`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ecsjobs.explorer.reading.selection import Selected
from ecsjobs.explorer.running.budget import TimeBudget
from ecsjobs.explorer.running.controls import Controls
from ecsjobs.explorer.running.past import Past
from ecsjobs.explorer.running.sampler import FrameSampler
from ecsjobs.explorer.running.subjects import Subject, Subjects
from ecsjobs.explorer.running.watch import Watch
from ecsjobs.runtime.many_worlds.run import failure_of
from ecsjobs.runtime.observers import Observer, Proceed, RunRequest, leave_unobserved, observe_all
from ecsjobs.runtime.progress import in_batches
from ecsjobs.runtime.recording import active
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.turns import reads
from ecsjobs.world.many import Worlds
from ecsjobs.world.world import World

_SHARE, _WATCHED_FACTOR = 0.004, 3  # of the program's time for sampled frames; times this with a page open
_FREE_FRAMES = 100  # the first are all sampled, so that a short run is seen whole
# What a sampled frame costs besides its notes. A `Worlds` loses more by being stopped.
_SECONDS_FOR_ONE, _SECONDS_FOR_MANY = 0.0003, 0.0005
# Frames of these lengths are shared, yet so brief that a worker which has parked meanwhile misses many.
_EASILY_UPSET, _SECONDS_FOR_UPSET = (0.00002, 0.001), 0.004
_TICK_SECONDS, _FOLLOWED_SECONDS = 0.05, 0.001
_MOST_FRAMES = 64  # in a batch, which a pause waits for however dear its frames have become
_MOST_SECONDS = 0.002  # notes that took longer were held up by something else


@dataclasses.dataclass
class _RunCall:
    """One call of `run`, as it goes."""

    proceed: Proceed
    request: RunRequest
    subject: Subject
    errors: dict[int, Exception]  # of a `Worlds`, by index. A world that has failed sits the rest out
    frame_seconds: float = 0.0

    def run(self, frames: int, without: int | None = None) -> None:
        request = self.request
        if not isinstance(worlds := request.world, Worlds):
            is_whole = frames == request.frames and not request.progress
            return self.proceed(
                request if is_whole else dataclasses.replace(request, frames=frames, progress=False)
            )
        absent = [*self.errors, *([] if without is None else [without])]
        indices = np.delete(np.arange(len(worlds)), absent) if absent else range(len(worlds))
        errors: dict[int, Exception] = {}
        some = worlds[indices] if absent else worlds
        self.proceed(dataclasses.replace(request, world=some, frames=frames, progress=False, errors=errors))
        self.errors |= {int(indices[place]): error for place, error in errors.items()}

    def shown(self) -> tuple[World | None, int | None]:
        """The world that the page would show, if this call runs it; and its index in a `Worlds`."""
        if not isinstance(worlds := self.request.world, Worlds):
            return worlds, None
        if world := self.subject.world:
            for index in np.flatnonzero(worlds._numbers == self.subject.member).tolist():
                if index not in self.errors:
                    return world, index
        return None, None


class RunObserver(Observer):
    def __init__(self, controls: Controls, every_thread: bool) -> None:
        self.controls, self.subjects = controls, Subjects()
        self.past, self.sampler = Past(), FrameSampler()
        self.exact = self.times_worlds = False  # what the page asks for
        self.is_recorded = False  # by the program's own `record`, which a frame run by `steps` would miss
        self._budget, self._sampled = TimeBudget(_SHARE), 0
        self._watch: Watch | None = None
        self._thread, self._process = None if every_thread else threading.get_ident(), os.getpid()
        self._running: dict[None, RunRequest] = {}

    def watch_over(self, subject: Subject, selected: Selected | None) -> Watch | None:
        """In a visit: follow what the page has selected, and bring that up to date."""
        watch, world = self._watch, subject.world
        if selected is None or world is None:
            self._watch = None
            return None
        if not watch or (watch.subject, watch.member, watch.selected) != (subject, subject.member, selected):
            watch = self._watch = Watch(subject, selected)
        watch.compare(world._store, None)
        return watch

    def tick(self) -> float:
        """On the server's thread: take up observing again. Returns the seconds until the next call."""
        observe_all()
        return max(self._budget.ready_at - time.perf_counter(), _TICK_SECONDS)

    def run(self, proceed: Proceed, request: RunRequest) -> None:
        is_ours = self._thread in (None, threading.get_ident()) and self._process == os.getpid()
        if not (is_ours and request.frames):
            return proceed(request)
        try:
            # A run inside a run is a Python system's, or another thread's.
            if self._running.setdefault(None, request) is not request:
                return proceed(request)
            self._run(proceed, request)
        finally:
            if self._running.get(None) is request:
                self._running.clear()

    def _run(self, proceed: Proceed, request: RunRequest) -> None:
        with self.controls.lock:
            call = _RunCall(proceed, request, self.subjects.note_run(request.world), {})
        for frames in in_batches(request.frames) if request.progress else (request.frames,):
            while frames:
                frames -= self._advance(call, frames)
                if call.errors and len(call.errors) == len(request.world):
                    break
        if request.errors is not None:
            request.errors |= call.errors
        elif call.errors:
            raise failure_of(call.errors, len(request.world))

    def _advance(self, call: _RunCall, frames: int) -> int:
        """Run some of these frames, and say how many."""
        controls, subject = self.controls, call.subject
        try:
            with controls.lock:
                self.is_recorded = active.get() is not None
                order = self._wait(call) if controls.paused or controls.pace else ""
                if not subject.moments and (order or not subject.frame_seconds):  # how the world began
                    self._take_notes(call, bool(order))
                if self._watch and not controls.is_watched:
                    self._watch = None
                (world, index), now = call.shown(), time.perf_counter()
                watch = self._watch if self._watch and self._watch.subject is subject and world else None
                is_sampled = bool(order) or now >= self._budget.ready_at
                if (
                    is_sampled
                    or (watch and self._follows_closely(subject))
                    or controls.pace
                    or not call.frame_seconds
                ):
                    frames = 1
                else:
                    frames = min(
                        frames, _MOST_FRAMES, 1 + int((self._budget.ready_at - now) / call.frame_seconds)
                    )
                if watch and world:
                    watch.before_frame(world._store)
                controls.in_frame = True
                controls.note_frame()
            wants_steps = order == "system" or (watch and (self.exact or (order and not self.times_worlds)))
            if world and wants_steps and not self.is_recorded:
                self._run_by_steps(call, world, index, order)
            else:
                self._run_whole(call, frames, is_sampled, world)
                if watch and world:
                    watch.compare(world._store, call.request.schedule._plan)
            with controls.lock:
                controls.in_frame = False
                if is_sampled:
                    self.subjects.note_run(call.request.world)
                    self._take_notes(call, bool(order))
                controls.admit_visit()
                self._let_frames_pass(call)
            return frames
        except BaseException:
            self._watch, controls.in_frame = None, False  # it has not seen how the frame ended
            raise

    def _wait(self, call: _RunCall) -> str:
        """For the pace, or in a pause. Returns the page's order, if it has given one."""
        controls, starts, start = self.controls, call.subject.frame_starts, time.perf_counter()
        names = tuple(call.request.schedule._plan.systems)
        starts[names] = controls.keep_pace(starts.get(names, 0.0))
        first = f"`{names[0]}`" if names else "a frame"
        order = controls.hold(f"before {first}{self._in_world(call.subject)}") if controls.paused else ""
        for budget in (self._budget, self.past.budget):
            budget.note_idle(time.perf_counter() - start)
        return order

    def _in_world(self, subject: Subject) -> str:
        return f" in world {subject.number}" if self.subjects.are_several else ""

    def _run_whole(self, call: _RunCall, frames: int, is_sampled: bool, world: World | None) -> None:
        run: Callable[[], None] = functools.partial(call.run, frames)
        is_many = isinstance(call.request.world, Worlds)
        if is_sampled and (not is_many or (self.times_worlds and self.controls.is_watched)):
            run = functools.partial(self.sampler.record, run, world._store.frame if world else 0)
        start = time.perf_counter()
        run()
        call.frame_seconds = (time.perf_counter() - start) / frames
        call.subject.frame_seconds.append((tuple(call.request.schedule._plan.systems), call.frame_seconds))

    def _run_by_steps(self, call: _RunCall, world: World, index: int | None, order: str) -> None:
        request, controls = call.request, self.controls
        if index is not None:
            call.run(1, without=index)

        def note(who: Any) -> None:
            if (watch := self._watch) and watch.subject.world is world:
                watch.compare(world._store, who)

        try:
            with contextlib.closing(request.schedule.steps(world, 1, request.dt, request.compiled)) as steps:
                for step in steps:
                    who = f"the commands of `{step.system}`" if step.sync else f"`{step.system}`"
                    note(who)
                    if order == "system":
                        with controls.lock:
                            order = controls.hold(f"after {who}{self._in_world(call.subject)}")
                            if self._watch and self._watch.subject.world is world:
                                self._watch.before_frame(world._store)
        except Exception as error:
            if index is None:
                raise
            call.errors[index] = error
        note("the frame's end")

    def _take_notes(self, call: _RunCall, is_step: bool) -> None:
        """Samples for the chart, and a snapshot if one is due. The program's own `record` sees none of it."""
        start, subject, theirs = time.perf_counter(), call.subject, active.get()
        self.sampler.tidy()
        world = call.shown()[0]
        try:
            active.set(None)
            with contextlib.suppress(BusyError, MemoryError):  # another thread's frame, or no room to spare
                if world and not world._store.turn.in_frame:
                    _sample(subject, world)
                self._charge(call, time.perf_counter() - start)
                if world and not world._store.turn.in_frame and (is_step or self.past.is_due(start)):
                    self.past.keep(subject, world._store)
        finally:
            active.set(theirs)

    def _charge(self, call: _RunCall, seconds: float) -> None:
        is_many, self._sampled = isinstance(call.request.world, Worlds), self._sampled + 1
        if is_many or self._sampled > _FREE_FRAMES:
            seconds = min(seconds, _MOST_SECONDS) + (_SECONDS_FOR_MANY if is_many else _SECONDS_FOR_ONE)
            seconds /= _WATCHED_FACTOR if self.controls.is_watched else 1
            if not self.controls.pace and _EASILY_UPSET[0] < call.frame_seconds < _EASILY_UPSET[1]:
                seconds += _SECONDS_FOR_UPSET
            self._budget.spend(seconds)

    def _follows_closely(self, subject: Subject) -> bool:
        """Whether the selection is compared after every frame, which a brief one would be slowed by."""
        return (
            self.exact
            or min((seconds for _, seconds in subject.frame_seconds), default=0) > _FOLLOWED_SECONDS
        )

    def _let_frames_pass(self, call: _RunCall) -> None:
        """Not those with Python in them: a run that such a frame made would seem to be the program's own."""
        request = call.request
        watch = self._watch if self._watch and self._watch.subject is call.subject else None
        if (
            isinstance(request.world, World)
            and request.compiled
            and not (request.schedule._needs_python or self.controls.wants_every_frame)
            and not (watch and self._follows_closely(call.subject))
            and time.perf_counter() < self._budget.ready_at
        ):
            leave_unobserved(request.schedule, request.world)
            if watch:
                watch.unseen[request.schedule._plan] = None


@reads("world._store")
def _sample(subject: Subject, world: World) -> None:
    subject.samples.take(world._store)
