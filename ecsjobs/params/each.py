"""`Each[R]` and `Index`: the cell that a system over arrays is at."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numba.core import types

from ecsjobs.kernels import cell_loops, helpers
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.extension import Emitter, Refusal
from ecsjobs.params import old_cells
from ecsjobs.params.protocol import ExtraJob, Param, SystemSetup, Visit
from ecsjobs.schema.cells import CellIndex, EachCell, not_an_array
from ecsjobs.schema.fields import Field
from ecsjobs.storage.array_cells import ArrayCells
from ecsjobs.world.handles import loose_handle

_WORD_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class _CellType(RowType):
    def __init__(self, term: EachCell) -> None:
        self.resource = term.layout
        super().__init__(term.cell, True)
        self.name = repr(term)

    def _require_array(self, name: str) -> None:
        if name in self.resource.fields and name not in self.layout.fields:
            raise Refusal(*not_an_array(self.resource, name))

    def attribute(self, name: str) -> Emitter | None:
        self._require_array(name)
        return super().attribute(name)

    def assign(self, name: str, given: Any) -> Emitter:
        self._require_array(name)
        store = super().assign(name, given)

        def emit(context: Any, builder: Any, cell: Any, value: Any) -> None:
            helpers.note_use(self.layout.fields[name])
            store.emit(context, builder, cell, value)

        return Emitter(types.none, emit)


def _bind_cells(setup: SystemSetup) -> ArrayCells:
    """The cells of all the system's `Each` parameters."""
    arrays = {
        field: setup.store.resource(term.layout).arrays[field.name]
        for term in setup.system.each_terms
        for field in term.layout.arrays
    }
    doubled: list[Field] = []
    if setup.code is not None:
        is_doubled = _WORD_FUNCTION(setup.code.address(cell_loops.DOUBLED))
        doubled = [field for number, field in enumerate(arrays) if is_doubled(number)]
    cells = ArrayCells(arrays, doubled, setup.store.chunk_bytes)
    if doubled:
        setup.preparing_jobs.append(ExtraJob("old cells", old_cells.keep_old_cells.address, cells.address))
        setup.after.append((old_cells.swap.address, cells.address))
    return cells


class EachParam(Param[EachCell], serves=EachCell):
    def bind(self, setup: SystemSetup) -> int:
        setup.cells = setup.cells or _bind_cells(setup)
        self.resource = setup.store.resource(self.term.layout)
        return setup.cells.address

    def type(self) -> Any:
        return _CellType(self.term)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        cell = self.term.cell
        return lambda: self.type().make(
            scope.context, scope.builder, [scope.place(cell, column) for column in range(cell.value_columns)]
        )

    def python_begin(self) -> None:
        self._live = [self.resource.arrays[name].live.reshape(-1) for name in self.term.cell.fields]
        is_read = any(term != self.term and self.term.layout in term.reached() for term in self.system.terms)
        self._new = [column.copy() for column in self._live] if is_read else self._live

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return (loose_handle(self.setup.store, self.term.cell, self._new, row) for row in visit.entities)

    def python_end(self) -> None:
        for live, new in zip(self._live, self._new, strict=True):
            live[:] = new
        self.abandon()

    def abandon(self) -> None:
        self._live = self._new = []


class IndexParam(Param[CellIndex], serves=CellIndex):
    def type(self) -> Any:
        return types.UniTuple(types.int64, self.system.each_terms[0].layout.arrays[0].type.length)

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        loop = cast(cell_loops.CellLoop, scope.loop)
        return lambda: scope.context.make_tuple(scope.builder, self.type(), loop.index)

    def python_values(self, visit: Visit) -> Iterable[Any]:
        assert self.setup.cells is not None
        places = np.unravel_index(visit.rows, self.setup.cells.shape(self.system.name))
        return zip(*(axis.tolist() for axis in places), strict=True)
