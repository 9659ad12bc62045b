"""Emits kernels: the loop over rows around one body, or around several that have been merged.

A kernel loads its columns' addresses and passes them to an inner function as `noalias` arguments, which
lets LLVM vectorize a loop over many columns.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.convention import MEMBER_WORDS, Context, Failure
from ecsjobs.native import linker
from ecsjobs.native.extension import BYTES, I1, I8, I32, I64
from ecsjobs.native.log import Log
from ecsjobs.native.structs import fetch, offset, put
from ecsjobs.native.system import fetch_early
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.query.views import View
from ecsjobs.storage.records import Column, Component, TableRecord
from ecsjobs.storage.table import COLUMN_BYTES
from ecsjobs.systems.system import System

Key = tuple[Layout, int]  # a column
_ROWS_AHEAD, _LISTED_AHEAD = 4, 16
_FAILURE_BYTES = 8 * len(Failure.__annotations__)


class Argument(Protocol):
    """The compiled half of a parameter."""

    def type(self) -> Any: ...

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        """Emit what precedes the loop. Returns a function that emits the value for one call of the body."""


class Member(Protocol):
    system: System
    arguments: Sequence[Argument]

    @property
    def compiled(self) -> Any: ...


def word(builder: Any, base: Any, index: Any, item: Any = BYTES) -> Any:
    distance = 8 * index if isinstance(index, int) else builder.mul(index, I64(8))
    return builder.load(offset(builder, base, distance, item))


def column_data(builder: Any, columns: Any, number: int) -> Any:
    return fetch(builder, offset(builder, columns, COLUMN_BYTES * number), Column, "data", BYTES)


def row_size(layout: Layout, column: int) -> int:
    return 0 if layout.shared and column < layout.value_columns else layout.columns[column].itemsize


def cell_type(layout: Layout, column: int) -> Any | None:
    """The type in which a column's row can be held in a register, if it can."""
    dtype = layout.columns[column]
    if dtype.shape or any(
        field.column == column and field.type.shape is Shape.BUFFER for field in layout.buffers
    ):
        return None
    return {"f4": ir.FloatType(), "f8": ir.DoubleType()}.get(dtype.str[1:], ir.IntType(8 * dtype.itemsize))


def is_set(builder: Any, pointer: Any) -> Any:
    return builder.icmp_unsigned("!=", pointer, pointer.type(None))


