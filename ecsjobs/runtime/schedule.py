"""`Schedule`: systems in an order, and the call that runs them."""

from __future__ import annotations

import collections
import functools
import math
import os
from collections.abc import Callable, Generator, Iterable
from typing import Any

from ecsjobs.jobs import pool
from ecsjobs.kernels.caveats import caveats
from ecsjobs.kernels.kernel import Kernel, load
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.params.protocol import Param
from ecsjobs.planning.items import flatten
from ecsjobs.planning.plan import Plan, PlanView
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.debug import stepping, watching
from ecsjobs.runtime.driver import Driver
from ecsjobs.runtime.fast_path import DECLINED, FastPath
from ecsjobs.runtime.frames import BEGIN_FRAME
from ecsjobs.runtime.many_worlds.run import WorldsRun, failure_of
from ecsjobs.runtime.merged_loops import MergedLoops
from ecsjobs.runtime.observers import RunRequest, observers, run_observed, steering
from ecsjobs.runtime.stopping import run_until
from ecsjobs.runtime.workers import acquire_pool, checked_workers, default_workers
from ecsjobs.schema import limits
from ecsjobs.schema.arguments import checked_dt, whole_number
from ecsjobs.schema.errors import BusyError, DeclarationError
from ecsjobs.storage.commands import providing
from ecsjobs.storage.store import FRAME
from ecsjobs.storage.turns import reads, writes
from ecsjobs.systems.system import System
from ecsjobs.world.many import Worlds
from ecsjobs.world.world import World

_FRAME = frozenset([FRAME])


