"""Buffer fields in compiled bodies. See `storage.buffers` for the cell and its block."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.kernels import python_builtins
from ecsjobs.kernels.arithmetic import combinators, numbers
from ecsjobs.kernels.arithmetic.arrays import checked_index
from ecsjobs.kernels.emitters import calling
from ecsjobs.kernels.helpers import calling_helper
from ecsjobs.kernels.values import fields
from ecsjobs.native.compiler import invoke
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal, raise_if, structure, unchanged
from ecsjobs.native.iteration import Iterable
from ecsjobs.native.structs import Items, offset
from ecsjobs.native.system import free, move_bytes
from ecsjobs.schema.fields import Field
from ecsjobs.storage import buffers

CELL = Items(types.int64)


def require_index(index: Any, what: str) -> None:
    if not numbers.is_number(index) or isinstance(numbers.settled(index), types.Float):
        raise Refusal(f"indexes {what} with a {index}", "Use one integer.")


class Indexed(Iterable):
    """A sequence that takes one integer as its index, and always checks it."""

    def checked(self, context: Any, builder: Any, value: Any, index: Any, given: Any) -> Any:
        length = self.length(context, builder, value)
        return checked_index(context, builder, index, given, length, str(getattr(self, "field", self)))

    def op_getitem(self, index: Any) -> Emitter:
        require_index(index, str(getattr(self, "field", self)))
        return Emitter(
            self.item, lambda c, b, value, at: self.item_at(c, b, value, self.checked(c, b, value, at, index))
        )


def _cell(builder: Any, buffer: Any) -> Any:
    return builder.extract_value(buffer, 0)


def _free_block(context: Any, module: Any) -> Any:
    """The destructor of a cell that numba counts references to."""
    shape = ir.FunctionType(ir.VoidType(), [BYTES, I64, BYTES])
    function = cgutils.get_or_insert_function(module, shape, "ecsjobs.free_block")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        builder = ir.IRBuilder(function.append_basic_block())
        block = builder.load(offset(builder, function.args[0], 0, I64))
        calling(free, types.int64).emit(context, builder, block)
        builder.ret_void()
    return function


class BufferType(Indexed):
    """The address of a cell; and its owner, if it is a copy and not an entity's."""

    def __init__(self, field: Field, writable: bool) -> None:
        self.field, self.writable, self.item = field, writable, fields.item_type(field)
        self.item_size = I64(field.type.dtype.itemsize)
        super().__init__(f"{field.type}", field, writable)

    def members(self) -> Sequence[Any]:
        return CELL, types.MemInfoPointer(types.voidptr)

    def make(self, context: Any, builder: Any, cell: Any, owner: Any = None) -> Any:
        return structure(context, builder, self, [cell, owner or BYTES(None)])

    def is_same(self, builder: Any, first: Any, second: Any) -> Any:
        return builder.icmp_unsigned("==", _cell(builder, first), _cell(builder, second))

    def copied_if(self, context: Any, builder: Any, condition: Any, value: Any) -> Any:
        """A new reference to the buffer, or to a copy of it."""

        def copy() -> Any:
            owner = context.nrt.meminfo_alloc_dtor(builder, I64(8), _free_block(context, builder.module))
            cell = context.nrt.meminfo_data(builder, owner)
            builder.store(I64(0), offset(builder, cell, 0, I64))
            made = self.make(context, builder, cell, owner)
            BufferType(self.field, writable=True).call_extend(self).emit(context, builder, made, value)
            return made

        return combinators.either(
            builder, condition, copy, lambda: unchanged(self).emit(context, builder, value)
        )

    def length(self, context: Any, builder: Any, value: Any) -> Any:
        return invoke(context, builder, buffers.length, [CELL], [_cell(builder, value)])

    def _place(self, builder: Any, buffer: Any, index: Any) -> Any:
        block = builder.load(offset(builder, _cell(builder, buffer), 0, BYTES))
        return offset(builder, block, builder.add(builder.mul(index, self.item_size), I64(buffers.HEADER)))

    def item_at(self, context: Any, builder: Any, value: Any, index: Any) -> Any:
        return fields.load_item(context, builder, self.field, self._place(builder, value, index))

    def _move_in(self, builder: Any, buffer: Any, index: Any, source: Any, count: Any) -> None:
        move_bytes(builder, self._place(builder, buffer, index), source, builder.mul(count, self.item_size))

    def _require_writable(self) -> None:
        if not self.writable:
            raise fields.ReadOnly(self.field)

    def _resize(self, context: Any, builder: Any, buffer: Any, count: Any) -> None:
        arguments = [_cell(builder, buffer), count, self.item_size]
        done = invoke(context, builder, buffers.set_length, [CELL, types.int64, types.int64], arguments)
        raise_if(context, builder, builder.not_(done), MemoryError, f"no memory to grow {self.field}")

    def op_setitem(self, index: Any, given: Any) -> Emitter:
        self._require_writable()
        require_index(index, str(self.field))
        fields.require_number(self.field, given)

        def emit(context: Any, builder: Any, buffer: Any, at: Any, value: Any) -> None:
            place = self._place(builder, buffer, self.checked(context, builder, buffer, at, index))
            fields.store_item(context, builder, self.field, place, value, given)

        return Emitter(types.none, emit)

    def call_append(self, item: Any) -> Emitter:
        self._require_writable()
        fields.require_number(self.field, item)

        def emit(context: Any, builder: Any, buffer: Any, value: Any) -> None:
            length = self.length(context, builder, buffer)
            self._resize(context, builder, buffer, builder.add(length, I64(1)))
            fields.store_item(context, builder, self.field, self._place(builder, buffer, length), value, item)

        return Emitter(types.none, emit)

    def call_pop(self, index: Any = None) -> Emitter:
        self._require_writable()
        if index is not None:
            require_index(index, str(self.field))

        def emit(context: Any, builder: Any, buffer: Any, at: Any = None) -> Any:
            at = self.checked(context, builder, buffer, I64(-1) if at is None else at, index or types.int64)
            item = self.item_at(context, builder, buffer, at)
            last = builder.sub(self.length(context, builder, buffer), I64(1))
            following = self._place(builder, buffer, builder.add(at, I64(1)))
            self._move_in(builder, buffer, at, following, builder.sub(last, at))
            self._resize(context, builder, buffer, last)
            return item

        return Emitter(self.item, emit)

    def call_copy(self) -> Emitter:
        return calling_helper(python_builtins.listed, self)

    def call_clear(self) -> Emitter:
        self._require_writable()
        return Emitter(types.none, lambda c, b, buffer: self._resize(c, b, buffer, I64(0)))

    def call_extend(self, items: Any) -> Emitter:
        return self._put(items, keep=True)

    def replaced_by(self, items: Any) -> Emitter:
        put = self._put(items, keep=False)

        def emit(context: Any, builder: Any, buffer: Any, value: Any) -> None:
            is_itself = self.is_same(builder, buffer, value) if items == self else cgutils.false_bit
            with builder.if_then(builder.not_(is_itself)):  # as after `+=`
                put.emit(context, builder, buffer, value)

        return Emitter(types.none, emit)

    def _put(self, items: Any, keep: bool) -> Emitter:
        self._require_writable()
        copied = fields.copied_items(self.field, items)  # first, since the items may be this buffer's own

        def emit(context: Any, builder: Any, buffer: Any, value: Any) -> None:
            copy = copied.emit(context, builder, value)
            array = context.make_array(copied.result)(context, builder, copy)
            start = self.length(context, builder, buffer) if keep else I64(0)
            self._resize(context, builder, buffer, builder.add(start, array.nitems))
            with builder.if_then(builder.icmp_signed("!=", array.nitems, I64(0))):
                self._move_in(builder, buffer, start, array.data, array.nitems)
            context.nrt.decref(builder, copied.result, copy)

        return Emitter(types.none, emit)
