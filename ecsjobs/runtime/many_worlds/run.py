"""`schedule.run(worlds)`: makes the runners, enters `worker_loop`, and serves each runner that waits."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from ecsjobs.jobs.execute import PARKED_NS
from ecsjobs.jobs.graph import Job, build_graph
from ecsjobs.jobs.pool import Pool, idle
from ecsjobs.jobs.spans import SpanBuffers
from ecsjobs.jobs.state import PoolState
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.native.structs import address_of, pointers_to
from ecsjobs.runtime import frames as frame_loop
from ecsjobs.runtime.many_worlds import worker_loop
from ecsjobs.runtime.many_worlds.runners import DriverFor, HostRunner, LiveRunner
from ecsjobs.runtime.many_worlds.tracing import SummedSpans
from ecsjobs.runtime.recording import active
from ecsjobs.runtime.workers import acquire_pool
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.snapshots import sections
from ecsjobs.storage.turns import writes
from ecsjobs.world.many import Worlds

_BLOCK, _BLOCKS_A_WORKER = 32, 16
_ALONE = Pool(1)  # only to fail the graph of a frame that waits at a Python job, so threads can share it


def failure_of(errors: dict[int, Exception], count: int) -> Exception:
    """The error to raise, given those of the worlds that failed, by index."""
    index, others = min(errors), f", as did {len(errors) - 1:,} more" * (len(errors) > 1)
    errors[index].world = index  # type: ignore[attr-defined]
    errors[index].add_note(f"World {index} of {count:,} failed{others}. The rest ran to the end.")
    return errors[index]


class WorldsRun:
    """One call of `run`."""

    def __init__(self, worlds: Worlds, schedule: Any, driver_for: DriverFor, dt: float, workers: int) -> None:
        self._members, self._numbers = worlds._members, worlds._numbers
        self._schedule, self._driver_for, self._dt, self._workers = schedule, driver_for, dt, workers
        self._errors: dict[int, Exception] = {}  # by index

    @writes("self._members")
    def run(self, batches: Iterable[int], needs_python: bool) -> dict[int, Exception]:
        """Run each number of frames in turn. A world that fails sits the rest out. Returns the errors."""
        members = self._members
        needs_live = needs_python or members.have_diverged
        for number in self._numbers.tolist() if needs_live else ():
            members.world(number)
        with contextlib.ExitStack() as stack:
            interrupt = stack.enter_context(HeldInterrupt())
            members.turn.close()
            if not needs_live:
                members.store_unheld(self._numbers)
            members.turn.in_frame = True
            stack.callback(setattr, members.turn, "in_frame", False)
            idle_pool = acquire_pool(self._workers)
            stack.callback(idle.append, idle_pool)
            summed = self._summed_spans(stack)
            for frames in batches:
                for count in itertools.repeat(1, frames) if summed else (frames,):
                    self._run_frames(count, idle_pool, interrupt, summed)
                    members.renew_catalogue_if_due()
                    interrupt.release()
        return self._errors

    def _summed_spans(self, stack: contextlib.ExitStack) -> SummedSpans | None:
        if (recording := active.get()) is None:
            return None
        if not recording.writing.acquire(False):
            recording.unrecorded_runs += 1
            return None
        stack.callback(recording.writing.release)
        return SummedSpans(recording, self._workers)

    def _spreads(self, numbers: np.ndarray) -> bool:
        """Whether a world's own frame can keep more workers busy than there are worlds."""
        members = self._members
        if len(numbers) >= self._workers:
            return False
        largest = max(members.size_of(number) for number in numbers.tolist())
        return len(numbers) == 1 or largest > len(numbers) * members.chunk_bytes

    def _width(self, count: int, frames: int, pool: Pool) -> int:
        """How many workers the worlds' measured cost repays."""
        cost = self._members.costs.get(self._schedule)
        repaid = count if cost is None or pool.pool_state.eager else int(cost * count * frames / PARKED_NS)
        return max(min(repaid, count, self._workers), 1)

    def _run_frames(
        self, frames: int, pool: Pool, interrupt: HeldInterrupt, summed: SummedSpans | None
    ) -> None:
        indices, members = np.arange(len(self._numbers)), self._members
        indices = np.delete(indices, list(self._errors)) if self._errors else indices
        if not len(numbers := self._numbers[indices]):
            return
        spreads, start = self._spreads(numbers), time.perf_counter_ns()
        width, frame_workers = (1, self._workers) if spreads else (self._width(len(numbers), frames, pool), 1)
        is_stored = ~members.is_live[numbers]
        stored = numbers[is_stored]
        run = worker_loop.SharedRun(
            pool_state=pool.pool_state, width=width, frames=frames, frame_workers=frame_workers
        )
        run.link(advance=frame_loop.advance.address, logs=members.logs, numbers=stored, count=len(stored))
        run.link(capture=sections.capture.address, restore=sections.restore.address)
        run.block = max(min(len(stored) // (_BLOCKS_A_WORKER * width), _BLOCK), 1)
        own = [pool.pool_state] if spreads else [PoolState(size=1) for _ in range(width)]
        run.link(frame_pools=pointers_to(own), busy=(busy := np.zeros(self._workers, np.int64)))
        if width > 1:
            jobs = [Job(run=0), Job(run=worker_loop.help_caller.address, staged=1, context=address_of(run))]
            run.link(graph=(graph := build_graph(jobs, [], width)))
            graph.width = width
        spans = summed.listen(own) if summed else None
        runners: list[LiveRunner] = []
        try:
            with contextlib.ExitStack() as stack:
                for host in members.hosts(min(width, len(stored))):
                    driver = self._driver_for(host.world, frame_workers)
                    runners.append(HostRunner(host, driver, members, stored, indices[is_stored]))
                for index in indices[~is_stored].tolist():
                    world = members.live[self._numbers.item(index)]
                    stack.enter_context(world._store.turn)
                    if world._store.turn.in_frame:
                        raise BusyError(
                            f"World {index} is in the middle of `steps`. Finish or close them first."
                        )
                    runners.append(LiveRunner(world, self._driver_for(world, frame_workers), index))
                for runner in runners:
                    stack.callback(runner.close)
                    runner.open()
                self._work(run, runners, pool if spreads else _ALONE, interrupt, spans)
        finally:
            pool.span_log[0] = 0
        members.costs[self._schedule] = int(busy.sum()) / (len(numbers) * frames)
        if summed:
            summed.add_frame([runner.driver.bound for runner in runners], start, busy * (not spreads))

    def _work(
        self,
        run: worker_loop.SharedRun,
        runners: list[LiveRunner],
        pool: Pool,
        interrupt: HeldInterrupt,
        spans: SpanBuffers | None,
    ) -> None:
        by_address = {runner.address: runner for runner in runners}
        for runner in reversed(runners):
            runner.native.below, run.ready = run.raw("ready"), runner.address  # type: ignore[assignment]
        run.link(left=len(runners), dt=self._dt)
        try:
            served = 0
            while (status := worker_loop.work.call(address_of(run), served)) != worker_loop.ENDED:
                if status == worker_loop.STOPPED:
                    raise KeyboardInterrupt
                if interrupt.pending and run.frames > 1:  # one frame is finished in all, so they stay level
                    run.link(stop=worker_loop.BETWEEN_FRAMES)
                if served := max(status, 0):
                    self._serve(by_address[served], pool, spans)
            worker_loop.close.call(address_of(run))
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                interrupt.stop_bodies()
            worker_loop.close.call(address_of(run))
            for runner in runners:
                runner.driver.abandon(pool)
            raise

    def _serve(self, runner: LiveRunner, pool: Pool, spans: SpanBuffers | None) -> None:
        try:
            runner.serve(spans)
        except Exception as error:
            if type(error).__name__ == "BdbQuit":  # leaving the debugger ends the whole run
                raise
            self._errors[runner.index] = error
            runner.give_up(pool)
