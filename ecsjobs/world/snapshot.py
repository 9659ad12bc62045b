"""A world as plain data: all that decides how it goes on, and no addresses.

`copy`, `pickle` and `save` all go through an `Image`. Its arrays may be views of the live world.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.errors import BusyError, EcsError
from ecsjobs.schema.layout import Declaration, Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.entities import GENERATION, ROW, TABLE
from ecsjobs.storage.records import NOWHERE
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table, field_array
from ecsjobs.storage.turns import reads
from ecsjobs.world.audit import in_blocks


@dataclass
class Ragged:
    """A Buffer field over many rows."""

    lengths: np.ndarray
    items: np.ndarray


Values = np.ndarray | Ragged | Callable[[np.ndarray], object]  # the last fills a column from a file


@dataclass
class Block:
    """One component over the rows of a table. A shared one has only its switches here."""

    fields: dict[str, Values]
    objects: list[Any] | None
    switches: np.ndarray | None


@dataclass
class TableImage:
    ids: np.ndarray
    blocks: dict[Layout, Block]
    values: dict[Layout, bytes]  # packed shared values
    dead: bool
    versions: np.ndarray  # by chunk and watch
    chunk_shift: int


@dataclass
class RelationImage:
    ends: np.ndarray
    rings: np.ndarray
    heads: np.ndarray
    data: np.ndarray
    free: int


@dataclass
class ReceiverImage:
    pending: np.ndarray  # packed events, or ids
    waited: int
    warned: int


@dataclass
class MailingImage:
    recent: np.ndarray
    began: int  # in events
    ended: int
    receivers: dict[str, ReceiverImage]


@dataclass
class Image:
    seed: int
    strict: bool
    chunk_bytes: int
    version: int
    dropped: int
    slot_count: int
    vacant: np.ndarray  # the last id of each slot that is in no table; first the stack of reusable ones
    free_count: int
    tables: list[TableImage]  # in the order they were created, empty ones too
    sparse: dict[Layout, TableImage]
    relations: dict[Layout, RelationImage]
    resources: dict[Layout, Any]  # a dict of arrays by field, or the object
    watched: list[Layout]
    memories: dict[str, tuple[int, int]]  # runs, and the version last seen
    group_memories: dict[str, dict[str, float]]
    mail: dict[tuple[str, Layout], MailingImage]

    def _declarations(self) -> dict[Layout, Declaration]:
        held = [layout for table in self.tables for layout in table.blocks]
        held += [*self.sparse, *self.relations, *self.resources, *(layout for _, layout in self.mail)]
        return {layout: layout.declaration for layout in held}

    def __getstate__(self) -> tuple[dict[str, Any], dict[Layout, Declaration]]:
        return vars(self), self._declarations()

    def __setstate__(self, state: tuple[dict[str, Any], dict[Layout, Declaration]]) -> None:
        """Columns are restored unchecked, so a class that has changed would get garbage."""
        for layout, declaration in state[1].items():
            if layout.declaration != declaration:
                raise EcsError(
                    f"{layout} has changed since this world was pickled. Unpickle it with the class as it "
                    "was. To keep a world while classes gain fields, use `world.save`."
                )
        vars(self).update(state[0])


def block_of(store: Store, table: Table, layout: Layout) -> Block:
    count, columns = len(table), table.columns[layout]
    fields: dict[str, Values] = {}
    for name, field in () if layout.shared else layout.fields.items():
        if field in layout.buffers:
            lists = [buffers.items(columns[field.column], row, field.type.dtype) for row in range(count)]
            items = np.concatenate([np.zeros(0, field.type.dtype), *lists])
            fields[name] = Ragged(np.array(list(map(len, lists)), np.int64), items)
        else:
            fields[name] = field_array(field, columns)[:count]
    objects = [store.objects[ticket] for ticket in columns[0][:count].tolist()] if layout.is_object else None
    return Block(fields, objects, columns[-1][:count] if layout.enableable else None)


def _table_image(store: Store, table: Table) -> TableImage:
    blocks = {layout: block_of(store, table, layout) for layout in table.layouts}
    versions = table.versions[: table.chunks(len(table))]
    return TableImage(
        table.ids[: len(table)], blocks, dict(table.values), table.dead, versions, table.chunk_shift
    )


def capture(store: Store, seed: int, strict: bool) -> Image:
    state = store.state
    store.borrows.stamp(state.version)
    vacant = store.entities.free[: state.free_count].astype(np.int64)
    if sum(map(len, store.tables.values())) + state.free_count < state.slot_count:  # some slots are retired
        unplaced = np.flatnonzero(store.entities.slots[: state.slot_count, TABLE] == NOWHERE)
        vacant = np.concatenate([vacant, np.setdiff1d(unplaced, vacant)])
    relations = {}
    for layout, entry in store.relations.items():
        used, heads = entry.native.used, entry.heads[: state.slot_count]
        relations[layout] = RelationImage(
            entry.ends[:used], entry.rings[:used], heads, entry.data[:used], entry.native.free
        )
    mail = {}
    for subject, mailing in store.events.channels.items():
        size, topic = mailing.dtype.itemsize, mailing.native
        receivers = {
            name: ReceiverImage(
                receiver.log.items(mailing.dtype), receiver.native.waited, receiver.native.warned
            )
            for name, receiver in mailing.queues.items()
        }
        mail[subject] = MailingImage(
            mailing.recent.items(mailing.dtype), topic.began // size, topic.ended // size, receivers
        )
    return Image(
        seed=seed,
        strict=strict,
        chunk_bytes=store.chunk_bytes,
        version=state.version,
        dropped=store.playback.native.dropped,
        slot_count=state.slot_count,
        vacant=-store.entities.slots[vacant, GENERATION].astype(np.int64) << INDEX_BITS | vacant,
        free_count=state.free_count,
        tables=[_table_image(store, table) for table in store.tables.values()],
        sparse={layout: _table_image(store, entry.dense) for layout, entry in store.sparse.items()},
        relations=relations,
        resources={
            layout: entry.object
            if layout.is_object
            else {name: entry.read(f) for name, f in layout.fields.items()}
            for layout, entry in store.resources.items()
            if entry.has_object or not layout.is_object
        },
        watched=list(store.tracked),
        memories={name: (memory.runs, memory.seen) for name, memory in store.system_states.items()},
        group_memories=copy.deepcopy(store.group_states),
        mail=mail,
    )


def with_own_objects(image: Image, memo: dict[int, Any]) -> Image:
    """The image with deep copies of its objects. Those that referred to each other still do."""
    for table in image.tables:
        for block in table.blocks.values():
            block.objects = block.objects and [copy.deepcopy(value, memo) for value in block.objects]
    held = image.resources.items()
    return replace(
        image, resources={c: copy.deepcopy(value, memo) if c.is_object else value for c, value in held}
    )


def for_pickle(store: Store, image: Image) -> tuple[Any, ...]:
    """The image with no view of the world, which may change before a pickler comes to it; and a check.

    Objects are not copied, since the same pickle may refer to them from outside the world.
    """
    objects = [block.objects for table in image.tables for block in table.blocks.values() if block.objects]
    objects += [value for layout, value in image.resources.items() if layout.is_object]
    image = copy.deepcopy(image, {id(value): value for value in objects})
    return (image, _NoFrameSince(store)) if objects else (image,)


class _NoFrameSince:
    """Pickled after a world's objects, it fails if a frame may have changed them meanwhile."""

    def __init__(self, store: Store) -> None:
        self.store, self.version = store, store.state.version

    @reads("self.store")
    def __reduce__(self) -> tuple[Any, ...]:
        if self.store.state.version != self.version:
            raise BusyError(
                "A frame ran while this world's objects were being pickled. Pickle a `world.copy()`."
            )
        return bool, ()


