"""Buffer fields in compiled bodies. The value is the address of the cell; see `storage.buffers`."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import types

from ecsjobs.kernels import fields, numbers
from ecsjobs.native.compiler import invoke
from ecsjobs.native.extension import BYTES, I64, Plan, Refusal, calling
from ecsjobs.native.iteration import Iterable
from ecsjobs.native.structs import Items, offset
from ecsjobs.native.system import move_bytes
from ecsjobs.schema.fields import Field
from ecsjobs.storage import buffers

CELL = Items(types.int64)


def checked_index(context: Any, builder: Any, index: Any, given: Any, length: Any, what: str) -> Any:
    """An index from the start. It is checked even in an `unchecked` system, where it guards raw memory."""
    index = numbers.convert(context, builder, index, given, types.int64)
    index = builder.select(builder.icmp_signed("<", index, I64(0)), builder.add(index, length), index)
    with builder.if_then(builder.icmp_unsigned(">=", index, length), likely=False):
        context.call_conv.return_user_exc(builder, IndexError, (f"index out of range for {what}",))
    return index


def require_index(index: Any, what: str) -> None:
    if not isinstance(index, types.Integer | types.IntEnumMember):
        raise Refusal(f"indexes {what} with a {index}", "Use one integer.")


class BufferType(Iterable):
    def __init__(self, field: Field, writable: bool) -> None:
        self.field, self.writable, self.item = field, writable, fields.item_type(field)
        self.item_size = I64(field.type.dtype.itemsize)
        super().__init__(f"{field.type}", field, writable)

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return invoke(context, builder, buffers.length, [CELL], [value])

    def _place(self, builder: Any, cell: Any, index: Any) -> Any:
        block = builder.load(offset(builder, cell, 0, BYTES))
        return offset(builder, block, builder.add(builder.mul(index, self.item_size), I64(buffers.HEADER)))

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        return fields.load_item(context, builder, self.field, self._place(builder, value, index))

    def _checked(self, context: Any, builder: Any, cell: Any, index: Any, given: Any) -> Any:
        return checked_index(
            context, builder, index, given, self.length(context, builder, cell), str(self.field)
        )

    def _require_writable(self) -> None:
        if not self.writable:
            raise fields.ReadOnly(self.field)

    def _resize(self, context: Any, builder: Any, cell: Any, count: Any) -> None:
        done = invoke(
            context,
            builder,
            buffers.set_length,
            [CELL, types.int64, types.int64],
            [cell, count, self.item_size],
        )
        with builder.if_then(builder.not_(done), likely=False):
            context.call_conv.return_user_exc(builder, MemoryError, (f"no memory to grow {self.field}",))

    def _view(self, context: Any, builder: Any, cell: Any) -> Any:
        block = builder.load(offset(builder, cell, 0, I64))
        data = builder.inttoptr(builder.add(block, I64(buffers.HEADER)), BYTES)
        return fields.array_view(
            context, builder, fields.items_type(self.field), data, [self.length(context, builder, cell)]
        )

    def op_contains(self, given: Any) -> Plan:
        fields.require_number(self.field, given)
        stored = fields.stored_type(self.field)
        kind = stored if isinstance(stored, types.Float) else numbers.promoted(given)
        search = calling(operator.contains, fields.items_type(self.field), numbers.strong(kind))
        return Plan(
            types.boolean,
            lambda c, b, cell, value: search.emit(
                c, b, self._view(c, b, cell), numbers.convert(c, b, value, given, kind)
            ),
        )

    def op_getitem(self, index: Any) -> Plan:
        require_index(index, str(self.field))
        return Plan(
            self.item, lambda c, b, cell, at: self.item_at(c, b, cell, self._checked(c, b, cell, at, index))
        )

    def op_setitem(self, index: Any, given: Any) -> Plan:
        self._require_writable()
        require_index(index, str(self.field))
        fields.require_number(self.field, given)

        def emit(context: Any, builder: Any, cell: Any, at: Any, value: Any) -> None:
            place = self._place(builder, cell, self._checked(context, builder, cell, at, index))
            fields.store_item(context, builder, self.field, place, value, given)

        return Plan(types.none, emit)

    def call_append(self, item: Any) -> Plan:
        self._require_writable()
        fields.require_number(self.field, item)

        def emit(context: Any, builder: Any, cell: Any, value: Any) -> None:
            length = self.length(context, builder, cell)
            self._resize(context, builder, cell, builder.add(length, I64(1)))
            fields.store_item(context, builder, self.field, self._place(builder, cell, length), value, item)

        return Plan(types.none, emit)

    def call_pop(self, index: Any = None) -> Plan:
        self._require_writable()
        if index is not None:
            require_index(index, str(self.field))

        def emit(context: Any, builder: Any, cell: Any, at: Any = None) -> Any:
            at = self._checked(context, builder, cell, I64(-1) if at is None else at, index or types.int64)
            item = self.item_at(context, builder, cell, at)
            last = builder.sub(self.length(context, builder, cell), I64(1))
            following = self._place(builder, cell, builder.add(at, I64(1)))
            moved = builder.sub(last, at)
            move_bytes(builder, self._place(builder, cell, at), following, builder.mul(moved, self.item_size))
            self._resize(context, builder, cell, last)
            return item

        return Plan(self.item, emit)

    def call_clear(self) -> Plan:
        self._require_writable()
        return Plan(types.none, lambda c, b, cell: self._resize(c, b, cell, I64(0)))

    def call_extend(self, items: Any) -> Plan:
        return self._put(items, keep=True)

    def replaced_by(self, items: Any) -> Plan:
        return self._put(items, keep=False)

    def _put(self, items: Any, keep: bool) -> Plan:
        self._require_writable()
        copied = fields.copied_items(self.field, items)  # first, since the items may be this buffer's own

        def emit(context: Any, builder: Any, cell: Any, value: Any) -> None:
            copy = copied.emit(context, builder, value)
            array = context.make_array(copied.result)(context, builder, copy)
            start = self.length(context, builder, cell) if keep else I64(0)
            self._resize(context, builder, cell, builder.add(start, array.nitems))
            with builder.if_then(builder.icmp_signed("!=", array.nitems, I64(0))):
                move_bytes(
                    builder,
                    self._place(builder, cell, start),
                    array.data,
                    builder.mul(array.nitems, self.item_size),
                )
            context.nrt.decref(builder, copied.result, copy)

        return Plan(types.none, emit)
