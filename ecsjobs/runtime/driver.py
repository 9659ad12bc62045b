"""The Python side of a frame: enters the native loop of `frames`, and does what that returns to ask for.

`Driver.advance` is the only place that has this order. With `compiled=False` every system is a Python job,
and stepping is a driver that pauses.
"""

from __future__ import annotations

import ctypes
import time
from typing import Any

import numpy as np

from ecsjobs.jobs.pool import Pool, idle
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.frames import BRIEF, FINISHED, PLAYBACK
from ecsjobs.runtime.interpreter import interpret
from ecsjobs.runtime.recording import Recording, active
from ecsjobs.runtime.sync_points import NEEDS_WINDOW
from ecsjobs.runtime.workers import acquire_pool
from ecsjobs.schema.errors import CycleError, DeadEntityError
from ecsjobs.storage import transfer
from ecsjobs.storage.commands import changes, shapes, statuses
from ecsjobs.storage.turns import READ
from ecsjobs.world.world import World


class Driver:
    """Runs one bound schedule. Its caller holds the world's turn."""

    def __init__(self, bound: BoundSchedule) -> None:
        self.bound, self.store, self.workers = bound, bound.store, bound.workers
        self.arguments: tuple[Any, ...] = ()  # the plan, `workers`, `fuse` and `compiled` of the last run
        self.fast_path: Any = None
        self._dropped = 0

    def run(self, world: World, frames: int) -> bool:
        """Run whole frames. Says whether the last was so brief that the next can do without the pool."""
        bound, store, pool, recording = self.bound, self.store, None, active.get()
        if recording is not None:
            (acquired,) = map(recording.writing.acquire, (False,))  # no call, so Ctrl-C cannot follow it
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
                return status == BRIEF and (self.workers == 1 or not pool.pool_state.eager)
            with HeldInterrupt() as interrupt:
                while frames:
                    self.advance(world, pool, frames, interrupt, recording)
                    frames = bound.program.frames_left
                    interrupt.release()
            return False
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
    ) -> int:
        """Start `frames` frames, or given 0 go on from a pause. Returns the native loop's last status.

        It may return between two frames, with the rest counted in `program.frames_left`.
        """
        bound, store = self.bound, self.store
        program, state, playback, turn = bound.program, store.state, store.playback.native, store.turn
        if frames:
            if has_conditions := bound.group_scheduler.has_conditions:
                bound.group_scheduler.ask_conditions(world)
            if store.borrows.held:
                store.borrows.stamp(state.version)
            program.returns_each_frame = 1 if has_conditions or bound.has_python or store.borrows.held else 0
            self._dropped = playback.dropped
        structure, status = state.epoch, 0
        try:
            while True:
                if bound.tables_epoch != store.tables_epoch:
                    self._catch_up_with_tables(status)
                if not bound.is_simple:
                    turn.close()
                status = bound.advance(bound.address, pool.address, self.workers, frames)
                if status < 0 and status != PLAYBACK:
                    break
                if state.epoch != structure:
                    structure = state.epoch
                    changes.begin_change(store)
                if not self.serve(world, status, recording):
                    return status
                if interrupt is not None and interrupt.pending:
                    program.returns_each_frame = 1
                frames = 0
            if status < FINISHED:
                bound.report(status)
        except BaseException:
            self._stop_workers(pool)
            bound.abandon()
            raise
        finally:
            store.epoch += 1
            if state.epoch != structure:
                changes.begin_change(store)
            turn.allows = READ  # the world is whole again, so the handler of a held Ctrl-C may look at it
        if store.objects and playback.dropped != self._dropped:
            store.drop_unclaimed_objects()
        return status

    def serve(self, world: World, status: int, recording: Recording | None) -> bool:
        """Help command playback on, or run the Python job of this number. False pauses the frame."""
        if status == PLAYBACK:
            self._help_playback()
            return True
        phase, start = self.bound.phase, time.perf_counter_ns()
        visited = self.store.turn.lend(interpret, phase.in_python[status], world)
        if recording is not None:
            label = phase.labels[status].number
            recording.buffers.note_on_caller(label, start, time.perf_counter_ns(), visited)
        return True

    def _catch_up_with_tables(self, status: int) -> None:
        if status == PLAYBACK and self.bound.program.status != statuses.DEFERRED:
            # Once, as playback ends, and not for each new table.
            self.store.playback.native.deferred |= statuses.REBIND
        else:
            self.store.turn.allows = READ  # merging loops looks at bodies' globals, handles included
            self.bound.refresh()

    def _stop_workers(self, pool: Pool) -> None:
        """If the frame is at a Python job, fail its graph and wait for the other workers to leave it."""
        bound = self.bound
        if bound.program.raw("phase") and bound.phase.graph.width:
            bound.phase.graph.link(failed=1)
            bound.advance(bound.address, pool.address, self.workers, 0)

    def _help_playback(self) -> None:
        store, status = self.store, self.bound.program.status
        if status == statuses.DEFERRED:
            changes.do_deferred(store)
        elif status == NEEDS_WINDOW:
            self.bound.phase.sync_point.add_window(store.playback.native)
        elif status == statuses.NEEDS_PYTHON:
            self._clone()
        elif status == statuses.NO_MEMORY:
            raise MemoryError("No memory to deliver events or apply commands.")
        else:
            try:
                changes.provide(store, status)
            except (DeadEntityError, CycleError) as error:
                system = self.bound.phase.commands[self.bound.phase.sync_point.native.journal].system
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
