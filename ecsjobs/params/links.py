"""`Links[R]` and `Parent[C]`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numba.core import types

from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.compiler import allocating, inline, invoke
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, Value, calling
from ecsjobs.native.structs import Pointer, Struct, address_of, fetch
from ecsjobs.params import lookup
from ecsjobs.params.data import optional_if
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.builtin import CHILD_OF, PREFAB
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.selection import Selection
from ecsjobs.storage.query.views import BoundView, View
from ecsjobs.storage.records import State, is_alive
from ecsjobs.storage.relations.linking import IN, OUT, first_link, list_links, next_link
from ecsjobs.storage.relations.records import Relation
from ecsjobs.storage.table import Table
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import query_over


class Linked(Struct):
    state: State
    relation: Relation
    view: View  # for `Parent`: the entities that have the component


@allocating
def _others(linked: Linked, entity: int, side: int) -> np.ndarray:
    relation = linked.relation
    others = np.empty(
        list_links(relation, entity, side, 0) if is_alive(linked.state, entity) else 0, np.int64
    )
    link = first_link(relation, entity, side) if len(others) else 0
    for number in range(len(others)):
        others[number] = relation.ends[2 * link + 1 - side]
        link = next_link(relation, link, side)
    return others


class _LinksType(Value):
    def _side(self, entity: Any, side: int) -> Emitter:
        if not isinstance(entity, types.Integer):
            raise Refusal(f"asks for the links of a {entity}", "Pass one entity's id.")
        emitter = calling(_others, Pointer(Linked), types.int64, types.int64)
        return Emitter(
            emitter.result,
            lambda c, b, linked, value: emitter.emit(c, b, linked, value, I64(side)),
            [types.int64],
        )

    def call_targets(self, entity: Any) -> Emitter:
        return self._side(entity, OUT)

    def call_sources(self, entity: Any) -> Emitter:
        return self._side(entity, IN)


class _PythonLinks:
    def __init__(self, world: Any, relation: type) -> None:
        self._world, self._relation = world, relation

    def targets(self, entity: int) -> np.ndarray:
        return self._world.targets(entity, self._relation)

    def sources(self, entity: int) -> np.ndarray:
        return self._world.sources(self._relation, entity)


class LinksParam(Param[terms.LinkReader], serves=terms.LinkReader):
    def bind(self, setup: SystemSetup) -> int:
        links = setup.store.relation(self.term.layout)
        self.native = Linked(state=setup.store.address, relation=links.address)
        return address_of(self.native)

    def type(self) -> Any:
        return _LinksType("Links")

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return itertools.repeat(_PythonLinks(visit.world, self.term.layout.cls))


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
        self.links = setup.store.relation(CHILD_OF)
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
