"""A schedule bound to a world: its native program, and the Python side of running it."""

from __future__ import annotations

import ctypes
import sys
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ecsjobs.jobs.graph import UNMEASURED
from ecsjobs.jobs.pool import Pool
from ecsjobs.kernels.convention import Failure
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.native.structs import address_of
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.dispatch.job_builder import Merger
from ecsjobs.runtime.groups import GroupScheduler
from ecsjobs.runtime.interpreter import failure, interpret
from ecsjobs.runtime.phases import BoundPhase
from ecsjobs.runtime.recording import Label, Recording, TableUse
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.errors import BusyError, CycleError, DeadEntityError
from ecsjobs.storage import transfer
from ecsjobs.storage.commands import changes, shapes, statuses
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import READ, reads
from ecsjobs.systems.system import System


class BoundSchedule:
    phase_type: type[BoundPhase] = BoundPhase

    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[System, Kernel],
        mergers: Mapping[System, Merger] | None,
        store: Store,
        seed: int,
        workers: int,
        strict: bool = False,
    ) -> None:
        """A system with no kernel runs as Python. Without `mergers`, nothing is fused."""
        self.store, self.workers, self.group_scheduler = store, workers, GroupScheduler(plan, store)
        self.systems: list[BoundSystem] = []
        self.phases: dict[int, BoundPhase] = {}  # by address
        self._failures = (Failure * workers)()
        groups = {system: self.group_scheduler.groups.get(path) for system, path in plan.groups.items()}
        gates = {system: group and group.gate for system, group in groups.items()}
        for number, phase in enumerate(plan.phases):
            bound = {}
            for position, system in enumerate(phase.systems, 1):
                clock = group.time if (group := groups[system]) else store.resource(TIME)
                bound[system] = BoundSystem(
                    system, kernels.get(system), store, seed, workers, clock, position
                )
                self.systems.append(bound[system])
                bound[system].context.link(failures=self._failures, number=len(self.systems))
            fused = plan.fused[number] if mergers is not None else [[system] for system in phase.systems]
            runs = [[bound[system] for system in run] for run in fused]
            made = self.phase_type(plan, number, runs, gates, mergers, workers)
            self.phases[made.address] = made
        self._addresses = dict(zip(map(id, plan.phases), self.phases, strict=True))
        self._label = Label("frame", plan)
        dt, elapsed, frame = store.resource(TIME).columns
        self.program = frames.Program(state=store.address, dt=dt, elapsed=elapsed, frame=frame)
        self.program.link(playback=store.playback.native, events=store.events.native)
        self.program.link(label=self._label.number, strict=int(strict))
        self.address, self.dt, self.advance = address_of(self.program), dt.data, frames.advance.call
        self._follow([word for address in self.phases for word in (0, address)])
        self.moves_rows = any(phase.commands for phase in self.phases.values())
        self._has_python = any(phase.in_python for phase in self.phases.values())
        # If so, it returns to Python only between frames, where Ctrl-C and errors can do no harm.
        self.is_simple = not (self.moves_rows or self._has_python or self.group_scheduler.groups)
        # A body that prints, or calls what we cannot see into, may wait, and other threads should not.
        self.keeps_gil = self.is_simple and all(kernel.is_self_contained for kernel in kernels.values())
        self.advance_holding_gil, self.alone = frames.advance.call_holding_gil, Pool(1)
        self.tables_epoch, self._measured_at = -1, 0

    def _follow(self, words: list[int]) -> None:
        self.program.link(instructions=np.array(words, np.int64), length=len(words) // 2)

    def refresh(self) -> None:
        for phase in self.phases.values():
            for route in phase.routes:
                route.refresh()
            for member in phase.in_python.values():
                member.refresh()
        population = self.store.state.alive
        if population > 2 * self._measured_at:  # what the work cost says little any more
            self._measured_at = population
            for phase in self.phases.values():
                phase.graph.cost = UNMEASURED
        self.tables_epoch = self.store.tables_epoch

    def refuse_inside_a_loop(self) -> None:
        """For a caller that holds one of the store's locks itself."""
        if self.moves_rows and len(self.store.pins) > 1:
            raise BusyError(
                "This schedule has Commands, and a query is being iterated. Loop over `query.entities()`."
            )

    def run(self, world: Any, pool: Pool, workers: int, count: int, recording: Recording | None) -> None:
        """Any number of frames, with whatever they need of Python."""
        store = self.store
        if recording is not None:
            (acquired,) = map(recording.writing.acquire, (False,))  # so that Ctrl-C cannot precede the `try`
            if not acquired:
                recording.unrecorded_runs += 1
                recording = None
        try:
            if recording is not None:
                if self._label.number not in recording.labels:
                    self.store.turn.lend(recording.note_binding, self._label, self._labels, self._table_uses)
                pool.span_log[0] = recording.span_log_address
                if self.is_simple and self.tables_epoch == store.tables_epoch and not store.borrows.held:
                    while count:  # as when nothing is recorded: the rest would cost more than the spans do
                        store.epoch += 1
                        status = self.advance(self.address, pool.address, workers, count)
                        count = 0 if status >= frames.FINISHED else self.conclude(status)
                    return
            with HeldInterrupt() as interrupt:
                while count:
                    if self.group_scheduler.groups:
                        self._follow(self.group_scheduler.instructions(world, self._addresses))
                    batch = (
                        1 if self.group_scheduler.groups or self._has_python or store.borrows.held else count
                    )
                    dropped = store.playback.native.dropped
                    count -= self._frames(world, pool, workers, batch, interrupt, recording)
                    if store.playback.native.dropped != dropped and store.objects:
                        store.drop_unclaimed_objects()
                    interrupt.release()
        finally:
            if recording is not None:
                pool.span_log[0] = 0
                recording.writing.release()

    def _frames(
        self,
        world: Any,
        pool: Pool,
        workers: int,
        count: int,
        interrupt: HeldInterrupt,
        recording: Recording | None,
    ) -> int:
        """Run up to `count` frames, and say how many."""
        store, program = self.store, self.program
        store.borrows.stamp(store.state.version)
        if self.tables_epoch != store.tables_epoch:
            self.refresh()
        store.turn.close()
        structure = store.state.epoch
        try:
            status = self.advance(self.address, pool.address, workers, count)
            while status >= 0 or status == frames.PLAYBACK:
                if store.state.epoch != structure:
                    structure = store.state.epoch
                    changes.begin_change(store)
                if status >= 0:
                    self._run_in_python(world, pool, workers, status, recording)
                else:
                    self._help_playback()
                if interrupt.pending:
                    count, program.frames_left = count - program.frames_left + 1, 1
                if self.tables_epoch != store.tables_epoch:
                    if status == frames.PLAYBACK and program.status != statuses.DEFERRED:
                        store.playback.native.deferred |= (
                            statuses.REBIND
                        )  # once, as playback ends, not for each new table
                    else:
                        store.turn.allows = READ  # merging loops looks at bodies' globals, handles included
                        self.refresh()
                        store.turn.close()
                status = self.advance(self.address, pool.address, workers, 0)
            return count - self.conclude(status)
        except BaseException:
            self._stop_helpers(pool, workers)
            self.abandon()
            raise
        finally:
            store.epoch += 1
            if store.state.epoch != structure:
                changes.begin_change(store)
            store.turn.allows = READ  # between frames, as for the handler of a Ctrl-C that was held

    def conclude(self, status: int) -> int:
        """Act on a status that ends a call between frames, or in failure. Returns the frames still to run."""
        if status in (frames.FAILED, frames.INTERRUPTED):
            try:
                raise self._native_failure() if status == frames.FAILED else KeyboardInterrupt()
            finally:
                self.abandon()
        if status == frames.BACKLOG:
            self.store.events.report_backlogs()
        return self.program.frames_left

    def _native_failure(self) -> BaseException:
        failed = [found for found in self._failures if found.system]
        if failed:
            found = min(failed, key=lambda found: found.system)
            bound = self.systems[found.system - 1]
            assert bound.kernel is not None
            return failure(bound, found.entity, bound.kernel.exception(found.code, found.details))
        return MemoryError("No memory to run the frame.")

    def _run_in_python(
        self, world: Any, pool: Pool, workers: int, job: int, recording: Recording | None
    ) -> None:
        phase, start = self.phases[self.program.raw("phase")], time.perf_counter_ns()
        try:
            visited = self.store.turn.lend(interpret, phase.in_python[job], world)
        except BaseException:
            self._stop_helpers(pool, workers)
            raise
        if recording is not None:
            recording.buffers.note_on_caller(phase.labels[job].number, start, time.perf_counter_ns(), visited)

    def _stop_helpers(self, pool: Pool, workers: int) -> None:
        """If the frame is at a Python job, fail its graph and wait for the other workers to leave it."""
        if (phase := self.phases.get(self.program.raw("phase"))) and phase.graph.width:
            phase.graph.link(failed=1)
            self.advance(self.address, pool.address, workers, 0)

    def _help_playback(self) -> None:
        store, status = self.store, self.program.status
        if status == statuses.DEFERRED:
            changes.do_deferred(store)
        elif status == statuses.NEEDS_PYTHON:
            self._clone()
        elif status == statuses.NO_MEMORY:
            raise MemoryError("No memory to deliver events or apply commands.")
        else:
            try:
                changes.provide(store, status)
            except (DeadEntityError, CycleError) as error:
                system = self.phases[self.program.raw("phase")].commands[self.program.journal].system
                name = shapes.shape_at(store.playback.native.needs_shape).name
                raise type(error)(
                    f"{system.kind} `{system.name}` gave the command `{name}`. {error}"
                ) from None

    def _clone(self) -> None:
        """Clone an entity with links, objects, buffers or sparse components, and step past the command."""
        store, state = self.store, self.store.playback.native
        cursor = state.cursor
        end = state.end
        first = state.first_provisional
        spawned = store.playback.spawned.items(np.int64)
        counts = {"played": state.played + 1, "cursor": cursor + shapes.HEADER + 8, "end": end}
        store.turn.allows = READ  # an object's `__deepcopy__` may look at the world
        made = transfer.clone(store, state.needs_entity, 1)
        store.playback.spawned.size = 0
        store.playback.spawned.append(spawned.tobytes() + made.tobytes())
        own = ctypes.c_int64.from_address(cursor + shapes.HEADER).value
        state.link(first_provisional=first if len(spawned) else own, **counts)

    def abandon_if_begun(self) -> None:
        """A signal's handler may raise as native code returns, and so hide a frame that failed."""
        if self.program.stage != frames.BEGIN_FRAME:
            self.abandon()

    def abandon(self) -> None:
        """Drop what a failed frame left unapplied."""
        store = self.store
        if isinstance(error := sys.exception(), KeyboardInterrupt):
            for number in sorted({found.system for found in self._failures} - {0}):
                system = self.systems[number - 1].system
                error.add_note(f"Ctrl-C stopped {system.kind} `{system.name}` in the middle of a frame.")
        self.program.link(stage=frames.BEGIN_FRAME, playing=0)
        ctypes.memset(self._failures, 0, ctypes.sizeof(self._failures))
        for param in (param for bound in self.systems for param in bound.params):
            param.abandon()
        store.playback.drop_cascade()
        store.playback.native.deferred = (
            store.playback.native.deferred & ~statuses.LOST_A_BUFFER | statuses.RETIRE_TABLES
        )
        changes.do_deferred(store)
        store.drop_unclaimed_objects()

    def _labels(self) -> list[Label]:
        return [self._label, *(label for phase in self.phases.values() for label in phase.labels)]

    @reads("self.store")
    def _table_uses(self) -> list[TableUse]:
        visitors: dict[Any, list[str]] = {table: [] for table in self.store.tables.values()}
        for bound in self.systems:
            for table in bound.view.tables if bound.system.kind != "job" else ():
                visitors[table].append(bound.system.name)
        return [
            TableUse(
                tuple(layout.name for layout in table.layouts),
                len(table),
                1 << table.chunk_shift,
                tuple(names),
            )
            for table, names in visitors.items()
        ]
