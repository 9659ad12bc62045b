"""`Query[Sum[C]]` and its like: a scatter whose keys are the rows that hold C.

Which rows match is settled as the system begins, and C is written when it has ended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numba.core import cgutils, types

from ecsjobs.kernels.addressing import stack_struct, word
from ecsjobs.kernels.arithmetic import numbers
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native import iteration
from ecsjobs.native.compiler import invoke
from ecsjobs.native.extension import I1, I64, Emitter, Refusal, raise_if
from ecsjobs.native.structs import Pointer, address_of, offset, pointers_to
from ecsjobs.params import lookup
from ecsjobs.params.folds import row_keys
from ecsjobs.params.folds.binding import BoundScatter, PythonScatter
from ecsjobs.params.folds.combining import Combiner
from ecsjobs.params.folds.partials import CALL_WORDS, ScatterCode, owner_of, partial_for
from ecsjobs.params.folds.row_keys import KeyFinder, RowKeys
from ecsjobs.params.folds.scatter import Segment
from ecsjobs.params.lookup import is_filtered
from ecsjobs.params.protocol import ExtraJob, Param, SystemSetup, Visit
from ecsjobs.schema.entity import INDEX_MASK, Entity
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.folds import FoldQuery
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.table import field_array
from ecsjobs.systems.system import System
from ecsjobs.world.handles import loose_handle
from ecsjobs.world.ids import one_id

_FINDER = 8 * CALL_WORDS  # each fold's `KeyFinder` follows its `Call` on the stack
_STATE_WORDS = CALL_WORDS + len(KeyFinder.__annotations__)


class _FoldQueryType(iteration.Iterable):
    """The value is the address of each fold's state, side by side. Looping over it is refused."""

    def __init__(self, term: FoldQuery) -> None:
        self.term = term
        rows = [RowType(fold.layout, True) for fold in term.folds]
        self._rows, self.item = rows, rows[0] if len(rows) == 1 else types.Tuple(rows)
        super().__init__(repr(term), term)

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        raise Refusal(*self.term.misuse())

    op_len = op_bool = attribute = start = _refuse

    def _state(self, builder: Any, states: Any, number: int) -> Any:
        return offset(builder, states, 8 * _STATE_WORDS * number)

    def _key(self, context: Any, builder: Any, states: Any, number: int, entity: Any, given: Any) -> Any:
        finder = offset(builder, self._state(builder, states, number), _FINDER)
        flags = I1(self.term.folds[number].layout.sparse), I1(is_filtered(self.term.selection))
        kinds = [Pointer(KeyFinder), types.int64, types.boolean, types.boolean]
        entity = numbers.convert(context, builder, entity, given, types.int64)
        return invoke(context, builder, row_keys.key_of, kinds, [finder, entity, *flags])

    def op_contains(self, given: Any) -> Emitter:
        lookup.require_id(given)
        return Emitter(
            types.boolean,
            lambda c, b, states, entity: b.icmp_signed(
                ">=", self._key(c, b, states, 0, entity, given), I64(0)
            ),
        )

    def op_getitem(self, given: Any) -> Emitter:
        lookup.require_id(given)

        def emit(context: Any, builder: Any, states: Any, entity: Any) -> Any:
            rows, message = [], f"the entity does not match {self}; test with `entity in query`"
            for number, (fold, row) in enumerate(zip(self.term.folds, self._rows, strict=True)):
                key = self._key(context, builder, states, number, entity, given)
                raise_if(context, builder, cgutils.is_neg_int(builder, key), KeyError, message)
                state, combiner = self._state(builder, states, number), Combiner(fold.word, fold.layout)
                rows.append(
                    row.packed_at(context, builder, partial_for(context, builder, combiner, state, key))
                )
            return rows[0] if len(rows) == 1 else context.make_tuple(builder, self.item, rows)

        return Emitter(self.item, emit)

    def op_setitem(self, *given: Any) -> Emitter:
        field = next(iter(self.term.folds[0].layout.fields))
        raise Refusal(
            f"assigns a whole item of {self}", f"Assign each field, as in `query[entity].{field} = ...`."
        )


