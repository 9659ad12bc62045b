"""A schedule bound to one world: the records that the native frame loop reads, kept up to date."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ecsjobs.jobs.graph import UNMEASURED
from ecsjobs.kernels.convention import Failure
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.structs import address_of, run_of
from ecsjobs.planning.plan import Plan
from ecsjobs.runtime import frames
from ecsjobs.runtime.bound_system import BoundSystem, failure
from ecsjobs.runtime.groups import GroupScheduler, decide
from ecsjobs.runtime.merged_loops import MergedLoops
from ecsjobs.runtime.phases import BoundPhase
from ecsjobs.runtime.recording import Label, TableUse
from ecsjobs.runtime.reordering import reorder, reordering_of
from ecsjobs.schema.builtin import TIME
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.commands import providing, statuses
from ecsjobs.storage.events.queues import ReaderList, ReaderRecord
from ecsjobs.storage.states import condition_address
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads
from ecsjobs.systems.system import System


class BoundSchedule:
    def __init__(
        self,
        plan: Plan,
        kernels: Mapping[System, Kernel],
        merged_loops: Mapping[System, MergedLoops] | None,
        store: Store,
        workers: int,
        strict: bool,
        phase_type: type[BoundPhase] = BoundPhase,
    ) -> None:
        """A system with no kernel runs as Python. Without `merged_loops`, nothing is fused."""
        self.store, self.workers, self.group_scheduler = store, workers, GroupScheduler(plan, store)
        self.groups = self.group_scheduler.groups
        self.systems: list[BoundSystem] = []
        self.phases: dict[int, BoundPhase] = {}  # by address
        self._failures = (Failure * workers)()
        groups = {system: self.groups.get(path) for system, path in plan.groups.items()}
        gates = {system: group and group.gate for system, group in groups.items()}
        for number, phase in enumerate(plan.phases):
            bound = {}
            for position, system in enumerate(phase.systems, 1):
                clock = group.time if (group := groups[system]) else store.resource(TIME)
                bound[system] = BoundSystem(system, kernels.get(system), store, workers, clock, position)
                self.systems.append(bound[system])
                bound[system].context.link(failures=self._failures, number=len(self.systems))
            fused = plan.fused[number] if merged_loops is not None else [[system] for system in phase.systems]
            runs = [[bound[system] for system in run] for run in fused]
            made = phase_type(plan, number, runs, gates, merged_loops, workers)
            made.sync_point.native.link(playback=store.playback.native, strict=int(strict))
            self.phases[made.address] = made
        self.label = Label("frame", plan)
        dt, elapsed, frame = store.resource(TIME).columns
        self.program = frames.Program(state=store.address, dt=dt, elapsed=elapsed, frame=frame)
        self.program.link(playback=store.playback.native, events=store.events.native, label=self.label.number)
        readers = [
            ReaderRecord(queue=queue.native, during=condition_address(group.during if group else ()))
            for bound in self.systems
            for group in [groups[bound.system]]
            for queue in bound.setup.receivers
        ]
        self.program.link(readers=ReaderList(readers=run_of(ReaderRecord, readers), count=len(readers)))
        self.program.link(collectors=store.collectors.native, states=store.states.native)
        self.address, self.advance = address_of(self.program), frames.advance.call
        self.dt: Any = dt.data
        if self.groups:
            rules = self.group_scheduler.rules(dict(zip(map(id, plan.phases), self.phases, strict=True)))
            self.program.link(rules=rules, decide=decide.address)
        else:
            words = np.array([(0, address) for address in self.phases], np.int64)
            self.program.link(instructions=words, length=len(words))
        self.moves_rows = any(phase.commands for phase in self.phases.values())
        self.has_python = any(phase.in_python for phase in self.phases.values())
        # A simple schedule returns to Python only between frames, where Ctrl-C and errors can do no harm.
        is_native = not (self.has_python or self.group_scheduler.has_conditions)
        self.is_simple = is_native and not self.moves_rows
        # A body that prints, or calls what we cannot see into, may wait, and other threads should not.
        self.keeps_gil = is_native and all(kernel.is_self_contained for kernel in kernels.values())
        self.tables_epoch, self._measured_at = -1, 0

    @property
    def phase(self) -> BoundPhase:
        """The phase that the native loop is in."""
        return self.phases[self.program.raw("phase")]

    @property
    def is_mid_frame(self) -> bool:
        return self.program.stage != frames.BEGIN_FRAME

    def refresh(self) -> None:
        """Catch up with tables that have been made, grown or retired."""
        for phase in self.phases.values():
            for builder in phase.builders:
                builder.refresh()
            for bound in phase.in_python.values():
                bound.refresh()
        self.store.collectors.refresh()
        if self.store.reorders:
            jobs = [
                each.native for phase in self.phases.values() for each in phase.builders if each.has_tables
            ]
            self.program.link(reordering=reordering_of(self.store, self.systems, jobs))
            self.program.link(reorder=reorder.address, order=-1)
        population = self.store.state.alive
        if population > 2 * self._measured_at:  # the measured costs no longer say how many workers to use
            self._measured_at = population
            for phase in self.phases.values():
                phase.graph.cost = UNMEASURED
        self.tables_epoch = self.store.tables_epoch

    def refuse_inside_a_loop(self) -> None:
        """Commands may not move rows under a loop over a query. The frame's own pin is already held."""
        if self.moves_rows and len(self.store.pins) > 1:
            raise BusyError(
                "This schedule has Commands, and a query is being iterated. Loop over `query.entities()`."
            )

    def report(self, status: int) -> None:
        """Raise, or warn of, whatever made the native loop return."""
        if status == frames.FAILED:
            if not (failed := [found for found in self._failures if found.system]):
                for bound in self.phase.systems if self.program.stage != frames.NEXT else ():
                    if bound.setup.cells:
                        bound.setup.cells.shape(bound.system.name)  # raises if that is why
                raise MemoryError("No memory to run the frame.")
            found = min(failed, key=lambda found: found.system)
            bound = self.systems[found.system - 1]
            assert bound.kernel is not None
            raise failure(bound, found.entity, bound.kernel.exception(found.code, found.details))
        if status == frames.INTERRUPTED:
            raise KeyboardInterrupt
        if status == frames.UNRECORDED:
            raise MemoryError(
                "No memory to record this frame, so a History has stopped. Give it a larger `every`."
            )
        if status == frames.BACKLOG:
            self.store.events.report_backlogs()

    def abandon(self) -> None:
        """If a frame is unfinished, drop what it left unapplied."""
        if not self.is_mid_frame:
            return
        store = self.store
        if isinstance(error := sys.exception(), KeyboardInterrupt):
            for number in sorted({found.system for found in self._failures} - {0}):
                system = self.systems[number - 1].system
                error.add_note(f"Ctrl-C stopped {system.kind} `{system.name}` in the middle of a frame.")
        if self.program.position and self.program.raw("phase"):
            finished = itertools.takewhile(lambda phase: phase is not self.phase, self.phases.values())
            self.group_scheduler.give_changes_back(
                {each.system for phase in finished for each in phase.systems}
            )
        for phase in self.phases.values():
            phase.sync_point.abandon()
        self.program.stage = frames.BEGIN_FRAME
        ctypes.memset(self._failures, 0, ctypes.sizeof(self._failures))
        for param in (param for bound in self.systems for param in bound.params):
            param.abandon()
        store.playback.drop_cascade()
        store.events.fail_frame()
        playback = store.playback.native
        playback.deferred = playback.deferred & ~statuses.LOST_A_BUFFER | statuses.RETIRE_TABLES
        providing.do_deferred(store)
        store.drop_unclaimed_objects()

    def labels(self) -> list[Label]:
        return [self.label, *(label for phase in self.phases.values() for label in phase.labels)]

    @reads("self.store")
    def table_uses(self) -> list[TableUse]:
        visitors: dict[Any, list[str]] = {table: [] for table in self.store.tables}
        for bound in self.systems:
            for table in bound.view.tables if bound.system.has_entities else ():
                visitors[table].append(bound.system.name)
        return [
            TableUse(tuple(c.name for c in table.layouts), len(table), 1 << table.chunk_shift, tuple(names))
            for table, names in visitors.items()
        ]
