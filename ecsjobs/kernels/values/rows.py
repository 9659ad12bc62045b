"""A component, resource or event where it lies in memory: a pointer for each of its columns.

After inlining the pointers are registers, so `pos.x += vel.x` is what one would write over bare arrays.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numba.core import cgutils, types
from numba.core.registry import cpu_target

from ecsjobs.kernels.arithmetic import arrays, numbers, scalars
from ecsjobs.kernels.emitters import chained, composed
from ecsjobs.kernels.helpers import calling_helper, note_use, translated
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.buffers import BufferType
from ecsjobs.kernels.values.rotations import parts_type
from ecsjobs.kernels.values.vectors import FloatPartsType
from ecsjobs.native.extension import BYTES, I64, Emitter, Refusal, Value, bind, structure, unchanged
from ecsjobs.native.structs import Items, offset
from ecsjobs.schema.errors import suggestion
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout

ADDRESS = Items(types.uint8)


@dataclass(frozen=True, kw_only=True)
class Replacing(Emitter):
    """An assignment that gives an array or Buffer field other items; see `field_views`."""

    field: Field
    reader: Emitter


def truth_method(cls: type) -> Any:
    """What Python asks whether one of the class is true, if anything."""
    return getattr(cls, "__bool__", None) or getattr(cls, "__len__", None)


class Fielded(Value):
    """Anything that has a declared class's fields, and so its methods, properties and constants."""

    layout: Layout

    def read(self, field: Field) -> Emitter:
        raise NotImplementedError

    def write(self, name: str, given: Any) -> Emitter:
        raise NotImplementedError

    def op_bool(self) -> Emitter:
        if own := truth_method(self.layout.cls):
            answer = calling_helper(own, self)
            return chained(answer, 1, Emitter(types.boolean, scalars.truth(answer.result).emit))
        return Emitter(types.boolean, lambda c, b, value: cgutils.true_bit)

    def field(self, name: str, verb: str) -> Field:
        if name not in self.layout.fields:
            raise Refusal(
                f"{verb} {self.layout}.{name}, which is not a field", suggestion(name, self.layout.fields)
            )
        return self.layout.fields[name]

    def attribute(self, name: str) -> Emitter | None:
        member = None if name in self.layout.fields else inspect.getattr_static(self.layout.cls, name, None)
        if member is None:
            return self.read(self.field(name, "reads"))
        if isinstance(member, property) and member.fget:
            return calling_helper(member.fget, self)
        if inspect.isfunction(member):
            return bind(self, name)
        constant = translated(getattr(self.layout.cls, name))
        kind = cpu_target.typing_context.resolve_value_type(constant)
        return Emitter(kind, lambda c, b, value: c.get_constant_generic(b, kind, constant))

    def method(self, name: str) -> Callable[..., Emitter]:
        return lambda *given, **named: calling_helper(getattr(self.layout.cls, name), self, *given, **named)

    def assign(self, name: str, given: Any) -> Emitter:
        member = None if name in self.layout.fields else inspect.getattr_static(self.layout.cls, name, None)
        if not isinstance(member, property):
            emitter = self.write(name, given)
            field = self.layout.fields[name]
            reader = self.read(field)
            if numbers.is_number(given) or not isinstance(reader.result, types.Array | BufferType):
                return emitter
            return Replacing(emitter.result, emitter.emit, field=field, reader=reader)
        if member.fset is None:
            raise Refusal(f"sets {self.layout}.{name}, a property with no setter", f"Add a `@{name}.setter`.")
        return calling_helper(member.fset, self, given)


class _InPlace(Fielded):
    """Fields in the world's own memory, which a body may write only through `Write`."""

    suffix = ""

    def __init__(self, layout: Layout, writable: bool) -> None:
        self.layout, self.writable = layout, writable
        super().__init__(f"{'Write' if writable else 'Read'}[{layout.name}]{self.suffix}", layout)

    def _array_type(self, field: Field, dimensions: int, order: str) -> Any:
        return types.Array(fields.stored_type(field), dimensions, order, readonly=not self.writable)

    def _writable_field(self, name: str) -> Field:
        field = self.field(name, "writes")
        if not self.writable:
            raise fields.ReadOnly(field)
        return field


