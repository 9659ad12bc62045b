"""`Schedule`: systems in an order, and the call that runs them."""

from __future__ import annotations

import collections
import math
import os
from collections.abc import Generator
from dataclasses import dataclass
from threading import get_ident
from typing import Any

from ecsjobs.jobs import pool
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.params.protocol import Param
from ecsjobs.planning.items import flatten
from ecsjobs.planning.plan import Plan, PlanView
from ecsjobs.runtime import frames as program
from ecsjobs.runtime import recording
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.debug import stepping, watching
from ecsjobs.runtime.dispatch.job_builder import Merger
from ecsjobs.runtime.workers import borrow_pool, checked_workers, default_workers
from ecsjobs.schema.arguments import checked_dt, whole_number
from ecsjobs.schema.errors import BusyError, DeclarationError
from ecsjobs.storage.commands import changes
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.store import FRAME
from ecsjobs.storage.table import Table
from ecsjobs.storage.turns import READ, reads, writes
from ecsjobs.systems.system import System
from ecsjobs.world.world import World

# Bound here to spare the short path of `run` its attribute look-ups.
_recording, _ONE, _FOREVER = recording.active.get, 1, math.inf
_BRIEF, _FINISHED = program.BRIEF, program.FINISHED
_DT, _FRAME = 1 / 60, frozenset([FRAME])


@dataclass(slots=True)
class _Ready:
    """A binding, and the arguments of `run` that it answers."""

    plan: Plan
    asked: tuple[Any, ...]
    asked_workers: Any  # the same three, apart, for the test in `run`
    asked_fuse: Any
    asked_compiled: Any
    workers: int
    binding: BoundSchedule
    brief_plan: Plan | None = None  # `plan`, while its frames are brief


