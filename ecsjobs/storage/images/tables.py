"""Tables and sparse sets as plain data. In a file, each field is one array over all tables that have it."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.entities import GENERATION, ROW, TABLE
from ecsjobs.storage.files.checks import distinct, require, whole
from ecsjobs.storage.files.reading import Input, split
from ecsjobs.storage.files.writing import Output
from ecsjobs.storage.images.protocol import Digest, Holding, Reordered, StorageImage, hash_of, invariant
from ecsjobs.storage.images.rows import TableImage, capture_rows, restore_rows
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, all_ids, field_array
from ecsjobs.storage.transfer import read_field, read_values

_BLOCK = 16384


@dataclass
class TablesImage(StorageImage):
    tables: list[TableImage]  # in the order they were created, empty ones too
    tracked: list[Layout]

    @classmethod
    def capture(cls, store: Store) -> Self:
        store.borrows.stamp(store.state.version)
        return cls([capture_rows(store, table) for table in store.tables], list(store.tracked))

    def restore(self, store: Store) -> None:
        for layout in self.tracked:
            store.track_changes(layout)
        for image in self.tables:
            _restore_table(store, image)

    def write(self, file: Output) -> dict[str, Any]:
        file.array(None, "ids", np.int64, [table.ids for table in self.tables])
        file.array(None, "versions", np.int64, [t.versions for t in self.tables], (len(self.tracked) + 1,))
        file.components(self.tables)
        tables = [
            dict(
                classes=file.numbered(t.blocks), rows=len(t.ids), dead=bool(t.dead), chunk_shift=t.chunk_shift
            )
            for t in self.tables
        ]
        return {"tables": tables, "watched": file.numbered(self.tracked)}

    @classmethod
    def read(cls, file: Input) -> Self:
        listed = file.manifest["tables"]
        distinct(file.manifest["watched"], "a tracked component")
        tracked = [file.saved(number, "component").layout for number in file.manifest["watched"]]
        counts = [whole(table["rows"]) for table in listed]
        shifts = [whole(table["chunk_shift"], 0, 30) for table in listed]
        ids = split(file.archive.array("ids", np.int64, sum(counts)), counts)
        chunks = [-(-count >> shift) if tracked else 0 for count, shift in zip(counts, shifts, strict=True)]
        versions = split(file.archive.array("versions", np.int64, sum(chunks), len(tracked) + 1), chunks)
        tables, by_class = [], collections.defaultdict(list)
        for at, described in enumerate(listed):
            tables.append(TableImage(ids[at], {}, {}, bool(described["dead"]), versions[at], shifts[at]))
            distinct(described["classes"], "a table's component")
            for number in described["classes"]:
                by_class[file.saved(number, "component")].append(tables[at])
        for saved, holding in by_class.items():
            require(not saved.layout.sparse, f"a table holds the sparse {saved.layout}")
            saved.fill(holding)
        distinct([(frozenset(t.blocks), frozenset(t.values.items()), t.dead) for t in tables], "a table")
        return cls(tables, tracked)

    def holdings(self) -> Iterator[Holding]:
        for table in self.tables:  # an empty one keeps its place in the order of tables
            yield from ((layout, len(table.ids), True) for layout in table.blocks)
        yield from ((layout, False, True) for layout in self.tracked)

    def map_objects(self, function: Callable[[Layout, Any], Any]) -> None:
        for table in self.tables:
            for layout, block in table.blocks.items():
                block.objects = block.objects and [function(layout, value) for value in block.objects]

    @staticmethod
    def check(store: Store) -> None:
        for table in store.tables:
            invariant(len(table) <= table.capacity, f"{table} fits its memory")
            for rows in _in_blocks(len(table)):
                _check_rows(store.entities.slots[: store.state.slot_count], table, rows)
            invariant(len(table) or not table.values, f"the shared value of {table} has a user")
            kept = [layout.cleanup for layout in table.layouts if table.dead]
            invariant(kept, "the dead hold only cleanup components")
            if table.native.sparse_only and len(table):
                held = [each.positions[all_ids([table]) & INDEX_MASK] != 0 for each in store.sparse.values()]
                invariant(np.any(held, axis=0), "a dead entity is kept only for a component")

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        for layout in sorted(store.components.keys() - store.sparse, key=lambda c: (c.name, c.key)):
            _digest_component(store, layout, digest)


@dataclass
class SparseImage(StorageImage):
    sparse: dict[Layout, TableImage]

    @classmethod
    def capture(cls, store: Store) -> Self:
        return cls({layout: capture_rows(store, each.dense) for layout, each in store.sparse.items()})

    def restore(self, store: Store) -> None:
        for layout, image in self.sparse.items():
            restore_rows(store, store.component(layout).tables[0], image)
            store.sparse[layout].positions[image.ids & INDEX_MASK] = np.arange(1, len(image.ids) + 1)

    def write(self, file: Output) -> dict[str, Any]:
        for layout, image in self.sparse.items():
            file.array(layout, ".ids", np.int64, [image.ids])
            file.components([image])
        return {"sparse": file.numbered(self.sparse)}

    @classmethod
    def read(cls, file: Input) -> Self:
        sparse = {}
        for saved in file.wanted(file.manifest["sparse"], "component"):
            require(saved.layout.sparse, f"it has a sparse set of {saved.layout}")
            ids = saved.array(".ids", np.int64, None)
            sparse[saved.layout] = TableImage(ids, {}, {}, False, np.zeros(0), 0)
            saved.fill([sparse[saved.layout]])
        return cls(sparse)

    def holdings(self) -> Iterable[Holding]:
        return [(layout, len(image.ids), False) for layout, image in self.sparse.items()]

    @staticmethod
    def check(store: Store) -> None:
        for layout, each in store.sparse.items():
            ids, positions = all_ids(each.tables), each.positions
            invariant(store.entities.are_alive(ids, layout.cleanup), f"the holders of {layout} are alive")
            rows = positions[ids & INDEX_MASK] - 1
            invariant(rows == np.arange(len(ids)), f"{layout} finds its holders")
            invariant(np.count_nonzero(positions) == len(ids), f"{layout} has no stray holders")

    @staticmethod
    def digest(store: Store, digest: Digest) -> None:
        for layout in store.sparse:
            _digest_component(store, layout, digest)


def _in_blocks(count: int) -> Iterator[slice]:
    """Runs of rows whose temporary arrays stay in cache."""
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def _check_rows(slots: np.ndarray, table: Table, rows: slice) -> None:
    ids = table.ids[rows]
    indices, generations = ids & INDEX_MASK, ids >> INDEX_BITS
    invariant(ids.min() > INDEX_MASK and indices.max() < len(slots), f"the ids in {table} have slots")
    held = slots.take(indices, axis=0)
    current = held[:, GENERATION] == (-generations if table.dead else generations)
    invariant(current, f"the ids in {table} are their slots' current ones")
    placed = (held[:, TABLE] == table.number) & (held[:, ROW] == np.arange(rows.start, rows.stop))
    invariant(placed, f"slots point to {table}")


def _restore_table(store: Store, image: TableImage) -> None:
    table = store.table(image.blocks, image.values, image.dead)
    restore_rows(store, table, image)
    if store.tracked and table.chunk_shift == image.chunk_shift:
        table.versions[: len(image.versions)] = image.versions
    elif store.tracked:  # a field was added, so the chunks differ: count them all as changed
        table.versions[:] = store.state.version
    for rows in _in_blocks(len(table)):
        ids = image.ids[rows]
        slots = np.empty((len(ids), 3), np.int32)
        slots[:, GENERATION] = -(ids >> INDEX_BITS) if image.dead else ids >> INDEX_BITS
        slots[:, TABLE], slots[:, ROW] = table.number, np.arange(rows.start, rows.stop, dtype=np.int32)
        store.entities.slots.view("V12").put(ids & INDEX_MASK, slots.view("V12"))
    store.state.alive += 0 if image.dead else len(table)


def _digest_component(store: Store, layout: Layout, digest: Digest) -> None:
    if not (tables := tuple(table for table in store.tables_with(layout) if len(table))):
        return
    (ids, order), pieces = digest.by_id(tables), [(t.columns[layout], slice(len(t))) for t in tables]
    places = range(len(ids)) if order is None else order

    def joined(arrays: list[np.ndarray]) -> Any:
        whole = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        return whole if order is None else Reordered(np.ascontiguousarray(whole), order)

    parts: list[Any] = [layout.name, ids]
    if layout.is_object:
        digest.objects += map(read_values(store, layout, *pieces).__getitem__, places)
    for name, field in layout.fields.items():
        if field in layout.buffers:
            parts += [name, *map(read_field(layout, field, *pieces).__getitem__, places)]
        else:
            parts += [name, joined([field_array(field, columns)[rows] for columns, rows in pieces])]
    if layout.enableable:
        parts.append(joined([columns[-1][rows] for columns, rows in pieces]))
    digest.hashes.append(hash_of(*parts))