class RowType(_InPlace):
    """One entity's component, a resource or an event: the address of each of its columns' items."""

    def members(self) -> Sequence[Any]:
        return [ADDRESS] * max(self.layout.value_columns, 1)

    def make(self, context: Any, builder: Any, places: Sequence[Any]) -> Any:
        return structure(context, builder, self, [builder.bitcast(p, BYTES) for p in places] or [BYTES(None)])

    def packed_at(self, context: Any, builder: Any, record: Any) -> Any:
        """The row whose fields lie packed at an address."""
        places, distance = [], 0
        for dtype in self.layout.columns[: self.layout.value_columns]:
            places.append(offset(builder, record, distance))
            distance += dtype.itemsize
        return self.make(context, builder, places)

    def read(self, field: Field) -> Emitter:
        kind = field.type

        def place(builder: Any, row: Any, part: int = 0) -> Any:
            return builder.extract_value(row, field.column + part)

        def load(context: Any, builder: Any, row: Any, part: int = 0) -> Any:
            return fields.load_item(context, builder, field, place(builder, row, part))

        match kind.shape:
            case Shape.SCALAR:
                return Emitter(fields.item_type(field), load)
            case Shape.VECTOR | Shape.QUAT:
                vector, parts = parts_type(kind.length), range(kind.length)
                return Emitter(
                    vector, lambda c, b, row: structure(c, b, vector, [load(c, b, row, p) for p in parts])
                )
            case Shape.BUFFER:
                buffer = BufferType(field, self.writable)
                return Emitter(buffer, lambda c, b, row: buffer.make(c, b, place(b, row)))
        array = self._array_type(field, kind.length if kind.shape is Shape.NDARRAY else 1, "C")

        def view(context: Any, builder: Any, row: Any) -> Any:
            if kind.shape is Shape.ARRAY:
                return fields.array_view(context, builder, array, place(builder, row), [I64(kind.length)])
            note_use(field)
            data, *shape = (
                builder.load(offset(builder, place(builder, row), 8 * n, I64)) for n in range(1 + kind.length)
            )
            return fields.array_view(context, builder, array, builder.inttoptr(data, BYTES), shape)

        return Emitter(array, view)

    def _store(self, field: Field, part: int, given: Any) -> Emitter:
        fields.require_number(field, given)

        def emit(context: Any, builder: Any, row: Any, value: Any) -> None:
            place = builder.extract_value(row, field.column + part)
            fields.store_item(context, builder, field, place, value, given)

        return Emitter(types.none, emit)

    def assign_part(self, name: str, axis: str, given: Any) -> Emitter:
        field = self._writable_field(name)
        parts_type(field.type.length).attribute(axis)  # refuses an axis that it lacks
        return self._store(field, field.type.axes.index(axis), given)

    def write(self, name: str, given: Any) -> Emitter:
        field = self._writable_field(name)
        reader = self.read(field)
        match field.type.shape:
            case Shape.SCALAR:
                return self._store(field, 0, given)
            case Shape.BUFFER:
                return composed(reader.result.replaced_by(given), [reader, unchanged(given)])
            case Shape.NDARRAY:
                return fill_array(reader, field, given)
            case Shape.ARRAY:
                items = fields.copied_items(field, given)
                return composed(arrays.fill(reader.result, items.result), [reader, items])

        def emit(context: Any, builder: Any, row: Any, vector: Any) -> None:
            for number, part in enumerate(cgutils.unpack_tuple(builder, vector)):
                self._store(field, number, types.float32).emit(context, builder, row, part)

        return composed(Emitter(types.none, emit), [unchanged(self), reader.result.parts_of(given)])


def fill_array(reader: Emitter, field: Field, given: Any) -> Emitter:
    """`owner.field = value` for a field that reads as an array: `owner.field[:] = value`."""
    if isinstance(given, FloatPartsType | types.BaseTuple | types.List):
        source = fields.as_array(given, reader.result.dtype)
    else:
        if not arrays.is_array(given):
            fields.require_number(field, given)
        source = unchanged(given)
    fill = arrays.fill(reader.result, source.result)

    def emit(context: Any, builder: Any, target: Any, value: Any) -> None:
        fields.check_member(context, builder, field, value, source.result)
        fill.emit(context, builder, target, value)

    return composed(Emitter(types.none, emit), [reader, source])


class ChunkType(_InPlace):
    """A component over a chunk: the address of each column's first row, and the number of rows."""

    suffix = " of a chunk"

    def members(self) -> Sequence[Any]:
        return [*[ADDRESS] * self.layout.value_columns, types.int64]

    def make(self, context: Any, builder: Any, places: Sequence[Any], count: Any) -> Any:
        return structure(context, builder, self, [*(builder.bitcast(p, BYTES) for p in places), count])

    def op_len(self) -> Emitter:
        return Emitter(types.int64, lambda c, b, rows: b.extract_value(rows, self.layout.value_columns))

    def read(self, field: Field) -> Emitter:
        kind = field.type
        if kind.shape is Shape.BUFFER:
            raise Refusal(
                f"uses {field}, a Buffer, which has no array form", "Use `@system`, which sees one entity."
            )
        dense = not kind.axes and not self.layout.shared
        array = self._array_type(field, 1 + len(field.item_shape), "C" if dense else "A")

        def emit(context: Any, builder: Any, rows: Any) -> Any:
            first, item = builder.extract_value(rows, field.column), I64(kind.dtype.itemsize)
            shape, strides = [self.op_len().emit(context, builder, rows), *map(I64, field.item_shape)], None
            if self.layout.shared:
                strides = [I64(0), item][: array.ndim]
            elif kind.axes:
                second = builder.extract_value(rows, field.column + 1)
                strides = [item, builder.sub(builder.ptrtoint(second, I64), builder.ptrtoint(first, I64))]
            return fields.array_view(context, builder, array, first, shape, strides)

        return Emitter(array, emit)

    def write(self, name: str, given: Any) -> Emitter:
        field = self._writable_field(name)
        return fill_array(self.read(field), field, given)