def _fill(store: Store, table: Table, image: TableImage) -> None:
    count = len(image.ids)
    store.reserve_rows(table, count)
    table.ids[:count] = image.ids
    for layout in table.layouts:
        for field in layout.buffers:
            table.columns[layout][field.column][:count] = 0
    table.native.count = count
    for layout, block in image.blocks.items():
        columns = table.columns[layout]
        for name, values in block.fields.items():
            field = layout.fields[name]
            if isinstance(values, Ragged):
                for row, items in enumerate(np.split(values.items, np.cumsum(values.lengths))[:count]):
                    buffers.assign(columns[field.column], row, items)
            elif callable(values):
                values(field_array(field, columns)[:count])
            else:
                field_array(field, columns)[:count] = values
        if block.objects is not None:
            columns[0][:count] = [store.add_object(value) for value in block.objects]
        if block.switches is not None:
            columns[-1][:count] = block.switches


def _restore_table(store: Store, image: TableImage) -> None:
    table = store.table(image.blocks, image.values, image.dead)
    _fill(store, table, image)
    if store.tracked and table.chunk_shift == image.chunk_shift:
        table.versions[: len(image.versions)] = image.versions
    elif store.tracked:  # a field was added, so the chunks differ: count them all as changed
        table.versions[:] = store.state.version
    for rows in in_blocks(len(table)):
        ids = image.ids[rows]
        slots = np.empty((len(ids), 3), np.int32)
        slots[:, GENERATION] = -(ids >> INDEX_BITS) if image.dead else ids >> INDEX_BITS
        slots[:, TABLE], slots[:, ROW] = table.number, np.arange(rows.start, rows.stop, dtype=np.int32)
        store.entities.slots.view("V12").put(ids & INDEX_MASK, slots.view("V12"))
    store.state.alive += 0 if image.dead else len(table)