class Schedule:
    """Systems, nested lists of them, `sync`, and groups.

    A frame gives the result of running them one after another, to the bit, on any number of workers. One
    schedule serves many worlds: what its systems remember lives in the world.
    """

    def __init__(self, *items: Any) -> None:
        self._items = flatten(items)
        self._plan = Plan(self._items)
        self._kernels: dict[System, Kernel] = {}
        self._mergers: dict[System, Merger] = collections.defaultdict(Merger)  # by a fused run's first system

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._items

    def __repr__(self) -> str:
        return f"Schedule({', '.join(self._plan.systems)})"

    @property
    def plan(self) -> PlanView:
        return PlanView(self._plan)

    def explain(self) -> str:
        """The stages, the reason for each edge, what is fused, and what runs on one worker and why."""
        return self._plan.explain()

    def compile(self, world: World) -> None:
        """Compile now, not in the first frame. The world is not changed."""
        _require_world(world)
        if _is_debugging():
            return
        kernels = self._compiled()
        for run in (run for runs in self._plan.fused for run in runs if len(run) > 1):
            self._mergers[run[0]].consider(_visitors(world, [kernels[system] for system in run]))
        # Binding and a borrowed pool bring in the runtime's own compiled code.
        BoundSchedule(self._plan, kernels, self._mergers, World()._store, 0, 1).refresh()
        pool.idle.append(borrow_pool(default_workers()))
        if any(system.gives_commands for system in self._plan.systems.values()):
            changes.load_playback()

    def _compiled(self) -> dict[System, Kernel]:
        for system in self._plan.systems.values():
            if not system.python and system not in self._kernels:
                self._kernels.setdefault(system, Kernel(system, Param.all_of(system)))  # threads share one
        return self._kernels

    def _ready(self, world: World, workers: Any, fuse: Any, compiled: Any) -> _Ready:
        asked = workers, fuse, compiled
        workers = default_workers() if workers is None else checked_workers(workers)
        compiled = bool(compiled) and not _is_debugging()
        bindings, key = world._bindings.setdefault(self, {}), (compiled and bool(fuse), compiled)
        if key not in bindings or bindings[key].workers < workers:
            kernels, mergers = self._compiled() if compiled else {}, self._mergers if key[0] else None
            bindings[key] = BoundSchedule(
                self._plan, kernels, mergers, world._store, world.seed, workers, world.strict
            )
        return _Ready(self._plan, asked, *asked, workers, bindings[key])

    def run(
        self,
        world: World,
        frames: int = 1,
        dt: float = _DT,
        workers: int | None = None,
        fuse: bool = True,
        compiled: bool = True,
        progress: bool = False,
    ) -> None:
        """Run `frames` frames of `dt` seconds each.

        `workers` is the most threads used, the caller's included; by default ECSJOBS_WORKERS, or else the
        CPUs available. `compiled=False`, or ECSJOBS_DEBUG=1, runs every body as plain Python. Ctrl-C stops it
        between frames, and a second one at once.
        """
        # This test is most of a small frame's cost. It passes if the call repeats one whose frame was brief.
        try:
            ready, store = world._last_binding, world._store
            turn = store.turn
            again = (
                ready.brief_plan is self._plan
                and frames is _ONE
                and workers is ready.asked_workers
                and fuse is ready.asked_fuse
                and compiled is ready.asked_compiled
                and (dt is _DT or (type(dt) is float and 0.0 <= dt < _FOREVER))
                and not progress
                and _recording() is None
                and not turn.queue
            )
            if again:
                me = get_ident()
                del turn.token[1]  # what `writes` does for a free turn; its call would add a tenth
        except (AttributeError, IndexError):
            again = False
        if again:
            turn.holder = me
            turn.allows = READ
            binding = ready.binding
            try:
                if (
                    binding.tables_epoch == store.tables_epoch
                    and not store.borrows.held
                    and not turn.in_frame
                ):
                    binding.dt[0] = dt
                    store.epoch += 1
                    advance = binding.advance_holding_gil
                    if (status := advance(binding.address, binding.alone.address, 1, 1)) != _BRIEF:
                        ready.brief_plan = None
                        binding.conclude(status)
                    return
            except BaseException:
                binding.abandon_if_begun()
                raise
            finally:
                turn.holder = 0
                turn.token.append(None)
        self._run(world, frames, dt, workers, fuse, compiled, progress)

    def _run(
        self, world: World, frames: Any, dt: Any, workers: Any, fuse: Any, compiled: Any, progress: Any
    ) -> None:
        if type(frames) is not int or not 0 < frames < 2**62 or progress:
            return self._run_unusual(world, frames, dt, workers, fuse, compiled, progress)
        if type(dt) is not float or not 0.0 <= dt < _FOREVER:
            dt = checked_dt(dt)
        if type(world) is not World:
            _require_world(world)
        self._run_frames(world, frames, dt, workers, fuse, compiled)

    @writes("world._store")
    def _run_frames(self, world: World, frames: int, dt: Any, workers: Any, fuse: Any, compiled: Any) -> None:
        store, turn, borrowed = world._store, world._store.turn, None
        if turn.in_frame:
            raise BusyError(
                "This world is already running a frame. A system cannot run its own world, and `steps` must "
                "be finished or closed first."
            )
        try:
            turn.in_frame = True
            store.pins.add(FRAME)
            ready = world._last_binding
            if ready is None or ready.plan is not self._plan or ready.asked != (workers, fuse, compiled):
                ready = world._last_binding = self._ready(world, workers, fuse, compiled)
            binding, workers, ready.brief_plan = ready.binding, ready.workers, None
            if binding.moves_rows:
                binding.refuse_inside_a_loop()
            binding.dt[0] = dt
            borrowed, recorder = borrow_pool(workers), _recording()
            if (
                binding.is_simple
                and binding.tables_epoch == store.tables_epoch
                and not store.borrows.held
                and recorder is None
            ):
                while frames:  # no row moves, and Python runs only between frames, so the turn stays open
                    store.epoch += 1
                    status = binding.advance(binding.address, borrowed.address, workers, frames)
                    frames = 0 if status >= _FINISHED else binding.conclude(status)
                if status == _BRIEF and binding.keeps_gil and (workers == 1 or not borrowed.pool_state.eager):
                    ready.brief_plan = self._plan
            else:
                binding.run(world, borrowed, workers, frames, recorder)
        except BaseException:
            if world._last_binding is not None:
                world._last_binding.binding.abandon_if_begun()
            raise
        finally:
            turn.in_frame = False
            store.pins -= _FRAME  # not a call, after which Ctrl-C could skip the rest
            if borrowed is not None:
                pool.idle.append(borrowed)

    def _run_unusual(
        self, world: World, frames: Any, dt: Any, workers: Any, fuse: Any, compiled: Any, progress: Any
    ) -> None:
        frames = min(whole_number("frames", frames, 0), 2**62 - 1)
        if not frames:
            _require_world(world)
            checked_dt(dt)
            checked_workers(1 if workers is None else workers)
        elif progress:
            from ecsjobs.runtime.progress import in_batches

            for batch in in_batches(frames):
                self.run(world, batch, dt, workers, fuse, compiled)
        else:
            self.run(world, frames, dt, workers, fuse, compiled)

    def steps(
        self, world: World, frames: int = 1, dt: float = 1 / 60, compiled: bool = True
    ) -> Generator[stepping.Step, None, None]:
        """Run as `run` does, to the bit, pausing after each system and after each system's commands.

        In a pause the world can be read, and its fields written. Leaving early finishes the frame.
        """
        _require_world(world)
        frames, dt = whole_number("frames", frames, 0), checked_dt(dt)
        kernels = self._compiled() if compiled and not _is_debugging() else {}
        return stepping.steps(self._plan, kernels, world, frames, dt)

    def watch(
        self,
        world: World,
        entity: int,
        *types: type,
        frames: int = 1,
        dt: float = 1 / 60,
        compiled: bool = True,
    ) -> watching.Changes:
        """Run frames, and list who changed these components or relations of the entity (by default, all)."""
        steps = self.steps(world, frames, dt, compiled)
        return watching.watch(world._store, steps, entity, types)


@reads("world._store")
def _visitors(world: World, kernels: list[Kernel]) -> dict[Table, list[Kernel]]:
    visitors = collections.defaultdict(list)
    for kernel in kernels:
        for table in Matcher(world._store, kernel.system.selection).tables:
            visitors[table].append(kernel)
    return visitors


def _is_debugging() -> bool:
    return os.environ.get("ECSJOBS_DEBUG", "") not in ("", "0")


def _require_world(world: Any) -> None:
    if not isinstance(world, World):
        raise DeclarationError(
            f"A schedule runs on a World, as in `schedule.run(ecs.World())`, not {world!r:.80}."
        )
