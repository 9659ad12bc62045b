"""Values that compiled code can loop over, with a cursor on the stack."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, imputils, types

from ecsjobs.native.extension import BYTES, I64, Emitter, Value, structure
from ecsjobs.native.structs import Items


class Iterable(Value, types.IterableType):
    """A subclass gives `item` and `step`; or `item`, `length` and `item_at`, if it is a sequence."""

    item: Any
    cursor_words = 1

    @property
    def iterator_type(self) -> _Iterator:
        return _Iterator(self)

    @property
    def knows_its_length(self) -> bool:
        """Without a search."""
        return type(self).item_at is not Iterable.item_at

    def start(self, context: Any, builder: Any, value: Any, cursor: Any) -> None:
        for word in range(self.cursor_words):
            builder.store(I64(0), builder.gep(cursor, [I64(word)]))

    def step(self, context: Any, builder: Any, value: Any, cursor: Any) -> tuple[Any, Callable[[], Any]]:
        """Advance. Returns whether there is an item, and a function that emits it."""
        index = builder.load(cursor)
        builder.store(builder.add(index, I64(1)), cursor)
        within = builder.icmp_signed("<", index, self.length(context, builder, value))
        return within, lambda: self.item_at(context, builder, value, index)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        raise NotImplementedError

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        raise NotImplementedError

    def op_len(self) -> Emitter:
        return Emitter(types.int64, self.length)

    def op_bool(self) -> Emitter:
        return Emitter(types.boolean, lambda c, b, items: cgutils.is_true(b, self.length(c, b, items)))


class _Iterator(Value, types.IteratorType):
    def __init__(self, iterable: Iterable) -> None:
        self.iterable = iterable
        Value.__init__(self, f"iter({iterable})", iterable)

    def members(self) -> Sequence[Any]:
        return self.iterable, Items(types.int64)

    @property
    def yield_type(self) -> Any:
        return self.iterable.item


@imputils.lower_builtin("getiter", Iterable)
def _begin(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (kind,), (value,) = signature.args, values
    cursor = cgutils.alloca_once(builder, I64, size=kind.cursor_words)
    kind.start(context, builder, value, cursor)
    context.nrt.incref(builder, kind, value)
    return structure(context, builder, signature.return_type, [value, builder.bitcast(cursor, BYTES)])


@imputils.lower_builtin("iternext", _Iterator)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    value, cursor = cgutils.unpack_tuple(builder, values[0])
    cursor = builder.bitcast(cursor, I64.as_pointer())
    valid, item = signature.args[0].iterable.step(context, builder, value, cursor)
    result.set_valid(valid)
    with builder.if_then(valid, likely=True):
        result.yield_(item())
