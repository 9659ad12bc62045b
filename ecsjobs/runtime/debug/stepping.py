"""Runs frames a system at a time, for debugging.

It binds the schedule apart, so `run` pays nothing for it: the same kernels, unfused and on one worker, which
takes the jobs in listed order. An empty Python job after each system hands control back.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from ecsjobs.jobs.pool import Pool
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.driver import Driver
from ecsjobs.runtime.phases import BoundPhase
from ecsjobs.runtime.sync_points import AT_PAUSE
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.store import FRAME
from ecsjobs.storage.turns import writes
from ecsjobs.systems.system import System
from ecsjobs.world.world import World


@dataclass(frozen=True)
class Step:
    """A system has run; or, if `sync` names a sync point, its commands have been applied there."""

    frame: int
    system: str
    sync: str | None = None

    def __str__(self) -> str:
        what = f"commands of {self.system} at {self.sync}" if self.sync else self.system
        return f"frame {self.frame}, {what}"


class _PausingPhase(BoundPhase):
    def __init__(self, plan: Plan, number: int, *arguments: Any) -> None:
        self.sync_name = plan.sync_name(number)
        self.pauses: dict[int, System] = {}  # by job, the system that has just run
        super().__init__(plan, number, *arguments)
        self.sync_point.native.pause_at = 0

    def _add_run(self, run: Sequence[BoundSystem], gate: Any, merged_loops: Any) -> None:
        super()._add_run(run, gate, merged_loops)
        self.pauses[self._add("pause", run, [], run=0, gate=gate)] = run[0].system


class _Stepper(Driver):
    def __init__(self, bound: BoundSchedule) -> None:
        super().__init__(bound)
        bound.is_simple = False
        self._pool, self._frame = Pool(1), 0
        self._step: Step | None = None
        self._played: int | None = None  # the count of commands as the latest system's began to be applied

    @writes("self.store")
    def next_step(self, world: World, dt: float) -> Step | None:
        """Run to the next pause, beginning a frame if none is under way. None at the frame's end."""
        turn, begins, self._step = self.store.turn, not self.bound.is_mid_frame, None
        try:
            turn.paused = False
            with HeldInterrupt():
                if begins:
                    self.bound.dt[0], self._frame = dt, self.store.frame
                self.advance(world, self._pool, int(begins))
        finally:
            turn.paused = True
        return self._step

    def serve(self, world: World, status: int, spans: Any) -> bool:
        phase = cast(_PausingPhase, self.bound.phase)
        if status in phase.pauses:
            self._step = Step(self._frame, phase.pauses[status].name)
        elif status == frames.PLAYBACK and self.bound.program.status == AT_PAUSE:
            self._between_commands(phase)
        else:
            super().serve(world, status, spans)
        return self._step is None

    def _between_commands(self, phase: _PausingPhase) -> None:
        """Pause if the last system's commands did anything; else let playback go on to the next system's."""
        point, played = phase.sync_point.native, self.store.playback.native.played
        before, self._played = self._played, None
        if before not in (None, played):
            self._step = Step(self._frame, phase.commands[point.journal - 1].system.name, phase.sync_name)
        elif point.journal == len(phase.commands):
            point.pause_at = 0
        elif len(self.store.pins) > 1:
            raise BusyError("Commands are due, and a query is being iterated. Use `query.entities()`.")
        else:
            self._played, point.pause_at = played, point.journal + 1


def steps(
    plan: Plan, kernels: Mapping[System, Kernel], world: World, count: int, dt: float, schedule: Any
) -> Generator[Step, None, None]:
    """Each step takes a turn of its own, so any thread may use a pause, or go on from it."""
    store = world._runtime.store
    begun: list[bool] = []  # filled inside `_begin`, as Ctrl-C may come before it returns
    try:
        # Binding costs more than most frames. A stepper is kept only once it has ended its frames whole.
        kept, key = world._runtime.drivers.setdefault(schedule, {}), ("steps", bool(kernels))
        stepper = _begin(plan, kernels, world, kept.pop(key, None), begun)
        try:
            for _ in range(count):
                while step := stepper.next_step(world, dt):
                    yield step
            kept[key] = stepper
        finally:  # leaving early must not leave half a frame, unless the world's memory is going too
            while not sys.is_finalizing() and store.owner() is not None and stepper.bound.is_mid_frame:
                stepper.next_step(world, dt)
    finally:
        if begun:
            world._runtime.last_driver = None
            store.pins -= {FRAME}
            store.turn.in_frame = store.turn.paused = False


@writes("world._runtime.store")
def _begin(
    plan: Plan, kernels: Mapping[System, Kernel], world: World, stepper: _Stepper | None, begun: list[bool]
) -> _Stepper:
    store = world._runtime.store
    if store.turn.in_frame:
        raise BusyError("This world is already running a frame. Finish or close the steps begun before.")
    store.turn.close()
    begun.append(True)
    store.turn.paused = True
    store.enter_frame()
    if stepper is None:
        with HeldInterrupt():  # as in `Schedule._bind`
            stepper = _Stepper(BoundSchedule(plan, kernels, None, store, 1, world.strict, _PausingPhase))
    stepper.bound.refuse_inside_a_loop()
    # If only the generator held it, the collector could free its commands before it closed the generator.
    world._runtime.last_driver = stepper
    return stepper
