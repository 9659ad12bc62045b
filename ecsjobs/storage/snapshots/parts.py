"""A store's parts under the places that a catalogue gives them; and the Python half of a restore."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ecsjobs.native.log import Log
from ecsjobs.native.structs import address_of, pointers_to
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.commands import changes
from ecsjobs.storage.snapshots import entities, events, relations, resources, sections, tables
from ecsjobs.storage.snapshots.protocol import PartKind
from ecsjobs.storage.snapshots.sections import NEEDS_ROOM, NO_MEMORY, OK, Part, PartList, Section
from ecsjobs.storage.store import Store

# Resources come first, to be found soonest. Tables and relations need the index, and queues their channel.
KINDS: list[type[PartKind]] = [resources.ResourceParts, resources.SizedFieldParts, entities.IndexPart]
KINDS += [entities.SystemParts, entities.GroupParts, events.ChannelParts, events.QueueParts]
KINDS += [tables.TrackedParts, tables.TableParts, tables.SparseParts, relations.RelationParts]
PartKey = tuple[type[PartKind], Any]  # a kind, and a name


class Catalogue:
    """Numbers parts, and version columns, alike for all the stores and snapshots that share it."""

    def __init__(self) -> None:
        self.keys: list[PartKey] = []
        self._places: dict[PartKey, int] = {}
        self.version_places: dict[Layout, int] = {}

    def __contains__(self, key: PartKey) -> bool:
        return key in self._places

    def place(self, key: PartKey) -> int:
        if key not in self._places:
            self.keys.append(key)
            self._places[key] = len(self.keys) - 1
        return self._places[key]

    def version_place(self, layout: Layout) -> int:
        return self.version_places.setdefault(layout, len(self.version_places) + 1)

    def copy(self) -> Catalogue:
        twin = Catalogue()
        vars(twin).update({name: held.copy() for name, held in vars(self).items()})
        return twin

    def only_for(self, logs: Iterable[Log]) -> Catalogue:
        """A catalogue of just what these snapshots hold. Their sections get their places in it."""
        smaller = Catalogue()
        smaller.version_places = dict(self.version_places)
        for place, content in (section for log in logs for section in sections_of(log)):
            Section.from_address(content - ctypes.sizeof(Section)).place = smaller.place(self.keys[place])
        return smaller


def sections_of(log: Log) -> Iterator[tuple[int, int]]:
    """Each section's place, and the address of its content."""
    cursor = log.data
    while cursor < log.data + log.size:
        section = Section.from_address(cursor)
        yield section.place, cursor + ctypes.sizeof(Section)
        cursor += ctypes.sizeof(Section) + section.size


class Parts:
    """One store's parts, numbered by one catalogue. It captures and restores that store."""

    def __init__(self, store: Store, catalogue: Catalogue) -> None:
        self.store, self.catalogue = store, catalogue
        self.native = PartList(state=store.address, playback=store.playback.native)
        self.address = address_of(self.native)
        self._parts: dict[PartKey, Part] = {}
        self._counts: tuple[int, ...] = ()
        self._compactions = store.compactions
        self._places: int | None = None  # if some parts have no place: how many the catalogue had then

    def refresh(self, to_capture: bool = True) -> None:
        """Catch up with what the store has come to hold. Only to be captured does a part need a place."""
        store, catalogue = self.store, self.catalogue
        if (counts := store.counts()) == self._counts and (
            self._places is None or (not to_capture and self._places == len(catalogue.keys))
        ):
            return
        kept = self._parts if self._compactions == store.compactions else {}
        keys = [(kind, name) for kind in KINDS for name in kind.names(store)]
        parts = {key: kept.get(key) or key[0].part(store, key[1]) for key in keys}
        for key, part in parts.items():
            part.place = catalogue.place(key) if to_capture or key in catalogue else -1
        placed = [part for part in parts.values() if part.place >= 0]
        by_place = np.zeros(len(catalogue.keys), np.int64)
        by_place[[part.place for part in placed]] = list(map(address_of, placed))
        columns = np.array([0, *map(catalogue.version_place, store.tracked)], np.int64)
        self.native.link(parts=pointers_to(list(parts.values())), count=len(parts))
        self.native.link(by_place=by_place, places=len(by_place), version_places=columns)
        self.native.version_width = int(columns.max()) + 1 if store.tracked else 0
        self._places = None if len(placed) == len(parts) else len(catalogue.keys)
        self._parts, self._compactions, self._counts = parts, store.compactions, counts

    @property
    def is_outgrown(self) -> bool:
        """Whether most of the catalogue is shared values that the store has dropped."""
        return len(self.catalogue.keys) > 64 + 2 * len(self._parts)

    def capture(self, log: Log) -> None:
        self.store.borrows.stamp(self.store.state.version)
        self.refresh()
        if sections.capture.call(self.address, address_of(log)) != OK:
            raise MemoryError("No memory for a snapshot.")

    def restore(self, log: Log) -> None:
        """Objects and the seed are left to the caller."""
        store = self.store
        store.turn.close()
        store.expect_reordering()
        changes.begin_change(store)
        self.refresh(to_capture=False)
        if (status := sections.restore.call(self.address, address_of(log))) == NEEDS_ROOM:
            status = store.turn.change(self._restore_after_growing, log)
        if status != OK:
            raise error_for(status)

    def _restore_after_growing(self, log: Log) -> int:
        self.make_room(log)
        return sections.restore.call(self.address, address_of(log))

    def make_room(self, log: Log) -> None:
        contents = {
            key: part.blank for key, part in self._parts.items() if key[0] is resources.SizedFieldParts
        }
        contents |= {self.catalogue.keys[place]: content for place, content in sections_of(log)}
        # Arrays come last, since giving one another shape loses its cells.
        for kind, name in sorted(contents, key=lambda key: key[0] is resources.SizedFieldParts):
            kind.make_room(self.store, name, contents[kind, name])
        self.refresh(to_capture=False)


def error_for(status: int) -> MemoryError:
    lost = "" if status == NO_MEMORY else " Buffers that found none were left empty."
    return MemoryError(f"No memory to restore a snapshot.{lost}")
