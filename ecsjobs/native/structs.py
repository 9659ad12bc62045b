"""Records that Python and compiled code share, with named fields on both sides.

A `Struct` lists its fields as annotations: `int`, `float`, `Int32`, `Atomic`, `Padding`, another struct (a
pointer to it), or `Many[...]` (a pointer to a run of structs or numbers). Python sees a pointer as an
address, and sets it with `link`, which also keeps the target alive.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import typing
from collections.abc import Sequence
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

import numpy as np
from numba.core import types
from numba.core.typing.typeof import typeof_impl

from ecsjobs.native.extension import BYTES, I8, I64, Emitter, Value, primitive

T = TypeVar("T")
S = TypeVar("S", bound="Struct")

if typing.TYPE_CHECKING:
    from _ctypes import _PyCStructType as _CStructType

    Int32: TypeAlias = int
    Byte: TypeAlias = int
else:
    Int32, Byte, _CStructType = np.int32, np.uint8, type(ctypes.Structure)


class Many(Generic[T]):
    """In compiled code, a pointer to items: index it, or test it for null."""

    if typing.TYPE_CHECKING:

        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, item: T) -> None: ...


class Atomic:
    """In compiled code, an int64 that is read and written with sequential consistency."""

    if typing.TYPE_CHECKING:

        def load(self) -> int: ...
        def store(self, value: int) -> None: ...
        def add(self, value: int) -> int: ...  # these two return the value before
        def exchange(self, value: int) -> int: ...
        def replace(self, expected: int, value: int) -> bool: ...


class Padding:
    """A cache line of nothing, between fields that different threads write."""


LINE_WORDS = 16 if sys.platform == "darwin" else 8  # Apple's cache lines are 128 bytes
_C_TYPES = {"float": ctypes.c_double, "Int32": ctypes.c_int32, "Padding": ctypes.c_int64 * LINE_WORDS}
_word_at = ctypes.c_int64.from_address
_NUMBERS = {int: types.int64, float: types.float64, np.int32: types.int32, np.uint8: types.uint8}
_NUMBERS |= {bool: types.boolean, type(None): types.none}  # only in functions' signatures


class _StructType(_CStructType):
    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        if written := body.get("__annotations__"):
            kinds = (_C_TYPES.get(kind, ctypes.c_int64) for kind in written.values())
            body["_fields_"] = list(zip(written, kinds, strict=True))
        return super().__new__(cls, name, bases, body)


class Struct(ctypes.Structure, metaclass=_StructType):
    def __init__(self, **fields: Any) -> None:
        self.link(**fields)

    def link(self, **fields: Any) -> None:
        for name, value in fields.items():
            if isinstance(value, int | float):
                setattr(self, name, value)
                continue
            # Both targets live until the address has changed, whenever Ctrl-C comes.
            kept = vars(self)  # where a field's own name is free, since the field hides it
            kept[name] = value, kept.get(name)
            setattr(self, name, address_of(value))
            kept[name] = value

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "This object points into a world's memory, so it cannot be copied or pickled. Copy the values "
            "that you read from it, or the whole world."
        )

    def raw(self, name: str) -> int:
        """A pointer or an atomic field as a number."""
        return getattr(self, name)


def field_view(struct: Struct, name: str) -> memoryview:
    """A word as item 0 of a view. After a large frame, ctypes' own setter is cold and costs a microsecond."""
    return np.ndarray(1, np.int64, memoryview(struct), getattr(type(struct), name).offset).data


def address_of(target: Any) -> int:
    if target is None:
        return 0
    if isinstance(target, np.ndarray):  # as NumPy's `PyArray_DATA` does; its Python forms cost six times more
        return _word_at(id(target) + object.__basicsize__).value
    return ctypes.addressof(target)


def run_of(kind: type[S], items: Sequence[S]) -> Any:
    """Copies of structs, side by side. It keeps what they link to alive."""
    run: Any = (kind * len(items))(*items)
    run.originals = items
    return run


def pointers_to(targets: Sequence[Any]) -> Any:
    run: Any = (ctypes.c_int64 * len(targets))(*map(address_of, targets))
    run.targets = targets
    return run


def numba_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is Many:
        (item,) = typing.get_args(annotation)
        return Pointer(item) if isinstance(item, _StructType) else Items(numba_type(item))
    if isinstance(annotation, _StructType):
        return Pointer(annotation)
    return _NUMBERS[annotation]


_field_annotations = functools.cache(typing.get_type_hints)


def offset(builder: Any, base: Any, distance: Any, item: Any = I8) -> Any:
    """A pointer to the `item` that lies `distance` bytes past `base`."""
    distance = I64(distance) if isinstance(distance, int) else distance
    place = builder.gep(builder.bitcast(base, BYTES), [distance], inbounds=True)
    return builder.bitcast(place, item.as_pointer())


def fetch(builder: Any, base: Any, struct: type[Struct], name: str, item: Any = I64) -> Any:
    """A struct's field, for code that is written in LLVM."""
    return builder.load(offset(builder, base, getattr(struct, name).offset, item))


def put(builder: Any, base: Any, struct: type[Struct], name: str, value: Any) -> None:
    builder.store(value, offset(builder, base, getattr(struct, name).offset, value.type))


