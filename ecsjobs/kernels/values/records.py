"""Values of declared classes that a body builds, as in `commands.spawn(Position(x, y))`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, imputils, types

from ecsjobs.kernels.arithmetic import combinators, numbers
from ecsjobs.kernels.emitters import present
from ecsjobs.kernels.values import fields
from ecsjobs.kernels.values.rotations import parts_type
from ecsjobs.kernels.values.rows import Fielded, RowType
from ecsjobs.native.extension import I64, Emitter, FunctionType, Refusal, structure, unchanged
from ecsjobs.native.structs import offset
from ecsjobs.native.system import move_bytes
from ecsjobs.schema.errors import suggestion
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout


def _member_type(field: Field) -> Any:
    if field.type.shape is Shape.SCALAR:
        return fields.item_type(field)
    return parts_type(field.type.length) if field.type.axes else fields.items_type(field)


def _member(field: Field, given: Any) -> Emitter:
    """A value as the field would hold it."""
    if field.type.axes:
        return parts_type(field.type.length).parts_of(given)
    if field.type.shape is not Shape.SCALAR:
        return fields.copied_items(field, given)
    fields.require_number(field, given)
    stored = fields.stored_type(field)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        fields.check_member(context, builder, field, value, given)
        return numbers.convert(context, builder, value, given, stored)

    return combinators.giving(fields.item_type(field), Emitter(stored, emit))


def _constant_member(context: Any, builder: Any, field: Field, value: Any) -> Any:
    stored, kind = field.one(value), _member_type(field)
    if field.type.shape is Shape.SCALAR:
        return context.get_constant_generic(builder, getattr(kind, "dtype", kind), stored.item())
    if field.type.axes:
        return context.get_constant_generic(builder, kind, field.to_python(stored))
    return context.make_constant_array(builder, kind, np.ascontiguousarray(stored))


class Record(Fielded):
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(layout.name, layout)

    def members(self) -> Sequence[Any]:
        return [*map(_member_type, self.layout.fields.values())] or [types.int64]

    def make(self, context: Any, builder: Any, members: Sequence[Any]) -> Any:
        return structure(context, builder, self, members or [I64(0)])

    def read(self, field: Field) -> Emitter:
        kind, place = _member_type(field), list(self.layout.fields).index(field.name)
        return Emitter(kind, lambda c, b, record: unchanged(kind).emit(c, b, b.extract_value(record, place)))

    def write(self, name: str, given: Any) -> Emitter:
        raise Refusal(
            f"sets `{name}` of a {self.layout} that it built itself",
            f"Give the value when you build it, as in `{self.layout}({name}=...)`.",
        )


@imputils.lower_constant(Record)
def _constant(context: Any, builder: Any, kind: Record, value: Any) -> Any:
    held = kind.layout.fields.items()
    return kind.make(
        context, builder, [_constant_member(context, builder, f, getattr(value.instance, n)) for n, f in held]
    )


class RecordConstant:
    def __init__(self, layout: Layout, instance: Any) -> None:
        self._numba_type_, self.instance = Record(layout), instance


class RecordClass(FunctionType):
    """A declared class in a body: call it for a value, or pass it bare for its defaults."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        super().__init__(f"class {layout.name}", self._construct, layout)

    def _construct(self, /, *given: Any, **named: Any) -> Emitter:
        layout = self.layout
        if layout.is_object or hasattr(layout.cls, "__post_init__") or layout.role == "resource":
            raise Refusal(f"builds a {layout}, which only Python can", "Add `python=True` to the system.")
        for name in (name for name in named if name not in layout.fields):
            raise Refusal(f"gives {layout} `{name}`, which is not a field", suggestion(name, layout.fields))
        names = [*list(layout.fields)[: len(given)], *named]
        if len(set(names)) != len(given) + len(named):
            raise Refusal(
                f"gives {layout} too many values", f"Its fields are: {', '.join(layout.fields) or 'none'}."
            )
        emitters = list(map(_member, (layout.fields[name] for name in names), (*given, *named.values())))

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            passed = zip(names, emitters, values, strict=True)
            members = {name: emitter.emit(context, builder, value) for name, emitter, value in passed}
            for name, field in layout.fields.items():
                if name not in members:
                    members[name] = _constant_member(context, builder, field, getattr(layout.cls, name))
            return Record(layout).make(context, builder, [members[name] for name in layout.fields])

        return Emitter(Record(layout), emit)


def declared(given: Any, role: str, call: str) -> Layout:
    """The class of a value, a row or a bare class that is passed to `call`."""
    given = present(given)
    if isinstance(given, Record | RowType | RecordClass) and given.layout.role == role:
        return given.layout
    raise Refusal(
        f"passes `{call}` a {types.unliteral(given)}",
        f"It takes a class declared with `@{role}`, or a value of one.",
    )


def as_record(given: Any) -> Emitter:
    """A value, a row or a bare class as a record of its own, which the caller must release."""
    if isinstance(given, types.Optional):
        inner = as_record(given.type)
        return Emitter(
            inner.result, lambda c, b, value: inner.emit(c, b, c.cast(b, value, given, given.type))
        )
    if isinstance(given, Record):
        return unchanged(given)
    readers = [] if isinstance(given, RecordClass) else list(map(given.read, given.layout.fields.values()))
    build = RecordClass(given.layout).typer(*(reader.result for reader in readers))
    assert build is not None
    return Emitter(
        build.result, lambda c, b, value: build.emit(c, b, *(reader.emit(c, b, value) for reader in readers))
    )


def buffer_items(context: Any, builder: Any, layout: Layout, record: Any) -> list[tuple[Field, Any]]:
    """Each Buffer field of a record, with its array."""
    members = dict(zip(layout.fields.values(), cgutils.unpack_tuple(builder, record), strict=False))
    return [
        (f, context.make_array(fields.items_type(f))(context, builder, members[f])) for f in layout.buffers
    ]


def pack(context: Any, builder: Any, layout: Layout, record: Any, target: Any) -> None:
    """Write a record in its packed form, but for its Buffer fields."""
    for field, member in zip(layout.fields.values(), cgutils.unpack_tuple(builder, record), strict=False):
        place = offset(builder, target, field.offset)
        match field.type.shape:
            case Shape.SCALAR:
                fields.store_item(context, builder, field, place, member, fields.item_type(field))
            case Shape.VECTOR | Shape.QUAT:
                for number, part in enumerate(cgutils.unpack_tuple(builder, member)):
                    part_place = offset(builder, place, 4 * number)
                    fields.store_item(context, builder, field, part_place, part, types.float32)
            case Shape.ARRAY:
                data = context.make_array(fields.items_type(field))(context, builder, member).data
                move_bytes(builder, place, data, I64(field.size))
