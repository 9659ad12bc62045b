"""The Python half of a runner: what it does when `worker_loop` finds that it waits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ecsjobs.jobs.pool import Pool
from ecsjobs.jobs.spans import SpanBuffers
from ecsjobs.native.structs import address_of
from ecsjobs.runtime import frames
from ecsjobs.runtime.driver import Driver
from ecsjobs.runtime.many_worlds.worker_loop import KEEP, RUN, TAKE, Runner
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.snapshots.parts import error_for
from ecsjobs.storage.snapshots.sections import LOST_A_BUFFER, NEEDS_ROOM
from ecsjobs.storage.store import FRAME
from ecsjobs.world.many.members import Host, Members
from ecsjobs.world.world import World

_KEY = SystemState.key.offset  # type: ignore[attr-defined]
DriverFor = Callable[[World, int], Driver]  # given the most workers that a frame may use


class LiveRunner:
    """Its caller holds the world's turn from `open` to `close`."""

    def __init__(self, world: World, driver: Driver, index: int) -> None:
        self.world, self.driver, self._index = world, driver, index
        self.native = Runner(program=driver.bound.address)
        self.address = address_of(self.native)

    @property
    def index(self) -> int:
        """The index of its present world, in the `Worlds` being run."""
        return self._index

    def open(self) -> None:
        """The world counts as running a frame, and nothing of it may be used from outside."""
        store, runtime = self.driver.store, self.world._runtime
        runtime.last_driver = runtime.fast_path = None
        store.enter_frame()
        self.driver.bound.refuse_inside_a_loop()
        self.native.asks_first = self.driver.bound.group_scheduler.has_conditions
        if not self.native.asks_first:
            self.driver.begin(self.world)
        self._go_on(0)

    def _go_on(self, status: int) -> None:
        self.driver.catch_up(status)
        self.driver.store.turn.close()

    def serve(self, spans: SpanBuffers | None) -> None:
        native, driver, status = self.native, self.driver, self.native.status
        if status >= 0 or status == frames.PLAYBACK:
            driver.answer(self.world, status, spans)
        else:
            driver.bound.report(status)
            driver.end()
            if frames_left := driver.bound.program.frames_left:
                native.frames = frames_left
                driver.begin(self.world)
            else:
                native.stage = KEEP
        self._go_on(status)

    def give_up(self, pool: Pool) -> None:
        """Leave the world as a run of its own that failed would, and go on to the next."""
        self.native.stage = KEEP
        self.driver.abandon(pool)
        self._go_on(0)

    def close(self) -> None:
        store = self.driver.store
        store.turn.in_frame = False
        store.pins.discard(FRAME)
        self.driver.end()


class HostRunner(LiveRunner):
    def __init__(
        self, host: Host, driver: Driver, members: Members, numbers: np.ndarray, indices: np.ndarray
    ) -> None:
        super().__init__(host.world, driver, 0)
        self._parts, self._members, self._numbers, self._indices = host.parts, members, numbers, indices
        keys = [
            (
                address_of(bound.setup.system_state) + _KEY,
                address_of(members.keys(bound.system.name, numbers)),
            )
            for bound in driver.bound.systems
            if bound.setup.draws
        ]
        self.native.link(parts=host.parts.address, keys=np.array(keys, np.int64), key_count=len(keys))

    @property
    def index(self) -> int:
        return self._indices.item(self.native.position)

    def _go_on(self, status: int) -> None:
        super()._go_on(status)
        self._parts.refresh()

    def serve(self, spans: SpanBuffers | None) -> None:
        native = self.native
        if native.stage == RUN:
            super().serve(spans)
        elif native.stage == TAKE and native.status == NEEDS_ROOM:
            self.driver.store.compact_if_due()  # or it would gather every world's shared values
            self._parts.refresh()
            self._parts.make_room(self._members.log(self._numbers[native.position]))
            self._go_on(0)
        elif native.status == LOST_A_BUFFER or native.stage == TAKE:
            raise error_for(native.status)
        else:
            raise MemoryError("No memory to keep a world's frames. It is as it was before this run.")

    def give_up(self, pool: Pool) -> None:
        native = self.native
        if native.stage == RUN:
            super().give_up(pool)
        else:
            native.stage, native.position = TAKE, native.position + 1
            self._go_on(0)

    def close(self) -> None:
        super().close()
        if self.native.stage != TAKE:  # the run was stopped, and the world keeps what it has done
            self._parts.capture(self._members.log(self._numbers[self.native.position]))
