"""The visited entity's own: `Entity`, `Read[C]`, `Write[C]` and `Enabled[C]`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba.core import types

from ecsjobs.kernels.arithmetic import combinators
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.fields import array_view
from ecsjobs.kernels.values.rows import ChunkType, RowType
from ecsjobs.native.extension import structure
from ecsjobs.params.protocol import Param, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.declare import component
from ecsjobs.schema.layout import Layout, layout_of
from ecsjobs.storage.table import field_array
from ecsjobs.storage.transfer import read_values
from ecsjobs.world.columns import Columns, read_only
from ecsjobs.world.handles import handle_maker
from ecsjobs.world.permissions import Permission
from ecsjobs.world.query import values_of

_IDS = types.Array(types.int64, 1, "C", readonly=True)


def optional(context: Any, builder: Any, kind: Any, value: Any, present: Any) -> Any:
    return structure(context, builder, types.Optional(kind), [value, present])


def optional_if(context: Any, builder: Any, kind: Any, present: Any, make: Callable[[], Any]) -> Any:
    """An optional value that is made only if it is present."""
    value = combinators.either(builder, present, make, lambda: context.get_constant_null(kind))
    return optional(context, builder, kind, value, present)


def _row(scope: LoopScope, kind: Any, places: list[Any]) -> Any:
    return kind.make(scope.context, scope.builder, places, *([scope.count] if scope.by_chunk else ()))


def _chunk(
    layout: Layout, columns: list[np.ndarray], rows: np.ndarray, writes: bool, visit: Visit
) -> Columns:
    """Some rows as arrays: views if they lie side by side, else copies that are written back."""
    if np.array_equal(rows, np.arange(rows[0], rows[0] + len(rows))):
        run: Any = slice(rows[0], rows[-1] + 1)
    else:
        run = rows

    def fetch(field: Any) -> np.ndarray:
        whole = field_array(field, columns)
        array = whole[run]
        if writes and run is rows:
            visit.afterwards.append(lambda: whole.__setitem__(rows, array))
        return array

    return Columns(layout, Permission.BODY if writes else Permission.READ, len(rows), fetch)


class IdParam(Param[terms.Id], serves=terms.Id):
    def type(self) -> Any:
        return _IDS if self.system.kind == "chunk_system" else types.int64

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        if scope.by_chunk:
            return lambda: array_view(scope.context, scope.builder, _IDS, scope.ids(), [scope.count])
        return scope.entity

    def python_values(self, visit: Visit) -> Iterable[Any]:
        assert visit.table is not None
        if self.system.kind == "chunk_system":
            return [read_only(visit.table.ids[visit.rows])]
        return values_of(self.setup.view, self.term, visit.table, visit.rows, Permission.BODY)


class DataParam(Param[terms.Data], serves=terms.Data):
    def _present_type(self) -> Any:
        return (ChunkType if self.system.kind == "chunk_system" else RowType)(
            self.term.layout, self.term.writes
        )

    def type(self) -> Any:
        return types.Optional(self._present_type()) if self.term.optional else self._present_type()

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        layout, kind = self.term.layout, self._present_type()

        def value() -> Any:
            row = _row(scope, kind, [scope.place(layout, column) for column in range(layout.value_columns)])
            return (
                optional(scope.context, scope.builder, kind, row, scope.present(layout))
                if self.term.optional
                else row
            )

        return value

    def python_values(self, visit: Visit) -> Iterable[Any]:
        view, layout, table = self.setup.view, self.term.layout, visit.table
        assert table is not None
        if self.system.kind == "system":
            return values_of(view, self.term, table, visit.rows, Permission.BODY)
        rows = view.rows_of(layout, table, visit.rows)
        if rows[0] < 0:
            return [None]
        if layout.is_object:
            return [read_values(view.store, layout, (view.columns(layout, table), rows))]
        return [_chunk(layout, view.columns(layout, table), rows, self.term.writes, visit)]


@component
class Enabled:
    """A switch has the form of a component with one field."""

    value: bool


SWITCH = layout_of(Enabled)


class SwitchParam(Param[terms.Switch], serves=terms.Switch):
    def type(self) -> Any:
        return (ChunkType if self.system.kind == "chunk_system" else RowType)(SWITCH, True)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        layout = self.term.layout
        return lambda: _row(scope, self.type(), [scope.place(layout, layout.value_columns)])

    def python_values(self, visit: Visit) -> Iterable[Any]:
        view, layout, table = self.setup.view, self.term.layout, visit.table
        assert table is not None
        rows, columns = view.rows_of(layout, table, visit.rows), view.columns(layout, table)[-1:]
        if self.system.kind == "chunk_system":
            return [_chunk(SWITCH, columns, rows, True, visit)]
        make = handle_maker(SWITCH, Permission.BODY)
        return [make(view.store, e, columns, row, False) for e, row in zip(visit.entities, rows, strict=True)]