def restore(store: Store, image: Image) -> None:
    """Fill a new store. The image must be sound: compiled code trusts what is written here."""
    state = store.state
    store.reserve_slots(image.slot_count)
    state.link(slot_count=image.slot_count, free_count=image.free_count, version=image.version)
    store.playback.native.dropped = image.dropped
    vacant = image.vacant & INDEX_MASK
    store.entities.slots[vacant, GENERATION], store.entities.slots[vacant, TABLE] = (
        -(image.vacant >> INDEX_BITS),
        NOWHERE,
    )
    store.entities.free[: image.free_count] = vacant[: image.free_count]
    for layout in image.watched:
        store.track_changes(layout)
    for table in image.tables:
        _restore_table(store, table)
    for layout, table in image.sparse.items():
        store.component(layout)
        entry = store.sparse[layout]
        _fill(store, entry.dense, table)
        entry.positions[table.ids & INDEX_MASK] = np.arange(1, len(table.ids) + 1)
    for layout, links in image.relations.items():
        relation, used = store.relation(layout), len(links.ends)
        relation.reserve(used)
        relation.ends[:used] = links.ends
        relation.rings[:used] = links.rings
        relation.data[:used] = links.data
        relation.heads[: len(links.heads)] = links.heads
        relation.native.link(used=used, free=links.free, count=int(np.count_nonzero(links.ends[:, 0])))
    for layout, value in image.resources.items():
        if layout.is_object:
            store.resource(layout).set(value)
        for name, field in layout.fields.items():
            store.resource(layout).write(field, np.array(value[name], order="C"))
    for name, (runs, seen) in image.memories.items():
        store.system_state(name).link(runs=runs, seen=seen)
    store.group_states.update(copy.deepcopy(image.group_memories))
    for subject, saved in image.mail.items():
        mailing = store.events.channel(subject)
        for name, held in saved.receivers.items():
            receiver = store.event_queue(subject, name)
            receiver.clear()
            receiver.log.append(held.pending.tobytes())
            receiver.native.link(waited=held.waited, warned=held.warned)
        mailing.recent.append(saved.recent.tobytes())
        mailing.native.link(
            began=saved.began * mailing.dtype.itemsize, ended=saved.ended * mailing.dtype.itemsize
        )
