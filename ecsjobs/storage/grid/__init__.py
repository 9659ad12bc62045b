"""`Grid`: an index of a query's entities by position, as Python holds it."""

from __future__ import annotations

import ctypes
import math

import numpy as np

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.log import Log, OwnedLog
from ecsjobs.native.structs import address_of, run_of
from ecsjobs.schema import selection, terms
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.indexes import GridTerm
from ecsjobs.storage.commands.shapes import padded
from ecsjobs.storage.grid.building import build
from ecsjobs.storage.grid.cells import (
    FINEST_CELL,
    FLOAT,
    IDS,
    SIGNED,
    UNSIGNED,
    Axis,
    GridRecord,
    Packed,
    Point,
)
from ecsjobs.storage.grid.nearest import ask
from ecsjobs.storage.grid.search import SEARCH_BYTES, UNFILTERED, Hits, Search, precision
from ecsjobs.storage.grid.tree import new_tree
from ecsjobs.storage.query.views import BoundView

POINT_BYTES = 64  # at most, with its packed values


def packing(selected: selection.Selection, is_live: bool = False) -> tuple[dict[terms.Term, int], int]:
    """The terms whose values are copied beside each point, with their offsets; and the size of a point."""
    offsets: dict[terms.Term, int] = {}
    size, sizes = ctypes.sizeof(Point), dict.fromkeys(selected.data, 8)  # an id takes a word
    for data in selected.components:
        layout, shapes = data.layout, {field.type.shape for field in data.layout.fields.values()}
        in_columns = not (data.optional or layout.sparse or layout.shared or layout.is_object)
        sizes[data] = layout.size if in_columns and shapes <= {Shape.SCALAR, Shape.VECTOR} else POINT_BYTES
    for term, needed in () if selected.written or is_live else sizes.items():
        if size + needed <= POINT_BYTES:
            offsets[term], size = size, size + needed
    return offsets, padded(size)


def _float_bits(number: float) -> int:
    return 0 if not isinstance(number, np.floating) else 32 if number.itemsize <= 4 else 64


class GridIndex:
    def __init__(self, view: BoundView, grid: GridTerm) -> None:
        self.term = grid
        logs = ("unsorted", "sorted", "singles")
        axes = [Axis(wrap=math.inf, size=1, **{name: OwnedLog() for name in logs}) for _ in range(3)]
        for axis, (field, column), wrap in zip(axes, grid.axes, grid.wrap or [math.inf] * 3, strict=False):
            kind = {"f": FLOAT, "i": SIGNED}.get(field.type.dtype.kind, UNSIGNED)
            axis.link(column=column, number_kind=kind, number_size=field.type.dtype.itemsize, wrap=wrap)
        self.native = GridRecord(view=view.address, axes=run_of(Axis, axes), axis_count=len(grid.axes))
        self.native.link(
            component=view.selection.mentioned.index(grid.layout), cell=max(grid.cell, FINEST_CELL)
        )
        logged = (name for name, kind in GridRecord.__annotations__.items() if kind == "Log")
        self.native.link(tree=new_tree(), **{name: OwnedLog() for name in logged})
        self.native.point_size = ctypes.sizeof(Point)
        self._selection = view.selection
        self.address = view.native.grid = address_of(self.native)
        self._search = Search.from_buffer(bytearray(SEARCH_BYTES))
        self._hits = Hits(search=address_of(self._search))

    def pack_values(self) -> None:
        """From the next build on, lay points out as `packing` says."""
        offsets, point_size = packing(self._selection)
        packed = []
        for term in offsets:
            for layout in term.reached():
                index, columns = (
                    self._selection.mentioned.index(layout),
                    layout.columns[: layout.value_columns],
                )
                packed += [Packed(component=index, column=n, size=c.itemsize) for n, c in enumerate(columns)]
            if not term.reached():
                packed.append(Packed(component=IDS, size=8))
        self.native.link(packed=run_of(Packed, packed), packed_count=len(packed), point_size=point_size)

    def rebuild(self) -> None:
        units = build.call(self.address, PREPARE, 0, 0)
        while units >= 0:
            build.call(self.address, 0, 0, units)
            if (units := build.call(self.address, FINISH, 0, 0)) == 0:
                return
        raise MemoryError(f"No memory to build {self.term}.")

    def _ask(self, place: tuple[float, ...], radius: float, found: Log | None, exclude: int) -> int:
        search = self._search
        search.x, search.y, search.z, search.limit = *(*place, 0.0)[:3], radius
        rounding = precision([self.term.float_bits, *map(_float_bits, place)], _float_bits(radius))
        rounding |= UNFILTERED * (found is not None)
        result = ask.call(self.address, address_of(self._hits), address_of(found), exclude, rounding)
        if result < 0:
            raise MemoryError(f"No memory to search {self.term}.")
        return result

    def within(self, place: tuple[float, ...], radius: float) -> np.ndarray:
        found = OwnedLog()
        self._ask(place, radius, found, 0)
        return found.items(np.int64)

    def nearest(self, place: tuple[float, ...], radius: float, exclude: int) -> int:
        return self._ask(place, radius, None, exclude)


def shortest(difference: float, wrap: float) -> float:
    """The shortest form of a displacement along an axis that wraps. Bodies compile this same function."""
    if abs(difference) > 1.5 * wrap:
        difference = difference % wrap
    return difference - (wrap if difference > 0.5 * wrap else -wrap if difference < -0.5 * wrap else 0.0)
