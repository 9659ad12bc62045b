"""`Snapshot`, and how a world takes and restores one."""

from __future__ import annotations

from typing import Any, NoReturn

from ecsjobs.native.log import OwnedLog
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.storage.snapshots.objects import Objects
from ecsjobs.storage.snapshots.parts import Catalogue, Parts
from ecsjobs.storage.store import Store


class Snapshot:
    """All that decides how a world goes on, as `world.snapshot()` found it. `world.restore` puts it back."""

    _world: Any
    _log: OwnedLog
    _catalogue: Catalogue
    _seed: int
    _objects: Objects | None

    def __init__(self) -> None:
        raise DeclarationError("A Snapshot comes from `world.snapshot()`.")

    @property
    def nbytes(self) -> int:
        """Its size, without its copies of Python objects."""
        return self._log.size

    def __repr__(self) -> str:
        return f"<Snapshot of {self.nbytes:,} bytes>"

    def _under(self, catalogue: Catalogue) -> Snapshot:
        """A copy, for a copy of its catalogue."""
        twin = Snapshot.__new__(Snapshot)
        vars(twin).update(vars(self), _log=OwnedLog(), _catalogue=catalogue)
        twin._log.append(self._log.items("B").tobytes())
        return twin

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Snapshot belongs to one world in one process, so it cannot be copied or pickled. Use "
            "`world.copy()` or `world.save`."
        )


class Rewinder:
    """Takes and restores one world's snapshots. Its caller holds the world's turn."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._own: Parts | None = None  # for the catalogue that new snapshots get
        self._other: Parts | None = None  # for the last other one that was used

    def _parts(self, catalogue: Catalogue) -> Parts:
        for parts in (self._own, self._other):
            if parts is not None and parts.catalogue is catalogue:
                return parts
        self._other = Parts(self._store, catalogue)
        return self._other

    def require_own(self, snapshot: Any, call: str) -> None:
        if not isinstance(snapshot, Snapshot):
            raise DeclarationError(f"`{call}` takes what `world.snapshot()` returned, not {snapshot!r:.80}.")
        if snapshot._world is not self._store.owner():
            raise EcsError(
                f"`{call}` got a snapshot of another world. A snapshot serves only the world that took it. "
                "To move a state between worlds, use `world.copy()` or `worlds.reset(seeds, template)`."
            )

    def capture(self, into: Snapshot | None = None, catalogue: Catalogue | None = None) -> Snapshot:
        store, world = self._store, self._store.owner()
        objects = (held := Objects.of(store)) and held.copy(world, world)
        if catalogue is None and (self._own is None or self._own.is_outgrown):
            self._own = Parts(store, Catalogue())
        parts = self._parts(catalogue) if catalogue is not None else self._own
        assert parts is not None
        if into is None:
            into = Snapshot.__new__(Snapshot)
            into._world, into._log = world, OwnedLog()
        elif objects or into._objects or into._seed != store.seed or into._catalogue is not parts.catalogue:
            return store.turn.change(self._fill, into, parts, objects)
        return self._fill(into, parts, objects)

    def _fill(self, snapshot: Snapshot, parts: Parts, objects: Objects | None) -> Snapshot:
        parts.capture(snapshot._log)
        snapshot._catalogue, snapshot._seed, snapshot._objects = parts.catalogue, self._store.seed, objects
        return snapshot

    def restore(self, snapshot: Snapshot, seed: int, objects: Objects | None = None) -> None:
        """`objects` are copies of the snapshot's, from `objects_for`."""
        store = self._store
        if objects or seed != store.seed or Objects.of(store):
            store.let_go(store.turn.change(self._restore_all, snapshot, seed, objects or Objects({}, {})))
        else:  # one native call, which Ctrl-C cannot divide
            self._parts(snapshot._catalogue).restore(snapshot._log)
        if store.is_compaction_due:
            store.turn.change(store.compact_if_due)

    def _restore_all(self, snapshot: Snapshot, seed: int, objects: Objects) -> list[Any]:
        store, epoch = self._store, self._store.state.epoch
        try:
            self._parts(snapshot._catalogue).restore(snapshot._log)
        finally:
            if store.state.epoch != epoch:  # even if a Buffer was lost, the rows now hold these objects' keys
                store.set_seed(seed)
                replaced = objects.install(store)
        return replaced


def objects_for(snapshot: Snapshot, world: Any) -> Objects | None:
    return snapshot._objects and snapshot._objects.copy(snapshot._world, world)
