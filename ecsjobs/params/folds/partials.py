"""A scatter as a kernel sees it: fresh partials for each call of the body, handed on when the call returns.

Most bodies touch one target a call. Its partial is on the stack, where LLVM turns it into registers, and only
further ones go to `overflow`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels.addressing import column_data, is_set, row_size
from ecsjobs.kernels.loops import LoopScope, out_of_memory_if
from ecsjobs.native.compiler import inline, invoke
from ecsjobs.native.extension import BYTES, I8, I32, I64, raise_if
from ecsjobs.native.log import Log, claim
from ecsjobs.native.structs import Many, Pointer, Struct, fetch, offset, put
from ecsjobs.native.system import call
from ecsjobs.params.folds import overflow, scatter
from ecsjobs.params.folds.combining import STACK_BYTES, Combiner
from ecsjobs.params.folds.overflow import Overflow, Partial
from ecsjobs.params.folds.scatter import BLOCK_SHIFT, Contributor, Scatter, Segment

_KEY_BYTES, _LOG_BYTES = 4, ctypes.sizeof(Log)


class Targets(Struct):
    """What a kernel is given of one scatter."""

    scatter: Scatter
    overflows: Many[Overflow]
    begin_unit: int  # these two are called by address, so that no kernel compiles them again
    record_for: int


class Call(Struct):
    """On the stack: one scatter during one call of the body."""

    key: int  # of the first target touched, or -1
    record: int  # its partial
    start: int
    overflows: int  # whether it has touched others
    overflow: Overflow
    record_for: int


CALL_WORDS = len(Call.__annotations__)


@inline
def _begin_unit(targets: Targets, worker: int, unit: int) -> int:
    return call(targets.begin_unit, targets.scatter, worker, unit)


@inline
def _contributor(targets: Targets, worker: int) -> Contributor:
    return targets.scatter.contributors[worker]


@inline
def _overflow(targets: Targets, worker: int) -> Overflow:
    targets.overflows[worker].count = 0  # a call that raised may have left some
    return targets.overflows[worker]


def owner_of(builder: Any, targets: Any) -> Any:
    return fetch(builder, fetch(builder, targets, Targets, "scatter", BYTES), Scatter, "owner", BYTES)


def partial_for(context: Any, builder: Any, combiner: Combiner, state: Any, key: Any) -> Any:
    """In a body: the address of this call's partial for a target. `state` is its `Call`."""
    first, record = fetch(builder, state, Call, "key"), fetch(builder, state, Call, "record", BYTES)
    if combiner.size <= STACK_BYTES:
        with builder.if_then(builder.icmp_signed("<", first, I64(0))):
            put(builder, state, Call, "key", key)
            combiner.emit_copy(builder, record, fetch(builder, state, Call, "start", BYTES))
    result = cgutils.alloca_once_value(builder, record)
    with builder.if_then(builder.icmp_signed("!=", fetch(builder, state, Call, "key"), key)):
        function = fetch(builder, state, Call, "record_for", ir.FunctionType(I64, [I64, I64]).as_pointer())
        found = builder.call(function, [fetch(builder, state, Call, "overflow"), key])
        raise_if(context, builder, cgutils.is_null(builder, found), MemoryError, "no memory for a fold")
        put(builder, state, Call, "overflows", I64(1))
        builder.store(builder.inttoptr(found, BYTES), result)
    return builder.load(result)


