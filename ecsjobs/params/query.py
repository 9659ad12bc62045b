"""`Query[...]`: other entities, by iteration, by id, or through an index."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from numba.core import cgutils, types

from ecsjobs.kernels.addressing import word
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.emitters import chained
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.native import iteration
from ecsjobs.native.compiler import invoke, native, prebuilt
from ecsjobs.native.extension import BYTES, I1, I64, Emitter, Refusal, raise_if
from ecsjobs.native.structs import Pointer, at, fetch
from ecsjobs.params import live_indexes, lookup, neighbours, regions
from ecsjobs.params.column_copies import ColumnCopies
from ecsjobs.params.lookup import PLACE, VIEW
from ecsjobs.params.protocol import ExtraJob, Param, SystemSetup, Visit
from ecsjobs.schema.access import Mode
from ecsjobs.schema.selection import QueryTerm
from ecsjobs.storage import grid
from ecsjobs.storage.grid import building
from ecsjobs.storage.lattice import LatticeIndex
from ecsjobs.storage.lattice.building import build_lattice
from ecsjobs.storage.query.views import BoundView, View, match_at, row_matches
from ecsjobs.storage.records import TableRecord
from ecsjobs.storage.sorting import SortIndex
from ecsjobs.storage.sorting.job import sort
from ecsjobs.systems import body_warnings
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import query_over
from ecsjobs.world.sorted_query import sorted_query


@prebuilt
@native
def _count(view: View, filtered: bool) -> int:
    count = 0
    for number in range(view.count):
        match = match_at(view, number)
        rows = at(TableRecord, match[0]).count
        count += 0 if filtered else rows
        for row in range(rows if filtered else 0):
            count += row_matches(view, match, row)
    return count


class _QueryType(iteration.Iterable):
    cursor_words = lookup.PLACE_WORDS

    def __init__(self, term: QueryTerm) -> None:
        self.term, self.selection, self.item = term, term.selection, lookup.item_type(term.selection)
        self.filtered = I1(lookup.is_filtered(term.selection))
        super().__init__(repr(term), term)

    def attribute(self, name: str) -> Emitter | None:
        if name in ("entities", "column", "arrays", "to_arrow", "to_pandas"):
            raise Refusal(
                f"calls `{name}` on a query, which only Python can",
                "Loop over the query, or add `python=True`.",
            )
        return super().attribute(name)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return invoke(context, builder, _count, [VIEW, types.boolean], [value, self.filtered])

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        place = builder.bitcast(cursor, BYTES)
        kinds = [VIEW, PLACE, types.boolean]
        advance = lookup.advance_sorted if self.term.sort else lookup.advance
        found = invoke(context, builder, advance, kinds, [value, place, self.filtered])
        return found, lambda: lookup.item_at(context, builder, self.selection, value, place)

    def _seek(self, context: Any, builder: Any, view: Any, entity: Any, given: Any) -> tuple[Any, Any]:
        place = lookup.new_place(builder)
        entity = numbers.convert(context, builder, entity, given, types.int64)
        kinds = [VIEW, PLACE, types.int64, types.boolean]
        return invoke(
            context, builder, lookup.seeker(self.term.selection), kinds, [view, place, entity, self.filtered]
        ), place

    def op_contains(self, entity: Any) -> Emitter:
        lookup.require_id(entity)
        return Emitter(types.boolean, lambda c, b, view, value: self._seek(c, b, view, value, entity)[0])

    def op_getitem(self, entity: Any) -> Emitter:
        lookup.require_id(entity)

        def emit(context: Any, builder: Any, view: Any, value: Any) -> Any:
            found, place = self._seek(context, builder, view, value, entity)
            message = f"the entity does not match {self}; test with `entity in query`"
            raise_if(context, builder, builder.not_(found), KeyError, message)
            return lookup.item_at(context, builder, self.selection, view, place)

        return Emitter(self.item, emit)

    def call_single(self) -> Emitter:
        def emit(context: Any, builder: Any, view: Any) -> Any:
            cursor = cgutils.alloca_once(builder, I64, size=self.cursor_words)
            problem = f"`single` needs one match of {self}"
            self.start(context, builder, view, cursor)
            found, item = self.step(context, builder, view, cursor)
            raise_if(context, builder, builder.not_(found), ValueError, f"{problem}, but there is none")
            only = item()
            has_more, _ = self.step(context, builder, view, cursor)
            raise_if(context, builder, has_more, ValueError, f"{problem}, but there are several")
            return only

        return Emitter(self.item, emit)

    def call_within(self, *given: Any, **named: Any) -> Emitter:
        return neighbours.within(self.term, given, named)

    def call_nearest(self, *given: Any, **named: Any) -> Emitter:
        return neighbours.nearest(self.term, given, named)

    def call_k_nearest(self, *given: Any, **named: Any) -> Emitter:
        return neighbours.k_nearest(self.term, given, named)

    def call_offset(self, *given: Any, **named: Any) -> Emitter:
        return neighbours.shortest_offset(self.term, given, named)

    def call_at(self, *given: Any, **named: Any) -> Emitter:
        return regions.region(self.term, "at", given, named)

    def call_around(self, *given: Any, **named: Any) -> Emitter:
        return regions.region(self.term, "around", given, named)

    def call_count(self, *given: Any, **named: Any) -> Emitter:
        cell = regions.region(self.term, "count", given, named)
        return chained(cell, 1 + len(given) + len(named), cell.result.op_len())

    def call_random_empty(self, rng: Any) -> Emitter:
        return regions.random_empty(self.term, rng)


class QueryParam(Param[QueryTerm], serves=QueryTerm):
    def bind(self, setup: SystemSetup) -> int:
        selection = self.term.selection
        self.view = BoundView(setup.store, selection, setup.system_state, setup.view.position)
        self.copies = None
        self.index: grid.GridIndex | LatticeIndex | None = None
        setup.iterated.append(self.view)
        copied = self.view.copied = frozenset(self.term.copied(self.system.accesses))
        setup.stamps_late |= any(layout in copied for layouts in selection.changed for layout in layouts)
        if self.view.copied:
            self.copies = ColumnCopies(self.view)
            setup.preparing_jobs.append(self.copies.preparing_job)
        if self.term.grid:
            self.index = grid.GridIndex(self.view, self.term.grid)
            if not self.term.is_live:
                body_warnings.check_grid(self.system, self.term)
                self.index.pack_values()
            self.index.native.orders_rows = self._orders_rows
            job = ExtraJob("grid", building.build.address, self.index.address)
            setup.preparing_jobs.append(job)
        elif self.term.lattice:
            self.index = LatticeIndex(self.view, self.term.lattice)
            setup.preparing_jobs.append(ExtraJob("cells", build_lattice.address, self.index.address))
        if self.term.is_live:
            live_indexes.bind(setup, self.view, self.index)
        switches = any(access.switch and access.mode is Mode.WRITE for access in self.system.accesses)
        self.view.rechecks = switches and bool(selection.row_clauses) and not copied
        self.sorting = self.term.sort and SortIndex(self.view, self.term.sort)
        if self.sorting:
            setup.preparing_jobs.append(ExtraJob("sort", sort.address, self.sorting.address))
        setup.remembers |= bool(selection.changed)
        return self.view.address

    def refresh(self) -> None:
        self.view.refresh(random_access=True)
        if self.copies:
            self.copies.refresh()

    def type(self) -> Any:
        return _QueryType(self.term)

    @property
    def _orders_rows(self) -> bool:
        """Whether the system's own rows are visited cell by cell, which keeps their neighbours in the cache.

        The grid must hold every row of its tables, and the order must decide nothing.
        """
        system = self.system
        return (
            self.term.grid is not None
            and not lookup.is_filtered(self.term.selection)
            and system.kind == "system"
            and system.has_entities
            and not (system.is_listed or system.serial_reason or system.selection.changed)
            and not any(term.order_matters for term in system.terms)
        )

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        if self._orders_rows and scope.row_order is None:
            builder, kinds = scope.builder, [neighbours.INDEX, Pointer(TableRecord)]
            found = [fetch(builder, bound, View, "spatial_index", BYTES), word(builder, scope.match, 0)]
            scope.row_order = invoke(scope.context, builder, building.order_of, kinds, found)
        if self.term.is_live and self.term.index:
            live_indexes.enter(scope)
        view = lookup.local_view(scope.builder, bound)
        return lambda: view

    def python_values(self, visit: Visit) -> Iterable[Any]:
        if self.sorting:  # a job that has the World may change it, and then use the query
            return itertools.repeat(
                sorted_query(self.view, Permission.BODY, self.sorting, self.system.runs_alone)
            )
        index = self.index
        return itertools.repeat(query_over(self.view, Permission.BODY, (lambda: index) if index else None))
