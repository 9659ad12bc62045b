"""The Python side of a frame: enters the native loop of `frames`, and does what that returns to ask for.

With `compiled=False` every system is a Python job, and stepping is a driver that pauses. `many_worlds` takes
the steps of `Driver.advance` for many drivers at once.
"""

from __future__ import annotations

import ctypes
import time
from typing import Any

import numpy as np

from ecsjobs.jobs.pool import Pool, idle
from ecsjobs.jobs.spans import SpanBuffers
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.frames import BRIEF, FINISHED, PLAYBACK
from ecsjobs.runtime.interpreter import interpret
from ecsjobs.runtime.recording import Recording, active
from ecsjobs.runtime.sync_points import NEEDS_WINDOW
from ecsjobs.runtime.workers import acquire_pool
from ecsjobs.schema.errors import CycleError, DeadEntityError
from ecsjobs.storage import transfer
from ecsjobs.storage.commands import changes, providing, shapes, statuses
from ecsjobs.storage.turns import READ
from ecsjobs.world.world import World


class Driver:
    """Runs one bound schedule. Its caller holds the world's turn."""

    def __init__(self, bound: BoundSchedule) -> None:
        self.bound, self.store, self.workers = bound, bound.store, bound.workers
        self.arguments: tuple[Any, ...] = ()  # the plan, `workers`, `fuse` and `compiled` of the last run
        self.fast_path: Any = None  # made once a run has been repeated
        self._dropped = self._structure = 0

    def run(self, world: World, frames: int) -> bool:
        """Run whole frames. Says whether the last was so brief that the next can do without the pool."""
        bound, store, pool, recording = self.bound, self.store, None, active.get()
        if recording is not None:
            # Through `map`: Ctrl-C may raise right after a direct call, which would leave the lock held.
            (acquired,) = map(recording.writing.acquire, (False,))
            if not acquired:
                recording.unrecorded_runs += 1
                recording = None
        try:
            pool = acquire_pool(self.workers)
            if recording is not None:
                recording.note_schedule(bound)
                pool.span_log[0] = recording.span_log_address
            # Holding Ctrl-C back takes system calls, and is needless if Python runs only between frames.
            if bound.is_simple and bound.tables_epoch == store.tables_epoch and not store.borrows.held:
                while (status := self.advance(world, pool, frames)) < FINISHED:
                    if not (frames := bound.program.frames_left):
                        break
            else:
                with HeldInterrupt() as interrupt:
                    while frames:
                        status = self.advance(world, pool, frames, interrupt, recording)
                        frames = bound.program.frames_left
                        interrupt.release()
            return status == BRIEF and (self.workers == 1 or not pool.pool_state.eager)
        except BaseException:
            bound.abandon()  # again, in case Ctrl-C cut the first attempt short
            raise
        finally:
            if pool is not None:
                pool.span_log[0] = 0
            if recording is not None:
                recording.writing.release()
            if pool is not None:
                idle.append(pool)

    def advance(
        self,
        world: World,
        pool: Pool,
        frames: int,
        interrupt: HeldInterrupt | None = None,
        recording: Recording | None = None,
        status: int = 0,
    ) -> int:
        """Start `frames` frames, or given 0 go on from a pause. Returns the native loop's last status.

        It may return between two frames, with the rest counted in `program.frames_left`. `status` is one
        that the native loop has returned already, and that is still to be answered.
        """
        bound, turn = self.bound, self.store.turn
        if frames:
            self.begin(world)
        try:
            if status:
                self.answer(world, status, None)
            while True:
                if bound.tables_epoch != self.store.tables_epoch:
                    self.catch_up(status)
                if not bound.is_simple:
                    turn.close()
                status = bound.advance(bound.address, pool.address, self.workers, frames)
                if status < 0 and status != PLAYBACK:
                    break
                if not self.answer(world, status, recording.buffers if recording else None):
                    return status
                if interrupt is not None and interrupt.pending:
                    bound.program.returns_each_frame = 1
                frames = 0
            if status < FINISHED:
                bound.report(status)
        except BaseException:
            self.abandon(pool)
            raise
        finally:
            self.end()
        return status

    def resume(self, world: World, pool: Pool) -> None:
        """Finish on one worker a frame that the fast path began, and whose playback has stopped."""
        workers, self.workers = self.workers, 1
        try:
            self.advance(world, pool, 0, status=PLAYBACK)
        finally:
            self.workers = workers

    def begin(self, world: World) -> None:
        """Before a frame, or several that need nothing of Python between them."""
        bound, store = self.bound, self.store
        if has_conditions := bound.group_scheduler.has_conditions:
            bound.group_scheduler.ask_conditions(world)
        if store.borrows.held:
            store.borrows.stamp(store.state.version)
        bound.program.returns_each_frame = (
            1 if has_conditions or bound.has_python or store.borrows.held else 0
        )
        self._dropped, self._structure = store.playback.native.dropped, store.state.epoch

    def answer(self, world: World, status: int, spans: SpanBuffers | None) -> bool:
        """Do what the native loop has returned for in the middle of a frame. False pauses the frame."""
        self._notice_changes()
        return self.serve(world, status, spans)

    def end(self) -> None:
        """After those frames, or at a pause."""
        store = self.store
        store.epoch += 1
        self._notice_changes()
        store.turn.allows = READ  # the world is whole again, so the handler of a held Ctrl-C may look at it
        if store.objects and store.playback.native.dropped != self._dropped and not self.bound.is_mid_frame:
            store.drop_unclaimed_objects()

    def _notice_changes(self) -> None:
        if (structure := self.store.state.epoch) != self._structure:
            self._structure = structure
            changes.begin_change(self.store)

    def serve(self, world: World, status: int, spans: SpanBuffers | None) -> bool:
        """Help command playback on, or run the Python job of this number. False pauses the frame."""
        if status == PLAYBACK:
            self._help_playback()
            return True
        phase, start = self.bound.phase, time.perf_counter_ns()
        visited = self.store.turn.lend(interpret, phase.in_python[status], world)
        if spans is not None:
            spans.note_on_caller(phase.labels[status].number, start, time.perf_counter_ns(), visited)
        return True

    def catch_up(self, status: int) -> None:
        """With new or larger tables, before going on from this status."""
        if self.bound.tables_epoch == self.store.tables_epoch:
            return
        if status == PLAYBACK and self.bound.program.status != statuses.DEFERRED:
            # Once, as playback ends, and not for each new table.
            self.store.playback.native.deferred |= statuses.REBIND
        else:
            self.store.turn.allows = READ  # merging loops looks at bodies' globals, handles included
            self.bound.refresh()

    def abandon(self, pool: Pool) -> None:
        """Drop an unfinished frame. If it is at a Python job, the other workers first leave its graph."""
        bound = self.bound
        if bound.program.raw("phase") and bound.phase.graph.width:
            bound.phase.graph.link(failed=1)
            bound.advance(bound.address, pool.address, self.workers, 0)
        bound.abandon()

    def _help_playback(self) -> None:
        store, status = self.store, self.bound.program.status
        if status == statuses.DEFERRED:
            providing.do_deferred(store)
        elif status == NEEDS_WINDOW:
            self.bound.phase.sync_point.add_window(store.playback.native)
        elif status == statuses.NEEDS_PYTHON:
            self._clone()
        elif status == statuses.NO_MEMORY:
            raise MemoryError("No memory to deliver events or apply commands.")
        else:
            try:
                providing.provide(store, status)
            except (DeadEntityError, CycleError) as error:
                system = self.bound.phase.commands[self.bound.phase.sync_point.native.journal].system
                name = shapes.shape_at(store.playback.native.needs_shape).name
                raise type(error)(
                    f"{system.kind} `{system.name}` gave the command `{name}`. {error}"
                ) from None

    def _clone(self) -> None:
        """Make a clone that compiled code cannot, and step past the command."""
        store, state = self.store, self.store.playback.native
        cursor = state.cursor
        end = state.end
        first = state.first_provisional
        spawned = store.playback.spawned.items(np.int64)
        counts = {"played": state.played + 1, "cursor": cursor + shapes.HEADER + 8, "end": end}
        store.turn.allows = READ  # an object's `__deepcopy__` may look at the world
        made = transfer.clone_in_python(store, state.needs_entity, 1)
        store.playback.spawned.size = 0
        store.playback.spawned.append(spawned.tobytes() + made.tobytes())
        own = ctypes.c_int64.from_address(cursor + shapes.HEADER).value
        state.link(first_provisional=first if len(spawned) else own, **counts)
