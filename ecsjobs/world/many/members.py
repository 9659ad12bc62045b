"""The worlds behind a `Worlds` and all its slices.

A small world is *stored*: it is only a snapshot's bytes and a seed. To run, it is restored into a *host*, an
ordinary world that one worker uses for one stored world after another. So they share all that is bound and
compiled, and each still has its own tables, in its own order. A world is *live*, a `World` of its own,
if it is large, holds objects, or is seen by the user's Python code. A small one is stored again once the user
holds nothing of it.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ecsjobs.native.log import Log, Logs
from ecsjobs.native.structs import address_of
from ecsjobs.schema.errors import BusyError
from ecsjobs.storage.memories import stream_key
from ecsjobs.storage.snapshots import sections
from ecsjobs.storage.snapshots.objects import Objects
from ecsjobs.storage.snapshots.parts import Catalogue, Parts
from ecsjobs.storage.turns import Turn, reads, writes
from ecsjobs.world.rewinding import Snapshot, objects_for
from ecsjobs.world.world import World

STORED_BYTES = 1 << 16  # a larger world would spend more on moving in and out than it saves
_SPARE_TABLES = 256  # in a host, of other worlds than the one that it holds
_PATIENCE = 32  # runs; so many cost a live world about what storing it and bringing it back would
_NEVER = 2**62


class Host:
    def __init__(self, world: World, catalogue: Catalogue) -> None:
        self.world, self.parts = world, Parts(world._store, catalogue)
        world._store.expect_reordering()
        world._store.spare_tables = 2 * _SPARE_TABLES


class Members:
    """A world's number is its place here. `turn` comes before any live world's own."""

    def __init__(self, template: World, seeds: list[int]) -> None:
        self._kind, self.chunk_bytes, self._strict = type(template), template.chunk_bytes, template.strict
        self._set_up(len(seeds), Catalogue())
        self._template = _capture(template, self.catalogue)
        self.reset(np.arange(len(seeds)), seeds, None)

    def _set_up(self, count: int, catalogue: Catalogue) -> None:
        self.turn, self.catalogue, self._renew_at = Turn(), catalogue, 256 + count
        self._logs, self.seeds = Logs(count), np.zeros(count, object)
        self.logs = address_of(self._logs.run)
        self.live: dict[int, World] = {}
        self.is_live = np.zeros(count, bool)
        self._hosts: list[Host] = []
        self._runs, self._store_at = 0, np.zeros(count, np.int64)  # the run at which to try to store each
        self._keys: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # by system: the keys, and which are stale
        # By schedule, the nanoseconds that one world's frame last took.
        self.costs: weakref.WeakKeyDictionary[Any, float] = weakref.WeakKeyDictionary()

    def log(self, number: int) -> Log:
        return self._logs.run[number]

    def size_of(self, number: int) -> int:
        """Roughly the bytes of a world's data."""
        if number not in self.live:
            return self.log(number).size
        store = self.live[number]._store  # without its turn, so from copies of its lists
        arrays = (array for each in list(store.resources.values()) for array in each.arrays.values())
        return sum(len(table) * table.row_bytes for table in store.listed.copy()) + sum(
            array.live.nbytes for array in arrays
        )

    def _new_world(self, seed: int) -> World:
        world = self._kind.__new__(self._kind)
        World.__init__(world, seed, self.chunk_bytes, self._strict)
        return world

    def hosts(self, count: int) -> list[Host]:
        while len(self._hosts) < count:
            self._hosts.append(Host(World(0, self.chunk_bytes, self._strict), self.catalogue))
        return self._hosts[:count]

    @property
    def have_diverged(self) -> bool:
        """Whether the worlds have so many tables of their own that each does better as a live world."""
        stores = (host.world._store for host in self._hosts if len(host.world._store.listed) > _SPARE_TABLES)
        return any(len(store.listed) - len(store.tables) > _SPARE_TABLES for store in stores)

    def world(self, number: int) -> World:
        if 0 < self._store_at[number] < _NEVER:  # it has been wanted before, and may be again
            self._store_at[number] = self._runs + _PATIENCE
        return self.live.get(number) or self._bring_to_life(number)

    def store_unheld(self, numbers: np.ndarray) -> None:
        """Before a run that needs no live worlds, with Ctrl-C held back."""
        self._runs += 1
        live = numbers[self.is_live[numbers]] if self.live else numbers[:0]
        for number in live[self._store_at[live] < self._runs].tolist():
            self._store_at[number] = self._runs + _PATIENCE
            with self.live[number]._store.turn:
                if self.size_of(number) <= STORED_BYTES and _is_all_in_its_bytes(self.live[number]):
                    self._store_if_unheld(number)

    def _store_if_unheld(self, number: int) -> None:
        """Drop our hold on the world, then on its store. If either survives, the world stays live."""
        store = self.live[number]._store
        world = weakref.ref(self.live.pop(number))()
        try:
            if world is None:
                Parts(store, self.catalogue).capture(self.log(number))
                self._set_seeds(np.array([number]), np.array([store.seed], object))
                remains = weakref.ref(store)
                del store
                if (store := remains()) is None:  # type: ignore[assignment]
                    self.is_live[number] = False
                    return
                self._store_at[number] = _NEVER
        finally:
            if self.is_live[number]:
                if world is None:
                    (world := self._kind.__new__(self._kind))._take(store, self._strict)
                self._adopt(number, world)

    @reads("self")
    def _bring_to_life(self, number: int) -> World:
        if number not in self.live:
            world = self._new_world(self.seeds[number])
            Parts(world._store, self.catalogue).restore(self.log(number))
            self.turn.change(self._adopt, number, world)
        return self.live[number]

    def _adopt(self, number: int, world: World) -> None:
        self.live[number], self.is_live[number] = world, True
        self.log(number).release()

    @reads("self")
    def sample(self) -> World:
        """A world like the template."""
        world = self._new_world(self._template._seed)
        _restore(world, self._template, world.seed, objects_for(self._template, world))
        return world

    def keys(self, system: str, numbers: np.ndarray) -> np.ndarray:
        """By number, the key of a system's random streams. Those of these stored worlds are up to date."""
        if system not in self._keys:
            self._keys[system] = np.zeros(len(self.seeds), np.int64), np.ones(len(self.seeds), bool)
        keys, stale = self._keys[system]
        if len(wanted := numbers[stale[numbers]]):
            keys[wanted] = [stream_key(seed, system) for seed in self.seeds[wanted].tolist()]
            stale[wanted] = False
        return keys

    @writes("self")
    def reset(self, numbers: np.ndarray, seeds: list[int], template: World | None) -> None:
        if template is not None and (template.chunk_bytes, template.strict) != (
            self.chunk_bytes,
            self._strict,
        ):
            raise ValueError(
                f"These worlds have chunk_bytes={self.chunk_bytes} and strict={self._strict}, which a reset "
                "cannot change. Give a template that has the same, or make a new Worlds."
            )
        snapshot = self._template if template is None else _capture(template, self.catalogue)
        is_small = snapshot._objects is None and snapshot.nbytes <= STORED_BYTES
        stored = ~self.is_live[numbers] & is_small
        live = []
        for place in np.flatnonzero(~stored).tolist():  # all that can fail comes first
            number = numbers.item(place)
            world = self.live.get(number) or self._new_world(seeds[place])
            require_idle(world, "reset")
            live.append((number, world, seeds[place], objects_for(snapshot, world)))
        self.turn.change(self._reset, snapshot, numbers[stored], np.array(seeds, object)[stored], live)

    def _reset(self, snapshot: Snapshot, stored: np.ndarray, seeds: np.ndarray, live: list[Any]) -> None:
        if sections.copy_to_all.call(address_of(snapshot._log), self.logs, address_of(stored), len(stored)):
            raise MemoryError(f"No memory for {len(stored):,} worlds of {snapshot.nbytes:,} bytes.")
        self._set_seeds(stored, seeds)
        for number, world, seed, objects in live:
            _restore(world, snapshot, seed, objects)
            self._adopt(number, world)
        self.renew_catalogue_if_due()

    def _set_seeds(self, numbers: np.ndarray, seeds: np.ndarray) -> None:
        self.seeds[numbers] = seeds
        for _, stale in self._keys.values():
            stale[numbers] = True

    def renew_catalogue_if_due(self) -> None:
        """Forget the shared values that no stored world has any longer. Ctrl-C is held back."""
        if len(self.catalogue.keys) > self._renew_at:
            self.catalogue = self._template._catalogue = self.catalogue.only_for(
                [self._template._log, *self._logs.run]
            )
            self._renew_at = 256 + len(self.seeds) + 2 * len(self.catalogue.keys)
            self._hosts = []

    def copy(self, numbers: np.ndarray) -> Members:
        twin = Members.__new__(Members)
        vars(twin).update(vars(self))
        twin._set_up(len(numbers), self.catalogue.copy())
        twin._template = self._template._under(twin.catalogue)
        twin.seeds[:], twin.is_live[:] = self.seeds[numbers], self.is_live[numbers]
        for place, number in enumerate(numbers.tolist()):
            if number in self.live:
                twin.live[place] = self.live[number].copy()
            else:
                twin.log(place).append(self.log(number).items(np.uint8).tobytes())
        return twin


