"""Copies entities, within a world (`clone`) or between two (`merge`), remapping the ids among them."""

from __future__ import annotations

import copy
import functools
import graphlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from ecsjobs.schema.builtin import CHILD_OF, PREFAB
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.commands import changes, shapes
from ecsjobs.storage.commands.encoding import copying_memo
from ecsjobs.storage.commands.shapes import shape_for
from ecsjobs.storage.relations.records import IN, OUT
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import all_ids, field_array

ColumnRows = tuple[list[np.ndarray], Any]  # a component's columns in one table, and some of their rows


def read_field(layout: Layout, field: Field, *pieces: ColumnRows) -> Any:
    """A copy of one field, with the pieces end to end. A Buffer field gives a list of arrays."""
    dtype = field.type.dtype
    if field in layout.buffers:
        chosen = (columns[field.column][rows] for columns, rows in pieces)
        return [buffers.items(each, row, dtype).copy() for each in chosen for row in range(len(each))]
    arrays = (field_array(field, columns)[rows] for columns, rows in pieces)
    return np.concatenate([np.zeros((0, *field.item_shape), dtype), *arrays])


def read_values(store: Store, layout: Layout, *pieces: ColumnRows) -> Any:
    """Copies of all a component's fields, as in `encoding.Values`. Objects are not copied."""
    if layout.is_object:
        return [store.objects[key] for columns, rows in pieces for key in columns[0][rows].tolist()]
    return {name: read_field(layout, field, *pieces) for name, field in layout.fields.items()}


def clone(store: Store, entity: int, count: int) -> np.ndarray:
    store.entities.check_room(count)
    made = changes.clone_many(store, entity, count) if count else np.zeros(0, np.int64)
    return clone_in_python(store, entity, count) if made is None else made


def clone_in_python(store: Store, entity: int, count: int) -> np.ndarray:
    """For a family with objects, a shared value that names one of its own, or hundreds of tables."""
    family = [entity]
    if CHILD_OF in store.relations:
        for member in family:  # grows as it is walked
            family += store.relations[CHILD_OF].others(member, IN).tolist()
    store.entities.check_room(count * len(family))
    copier = _Copier(store, store, np.array(family, np.int64), count, keeps_outsiders=True)
    return copier.run(lambda layout: not layout.cleanup and layout is not PREFAB)[:, 0].copy()


def merge(store: Store, other: Store) -> dict[int, int]:
    ids = all_ids(table for table in other.tables if not table.dead)
    new = _Copier(other, store, ids, 1, keeps_outsiders=False).run(lambda layout: True)
    return dict(zip(ids.tolist(), new[0].tolist(), strict=True))