class LoopScope:
    """One system inside the kernel being emitted, as its parameters see it."""

    def __init__(self, loop: _Loop, member: Member, number: int) -> None:
        self.loop, self.system, self.member = loop, member.system, member
        self.context, self.builder = loop.context, loop.builder
        self.selection, self.worker, self.unit = member.system.selection, loop.worker, loop.unit
        self.by_chunk = self.system.kind == "chunk_system"
        self.bound = word(self.builder, loop.members, MEMBER_WORDS * number)
        self.match = word(self.builder, loop.members, MEMBER_WORDS * number + 1)
        self.conditions: list[Callable[[], Any]] = []  # a row is visited only if each emits true
        self.row_order: Any = None  # the address, or 0, of int32s that reorder the table's rows
        self.epilogue: list[Callable[[], None]] = []
        mentioned = self.selection.mentioned
        self._columns = {c: word(self.builder, self.match, 1 + index) for index, c in enumerate(mentioned)}
        self._sparse = {c: self._sparse_set(c) for c in mentioned if c.sparse and not self.by_chunk}

    def _sparse_set(self, layout: Layout) -> tuple[Any, list[Any]]:
        builder = self.builder
        view = fetch(builder, self.bound, Context, "view", BYTES)
        components = fetch(builder, view, View, "components", BYTES)
        component = word(builder, components, self.selection.mentioned.index(layout))
        data = [column_data(builder, self._columns[layout], number) for number in range(len(layout.columns))]
        return fetch(builder, component, Component, "positions", BYTES), data

    @property
    def count(self) -> Any:
        return self.builder.sub(self.loop.end, self.loop.begin)

    def ids(self) -> Any:
        return self.builder.gep(self.loop.ids, [self.builder.mul(self.loop.row, I64(8))], inbounds=True)

    def entity(self) -> Any:
        """This row's entity; a chunk's first; or in a job, none."""
        return I64(0) if self.system.kind == "job" else word(self.builder, self.ids(), 0, I64)

    def _position(self, layout: Layout) -> Any:
        builder, index = self.builder, self.builder.and_(self.entity(), I64(INDEX_MASK))
        place = offset(builder, self._sparse[layout][0], builder.mul(index, I64(4)), I32)
        return builder.zext(builder.load(place), I64)

    def place(self, layout: Layout, column: int) -> Any:
        """Where this row's value of a column lies. Only good if the component is present."""
        builder, size = self.builder, I64(row_size(layout, column))
        if layout in self._sparse:
            row = builder.sub(self._position(layout), I64(1))
            return builder.gep(self._sparse[layout][1][column], [builder.mul(row, size)])
        return self.loop.place((layout, column))

    def present(self, layout: Layout) -> Any:
        builder = self.builder
        if layout in self._sparse:
            held = builder.icmp_unsigned("!=", self._position(layout), I64(0))
        else:
            held = I1(1) if layout in self.selection.required else is_set(builder, self._columns[layout])
        if self.by_chunk or not self.selection.tests_switch(layout):
            return held
        result = cgutils.alloca_once_value(builder, held)
        with builder.if_then(held):
            switch = builder.load(builder.bitcast(self.place(layout, layout.value_columns), BYTES))
            builder.store(builder.icmp_unsigned("!=", switch, I8(0)), result)
        return builder.load(result)

    def _matches(self) -> Iterator[Any]:
        for clause in () if self.by_chunk else self.selection.row_clauses:
            present = functools.reduce(self.builder.or_, map(self.present, clause.layouts))
            yield self.builder.not_(present) if clause.negated else present
        yield from (condition() for condition in self.conditions)

    def enter(self) -> None:
        parameters = fetch(self.builder, self.bound, Context, "parameters", BYTES)
        self._values = [
            argument.enter(self, word(self.builder, parameters, n))
            for n, argument in enumerate(self.member.arguments)
        ]

    def visit(self) -> None:
        builder, compiled = self.builder, self.member.compiled
        self.context.add_linking_libs([compiled.library])
        with contextlib.ExitStack() as branches:
            for holds in self._matches():
                branches.enter_context(builder.if_then(holds))
            values = [value() for value in self._values]
            status, result = self.context.call_internal_no_propagate(
                builder, compiled.fndesc, compiled.signature, values
            )
            with builder.if_then(status.is_error, likely=False):
                failures = fetch(builder, self.bound, Context, "failures", BYTES)
                failure = offset(builder, failures, builder.mul(self.worker, I64(_FAILURE_BYTES)))
                put(builder, failure, Failure, "system", fetch(builder, self.bound, Context, "number"))
                put(builder, failure, Failure, "entity", self.entity())
                put(builder, failure, Failure, "code", builder.sext(status.code, I64))
                put(builder, failure, Failure, "details", status.excinfoptr)
                builder.ret(I64(-1))
            self.context.nrt.decref(builder, compiled.signature.return_type, result)