class _Nullable(Value):
    def op_bool(self) -> Emitter:
        return Emitter(types.boolean, lambda c, b, pointer: b.icmp_unsigned("!=", pointer, BYTES(None)))

    def op_not(self) -> Emitter:
        return Emitter(types.boolean, lambda c, b, pointer: b.icmp_unsigned("==", pointer, BYTES(None)))


def _widened(kind: Any) -> Any:
    return types.int64 if isinstance(kind, types.Integer) else kind


def _load(context: Any, builder: Any, base: Any, distance: Any, kind: Any) -> Any:
    value = builder.load(offset(builder, base, distance, context.get_value_type(kind)), align=1)
    return context.cast(builder, value, kind, _widened(kind))


def _store(context: Any, builder: Any, base: Any, distance: Any, kind: Any, value: Any, given: Any) -> None:
    value = context.cast(builder, value, given, kind)
    builder.store(value, offset(builder, base, distance, value.type), align=1)


def _distance(context: Any, builder: Any, index: Any, kind: Any, size: int) -> Any:
    return builder.mul(context.cast(builder, index, kind, types.int64), I64(size))


class Items(_Nullable):
    """A pointer to numbers or to pointers. Integers read as int64. It need not be aligned."""

    def __init__(self, item: Any) -> None:
        self.item, self.size = item, getattr(item, "bitwidth", 64) // 8
        super().__init__(f"Many[{item}]", item)

    def op_getitem(self, index: Any) -> Emitter:
        def emit(context: Any, builder: Any, base: Any, at: Any) -> Any:
            return _load(context, builder, base, _distance(context, builder, at, index, self.size), self.item)

        return Emitter(_widened(self.item), emit)

    def op_setitem(self, index: Any, given: Any) -> Emitter:
        def emit(context: Any, builder: Any, base: Any, at: Any, value: Any) -> None:
            distance = _distance(context, builder, at, index, self.size)
            _store(context, builder, base, distance, self.item, value, given)

        return Emitter(types.none, emit)


class Pointer(_Nullable):
    """A pointer to a struct, and to those that follow it."""

    def __init__(self, struct: Any) -> None:
        self.struct = struct
        super().__init__(struct.__name__, struct)

    def attribute(self, name: str) -> Emitter | None:
        annotation = _field_annotations(self.struct).get(name)
        if annotation is None:
            return None
        distance = getattr(self.struct, name).offset
        if annotation is Atomic:
            return Emitter(_AtomicType("Atomic"), lambda c, b, base: offset(b, base, distance))
        kind = numba_type(annotation)
        return Emitter(_widened(kind), lambda c, b, base: _load(c, b, base, distance, kind))

    def assign(self, name: str, given: Any) -> Emitter:
        kind, distance = numba_type(_field_annotations(self.struct)[name]), getattr(self.struct, name).offset
        return Emitter(types.none, lambda c, b, base, value: _store(c, b, base, distance, kind, value, given))

    def op_getitem(self, index: Any) -> Emitter:
        size = ctypes.sizeof(self.struct)
        return Emitter(self, lambda c, b, base, at: offset(b, base, _distance(c, b, at, index, size)))


class _AtomicType(Value):
    @staticmethod
    def _update(operation: str, returns: bool = True) -> Emitter:
        def emit(context: Any, builder: Any, cell: Any, value: Any) -> Any:
            before = builder.atomic_rmw(operation, offset(builder, cell, 0, I64), value, "seq_cst")
            return before if returns else None

        return Emitter(types.int64 if returns else types.none, emit, [types.int64])

    def call_load(self) -> Emitter:
        return Emitter(types.int64, lambda c, b, cell: b.load_atomic(offset(b, cell, 0, I64), "seq_cst", 8))

    def call_store(self, value: Any) -> Emitter:
        return self._update("xchg", returns=False)

    def call_exchange(self, value: Any) -> Emitter:
        return self._update("xchg")

    def call_add(self, value: Any) -> Emitter:
        return self._update("add")

    def call_replace(self, expected: Any, value: Any) -> Emitter:
        def emit(context: Any, builder: Any, cell: Any, old: Any, new: Any) -> Any:
            outcome = builder.cmpxchg(offset(builder, cell, 0, I64), old, new, "seq_cst")
            return builder.extract_value(outcome, 1)

        return Emitter(types.boolean, emit, [types.int64] * 2)


typeof_impl.register(_StructType)(lambda struct, context: types.TypeRef(Pointer(struct)))


@primitive
def at(struct: Any, address: Any) -> Emitter:
    """`at(Table, address)`: the struct that lies there."""
    return Emitter(struct.instance_type, lambda c, b, _, a: b.inttoptr(a, BYTES), [struct, types.int64])


def _items_at(item: Any) -> Any:
    return primitive(
        lambda _: Emitter(Items(item), lambda c, b, word: b.inttoptr(word, BYTES), [types.int64])
    )


bytes_at, words_at = _items_at(types.uint8), _items_at(types.int64)
int16s_at, int32s_at = _items_at(types.int16), _items_at(types.int32)
float32s_at, float64s_at = _items_at(types.float32), _items_at(types.float64)


@primitive
def address(pointer: Any) -> Emitter:
    return Emitter(types.int64, lambda c, b, value: b.ptrtoint(value, I64))


@primitive
def size_of(struct: Any) -> Emitter:
    return Emitter(types.int64, lambda c, b, _: I64(ctypes.sizeof(struct.instance_type.struct)))


def padded(size: int) -> int:
    """Rounded up to whole words."""
    return size + 7 & ~7
