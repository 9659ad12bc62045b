"""What each fold does with packed records: where a partial starts, how two combine, and what is written.

Each rule is here twice, in LLVM for kernels and in NumPy for Python bodies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ecsjobs.native.extension import BYTES, I8, I64
from ecsjobs.native.structs import offset
from ecsjobs.native.system import move_bytes
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.folds import WHOLE_VALUE
from ecsjobs.schema.layout import Layout

STACK_BYTES = 256  # a larger record could not be held in registers, and gains nothing on the stack


def _load(builder: Any, field: Field, place: Any) -> Any:
    dtype = field.type.dtype
    kind = {"f4": ir.FloatType(), "f8": ir.DoubleType()}.get(dtype.str[1:], ir.IntType(8 * dtype.itemsize))
    return builder.load(offset(builder, place, 0, kind), align=1)


def _store(builder: Any, value: Any, place: Any) -> None:
    builder.store(value, offset(builder, place, 0, value.type), align=1)


def _add(builder: Any, field: Field, first: Any, second: Any) -> Any:
    return {"f": builder.fadd, "b": builder.or_}.get(field.type.dtype.kind, builder.add)(first, second)


def _compare(builder: Any, field: Field, symbol: str, first: Any, second: Any) -> Any:
    floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    compare = {"f": floats, "i": builder.icmp_signed}.get(field.type.dtype.kind, builder.icmp_unsigned)
    return compare(symbol, first, second)


class Combiner:
    """One fold of one class. It leaves a resource's `NDArray` fields alone."""

    def __init__(self, word: str, layout: Layout) -> None:
        self.layout, self.size = layout, layout.size
        self.fields = [field for field in layout.fields.values() if field.type.shape is not Shape.NDARRAY]
        self.picks, self.adds_to = word in WHOLE_VALUE, word == "AddTo"
        self._beats = {"Min": "<", "Max": ">"}.get(word[-3:])  # None for a sum

    def start(self) -> np.ndarray:
        """One record, as a partial begins."""
        layout = self.layout
        record = np.frombuffer(
            bytearray(layout.pack(layout.cls) if self.picks else self.size), layout.dtype, 1
        )
        for field in () if not self._beats else self.fields[:1] if self.picks else self.fields:
            low, high = (-np.inf, np.inf) if field.type.dtype.kind == "f" else field.exact_range
            record[field.name] = high if self._beats == "<" else low
        return record

    # In compiled code, where a record is an address

    def stack_record(self, builder: Any) -> Any:
        with builder.goto_entry_block():
            record = builder.alloca(ir.ArrayType(I8, self.size))
        return builder.bitcast(record, BYTES)

    def emit_copy(self, builder: Any, target: Any, source: Any) -> None:
        move_bytes(builder, target, source, I64(self.size))

    def _items(self, builder: Any) -> Iterator[tuple[Field, int, Any, Any]]:
        """Emit code for each number: its field, its column, and its distance in that and in the record."""
        for field in self.fields:
            size = field.type.dtype.itemsize
            if field.type.shape is not Shape.ARRAY:
                for part in range(field.size // size):
                    yield field, field.column + part, 0, field.offset + part * size
                continue
            with cgutils.for_range(builder, I64(field.type.length)) as item:
                distance = builder.mul(item.index, I64(size))
                yield field, field.column, distance, builder.add(distance, I64(field.offset))

    def emit_combine(self, builder: Any, total: Any, partial: Any) -> None:
        if self.picks:
            first = self.fields[0]
            scores = (_load(builder, first, record) for record in (partial, total))
            with builder.if_then(_compare(builder, first, self._beats or "", *scores)):
                self.emit_copy(builder, total, partial)
            return
        for field, _, _, distance in self._items(builder):
            old, new = (
                _load(builder, field, offset(builder, record, distance)) for record in (total, partial)
            )
            if self._beats:
                result = builder.select(_compare(builder, field, self._beats, new, old), new, old)
            else:
                result = _add(builder, field, old, new)
            _store(builder, result, offset(builder, total, distance))

    def emit_write(self, builder: Any, total: Any, place_of: Callable[[int], Any]) -> None:
        """`place_of(column)` is the address of the target's value in that column."""
        for field, column, within, distance in self._items(builder):
            place = offset(builder, place_of(column), within)
            value = _load(builder, field, offset(builder, total, distance))
            if self.adds_to:  # adding nothing leaves even -0.0 as it is
                old, is_given = (
                    _load(builder, field, place),
                    _compare(builder, field, "!=", value, value.type(0)),
                )
                value = builder.select(is_given, _add(builder, field, old, value), old)
            _store(builder, value, place)

    # In Python, where records are structured arrays

    def combine(self, total: np.ndarray, partial: np.ndarray) -> None:
        for field in self.fields:
            old, new = total[field.name], partial[field.name]
            if not self._beats:
                old += new
                continue
            wins = new < old if self._beats == "<" else new > old
            if self.picks:
                total[wins] = partial[wins]
                return
            old[wins] = new[wins]

    def result(self, old: np.ndarray, total: np.ndarray) -> np.ndarray:
        """What a field holds after the fold."""
        return np.where(total != 0, old + total, old) if self.adds_to else total

    def columns(self, record: np.ndarray) -> list[np.ndarray]:
        """A record's memory as the columns of a table with one row."""
        found: list[np.ndarray] = []
        for name, field in self.layout.fields.items():
            found += list(record[name].T) if field.type.axes else [record[name]]
        return found
