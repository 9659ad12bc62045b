"""Earlier frames: snapshots within one bound for all worlds, each shown by restoring it into a spare world.

The user's objects are left out. Copying them would run the user's code, and their size has no bound.
"""

from __future__ import annotations

import collections
import time
from dataclasses import dataclass
from typing import Any

from ecsjobs.explorer.running.budget import TimeBudget
from ecsjobs.explorer.running.subjects import Subject, bytes_of
from ecsjobs.native.log import OwnedLog
from ecsjobs.storage.snapshots.parts import Catalogue, Parts
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads
from ecsjobs.world.world import World

MOST_BYTES, MOST_MOMENTS = 256 << 20, 1000
_SHARE, _LEAST_SECONDS = 0.004, 0.0001
_FREE_BYTES, _FREE_MOMENTS = 8 << 20, 100  # these are not charged for, so that a short run is kept whole
_VIEW_SECONDS = 2.0


@dataclass(eq=False)
class Moment:
    number: int  # one more than that of the world's last
    frame: int
    log: OwnedLog
    catalogue: Catalogue
    siblings: collections.deque[Moment]  # its world's, oldest first


class Past:
    def __init__(self) -> None:
        self.budget, self.nbytes = TimeBudget(_SHARE), 0
        self._moments: collections.deque[Moment] = collections.deque()
        self._viewed: tuple[Moment, World] | None = None
        self._viewed_until = 0.0

    def is_due(self, now: float) -> bool:
        """Not while a page looks back, or what it is looking through would slip away."""
        return now >= max(self.budget.ready_at, self._viewed_until)

    def _drop_oldest(self) -> OwnedLog:
        moment = self._moments.popleft()
        moment.siblings.popleft()
        self.nbytes -= moment.log.capacity
        return moment.log

    def clear(self) -> None:
        self._viewed = None
        while self._moments:
            self._drop_oldest()

    @reads("store")
    def keep(self, subject: Subject, store: Store) -> None:
        start, size, log = time.perf_counter(), bytes_of(store), OwnedLog()
        if 2 * size > MOST_BYTES:
            return self.budget.spend(_LEAST_SECONDS)
        siblings, self._viewed = subject.moments, None
        number = siblings[-1].number + 1 if siblings else 1
        while len(self._moments) >= MOST_MOMENTS or self.nbytes + size > MOST_BYTES:
            log = self._drop_oldest()  # its pages are mapped already, which makes the copy thrice as quick
        if not size <= log.capacity <= 2 * size + 4096:
            (log := OwnedLog()).room(size + size // 32 + 1024)
        if subject.parts is None or subject.parts.is_outgrown:
            subject.parts = Parts(store, Catalogue())
        subject.parts.capture(log)
        moment = Moment(number, store.frame, log, subject.parts.catalogue, siblings)
        siblings.append(moment)
        self._moments.append(moment)
        self.nbytes += log.capacity
        while self.nbytes > MOST_BYTES:
            self._drop_oldest()
        if self.nbytes <= _FREE_BYTES and len(self._moments) <= _FREE_MOMENTS:
            return None
        # The first may have had to compile, which says nothing of the next.
        self.budget.spend(max(min(time.perf_counter() - start, 0.002 + 2e-9 * log.size), _LEAST_SECONDS))

    def describe(self, subject: Subject, live: Store) -> dict[str, Any]:
        """The numbers of the first and last moments before the present."""
        if not (moments := subject.moments):
            return {"first": 1, "last": 0, "too_large": 2 * bytes_of(live) > MOST_BYTES}
        is_present = moments[-1].frame == live.frame and not live.turn.in_frame
        return {"first": moments[0].number, "last": moments[-1].number - is_present}

    def view(self, subject: Subject, number: int) -> tuple[Store, int] | None:
        """The kept moment that is nearest this number, as a store that nothing else uses; and its number."""
        if not (number and (moments := subject.moments) and (live := subject.world)):
            self._viewed_until = 0.0
            return None
        moment = moments[min(max(number - moments[0].number, 0), len(moments) - 1)]
        if self._viewed is None or self._viewed[0] is not moment:
            self._viewed = None  # so that there is never a second spare world
            spare = World(live.seed, live.chunk_bytes)
            with spare._store.turn:
                Parts(spare._store, moment.catalogue).restore(moment.log)
            self._viewed = moment, spare
        self._viewed_until = time.perf_counter() + _VIEW_SECONDS
        return self._viewed[1]._store, moment.number
