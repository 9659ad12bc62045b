"""Runs frames a system at a time, for debugging.

It has a binding of its own, so `run` pays nothing: the same kernels, unfused and on one worker, which takes
the jobs in listed order. A Python job after each system hands control back.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ecsjobs.jobs import pool
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.phases import BoundPhase
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.commands import changes, statuses
from ecsjobs.storage.store import FRAME, Store
from ecsjobs.storage.turns import writes
from ecsjobs.systems.system import System
from ecsjobs.world.world import World

_PLAYED = (statuses.OK, statuses.DEFERRED)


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
        self.pauses: dict[int, System | None] = {}  # by job: the system just run, or None at the sync point
        super().__init__(plan, number, *arguments)

    def _add_run(self, run: Sequence[BoundSystem], gate: Any, mergers: Any) -> None:
        super()._add_run(run, gate, mergers)
        system = run[0].system
        self.pauses[self._add("pause", run, [], run=0, gate=gate)] = system
        if system is self._plan.phases[self._number].systems[-1]:
            self.pauses[self._add("pause", run, [], run=0)] = None


class _PausingBinding(BoundSchedule):
    phase_type: type[BoundPhase] = _PausingPhase
    phases: dict[int, Any]

    def frame(self, world: World, borrowed: pool.Pool, dt: float) -> Iterator[Step]:
        store = self.store
        dt_cell, _, frame_cell = store.resource(TIME).columns
        dt_cell[0], number = dt, frame_cell.item(0)
        if self.group_scheduler.groups:
            self._follow(self.group_scheduler.instructions(world, self._addresses))
        store.borrows.stamp(store.state.version)
        dropped = store.playback.native.dropped
        try:
            status = self._go_on(borrowed, 1)
            while status >= 0 or status == frames.PLAYBACK:
                phase = self.phases[self.program.raw("phase")]
                if status == frames.PLAYBACK:
                    self._help_playback()
                elif status not in phase.pauses:
                    self._run_in_python(world, borrowed, 1, status, None)
                elif system := phase.pauses[status]:
                    yield Step(number, system.name)
                else:
                    yield from (Step(number, name, phase.sync_name) for name in self._play(phase))
                status = self._go_on(borrowed, 0)
            self.conclude(status)
        except BaseException:
            self.abandon()
            raise
        if store.playback.native.dropped != dropped:
            store.drop_unclaimed_objects()

    def _go_on(self, borrowed: pool.Pool, count: int) -> int:
        if self.tables_epoch != self.store.tables_epoch:
            self.refresh()
        status = self.advance(self.address, borrowed.address, 1, count)
        self.store.epoch += 1
        return status

    def _play(self, phase: _PausingPhase) -> Iterator[str]:
        """Apply commands a system at a time, naming each system that gave any.

        Chores are left to the sync point proper, as in `run`: retiring a table early would reorder tables.
        """
        store, program = self.store, self.program
        program.link(journal=0, unit=0)
        for count, journal in enumerate(phase.commands, 1):
            if len(store.pins) > 1:
                raise BusyError("Commands are due, and a query is being iterated. Use `query.entities()`.")
            phase.native.journal_count, played, structure = (
                count,
                store.playback.native.played,
                store.state.epoch,
            )
            try:
                while (status := frames.synchronize.call(self.address, phase.address)) not in _PLAYED:
                    program.status = status
                    self._help_playback()
            finally:
                if store.state.epoch != structure:
                    changes.begin_change(store)
            if store.playback.native.played != played:
                yield journal.system.name


def steps(
    plan: Plan, kernels: Mapping[System, Kernel], world: World, count: int, dt: float
) -> Generator[Step, None, None]:
    """Each step takes a turn of its own, so any thread may use a pause, or go on from it."""
    store, borrowed = world._store, None
    begun: list[bool] = []  # filled inside `_begin`, as Ctrl-C may come before it returns
    try:
        binding = _begin(plan, kernels, world, begun)
        borrowed = pool.borrow(1)
        for _ in range(count):
            frame = binding.frame(world, borrowed, dt)
            try:
                while step := _next_step(store, frame):
                    yield step
            finally:  # leaving early must not leave half a frame
                while not sys.is_finalizing() and _next_step(store, frame):
                    pass
    finally:
        if begun:
            store.pins -= {FRAME}
            store.turn.in_frame = store.turn.paused = False
        if borrowed is not None:
            pool.idle.append(borrowed)


@writes("world._store")
def _begin(plan: Plan, kernels: Mapping[System, Kernel], world: World, begun: list[bool]) -> _PausingBinding:
    store = world._store
    if store.turn.in_frame:
        raise BusyError("This world is already running a frame. Finish or close the steps begun before.")
    store.turn.close()
    begun.append(True)
    store.turn.in_frame = store.turn.paused = True
    store.pins.add(FRAME)
    binding = _PausingBinding(plan, kernels, None, store, world.seed, 1, world.strict)
    binding.refuse_inside_a_loop()
    return binding


@writes("store")
def _next_step(store: Store, frame: Iterator[Step]) -> Step | None:
    store.turn.close()
    try:
        store.turn.paused = False
        with HeldInterrupt():
            return next(frame, None)
    finally:
        store.turn.paused = True
