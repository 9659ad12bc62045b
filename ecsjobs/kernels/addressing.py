"""Small pieces of LLVM code that kernels and parameters share: reaching words, columns and the stack."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ecsjobs.native.extension import BYTES, I64
from ecsjobs.native.structs import fetch, offset
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.records import Column
from ecsjobs.storage.table import COLUMN_BYTES


def word(builder: Any, base: Any, index: Any, item: Any = BYTES) -> Any:
    distance = 8 * index if isinstance(index, int) else builder.mul(index, I64(8))
    return builder.load(offset(builder, base, distance, item))


def column_data(builder: Any, columns: Any, number: int) -> Any:
    return fetch(builder, offset(builder, columns, COLUMN_BYTES * number), Column, "data", BYTES)


def row_size(layout: Layout, column: int) -> int:
    return 0 if layout.shared and column < layout.value_columns else layout.columns[column].itemsize


def register_type(layout: Layout, column: int) -> Any | None:
    """The type in which a column's row can be held in a register, if it can."""
    dtype = layout.columns[column]
    if dtype.shape or any(
        field.column == column and field.type.shape is Shape.BUFFER for field in layout.buffers
    ):
        return None
    return {"f4": ir.FloatType(), "f8": ir.DoubleType()}.get(dtype.str[1:], ir.IntType(8 * dtype.itemsize))


def is_set(builder: Any, pointer: Any) -> Any:
    return builder.icmp_unsigned("!=", pointer, pointer.type(None))


def stack_struct(builder: Any, words: int) -> Any:
    """The address of uninitialized room on the stack, which is reserved once however often the code runs."""
    return builder.bitcast(cgutils.alloca_once(builder, I64, size=words), BYTES)