class _Loop:
    def __init__(self, module: linker.Module, members: Sequence[Member]) -> None:
        self.module, self.kind = module, members[0].system.kind
        self.context = linker.numba_context().subtarget(enable_nrt=True)
        self.sources: dict[Key, tuple[int, int]] = {}  # the member, and the index in its match
        self.sure: set[Layout] = set()
        self.written: set[Key] = set()
        for number, member in enumerate(members):
            self._note_columns(number, member.system)
        # A query that writes can reach the very row being visited, so nothing may be held back in registers.
        self.exclusive = not any(term.writes_other_entities() for m in members for term in m.system.terms)
        signature = ir.FunctionType(I64, [BYTES, I64, I64, I64, I64, *[BYTES] * (1 + len(self.sources))])
        self.function = ir.Function(module.code, signature, "loop")
        self.function.attributes.add("alwaysinline")
        self.members, self.worker, self.begin, self.end, self.unit, self.ids, *data = self.function.args
        self.data = dict(zip(self.sources, data, strict=True))
        for pointer in (self.ids, *data) if self.exclusive and self.kind == "system" else ():
            pointer.add_attribute("noalias")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.row = self.begin
        self._cells: dict[Any, Any] = {}
        self._emit([LoopScope(self, member, number) for number, member in enumerate(members)])

    def _note_columns(self, number: int, system: System) -> None:
        selection = system.selection
        data = {term.layout for term in selection.components}
        for index, layout in enumerate(selection.mentioned):
            if not layout.sparse or self.kind == "chunk_system":
                for column in range(0 if layout in data else layout.value_columns, len(layout.columns)):
                    self.sources.setdefault((layout, column), (number, index))
        self.sure.update(selection.required)
        self.written.update(
            (t.layout, c) for t in selection.components if t.writes for c in range(t.layout.value_columns)
        )
        self.written.update((layout, layout.value_columns) for layout in selection.switched)

    def _in_column(self, key: Key) -> Any:
        distance = self.builder.mul(self.row, I64(row_size(*key)))
        return self.builder.gep(self.data[key], [distance], inbounds=key[0] in self.sure)

    def place(self, key: Key) -> Any:
        return self._cells.get(key) or self._in_column(key)

    def _emit(self, scopes: Sequence[LoopScope]) -> None:
        builder = self.builder
        for scope in scopes:
            scope.enter()
        if self.kind == "system":
            with self._each_row(scopes[0]) as self.row, self._row_in_cells():
                for scope in scopes:
                    scope.visit()
        else:
            scopes[0].visit()
        for finish in (finish for scope in scopes for finish in scope.epilogue):
            finish()
        builder.ret(I64(0))

    @contextlib.contextmanager
    def _each_row(self, first: LoopScope) -> Iterator[Any]:
        builder, begin, end, listed = self.builder, self.begin, self.end, None
        if first.system.is_listed:
            listed, bounds = (
                fetch(builder, first.bound, Context, name, BYTES) for name in ("listed_rows", "listed_units")
            )
            rows, units = (fetch(builder, log, Log, "data", BYTES) for log in (listed, bounds))
            count = builder.lshr(fetch(builder, listed, Log, "size"), I64(3))
            begin, end = (word(builder, units, builder.add(self.unit, I64(step)), I64) for step in (0, 1))
        with cgutils.for_range_slice(builder, begin, end, I64(1)) as (number, _):
            if first.row_order is not None:
                yield self._reordered(first.row_order, number)
            elif listed is not None:
                # Only the id: all else waits for it, and the body may use few of its columns.
                coming = word(builder, rows, self._later(number, _LISTED_AHEAD, count), I64)
                fetch_early(builder, builder.gep(self.ids, [builder.mul(coming, I64(8))]))
                yield word(builder, rows, number, I64)
            else:
                yield number

    def _later(self, number: Any, ahead: int, end: Any) -> Any:
        later = self.builder.add(number, I64(ahead))
        return self.builder.select(self.builder.icmp_signed("<", later, end), later, number)

    def _reordered(self, order: Any, number: Any) -> Any:
        builder = self.builder
        row, rows = cgutils.alloca_once_value(builder, number), builder.inttoptr(order, I32.as_pointer())
        with builder.if_then(is_set(builder, order)):
            later = self._later(number, _ROWS_AHEAD, self.end)
            own, coming = (builder.zext(builder.load(builder.gep(rows, [n])), I64) for n in (number, later))
            builder.store(own, row)
            for key, data in self.data.items():
                fetch_early(builder, builder.gep(data, [builder.mul(coming, I64(row_size(*key)))]))
        return builder.load(row)

    @contextlib.contextmanager
    def _row_in_cells(self) -> Iterator[None]:
        """Copy the row to the stack and back, so that a conditional write is a select and not a mask."""
        builder, homes = self.builder, {}
        for key in self.sources if self.exclusive else ():
            if key[0] in self.sure and (kind := cell_type(*key)) is not None:
                homes[key] = builder.bitcast(self._in_column(key), kind.as_pointer())
                self._cells[key] = cgutils.alloca_once_value(builder, builder.load(homes[key], align=1))
        yield
        for key, home in homes.items():
            if key in self.written:
                builder.store(builder.load(self._cells[key]), home, align=1)


def emit_kernel(module: linker.Module, members: Sequence[Member]) -> None:
    loop = _Loop(module, members)
    kernel = module.export("kernel", ir.FunctionType(I64, [BYTES, I64, I64, I64, I64]))
    if len(members) > 1 and "+avx512vbmi2" in linker.numba_context().codegen()._tm_features:
        # A merged loop is all arithmetic, and since Ice Lake 512-bit vectors hardly slow the clock.
        set.add(kernel.attributes, '"prefer-vector-width"="512"')  # llvmlite's own `add` knows only keywords
    builder = ir.IRBuilder(kernel.append_basic_block())
    matches = [word(builder, kernel.args[0], MEMBER_WORDS * number + 1) for number in range(len(members))]
    ids, data = BYTES(None), []
    if loop.kind != "job":
        ids = fetch(builder, word(builder, matches[0], 0), TableRecord, "ids", BYTES)
    for (layout, column), (number, index) in loop.sources.items():
        columns = word(builder, matches[number], 1 + index)
        found = cgutils.alloca_once_value(builder, BYTES(None))
        with builder.if_then(I1(1) if layout in loop.sure else is_set(builder, columns)):
            builder.store(column_data(builder, columns, column), found)
        data.append(builder.load(found))
    builder.ret(builder.call(loop.function, [*kernel.args, ids, *data]))
