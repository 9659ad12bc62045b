"""A fold of a resource: a partial result for each chunk, combined in the order of the chunks.

Its `NDArray` fields are folded apart, by `arrays`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.addressing import column_data, word
from ecsjobs.kernels.loops import LoopScope
from ecsjobs.kernels.values.rows import RowType
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal
from ecsjobs.native.log import Log, OwnedLog, extend, reserve
from ecsjobs.native.structs import Many, Struct, address_of, fetch, offset, pointers_to
from ecsjobs.params.folds import arrays
from ecsjobs.params.folds.combining import STACK_BYTES, Combiner
from ecsjobs.params.protocol import Param, SystemSetup, Visit
from ecsjobs.schema.fields import Field
from ecsjobs.schema.folds import Fold
from ecsjobs.storage.records import Column
from ecsjobs.systems import body_warnings
from ecsjobs.systems.system import System
from ecsjobs.world.handles import loose_handle


class Partials(Struct):
    records: Log  # packed: `each` for each unit, then the total
    each: int  # 1, or 2 where each call of the body has a partial of its own beside its chunk's
    start: int  # the address of the record that each begins as
    size: int
    resource: Many[Column]
    arrays: Many[int]  # the address of each array's `Targets`


@entry
def _reset(partials: Partials, units: int) -> int:
    partials.records.size = 0
    if not reserve(partials.records, (units * partials.each + 1) * partials.size):
        return -1
    for _ in range(units * partials.each + 1):
        extend(partials.records, partials.start, partials.size)
    return 0


class _WithArraysType(RowType):
    """A partial whose `NDArray` columns hold the value of a `PartialArrayType`."""

    def __init__(self, term: Fold) -> None:
        self.term, self.suffix = term, f" as {term}"
        super().__init__(term.layout, True)

    def read(self, field: Field) -> Emitter:
        if field not in self.layout.arrays:
            return super().read(field)
        return Emitter(
            arrays.PartialArrayType(self.term, field), lambda c, b, row: b.extract_value(row, field.column)
        )

    def write(self, name: str, given: Any) -> Emitter:
        if self.layout.is_array(name):
            raise Refusal(*arrays.misuse(self.term, self.layout.fields[name]))
        return super().write(name, given)


class FoldParam(Param[Fold], serves=Fold):
    def __init__(self, term: Fold, system: System) -> None:
        super().__init__(term, system)
        self._name, self._combiner = str(system.terms.index(term)), Combiner(term.word, term.layout)
        self._arrays = [
            arrays.ArrayFold(term, field, f"{self._name}.{field.column}") for field in term.layout.arrays
        ]

    def bind(self, setup: SystemSetup) -> int:
        body_warnings.check_fold(self.system, self.term)
        combiner, self.resource = self._combiner, setup.store.resource(self.term.layout)
        self._scatters = []
        if setup.code is None:
            return 0
        self._scatters = [array.bind(setup, self.resource.arrays[array.field.name]) for array in self._arrays]
        self.native = Partials(
            records=OwnedLog(),
            each=1 + combiner.picks,
            start=combiner.start(),
            size=combiner.size,
            resource=self.resource.address,
            arrays=pointers_to([scatter.targets for scatter in self._scatters]),
        )
        setup.by_chunk = True
        if combiner.fields:
            setup.before.append((_reset.address, address_of(self.native)))
            setup.after.append((setup.code.address(f"combine{self._name}"), address_of(self.native)))
        return address_of(self.native)

    def abandon(self) -> None:
        for scatter in self._scatters:
            scatter.abandon()

    def type(self) -> Any:
        return _WithArraysType(self.term) if self._arrays else RowType(self.term.layout, True)

    def _record(self, builder: Any, partials: Any, unit: Any) -> Any:
        records = fetch(builder, fetch(builder, partials, Partials, "records", BYTES), Log, "data", BYTES)
        return offset(
            builder, records, builder.mul(unit, I64(self._combiner.size * (1 + self._combiner.picks)))
        )

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder, targets = scope.builder, fetch(scope.builder, bound, Partials, "arrays", BYTES)
        states = {
            array.field: array.enter(scope, word(builder, targets, n)) for n, array in enumerate(self._arrays)
        }
        partial = self._enter_partial(scope, bound) if self._combiner.fields else lambda: BYTES(None)

        def value() -> Any:
            row = self.type().packed_at(scope.context, builder, partial())
            for field, state in states.items():
                row = builder.insert_value(row, state(), field.column)
            return row

        return value

    def _enter_partial(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        builder, combiner = scope.builder, self._combiner
        self._export_combine(scope.loop.module)

        def on_stack(record: Any) -> Any:
            if combiner.size > STACK_BYTES:
                return record
            copy = combiner.stack_record(builder)
            combiner.emit_copy(builder, copy, record)
            return copy

        home = self._record(builder, bound, scope.unit)
        partial = on_stack(home)
        if partial is not home:
            scope.epilogue.append(lambda: combiner.emit_copy(builder, home, partial))
        if not combiner.picks:
            return lambda: partial
        # With a partial for each call, ties and NaN follow the fold's rule and not the body's own comparison.
        start = on_stack(fetch(builder, bound, Partials, "start", BYTES))
        own = on_stack(offset(builder, home, combiner.size))
        scope.after_call.append(lambda: combiner.emit_combine(builder, partial, own))

        def fresh() -> Any:
            combiner.emit_copy(builder, own, start)
            return own

        return fresh

    def _export_combine(self, module: Any) -> None:
        function = module.export(f"combine{self._name}", ir.FunctionType(I64, [BYTES, I64]))
        builder, (partials, units) = ir.IRBuilder(function.append_basic_block()), function.args
        total = self._record(builder, partials, units)
        with cgutils.for_range(builder, units) as unit:
            self._combiner.emit_combine(builder, total, self._record(builder, partials, unit.index))
        columns = fetch(builder, partials, Partials, "resource", BYTES)
        data = [column_data(builder, columns, number) for number in range(self.term.layout.value_columns)]
        self._combiner.emit_write(builder, total, data.__getitem__)
        builder.ret(I64(0))

    def python_begin(self) -> None:
        self._start = self._combiner.start()
        self._total, self._partial, self._unit = self._start.copy(), self._start.copy(), -1
        self._python_arrays = {
            field.name: arrays.PartialArray(self.term, field, self.resource.arrays[field.name])
            for field in self.term.layout.arrays
        }
        stand_in = SimpleNamespace(
            arrays=self._python_arrays, write=lambda f, _: self._python_arrays[f.name].refuse()
        )
        columns = self._combiner.columns(self._partial)
        self._handle = loose_handle(self.setup.store, self.term.layout, columns, 0, stand_in)

    def _combine(self) -> None:
        self._combiner.combine(self._total, self._partial)
        self._partial[:] = self._start

    def python_values(self, visit: Visit) -> Iterator[Any]:
        for _ in visit.entities:
            if visit.unit != self._unit or self._combiner.picks:
                self._combine()
                self._unit = visit.unit
            for array in self._python_arrays.values():
                array.scatter.end_call()
            yield self._handle

    def python_end(self) -> None:
        self._combine()
        for field in self._combiner.fields:
            total: np.ndarray = self._total[field.name][0]
            self.resource.write(field, self._combiner.result(self.resource.read(field), total))
        for array in self._python_arrays.values():
            array.write()
