"""`Sum[R]`, `Min[R]` and `Max[R]`: a partial result for each chunk, combined in the order of the chunks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.arithmetic import scalars
from ecsjobs.kernels.loops import LoopScope, column_data
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import BYTES, I8, I64
from ecsjobs.native.log import Log, OwnedLog, extend, reserve
from ecsjobs.native.structs import Many, Struct, address_of, fetch, offset
from ecsjobs.native.system import move_bytes
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema import terms
from ecsjobs.schema.fields import Field
from ecsjobs.storage.records import Column
from ecsjobs.storage.resources import ResourceStorage
from ecsjobs.systems import misuse
from ecsjobs.world.handles import resource_handle
from ecsjobs.world.permissions import Permission


class Partials(Struct):
    records: Log  # packed: one for each unit, then the total
    start: int  # the address of the record that each begins as
    size: int
    resource: Many[Column]


@entry
def _reset(partials: Partials, units: int) -> int:
    partials.records.size = 0
    if not reserve(partials.records, (units + 1) * partials.size):
        return -1
    for _ in range(units + 1):
        extend(partials.records, partials.start, partials.size)
    return 0


def _start(word: str, field: Field) -> Any:
    low, high = (-np.inf, np.inf) if field.type.dtype.kind == "f" else field.exact_range
    return {"Sum": 0, "Min": high, "Max": low}[word]


class FoldParam(Param[terms.Fold], serves=terms.Fold):
    def _symbol(self) -> str:
        return f"combine{self.system.terms.index(self.term)}"

    def bind(self, setup: SystemSetup) -> int:
        misuse.check_fold(self.system, self.term)
        layout = self.term.layout
        self.resource, self.start = setup.store.resource(layout), np.zeros(1, layout.dtype)
        for name, field in layout.fields.items():
            self.start[name] = _start(self.term.word, field)
        self.native = Partials(
            records=OwnedLog(), start=self.start, size=layout.size, resource=self.resource.address
        )
        if setup.code is not None:
            setup.by_chunk = True
            setup.before.append((_reset.address, address_of(self.native)))
            setup.after.append((setup.code.address(self._symbol()), address_of(self.native)))
        return address_of(self.native)

    def type(self) -> Any:
        return RowType(self.term.layout, True)

    def _record(self, builder: Any, partials: Any, unit: Any) -> Any:
        records = fetch(builder, fetch(builder, partials, Partials, "records", BYTES), Log, "data", BYTES)
        return offset(builder, records, builder.mul(unit, I64(self.term.layout.size)))

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        self._emit_combine(scope)
        builder, size = scope.builder, self.term.layout.size
        home = self._record(builder, bound, scope.unit)
        partial = cgutils.alloca_once(builder, ir.ArrayType(I8, size))
        move_bytes(builder, partial, home, I64(size))
        scope.epilogue.append(lambda: move_bytes(builder, home, partial, I64(size)))
        return lambda: self.type().packed_at(scope.context, builder, partial)

    def _emit_combine(self, scope: LoopScope) -> None:
        function = scope.loop.module.export(self._symbol(), ir.FunctionType(I64, [BYTES, I64]))
        context = scope.context
        builder = ir.IRBuilder(function.append_basic_block())
        layout = self.term.layout
        partials, units = function.args
        total = self._record(builder, partials, units)
        with cgutils.for_range(builder, units) as unit:
            partial = self._record(builder, partials, unit.index)
            for field in layout.fields.values():
                kind, item = fields.item_type(field), field.type.dtype.itemsize
                if self.term.word == "Sum":
                    fold = scalars.binary(operator.add, kind, kind)
                else:
                    fold = scalars.extreme(min if self.term.word == "Min" else max, kind, kind)
                with cgutils.for_range(builder, I64(field.size // item)) as each:
                    distance = builder.add(builder.mul(each.index, I64(item)), I64(field.offset))
                    places = [offset(builder, record, distance) for record in (total, partial)]
                    result = fold.emit(
                        context, builder, *(fields.load_item(context, builder, field, p) for p in places)
                    )
                    fields.store_item(context, builder, field, places[0], result, fold.result)
        resource, distance = fetch(builder, partials, Partials, "resource", BYTES), 0
        for column, dtype in enumerate(layout.columns):
            move_bytes(
                builder,
                column_data(builder, resource, column),
                offset(builder, total, distance),
                I64(dtype.itemsize),
            )
            distance += dtype.itemsize
        builder.ret(I64(0))

    def python_begin(self) -> None:
        self._total, self._partial = self.start.copy(), ResourceStorage(self.term.layout)
        self._chunk: Any = None

    def _combine(self) -> None:
        for name, field in self.term.layout.fields.items():
            total, partial = self._total[name], self._partial.read(field)
            if self._chunk is not None and self.term.word == "Sum":
                total += partial
            elif self._chunk is not None:
                total[:] = np.where(
                    partial < total if self.term.word == "Min" else partial > total, partial, total
                )
            self._partial.write(field, self.start[name][0])

    def python_values(self, visit: Visit) -> Iterable[Any]:
        if visit.unit != self._chunk:
            self._combine()
            self._chunk = visit.unit
        return [resource_handle(self.setup.store, self._partial, Permission.BODY)] * len(visit.entities)

    def python_end(self) -> None:
        self._combine()
        for name, field in self.term.layout.fields.items():
            self.resource.write(field, self._total[name][0])