class ScatterCode:
    """Emits one scatter's part of a kernel. `name` tells its exported functions from those of others."""

    def __init__(self, combiner: Combiner, name: str) -> None:
        self.combiner, self.name = combiner, name

    def enter(self, scope: LoopScope, targets: Any, state: Any) -> Callable[[], None]:
        """Set up the `Call` at `state`. Returns a function that emits what precedes each call of the body."""
        context, builder, combiner = scope.context, scope.builder, self.combiner
        self._export_replay(scope.loop.module)
        self._export_write(scope.loop.module)
        kinds, values = [Pointer(Targets), types.int64], [targets, scope.worker]
        mode = invoke(context, builder, _begin_unit, [*kinds, types.int64], [*values, scope.unit])
        out_of_memory_if(builder, builder.icmp_signed("<", mode, I64(0)))
        native, others = (
            fetch(builder, targets, Targets, "scatter", BYTES),
            invoke(context, builder, _overflow, kinds, values),
        )
        start = record = fetch(builder, native, Scatter, "start", BYTES)
        if combiner.size <= STACK_BYTES:
            start, record = combiner.stack_record(builder), combiner.stack_record(builder)
            combiner.emit_copy(builder, start, fetch(builder, native, Scatter, "start", BYTES))
        record_for = fetch(builder, targets, Targets, "record_for", BYTES)
        for name, value in {
            "record": record,
            "start": start,
            "overflow": others,
            "record_for": record_for,
        }.items():
            put(builder, state, Call, name, value)
        hand_on = self._handing_on(scope, native, invoke(context, builder, _contributor, kinds, values), mode)

        def before_call() -> None:
            put(builder, state, Call, "key", I64(-1))
            put(builder, state, Call, "overflows", I64(0))

        def after_call() -> None:
            key = fetch(builder, state, Call, "key")
            if combiner.size <= STACK_BYTES:
                with builder.if_then(builder.icmp_signed(">=", key, I64(0))):
                    hand_on(key, record)
            with builder.if_then(is_set(builder, fetch(builder, state, Call, "overflows"))):
                with cgutils.for_range(builder, fetch(builder, others, Overflow, "count")) as each:
                    partial = invoke(
                        context,
                        builder,
                        overflow.partial_at,
                        [Pointer(Overflow), types.int64],
                        [others, each.index],
                    )
                    hand_on(
                        fetch(builder, partial, Partial, "key"),
                        offset(builder, partial, 8 * len(Partial.__annotations__)),
                    )
                put(builder, others, Overflow, "count", I64(0))

        scope.after_call.append(after_call)
        return before_call

    def _handing_on(
        self, scope: LoopScope, native: Any, contributor: Any, mode: Any
    ) -> Callable[[Any, Any], None]:
        """A function that emits what becomes of one target's partial."""
        context, builder = scope.context, scope.builder
        totals, touched = (_data(builder, native, name) for name in ("totals", "touched"))
        buckets, shift = (
            fetch(builder, contributor, Contributor, "buckets", BYTES),
            fetch(builder, native, Scatter, "shift"),
        )
        in_bucket = builder.sub(builder.shl(I64(1), shift), I64(1))

        def hand_on(key: Any, record: Any) -> None:
            with builder.if_else(builder.icmp_signed("==", mode, I64(scatter.DIRECT))) as (direct, logged):
                with direct:
                    self._combine(builder, totals, touched, key, record)
                with logged:
                    log = offset(builder, buckets, builder.mul(builder.lshr(key, shift), I64(_LOG_BYTES)))
                    values = [log, I64(_KEY_BYTES + self.combiner.size)]
                    place = invoke(context, builder, claim, [Pointer(Log), types.int64], values)
                    out_of_memory_if(builder, cgutils.is_null(builder, place))
                    place = builder.inttoptr(place, BYTES)
                    builder.store(
                        builder.trunc(builder.and_(key, in_bucket), I32),
                        offset(builder, place, 0, I32),
                        align=1,
                    )
                    self.combiner.emit_copy(builder, offset(builder, place, _KEY_BYTES), record)

        return hand_on

    def _combine(self, builder: Any, totals: Any, touched: Any, key: Any, record: Any) -> None:
        self.combiner.emit_combine(
            builder, offset(builder, totals, builder.mul(key, I64(self.combiner.size))), record
        )
        if self.combiner.adds_to:
            builder.store(I8(1), offset(builder, touched, builder.lshr(key, I64(BLOCK_SHIFT))))

    def _export_replay(self, module: Any) -> None:
        function = module.export(f"replay{self.name}", ir.FunctionType(I64, [BYTES, BYTES, I64, I64]))
        builder, (totals, touched, begin, end) = ir.IRBuilder(function.append_basic_block()), function.args
        with cgutils.for_range_slice(builder, begin, end, I64(_KEY_BYTES + self.combiner.size)) as (place, _):
            place = builder.inttoptr(place, BYTES)
            key = builder.zext(builder.load(offset(builder, place, 0, I32), align=1), I64)
            self._combine(builder, totals, touched, key, offset(builder, place, _KEY_BYTES))
        builder.ret(I64(0))

    def _export_write(self, module: Any) -> None:
        function = module.export(f"write{self.name}", ir.FunctionType(I64, [BYTES, BYTES, I64, I64]))
        builder, (native, segment, begin, end) = ir.IRBuilder(function.append_basic_block()), function.args
        combiner, layout = self.combiner, self.combiner.layout
        columns, first = (
            fetch(builder, segment, Segment, "columns", BYTES),
            fetch(builder, segment, Segment, "first"),
        )
        data = [column_data(builder, columns, number) for number in range(layout.value_columns)]
        totals, matched = _data(builder, native, "totals"), fetch(builder, native, Scatter, "matched", BYTES)
        start = fetch(builder, native, Scatter, "start", BYTES)
        if combiner.size <= STACK_BYTES:
            start, stored = combiner.stack_record(builder), start
            combiner.emit_copy(builder, start, stored)

        def write(key: Any) -> None:
            total, row = (
                offset(builder, totals, builder.mul(key, I64(combiner.size))),
                builder.sub(key, first),
            )
            combiner.emit_write(
                builder, total, lambda c: offset(builder, data[c], builder.mul(row, I64(row_size(layout, c))))
            )
            combiner.emit_copy(builder, total, start)

        with builder.if_else(is_set(builder, matched)) as (some, every):  # the second loop vectorizes
            with some, cgutils.for_range_slice(builder, begin, end, I64(1)) as (key, _):
                is_target = is_set(builder, builder.load(offset(builder, matched, key)))
                with builder.if_then(is_target):
                    write(key)
            with every, cgutils.for_range_slice(builder, begin, end, I64(1)) as (key, _):
                write(key)
        builder.ret(I64(0))


def _data(builder: Any, native: Any, name: str) -> Any:
    return fetch(builder, fetch(builder, native, Scatter, name, BYTES), Log, "data", BYTES)
