"""Emits kernels: the loop over rows around one body, or around several that have been merged.

A kernel loads its columns' addresses and passes them to an inner function as `noalias` arguments, which
lets LLVM vectorize a loop over many columns.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.kernels.addressing import column_data, is_set, register_type, row_size, word
from ecsjobs.kernels.convention import MEMBER_WORDS, Context, Failure
from ecsjobs.native import emitting
from ecsjobs.native.extension import BYTES, I1, I8, I32, I64
from ecsjobs.native.log import Log
from ecsjobs.native.structs import fetch, offset, put
from ecsjobs.native.system import fetch_early
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.terms import Id
from ecsjobs.storage.query.views import View
from ecsjobs.storage.records import Component, TableRecord
from ecsjobs.systems.system import System

Key = tuple[Layout, int]  # a column
_ROWS_AHEAD, _LISTED_AHEAD = 4, 16
_MATH_ROWS = 16  # a polynomial waits for each term, so the processor needs several vectors to work on
_FAILURE_BYTES = ctypes.sizeof(Failure)


class Argument(Protocol):
    """The compiled half of a parameter."""

    def type(self) -> Any: ...

    def enter(self, scope: LoopScope, bound: Any) -> Callable[[], Any]:
        """Emit what precedes the loop. Returns a function that emits the value for one call of the body."""


class LoopSystem(Protocol):
    system: System
    arguments: Sequence[Argument]

    @property
    def compiled(self) -> Any: ...

    @property
    def fields_used(self) -> set[Field]: ...

    @property
    def is_math(self) -> bool: ...


def out_of_memory_if(builder: Any, condition: Any) -> None:
    """Leave the kernel. The caller takes a failed kernel with no `Failure` to have run out of memory."""
    with builder.if_then(condition, likely=False):
        builder.ret(I64(-1))


class LoopScope:
    """One system inside the kernel being emitted, as its parameters see it."""

    def __init__(self, loop: KernelLoop, member: LoopSystem, number: int) -> None:
        self.loop, self.system, self.member = loop, member.system, member
        self.context, self.builder = loop.context, loop.builder
        self.selection, self.worker, self.unit = member.system.selection, loop.worker, loop.unit
        self.by_chunk = self.system.kind == "chunk_system"
        self.bound = word(self.builder, loop.members, MEMBER_WORDS * number)
        self.match = word(self.builder, loop.members, MEMBER_WORDS * number + 1)
        self.conditions: list[Callable[[], Any]] = []  # a row is visited only if each emits true
        self.row_order: Any = None  # the address, or 0, of int32s that reorder the table's rows
        self.follows_moves = False  # `live_indexes` has added its steps, which all live queries share
        self.before_call: list[Callable[[], None]] = []  # each emits what precedes a call of the body
        self.after_call: list[Callable[[], None]] = []  # or what follows one
        self.epilogue: list[Callable[[], None]] = []  # and each of these, what follows the loop
        self.array_headers: list[tuple[Field, Any]] = []  # resources' arrays: (address, *shape) on the stack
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
        return I64(0) if self.system.kind == "job" else self.loop.entity()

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
            for prepare in self.before_call:
                prepare()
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
            for finish in self.after_call:
                finish()


def _features() -> str:
    return emitting.numba_context().codegen()._tm_features


def _vectorize_by(back_branch: Any, rows: int) -> None:
    module = back_branch.module
    width = module.add_metadata(["llvm.loop.vectorize.width", I32(rows)])
    loop = module.add_metadata([f"loop {len(module.metadata)}"])
    loop.operands = loop, width  # LLVM wants a loop's node to name itself first
    back_branch.set_metadata("llvm.loop", loop)


class KernelLoop:
    """The inner function of a kernel. `cell_loops` has a subclass for the cells of arrays."""

    def __init__(self, module: emitting.Module, members: Sequence[LoopSystem]) -> None:
        self.module, self.kind, self.member_count = module, members[0].system.kind, len(members)
        self.context = emitting.numba_context().subtarget(enable_nrt=True)
        self.sources: dict[Key, tuple[int, int]] = {}  # the member, and the index in its match
        self._is_math = all(member.is_math for member in members)
        self._takes_ids = any(Id() in member.system.terms for member in members)
        self.sure: set[Layout] = set()  # the components that every visited row has
        self.written: set[Key] = set()
        for number, member in enumerate(members):
            self.note_columns(number, member)
        # A query that writes can reach the very row being visited, so nothing may be held back in registers.
        systems = [member.system for member in members if member.system.has_entities]
        self.exclusive = not any(term.writes_other_entities() for system in systems for term in system.terms)
        self.exclusive &= not members[0].system.is_random  # and any of its queries can read that row
        signature = ir.FunctionType(I64, [BYTES, I64, I64, I64, I64, *[BYTES] * (1 + len(self.sources))])
        self.function = ir.Function(module.code, signature, "loop")
        self.function.attributes.add("alwaysinline")
        self.members, self.worker, self.begin, self.end, self.unit, self.ids, *data = self.function.args
        self.data = dict(zip(self.sources, data, strict=True))
        for pointer in (self.ids, *data) if self.exclusive and self.kind == "system" else ():
            pointer.add_attribute("noalias")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.row = self.turn = self.begin
        self.shuffled: Any = None  # in random order: the list of rows, in which `turn` is a place
        self._registers: dict[Any, Any] = {}
        self._emit([LoopScope(self, member, number) for number, member in enumerate(members)])

    def note_columns(self, number: int, member: LoopSystem) -> None:
        selection = member.system.selection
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

    def in_column(self, key: Key, data: Any = None) -> Any:
        distance = self.builder.mul(self.row, I64(row_size(*key)))
        return self.builder.gep(data or self.data[key], [distance], inbounds=key[0] in self.sure)

    def read_from(self, key: Key) -> Any:
        """Where the row's value lies as the body begins."""
        return self.in_column(key)

    def place(self, key: Key) -> Any:
        return self._registers.get(key) or self.in_column(key)

    def entity(self) -> Any:
        return word(self.builder, self.ids, self.row, I64)

    def _emit(self, scopes: Sequence[LoopScope]) -> None:
        for scope in scopes:
            scope.enter()
        self.visit_all(scopes)
        for finish in (finish for scope in scopes for finish in scope.epilogue):
            finish()
        self.builder.ret(I64(0))

    def visit_all(self, scopes: Sequence[LoopScope]) -> None:
        if self.kind != "system":
            return scopes[0].visit()
        with self._each_row(scopes[0]) as self.row:
            self.visit_row(scopes)

    @contextlib.contextmanager
    def _each_row(self, first: LoopScope) -> Iterator[Any]:
        builder, begin, end, listed = self.builder, self.begin, self.end, None
        if first.system.is_random:  # `begin` and `end` are places in its list
            listed = fetch(builder, first.bound, Context, "listed_rows", BYTES)
            rows = self.shuffled = fetch(builder, listed, Log, "data", BYTES)
            with cgutils.for_range_slice(builder, begin, end, I64(1)) as (self.turn, _):
                places = self.turn, self._later(self.turn, _ROWS_AHEAD, end)
                own, coming = (builder.and_(word(builder, rows, n, I64), I64(INDEX_MASK)) for n in places)
                self._fetch_row_early(coming)
                yield own
            return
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
                latch = builder.block
        if first.row_order is None and listed is None and self._is_math and "+avx2" in _features():
            _vectorize_by(latch.terminator, _MATH_ROWS)
            self.module.asks_for_width = True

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
            self._fetch_row_early(coming)
            if self._takes_ids:
                fetch_early(builder, builder.gep(self.ids, [builder.mul(coming, I64(8))]), to_write=False)
        return builder.load(row)

    def _fetch_row_early(self, row: Any) -> None:
        for key, data in self.data.items():
            fetch_early(self.builder, self.builder.gep(data, [self.builder.mul(row, I64(row_size(*key)))]))

    def visit_row(self, scopes: Sequence[LoopScope]) -> None:
        """The row is copied to the stack and back, so that a conditional write is a select and not a mask."""
        builder = self.builder
        for key in self.sources if self.exclusive else ():
            if key[0] in self.sure and (kind := register_type(*key)) is not None:
                value = builder.load(offset(builder, self.read_from(key), 0, kind), align=1)
                self._registers[key] = cgutils.alloca_once_value(builder, value)
        for scope in scopes:
            scope.visit()
        for key, register in self._registers.items():
            if key in self.written:
                builder.store(
                    builder.load(register), builder.bitcast(self.in_column(key), register.type), align=1
                )

    def addresses(self, builder: Any, members: Any) -> list[Any]:
        """In the kernel: load the address of the ids and of each column, to pass to the inner function."""
        matches = [word(builder, members, MEMBER_WORDS * number + 1) for number in range(self.member_count)]
        found = [BYTES(None)]
        if self.kind != "job":
            found = [fetch(builder, word(builder, matches[0], 0), TableRecord, "ids", BYTES)]
        for (layout, column), (number, index) in self.sources.items():
            columns = word(builder, matches[number], 1 + index)
            data = cgutils.alloca_once_value(builder, BYTES(None))
            with builder.if_then(I1(1) if layout in self.sure else is_set(builder, columns)):
                builder.store(column_data(builder, columns, column), data)
            found.append(builder.load(data))
        return found

    def export(self) -> None:
        kernel = self.module.export("kernel", ir.FunctionType(I64, [BYTES, I64, I64, I64, I64]))
        if self.member_count > 1 and "+avx512vbmi2" in _features():
            # A merged loop is all arithmetic, and since Ice Lake 512-bit vectors hardly slow the clock.
            set.add(kernel.attributes, '"prefer-vector-width"="512"')  # llvmlite's `add` knows only keywords
        builder = ir.IRBuilder(kernel.append_basic_block())
        builder.ret(builder.call(self.function, [*kernel.args, *self.addresses(builder, kernel.args[0])]))