def _is_all_in_its_bytes(world: World) -> bool:
    """Whether it has no objects, no attributes of the user's, and no arrays that a user holds."""
    store = world._store
    store.collectors.update()  # which forgets those that were let go
    tables = [*store.listed, *(each.dense for each in store.sparse.values())]
    is_viewed = any(table.views for table in tables) or any(
        each.is_viewed for each in store.resources.values()
    )
    is_plain = vars(world).keys() == {"_store", "_strict", "_queries", "_runtime"}
    return is_plain and not (is_viewed or store.pins or store.collectors.open or Objects.of(store))


@writes("world._store")
def require_idle(world: World, call: str) -> None:
    _require_idle(world, call)


def _require_idle(world: World, call: str) -> None:
    if world._store.pins or world._store.turn.in_frame:
        raise BusyError(
            f"`{call}` needs each of these worlds at rest, and one is in the middle of a frame or a query's "
            "loop. Finish that first."
        )


@reads("template._store")
def _capture(template: World, catalogue: Catalogue) -> Snapshot:
    template._at_rest("Worlds")
    snapshot = template._runtime.rewinder.capture(catalogue=catalogue)
    snapshot._world = snapshot._objects and template  # only its objects may still refer to it
    return snapshot


@writes("world._store")
def _restore(world: World, snapshot: Snapshot, seed: int, objects: Objects | None) -> None:
    _require_idle(world, "reset")
    world._runtime.rewinder.restore(snapshot, seed, objects)
