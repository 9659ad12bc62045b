"""The cells that a system with `Each` visits: those of some arrays of one shape, numbered in C order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ecsjobs.native.compiler import inline
from ecsjobs.native.structs import Many, Struct, address_of, at, pointers_to
from ecsjobs.schema.errors import EcsError
from ecsjobs.schema.fields import Field
from ecsjobs.storage.resource_arrays import ArrayRecord, ResourceArray


class CellsRecord(Struct):
    arrays: Many[int]  # the address of each one's `ArrayRecord`
    count: int
    doubled: Many[int]  # those of them whose old cells are read while new ones are written
    doubled_count: int
    chunk_shift: int


@inline
def size_of_array(array: ArrayRecord) -> int:
    size = 1
    for axis in range(array.dimensions):
        size *= array.header[1 + axis]
    return size


@inline
def count_cells(cells: CellsRecord) -> int:
    """-1 if the arrays differ in shape."""
    first = at(ArrayRecord, cells.arrays[0])
    for number in range(1, cells.count):
        for axis in range(first.dimensions):
            if at(ArrayRecord, cells.arrays[number]).header[1 + axis] != first.header[1 + axis]:
                return -1
    return size_of_array(first)


class ArrayCells:
    def __init__(
        self, arrays: Mapping[Field, ResourceArray], doubled: Sequence[Field], chunk_bytes: int
    ) -> None:
        self.arrays = arrays
        for field in doubled:
            arrays[field].add_spare()
        cell_bytes = sum(field.type.dtype.itemsize for field in arrays)
        self.chunk_shift = max(chunk_bytes // cell_bytes, 1).bit_length() - 1
        self.native = CellsRecord(
            arrays=pointers_to([array.native for array in arrays.values()]),
            count=len(arrays),
            doubled=pointers_to([arrays[field].native for field in doubled]),
            doubled_count=len(doubled),
            chunk_shift=self.chunk_shift,
        )
        self.address = address_of(self.native)

    def shape(self, system: str) -> tuple[int, ...]:
        shapes = {field: array.live.shape for field, array in self.arrays.items()}
        if len(set(shapes.values())) > 1:
            listed = ", ".join(f"{field} is {shape}" for field, shape in shapes.items())
            raise EcsError(
                f"system `{system}` runs over arrays that differ in shape: {listed}. Give them one shape, or "
                "move the others to a resource of their own."
            )
        return next(iter(shapes.values()))
