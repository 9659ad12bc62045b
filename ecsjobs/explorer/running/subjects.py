"""The worlds that the program has run. A `Worlds` is one subject, of which the page looks at one member."""

from __future__ import annotations

import collections
import itertools
import statistics
import weakref
from typing import Any

from ecsjobs.explorer.running.samples import Samples
from ecsjobs.storage.snapshots.parts import Parts
from ecsjobs.storage.store import Store
from ecsjobs.world.many import Worlds
from ecsjobs.world.many.members import Members
from ecsjobs.world.world import World

MOST_LISTED = 200
_HELD_WORLDS, _HELD_BYTES = 8, 8 << 20  # small worlds stay to be looked at after the program lets go
_RUNS_UNTIL_STALE = 16  # the page follows the program to another world, once its own has sat out so many


def bytes_of(store: Store) -> int:
    """Roughly a snapshot's, without links and Buffers. Another thread may be using the world."""
    tables = [*store.listed, *(each.dense for each in list(store.sparse.values()))]
    arrays = (array.live.nbytes for each in list(store.resources.values()) for array in each.arrays.values())
    return (
        store.entities.slots[: store.state.slot_count].nbytes
        + sum(arrays)
        + sum(len(table) * table.row_bytes for table in tables)
    )


class Subject:
    def __init__(self, number: int, owner: weakref.ref[Any]) -> None:
        self.number, self.owner, self.last_run = number, owner, 0
        self.member = 0
        self._live_member: World | None = None  # only once a page has looked, since a live one costs more
        # Each with its schedule's systems.
        self.frame_seconds: collections.deque[tuple[tuple[str, ...], float]] = collections.deque(maxlen=15)
        self.frame_starts: dict[tuple[str, ...], float] = {}  # by a schedule's systems, for its pace
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.samples = Samples()
        self.moments: collections.deque[Any] = collections.deque()  # see `past`
        self.parts: Parts | None = None

    @property
    def world(self) -> World | None:
        return owner if isinstance(owner := self.owner(), World) else self._live_member

    @property
    def frame_ns(self) -> float | None:
        """Of the slowest schedule that ran lately. One that ran once comes last, as it may have compiled."""
        by_schedule = collections.defaultdict(list)
        for systems, seconds in list(self.frame_seconds):
            by_schedule[systems].append(seconds)
        ranked = [(len(each) > 1, statistics.median_low(each)) for each in by_schedule.values()]
        return 1e9 * max(ranked)[1] if ranked else None

    @property
    def is_in_use(self) -> bool:
        """Whether a thread is inside one of its calls, such as a frame that the explorer has let pass."""
        owner, world = self.owner(), self.world
        return bool(
            (isinstance(owner, Members) and owner.turn.holder) or (world and world._store.turn.holder)
        )

    def choose(self, member: int) -> World | None:
        if isinstance(owner := self.owner(), Members) and len(owner.seeds):
            member = min(member, len(owner.seeds) - 1)
            if self._live_member is None or member != self.member:
                self.member, self._live_member = member, owner.world(member)
                self._start_afresh()
        return self.world


class Subjects:
    def __init__(self) -> None:
        self._by_owner: dict[int, Subject] = {}  # by `id`. An entry goes when its world does, on any thread
        self._numbers, self._runs = itertools.count(1), 0
        self._followed: Subject | None = None
        self._held: dict[int, Any] = {}  # by number, oldest first
        self._shown: Any = None

    def note_run(self, world: World | Worlds) -> Subject:
        owner: Any = world._members if isinstance(world, Worlds) else world
        if (subject := self._by_owner.get(key := id(owner))) is None:
            known = self._by_owner
            subject = Subject(next(self._numbers), weakref.ref(owner, lambda _: known.pop(key, None)))
            known[key] = subject
        self._runs = subject.last_run = self._runs + 1
        if subject is not (followed := self._followed):
            if not followed or self._runs - followed.last_run > _RUNS_UNTIL_STALE or not followed.owner():
                self._followed = subject
            if subject.number not in self._held:
                self._hold(subject.number, owner)
        return subject

    def _hold(self, number: int, owner: Any) -> None:
        small = [
            (key, held)
            for key, held in self._held.items()
            if isinstance(held, World) and bytes_of(held._store) <= _HELD_BYTES
        ]
        self._held = dict([*small[1 - _HELD_WORLDS :], (number, owner)])

    @property
    def are_several(self) -> bool:
        return len(self._by_owner) > 1

    def numbered(self, number: int) -> Subject | None:
        return next((each for each in list(self._by_owner.values()) if each.number == number), None)

    def chosen(self, number: int) -> Subject | None:
        """That one if it is still there, or else the one that the program runs. It is held while shown."""
        subject = self.numbered(number) or self._followed
        self._shown = subject and subject.owner()
        return subject

    def listed(self) -> list[dict[str, Any]]:
        latest = sorted(list(self._by_owner.values()), key=lambda each: each.last_run)[-MOST_LISTED:]
        found = []
        for subject in sorted(latest, key=lambda each: each.number):
            if isinstance(owner := subject.owner(), Members):
                count = len(owner.seeds)
                name = f"Worlds {subject.number} ({count:,} in all)"
                found.append({"number": subject.number, "name": name, "members": count})
            elif owner:
                found.append({"number": subject.number, "name": f"World {subject.number}, seed {owner.seed}"})
        return found