class Schedule:
    """Systems, nested lists of them, `sync`, and groups.

    A frame gives the result of running them one after another, to the bit, on any number of workers. One
    schedule serves many worlds: what its systems remember lives in the world.
    """

    def __init__(self, *items: Any) -> None:
        self._items = flatten(items)
        self._plan = Plan(self._items)
        self._kernels: dict[System, Kernel] = {}
        self._merged_loops: dict[System, MergedLoops] = collections.defaultdict(MergedLoops)
        conditions = any(group.run_if for path in self._plan.groups.values() for group in path)
        self._needs_python = conditions or bool(python_systems(self))
        for observer in observers.copy():
            observer.schedule_made(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._items

    def __repr__(self) -> str:
        return f"Schedule({', '.join(self._plan.systems)})"

    @property
    def plan(self) -> PlanView:
        return PlanView(self._plan, self.explain)

    def explain(self) -> str:
        """The stages, the reason for each edge, what is fused, and what runs on one worker and why.

        It ends with the compiled systems that may give other bits on another machine.
        """
        lines = [self._plan.explain()]
        for system in (each for each in self._plan.systems.values() if not (each.python or _is_debugging())):
            for reason in caveats(system, functools.partial(self._kernel_now, system)):
                lines.append(f"{system.name} may give other bits on another machine: {reason}")
        return "\n".join(lines)

    def _kernel_now(self, system: System) -> Kernel:
        """Not kept, so that globals are still read at the first frame."""
        return self._kernels.get(system) or load([Kernel(system, Param.all_of(system))])[0]

    def compile(self, world: World | Worlds) -> None:
        """Compile now, so that no frame waits for the compiler. The world is not changed.

        Fused systems are merged for the tables that it has now. Call it again once it has others.
        """
        world = world._members.sample() if isinstance(world, Worlds) else world
        _require_world(world)
        if _is_debugging():
            return
        kernels = self._compiled(default_workers())
        for run in (run for runs in self._plan.fused for run in runs if len(run) > 1):
            self._merged_loops[run[0]].compile(world._runtime.store, [kernels[system] for system in run])
        for kernel in kernels.values():
            kernel.address  # noqa: B018 - its machine code is placed when that is first asked for
        # Binding to a world and starting a pool bring in the runtime's own compiled code.
        driver = self._bind(_tracking_as(world), 1, fuse=True, compiled=True)
        driver.bound.refresh()
        FastPath(driver)
        pool.idle.append(acquire_pool(default_workers()))
        if givers := [system for system in self._plan.systems.values() if system.gives_commands]:
            providing.load_playback(any(each.python or kernels[each].names("clone") for each in givers))

    def _compiled(self, workers: int = limits.WORKERS) -> dict[System, Kernel]:
        missing = [each for each in self._plan.systems.values() if not (each.python or each in self._kernels)]
        kernels = [Kernel(system, Param.all_of(system)) for system in missing]
        for kernel in load(kernels, min(workers, pool.available_cpus())) if kernels else ():
            self._kernels.setdefault(kernel.system, kernel)  # threads share one
        return self._kernels

    def _bind(self, world: World, workers: int, fuse: bool, compiled: bool) -> Driver:
        kernels = self._compiled(workers) if compiled else {}
        merged_loops = self._merged_loops if fuse else None
        store = world._runtime.store
        with HeldInterrupt():  # binding adds states and queues to the world, and must not leave one half made
            return Driver(BoundSchedule(self._plan, kernels, merged_loops, store, workers, world.strict))

    def _driver(self, world: World, workers: Any, fuse: Any, compiled: Any) -> Driver:
        """The driver for these arguments of `run`, made the first time that they are given for the world."""
        workers = default_workers() if workers is None else checked_workers(workers)
        compiled = bool(compiled) and not _is_debugging()
        drivers, key = world._runtime.drivers.setdefault(self, {}), (compiled and bool(fuse), compiled)
        # One that is left mid-frame has failed on another thread's fast path, which has yet to report it.
        if key not in drivers or drivers[key].bound.workers < workers or drivers[key].bound.is_mid_frame:
            drivers[key] = self._bind(world, workers, *key)
        drivers[key].workers = workers
        return drivers[key]

    def run(
        self,
        world: World | Worlds,
        frames: int | None = None,
        dt: float = 1 / 60,
        workers: int | None = None,
        fuse: bool = True,
        compiled: bool = True,
        progress: bool = False,
        until: Callable[[World], Any] | None = None,
    ) -> None:
        """Run `frames` frames of `dt` seconds each, on one world or on each of many. By default, one.

        With `until`, it stops after the first frame at whose end `until(world)` is true, and `frames` is a
        cap, by default none.

        `workers` is the most threads used, the caller's included; by default ECSJOBS_WORKERS, or else the
        CPUs available. `compiled=False`, or ECSJOBS_DEBUG=1, runs every body as plain Python. Ctrl-C stops it
        between frames, and a second one at once.
        """
        try:
            fast_path = world._runtime.fast_path
        except AttributeError:
            _require_world(world)
            raise
        if frames is None:
            frames = 1 if until is None else limits.FRAMES
        if fast_path is not None and until is None:
            try:
                repeat = fast_path.call
                if not (status := repeat(self._plan, frames, workers, fuse, compiled, progress, dt)):
                    return
                if status != DECLINED:
                    return fast_path.finish(world, status)
            except BaseException:
                fast_path.recover(world)
                raise
        if type(frames) is not int or not 0 <= frames <= limits.FRAMES:
            frames = min(whole_number("frames", frames, 0), limits.FRAMES)
        if type(dt) is not float or not 0.0 <= dt < math.inf:
            dt = checked_dt(dt)
        if until is not None and not callable(until):
            raise DeclarationError(
                f"`until` is a function of the world, as in `lambda world: ...`, not {until!r:.80}."
            )
        if until is not None and frames:
            request = RunRequest(self, world, frames, dt, workers, fuse, compiled, progress)
            run_until(functools.partial(run_observed, self._run), request, until)
        elif (
            progress
            or not frames
            or isinstance(world, Worlds)
            or (steering and (frames > 1 or self not in world._runtime.unobserved))
        ):
            run_observed(self._run, RunRequest(self, world, frames, dt, workers, fuse, compiled, progress))
        else:
            self._run_frames(world, frames, dt, workers, fuse, compiled)

    def _run(self, request: RunRequest) -> None:
        batches: Iterable[int] = [request.frames]
        if not request.frames:
            checked_workers(1 if request.workers is None else request.workers)
            return
        if request.progress:
            from ecsjobs.runtime.progress import in_batches  # late, since it imports rich

            batches = in_batches(request.frames)
        if isinstance(request.world, Worlds):
            return self._run_worlds(request.world, batches, request)
        for frames in batches:
            self._run_frames(
                request.world, frames, request.dt, request.workers, request.fuse, request.compiled
            )

    def _run_worlds(self, worlds: Worlds, batches: Iterable[int], request: RunRequest) -> None:
        workers = default_workers() if request.workers is None else checked_workers(request.workers)
        compiled = bool(request.compiled) and not _is_debugging()
        if compiled:
            self._compiled(workers)  # before Ctrl-C is held back
        driver_for = functools.partial(self._driver, fuse=request.fuse, compiled=compiled)
        errors = WorldsRun(worlds, self, driver_for, request.dt, workers).run(
            batches, self._needs_python or not compiled
        )
        if request.errors is not None:
            request.errors |= errors
        elif errors:
            raise failure_of(errors, len(worlds))

    @writes("world._runtime.store")
    def _run_frames(
        self, world: World, frames: int, dt: float, workers: Any, fuse: Any, compiled: Any
    ) -> None:
        runtime, arguments = world._runtime, (self._plan, workers, fuse, compiled)
        store, driver = runtime.store, runtime.last_driver
        if store.turn.in_frame:
            raise BusyError(
                "This world is already running a frame. A system cannot run its own world, and `steps` must "
                "be finished or closed first."
            )
        try:
            runtime.fast_path = None
            store.enter_frame()
            is_repeat = driver is not None and driver.arguments == arguments
            if not is_repeat or driver.bound.program.stage != BEGIN_FRAME:
                runtime.last_driver = None  # in case Ctrl-C comes while the driver is half changed
                driver = self._driver(world, workers, fuse, compiled)
                driver.arguments, runtime.last_driver = arguments, driver
            if len(store.pins) > 1:
                driver.bound.refuse_inside_a_loop()
            driver.bound.dt[0] = dt
            if driver.run(world, frames) and is_repeat and driver.bound.keeps_gil and not observers:
                driver.fast_path = driver.fast_path or FastPath(driver)
                driver.fast_path.arm(*arguments)
                runtime.fast_path = driver.fast_path
        finally:
            store.turn.in_frame = False
            store.pins -= _FRAME  # not a call, after which Ctrl-C could skip the rest

    def steps(
        self, world: World, frames: int = 1, dt: float = 1 / 60, compiled: bool = True
    ) -> Generator[stepping.Step, None, None]:
        """Run as `run` does, to the bit, pausing after each system and after each system's commands.

        In a pause the world can be read, and its fields written. Leaving early finishes the frame.
        """
        _require_world(world)
        frames, dt = whole_number("frames", frames, 0), checked_dt(dt)
        kernels = self._compiled() if compiled and not _is_debugging() else {}
        return stepping.steps(self._plan, kernels, world, frames, dt, self)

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
        return watching.watch(world._runtime.store, steps, entity, types)


def python_systems(schedule: Schedule) -> tuple[str, ...]:
    return tuple(name for name, system in schedule._plan.systems.items() if system.python)


@reads("world._runtime.store")
def _tracking_as(world: World) -> World:
    """An empty world that keeps versions of the same components, which takes more of the runtime's code."""
    empty = World()
    for layout in world._runtime.store.tracked:
        empty._runtime.store.track_changes(layout)
    return empty


def _is_debugging() -> bool:
    return os.environ.get("ECSJOBS_DEBUG", "") not in ("", "0")


def _require_world(world: Any) -> None:
    if isinstance(world, Worlds):
        raise DeclarationError("`steps` and `watch` follow one world. Pass `worlds[i]`.")
    if not isinstance(world, World):
        raise DeclarationError(
            f"A schedule runs on a World, as in `schedule.run(ecs.World())`, not {world!r:.80}."
        )