class _PythonFoldQuery:
    """What a Python body sees. Its keys number the matches in order."""

    def __init__(self, term: FoldQuery, view: BoundView) -> None:
        self._term, self._view = term, view
        found = (
            (t, view.filter(t, np.arange(len(t)), view.system_state.seen)) for t in view.tables if len(t)
        )
        self._matches = [(table, rows) for table, rows in found if len(rows)]
        ids = (entity for table, rows in self._matches for entity in table.ids[rows].tolist())
        self._keys = {entity: key for key, entity in enumerate(ids)}
        self._scatters = [PythonScatter(Combiner(fold.word, fold.layout)) for fold in term.folds]

    def _refuse(self) -> NoReturn:
        raise DeclarationError("The body {}. {}".format(*self._term.misuse()))

    __iter__ = __len__ = _refuse

    def __getattr__(self, name: str) -> Any:
        return self._refuse() if not name.startswith("_") else object.__getattribute__(self, name)

    def __contains__(self, entity: int) -> bool:
        return one_id(entity) in self._keys

    def __getitem__(self, entity: int) -> Any:
        if (key := self._keys.get(one_id(entity))) is None:
            raise KeyError(f"{Entity(entity)!r} does not match the query. Test with `entity in query`.")
        rows = [
            loose_handle(self._view.store, each.combiner.layout, each.partial_for(key), 0)
            for each in self._scatters
        ]
        return rows[0] if len(rows) == 1 else tuple(rows)

    def _end_call(self) -> None:
        for scatter in self._scatters:
            scatter.end_call()

    def _write(self) -> None:
        view = self._view
        for scatter in self._scatters:
            combiner, totals, first = scatter.combiner, scatter.totals(len(self._keys)), 0
            layout = combiner.layout
            for table, rows in self._matches:
                own, first = totals[first : first + len(rows)], first + len(rows)
                places = (
                    view.store.sparse[layout].positions[table.ids[rows] & INDEX_MASK] - 1
                    if layout.sparse
                    else rows
                )
                for field in combiner.fields:
                    column = field_array(field, view.columns(layout, table))
                    column[places] = combiner.result(column[places], own[field.name])
                if watch := view.components[layout].version_column:
                    is_given = own.view(np.uint8).reshape(len(rows), -1).any(axis=1)
                    changed = rows[is_given] if combiner.adds_to else rows
                    table.versions[changed >> table.chunk_shift, watch] = view.version


class FoldQueryParam(Param[FoldQuery], serves=FoldQuery):
    def __init__(self, term: FoldQuery, system: System) -> None:
        super().__init__(term, system)
        place = [parameter.term is term for parameter in system.parameters].index(True)
        self._codes = [
            ScatterCode(Combiner(f.word, f.layout), f"{place}.{n}") for n, f in enumerate(term.folds)
        ]

    def bind(self, setup: SystemSetup) -> int:
        selection = self.term.selection
        self.view = BoundView(setup.store, selection, setup.system_state, setup.view.position)
        setup.remembers |= bool(selection.changed)
        self._bound: list[tuple[RowKeys, BoundScatter]] = []
        for code in self._codes if setup.code is not None else ():
            layout = code.combiner.layout
            keys = RowKeys.of(self.view, layout)
            scatter = BoundScatter(setup, code, keys, (row_keys.number_rows.address, address_of(keys)))
            if is_filtered(selection):
                setup.preparing_jobs.append(
                    ExtraJob("filter", row_keys.find_matches.address, address_of(keys))
                )
            self._bound.append((keys, scatter))
        self._targets = pointers_to([scatter.targets for _, scatter in self._bound])
        self._room, self._listed = 0, self.view.listed
        return address_of(self._targets)

    def refresh(self) -> None:
        view = self.view
        view.refresh(random_access=True)
        if self._room < len(view.store.numbered) + 1 or self._listed is not view.listed:
            room = 2 * len(view.store.numbered) + 1
            for keys, scatter in self._bound:
                keys.link(firsts=np.full(room, -1, np.int64))
                scatter.scatter.link(segments=(Segment * room)())
            self._room, self._listed = room, view.listed
        for code, (_, scatter) in zip(self._codes, self._bound, strict=False):
            if view.components[code.combiner.layout].version_column:
                scatter.scatter.stamp = row_keys.stamp_changes.address

    def abandon(self) -> None:
        for _, scatter in self._bound:
            scatter.abandon()

    def type(self) -> Any:
        return _FoldQueryType(self.term)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder, before_calls = scope.builder, []
        states = stack_struct(builder, _STATE_WORDS * len(self._codes))
        for number, code in enumerate(self._codes):
            targets, state = word(builder, bound, number), offset(builder, states, 8 * _STATE_WORDS * number)
            before_calls.append(code.enter(scope, targets, state))
            values = [offset(builder, state, _FINDER), owner_of(builder, targets)]
            invoke(
                scope.context, builder, row_keys.fill_finder, [Pointer(KeyFinder), Pointer(RowKeys)], values
            )

        def value() -> Any:
            for before_call in before_calls:
                before_call()
            return states

        return value

    def python_begin(self) -> None:
        self._query = _PythonFoldQuery(self.term, self.view)

    def python_values(self, visit: Visit) -> Iterator[Any]:
        for _ in visit.entities:
            self._query._end_call()
            yield self._query

    def python_end(self) -> None:
        self._query._write()
