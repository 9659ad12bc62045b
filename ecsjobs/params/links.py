"""`Links[R]` and `Parent[C]`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.core import cgutils, types

from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native import iteration
from ecsjobs.native.compiler import allocating, inline, invoke, prebuilt
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, Value
from ecsjobs.native.structs import Many, Pointer, Struct, address, address_of, fetch, offset, words_at
from ecsjobs.native.system import prefetch_to_read
from ecsjobs.params import lookup
from ecsjobs.params.data import optional_if
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.builtin import CHILD_OF, PREFAB
from ecsjobs.schema.entity import INDEX_MASK, Entity
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import Selection
from ecsjobs.storage.query.views import BoundView, View
from ecsjobs.storage.records import Slot, State, is_alive
from ecsjobs.storage.relations import adjacency
from ecsjobs.storage.relations.records import IN, OUT, Relation, first_link
from ecsjobs.storage.relations.storage import RelationStorage
from ecsjobs.storage.table import Table
from ecsjobs.storage.turns import reads
from ecsjobs.world.handles import handle_maker
from ecsjobs.world.ids import one_id
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import query_over


class Linked(Struct):
    state: State
    relation: Relation
    view: View  # for `Parent`: the entities that have the component


class Entries(Struct):
    """One entity's adjacency list, or what a loop has left of it."""

    first: int
    end: int
    live: int
    slots: Many[Slot]


ENTRIES, ENTRIES_WORDS = Pointer(Entries), len(Entries.__annotations__)


@prebuilt
@inline
def _find_entries(linked: Linked, entity: int, side: int, found: Entries) -> None:
    relation = linked.relation
    found.first = found.end = found.live = 0
    found.slots = linked.state.slots
    if is_alive(linked.state, entity):
        extent = adjacency.extent_of(relation, entity, side)
        found.first, found.live = relation.adjacency.entries.data + extent.start, extent.live
        found.end = found.first + extent.used * adjacency.entry_size(relation)


@inline
def _take(entries: Entries, size: int) -> bool:
    """Step past the next link's entry, if any. Most bodies look its far end up, hence the prefetch."""
    while entries.first < entries.end:
        place = entries.first
        entries.first += size
        prefetch_to_read(address(entries.slots[words_at(place + adjacency.AHEAD * size)[0] & INDEX_MASK]))
        if words_at(place)[0]:
            return True
    return False


@allocating
def _others(entries: Entries, size: int) -> np.ndarray:
    others = np.empty(entries.live, np.int64)
    for number in range(len(others)):
        _take(entries, size)
        others[number] = words_at(entries.first - size)[0]
    return others


class _LinkData(RowType):
    suffix = " of a link"

    def _writable_field(self, name: str) -> Field:
        raise Refusal(
            f"writes {self.field(name, 'writes')}, but a link's data is read-only",
            f"Give the link another value with `commands.relate(source, {self.layout}(...), target)`.",
        )


class _LinkList(iteration.Iterable):
    """What `outgoing` and `incoming` return: the fields of an `Entries`."""

    cursor_words = ENTRIES_WORDS

    def __init__(self, layout: Layout) -> None:
        self.data, self.entry_size = _LinkData(layout, False), I64(8 + layout.size)
        self.item = types.Tuple([types.int64, self.data])
        super().__init__(f"the {layout} links of an entity", layout)

    def members(self) -> Sequence[Any]:
        return [types.int64] * ENTRIES_WORDS

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, list(Entries.__annotations__).index("live"))

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        builder.store(value, builder.bitcast(cursor, value.type.as_pointer()))

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        entries = builder.bitcast(cursor, BYTES)
        found = invoke(context, builder, _take, [ENTRIES, types.int64], [entries, self.entry_size])
        place = builder.sub(fetch(builder, entries, Entries, "first"), self.entry_size)
        return found, lambda: self.item_at(context, builder, value, place)

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        """`index` is an entry's address."""
        place = builder.inttoptr(index, BYTES)
        other = builder.load(offset(builder, place, 0, I64), align=1)
        data = self.data.packed_at(context, builder, offset(builder, place, 8))
        return context.make_tuple(builder, self.item, [other, data])


class _LinksType(Value):
    def __init__(self, layout: Layout) -> None:
        self.listed = _LinkList(layout)
        super().__init__(f"Links[{layout}]", layout)

    def _links(self, entity: Any, side: int, ids_only: bool = False) -> Emitter:
        if not isinstance(entity, types.Integer):
            raise Refusal(f"asks for the links of a {entity}", "Pass one entity's id.")
        copy = calling(_others, ENTRIES, types.int64) if ids_only else None

        def emit(context: Any, builder: Any, linked: Any, value: Any) -> Any:
            found = cgutils.alloca_once(builder, context.get_value_type(self.listed))
            entries, kinds = (
                builder.bitcast(found, BYTES),
                [Pointer(Linked), types.int64, types.int64, ENTRIES],
            )
            invoke(context, builder, _find_entries, kinds, [linked, value, I64(side), entries])
            return (
                copy.emit(context, builder, entries, self.listed.entry_size) if copy else builder.load(found)
            )

        return Emitter(copy.result if copy else self.listed, emit, [types.int64])

    def call_targets(self, entity: Any) -> Emitter:
        return self._links(entity, OUT, ids_only=True)

    def call_sources(self, entity: Any) -> Emitter:
        return self._links(entity, IN, ids_only=True)

    def call_outgoing(self, entity: Any) -> Emitter:
        return self._links(entity, OUT)

    def call_incoming(self, entity: Any) -> Emitter:
        return self._links(entity, IN)


