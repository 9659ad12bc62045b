"""Emits the kernel of a system with `Each`. Its rows are the arrays' cells, numbered in C order.

A body that reads its neighbours checks each index, which would stop the loop from vectorizing. So the cells
that lie well inside the arrays get a copy of the body of their own, in which LLVM is told that those checks
pass.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.addressing import word
from ecsjobs.kernels.convention import Context
from ecsjobs.kernels.loops import KernelLoop, Key, LoopScope, LoopSystem
from ecsjobs.native import emitting
from ecsjobs.native.extension import BYTES, I32, I64
from ecsjobs.native.structs import fetch
from ecsjobs.schema.fields import Field
from ecsjobs.storage.array_cells import CellsRecord
from ecsjobs.storage.resource_arrays import ArrayRecord

MARGIN = 2  # how far a body may reach from its cell, and still be vectorized
DOUBLED = "doubled"  # the kernel exports `doubled(number)`: whether that array needs a spare buffer


class CellLoop(KernelLoop):
    def __init__(self, module: emitting.Module, members: Sequence[LoopSystem]) -> None:
        (self._member,) = members
        used, self._each = self._member.fields_used, self._member.system.each_terms
        # For each array, its column in the record that the body sees as the cell.
        self._arrays: dict[Field, Key] = {
            field: (term.cell, term.cell.fields[field.name].column)
            for term in self._each
            for field in term.layout.arrays
        }
        self._assigned = {key for field, key in self._arrays.items() if key[0].fields[field.name] in used}
        self._doubled = [
            field for field, key in self._arrays.items() if key in self._assigned and field in used
        ]
        self.index: list[Any] = []
        super().__init__(module, members)
        self._export_doubled()

    def _export_doubled(self) -> None:
        function = self.module.export(DOUBLED, ir.FunctionType(I64, [I64]))
        builder, answer = ir.IRBuilder(function.append_basic_block()), I64(0)
        for number in map(list(self._arrays).index, self._doubled):
            answer = builder.select(builder.icmp_signed("==", function.args[0], I64(number)), I64(1), answer)
        builder.ret(answer)

    def note_columns(self, number: int, member: LoopSystem) -> None:
        self.sources = dict.fromkeys(self._arrays.values(), (0, 0))
        self.sure, self.written = {term.cell for term in self._each}, self._assigned

    def _record(self, builder: Any, members: Any, field: Field) -> Any:
        """An array's `ArrayRecord`."""
        parameters = fetch(builder, word(builder, members, 0), Context, "parameters", BYTES)
        cells = word(builder, parameters, self._member.system.terms.index(self._each[0]))
        return word(
            builder, fetch(builder, cells, CellsRecord, "arrays", BYTES), list(self._arrays).index(field)
        )

    def addresses(self, builder: Any, members: Any) -> list[Any]:
        found = [BYTES(None)]
        for field in self._arrays:
            record = self._record(builder, members, field)
            live = word(builder, fetch(builder, record, ArrayRecord, "header", BYTES), 0)
            found.append(
                fetch(builder, record, ArrayRecord, "after", BYTES) if field in self._doubled else live
            )
        return found

    def entity(self) -> Any:
        """The cell's number stands for it, as the key of `Rng` and the place of a failure."""
        return self.row

    def read_from(self, key: Key) -> Any:
        return self.in_column(key, self._old_cells.get(key))

    def _header_word(self, header: Any, number: int) -> Any:
        return self.builder.gep(header, [I32(0), I32(number)])

    def visit_all(self, scopes: Sequence[LoopScope]) -> None:
        (scope,), builder, first = scopes, self.builder, next(iter(self._arrays))
        header = fetch(builder, self._record(builder, self.members, first), ArrayRecord, "header", BYTES)
        self._shape = [word(builder, header, 1 + axis, I64) for axis in range(first.type.length)]
        self._old_cells = {
            self._arrays[field]: fetch(
                builder, self._record(builder, self.members, field), ArrayRecord, "before", BYTES
            )
            for field in self._doubled
        }
        for field, copy in scope.array_headers:
            if field in self._doubled:
                old = self._old_cells[self._arrays[field]]
                builder.store(builder.ptrtoint(old, I64), self._header_word(copy, 0))
        if not scope.system.takes_cell_index:
            with cgutils.for_range_slice(builder, self.begin, self.end, I64(1)) as (self.row, _):
                return self.visit_row(scopes)
        # The arrays that the body may index by its position: the inner loop is for when all have one shape.
        self._headers = [
            copy
            for field, copy in scope.array_headers
            if field.type.length == len(self._shape) and field in self._member.fields_used
        ]
        width = self._shape[-1]
        lines = (
            builder.udiv(self.begin, width),
            builder.add(builder.udiv(builder.sub(self.end, I64(1)), width), I64(1)),
        )
        with cgutils.for_range_slice(builder, *lines, I64(1)) as (line, _):
            self._visit_line(scope, line)

    def _clamp(self, value: Any, low: Any, high: Any) -> Any:
        builder = self.builder
        value = builder.select(builder.icmp_signed("<", value, low), low, value)
        return builder.select(builder.icmp_signed(">", value, high), high, value)

    def _visit_line(self, scope: LoopScope, line: Any) -> None:
        """Visit those of the kernel's cells that lie in one line along the last axis."""
        builder, (*outer_shape, width) = self.builder, self._shape
        outer: list[Any] = []
        rest = line
        for extent in reversed(outer_shape[1:]):
            outer.insert(0, builder.urem(rest, extent))
            rest = builder.udiv(rest, extent)
        outer = [rest, *outer][: len(outer_shape)]
        origin = builder.mul(line, width)
        begin, end = (
            self._clamp(builder.sub(edge, origin), I64(0), width) for edge in (self.begin, self.end)
        )

        def visit(start: Any, stop: Any, is_inner: bool) -> None:
            with cgutils.for_range_slice(builder, start, stop, I64(1)) as (place, _):
                self.index, self.row = [*outer, place], builder.add(origin, place)
                if is_inner:
                    self._assume_neighbours_exist()
                self.visit_row([scope])

        if not self._headers:
            return visit(begin, end, False)
        inner_begin = builder.select(self._has_inner_cells(outer), self._clamp(I64(MARGIN), begin, end), end)
        inner_end = self._clamp(builder.sub(width, I64(MARGIN)), inner_begin, end)
        with cgutils.for_range(
            builder, I64(2)
        ) as side:  # a loop, so that both edges share a copy of the body
            is_left = builder.icmp_signed("==", side.index, I64(0))
            visit(builder.select(is_left, begin, inner_end), builder.select(is_left, inner_begin, end), False)
            with builder.if_then(builder.and_(is_left, builder.icmp_signed("<", inner_begin, inner_end))):
                for header in self._headers:  # it holds these values already, but LLVM must see that it does
                    for axis, extent in enumerate(self._shape):
                        builder.store(extent, self._header_word(header, 1 + axis))
                visit(inner_begin, inner_end, True)

    def _has_inner_cells(self, outer: Sequence[Any]) -> Any:
        builder, tests = self.builder, []
        for place, extent in zip(outer, self._shape, strict=False):
            tests.append(builder.icmp_signed(">=", place, I64(MARGIN)))
            tests.append(builder.icmp_signed("<", place, builder.sub(extent, I64(MARGIN))))
        for header in self._headers:
            for axis, extent in enumerate(self._shape):
                tests.append(
                    builder.icmp_signed("==", builder.load(self._header_word(header, 1 + axis)), extent)
                )
        return functools.reduce(builder.and_, tests)

    def _assume_neighbours_exist(self) -> None:
        builder = self.builder
        for place, extent in zip(self.index, self._shape, strict=True):
            builder.assume(builder.icmp_signed(">", extent, I64(2 * MARGIN)))
            for step in range(-MARGIN, MARGIN + 1):
                near = builder.add(place, I64(step))
                builder.assume(builder.icmp_signed(">=", near, I64(0)))
                builder.assume(builder.icmp_signed("<", near, extent))
                builder.assume(builder.icmp_unsigned("<", near, extent))