class _Copier:
    """Makes `count` copies of the entities `ids`. A reference to any other entity is kept, or cleared."""

    def __init__(
        self, source: Store, target: Store, ids: np.ndarray, count: int, keeps_outsiders: bool
    ) -> None:
        self.source, self.target, self.ids, self.count = source, target, ids, count
        self.keeps_outsiders = keeps_outsiders
        self.new = np.zeros((count, len(ids)), np.int64)
        self._order = np.argsort(ids)

    @functools.cached_property
    def _memos(self) -> list[dict[int, Any]]:
        """One for each copy, so that its objects refer to each other as the originals do."""
        return [copying_memo(self.source, self.target) for _ in range(self.count)]

    def run(self, wanted: Callable[[Layout], bool]) -> np.ndarray:
        """The new ids, by copy and by place in `ids`."""
        if not self.new.size:
            return self.new
        # Everything is read first: objects may refuse to be copied, and the source may be the target.
        groups = [
            (places, {c: self._read(c, table.columns[c], rows) for c in table.layouts if wanted(c)})
            for table, places, rows in self.source.by_table(self.ids)
        ]
        later = [(places, c, *read) for places, held in groups for c, read in held.items()]
        for layout, sparse in list(self.source.sparse.items()):
            positions = sparse.positions[self.ids & INDEX_MASK]
            if wanted(layout) and len(places := np.flatnonzero(positions)):
                columns, rows = sparse.dense.columns[layout], positions[places] - 1
                later.append((places, layout, *self._read(layout, columns, rows)))
        return self.target.turn.change(self._write, groups, later)

    def _write(self, groups: list[Any], later: list[Any]) -> np.ndarray:
        self.target.reserve_slots(self.new.size)
        for places, held in groups:
            shape = shape_for(shapes.SPAWN, tuple(held))
            values = {layout: read[0] for layout, read in held.items()}
            spawned = changes.spawn_many(self.target, shape, self.count * len(places), values)
            self.new[:, places] = spawned.reshape(self.count, -1)
        for places, layout, values, switches in later:
            ids = self.new[:, places].ravel()
            if self._remap_fields(layout, values, len(places)) or layout.sparse:
                changes.apply_many(self.target, shape_for(shapes.ADD, (layout,)), ids, {layout: values})
            if switches is not None:
                changes.apply_many(self.target, shape_for(shapes.DISABLE, (layout,)), ids[~switches], {})
        self._copy_links()
        return self.new

    def _read(self, layout: Layout, columns: list[np.ndarray], rows: np.ndarray) -> tuple[Any, Any]:
        repeated = np.tile(rows, self.count)
        values = read_values(self.source, layout, (columns, repeated))
        if layout.is_object:
            memos = (memo for memo in self._memos for _ in rows)
            values = list(map(copy.deepcopy, values, memos))
        return values, columns[-1][repeated] if layout.enableable else None

    def _remap(self, ids: np.ndarray, copies: Any) -> np.ndarray:
        places = self._order[np.searchsorted(self.ids, ids, sorter=self._order) % len(self.ids)]
        return np.where(self.ids[places] == ids, self.new[copies, places], ids if self.keeps_outsiders else 0)

    def _remap_fields(self, layout: Layout, values: Any, per_copy: int) -> bool:
        copies = np.repeat(np.arange(self.count), per_copy)
        fields = [field for field in layout.fields.values() if field.type.holds_entities]
        for field in fields:
            held = values[field.name]
            if field in layout.buffers:
                values[field.name] = [self._remap(items, n) for items, n in zip(held, copies, strict=True)]
            else:
                values[field.name] = self._remap(held, copies[:, None] if field.item_shape else copies)
        return bool(fields)

    def _links_oldest_first(self, relation: RelationStorage) -> np.ndarray:
        """The links from `ids`, in an order that keeps both each source's and each target's."""

        def rings(side: int) -> list[list[int]]:
            ends = self.ids[relation.heads[self.ids & INDEX_MASK, side] != 0].tolist()
            return [relation.links_of(end, side).tolist() for end in ends]

        outward, inward = rings(OUT), rings(IN)
        # Either half of a symmetric link makes both, so each half must wait for the links before it.
        copied = outward + inward if relation.symmetric else outward
        earlier: dict[int, list[int]] = {link: [] for ring in copied for link in ring}
        for ring in outward + inward:
            for first, second in itertools.pairwise(filter(earlier.__contains__, ring)):
                earlier[second].append(first)
        return np.fromiter(graphlib.TopologicalSorter(earlier).static_order(), np.int64)

    def _copy_links(self) -> None:
        for layout, relation in self.source.made_relations().items():
            if not len(links := self._links_oldest_first(relation)):
                continue
            repeated, copies = np.tile(links, self.count), np.repeat(np.arange(self.count), len(links))
            ends = self._remap(relation.ends[repeated], copies[:, None])
            values = {name: relation.data[name][repeated] for name in layout.fields}
            self._remap_fields(layout, values, len(links))
            shape = shape_for(shapes.RELATE, (layout,))
            changes.apply_many(self.target, shape, ends[:, OUT], {layout: values}, ends[:, IN])