class _PythonLinks:
    def __init__(self, world: Any, storage: RelationStorage) -> None:
        self._world, self._store, self._storage, self._layout = world, world._store, storage, storage.layout

    def targets(self, entity: int) -> np.ndarray:
        return self._world.targets(entity, self._layout.cls)

    def sources(self, entity: int) -> np.ndarray:
        return self._world.sources(self._layout.cls, entity)

    def outgoing(self, entity: int) -> list[tuple[Entity, Any]]:
        return self._links(entity, OUT)

    def incoming(self, entity: int) -> list[tuple[Entity, Any]]:
        return self._links(entity, IN)

    @reads("self._store")
    def _links(self, entity: int, side: int) -> list[tuple[Entity, Any]]:
        """Each link's data is a read-only handle to a copy, whose rows never move."""
        if not self._world.alive(entity):
            return []
        links, columns = self._storage.links_of(one_id(entity), side), []
        for name, field in self._layout.fields.items():
            values = self._storage.data[name][links]
            columns += list(values.T) if field.type.axes else [values]
        make = handle_maker(self._layout, Permission.READ)
        still = SimpleNamespace(epoch=0, turn=self._store.turn)
        others = map(Entity, self._storage.ends[links, 1 - side].tolist())
        return [(other, make(still, other, columns, row, False)) for row, other in enumerate(others)]


class LinksParam(Param[terms.LinkReader], serves=terms.LinkReader):
    def bind(self, setup: SystemSetup) -> int:
        self.links = setup.relation(self.term.layout)
        if setup.code is not None:
            self.links.keep_adjacency_lists()
            setup.before.append((adjacency.prepare.address, self.links.address))
        self.native = Linked(state=setup.store.address, relation=self.links.address)
        return address_of(self.native)

    def type(self) -> Any:
        return _LinksType(self.term.layout)

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return itertools.repeat(_PythonLinks(visit.world, self.links))


@prebuilt
@inline
def _seek_parent(linked: Linked, place: lookup.Place, entity: int, filtered: bool) -> bool:
    link = first_link(linked.relation, entity, OUT)
    return link != 0 and lookup.seek(linked.view, place, linked.relation.ends[2 * link + IN], filtered)


class ParentParam(Param[terms.ParentData], serves=terms.ParentData):
    """It reads live columns: the runtime finishes each depth before it starts the next."""

    @property
    def selection(self) -> Selection:
        wanted = terms.Data(self.term.layout, writes=False)
        or_prefab = () if wanted.layout is PREFAB else (terms.Data(PREFAB, False, optional=True),)
        return Selection((wanted, *or_prefab))

    def bind(self, setup: SystemSetup) -> int:
        self.view = BoundView(setup.store, self.selection, setup.system_state, 0)
        self.links = setup.relation(CHILD_OF)
        self.native = Linked(state=setup.store.address, relation=self.links.address, view=self.view.address)
        return address_of(self.native)

    def refresh(self) -> None:
        self.view.refresh(random_access=True)

    def type(self) -> Any:
        row = RowType(self.term.layout, False)
        return types.Optional(row) if self.term.optional else row

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        context, builder, selection = scope.context, scope.builder, self.selection
        place = lookup.new_place(builder)
        view = fetch(builder, bound, Linked, "view", BYTES)
        row = RowType(self.term.layout, False)

        def seek() -> Any:
            kinds = [Pointer(Linked), lookup.PLACE, types.int64, types.boolean]
            values = [bound, place, scope.entity(), I1(lookup.is_filtered(selection))]
            return invoke(context, builder, _seek_parent, kinds, values)

        def parent() -> Any:
            return lookup.term_at(context, builder, selection, selection.data[0], view, place)

        if self.term.optional:
            return lambda: optional_if(context, builder, row, seek(), parent)
        scope.conditions.append(seek)
        return parent

    def _python_parents(self, entities: Any) -> Iterator[Any]:
        """The component of each one's parent, or None."""
        query, bare = query_over(self.view, Permission.BODY), self.term.layout is PREFAB
        links = self.links.heads[np.asarray(entities, np.int64) & INDEX_MASK, OUT]
        for parent in self.links.ends[links, IN].tolist():
            yield None if parent not in query else query[parent] if bare else query[parent][0]

    def python_keeps(self, table: Table, rows: np.ndarray) -> np.ndarray:
        if self.term.optional:
            return rows
        return rows[np.array([parent is not None for parent in self._python_parents(table.ids[rows])], bool)]

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return self._python_parents(visit.entities)
