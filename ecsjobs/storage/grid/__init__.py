"""`Grid`: an index of a query's entities by position, as Python holds it."""

from __future__ import annotations

import ctypes
import math

import numpy as np

from ecsjobs.jobs.graph import run_here
from ecsjobs.native.log import OwnedLog, owned_logs
from ecsjobs.native.structs import address_of, padded, run_of
from ecsjobs.schema import selection, terms
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.indexes import GridTerm
from ecsjobs.storage.grid.building import build
from ecsjobs.storage.grid.cells import FINEST_CELL, IDS, Axis, GridRecord, Packed, Point
from ecsjobs.storage.grid.nearest import NEGATIVE_K, find_nearest
from ecsjobs.storage.grid.ranking import NEAREST_BYTES, Nearest
from ecsjobs.storage.grid.search import (
    SEARCH_BYTES,
    UNFILTERED,
    Hits,
    Search,
    list_within,
    next_batch,
    precision,
)
from ecsjobs.storage.grid.tree import new_tree
from ecsjobs.storage.query.blocks import number_kind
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
            kind = number_kind(field.type.dtype)
            axis.link(column=column, number_kind=kind, number_size=field.type.dtype.itemsize, wrap=wrap)
        self.native = GridRecord(view=view.address, axes=run_of(Axis, axes), axis_count=len(grid.axes))
        self.native.link(
            component=view.selection.mentioned.index(grid.layout), cell=max(grid.cell, FINEST_CELL)
        )
        self.native.link(tree=new_tree(), **owned_logs(GridRecord))
        self.native.link(point_size=ctypes.sizeof(Point), next_batch=next_batch.address)
        self._selection = view.selection
        self.address = view.native.spatial_index = address_of(self.native)
        self._search = Search.from_buffer(bytearray(SEARCH_BYTES))
        self._hits = Hits(search=address_of(self._search))
        self._nearest = Nearest.from_buffer(bytearray(NEAREST_BYTES))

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
        if not run_here(build.call, self.address):
            raise MemoryError(f"No memory to build {self.term}.")

    def _precision(self, place: tuple[float, ...], radius: float) -> int:
        return precision([self.term.float_bits, *map(_float_bits, place)], _float_bits(radius))

    def _searched(self, result: int) -> int:
        if result < 0:
            raise MemoryError(f"No memory to search {self.term}.")
        return result

    def within(self, place: tuple[float, ...], radius: float) -> np.ndarray:
        search, found = self._search, OwnedLog()
        search.x, search.y, search.z, search.limit = *(*place, 0.0)[:3], radius
        rounding = self._precision(place, radius) | UNFILTERED
        self._searched(list_within.call(self.address, address_of(self._hits), address_of(found), rounding))
        return found.items(np.int64)

    def k_nearest(self, place: tuple[float, ...], k: int, radius: float, exclude: int) -> np.ndarray:
        if k < 0:
            raise ValueError(NEGATIVE_K)
        asked, ids = self._nearest, np.empty(min(k, self.native.count), np.int64)
        asked.given_x, asked.given_y, asked.given_z, asked.radius = *(*place, 0.0)[:3], radius
        asked.precision, asked.exclude = self._precision(place, radius), exclude
        count = self._searched(find_nearest.call(self.address, address_of(asked), address_of(ids), len(ids)))
        return ids if count == len(ids) else ids[:count].copy()


def shortest(difference: float, wrap: float) -> float:
    """The shortest form of a displacement along an axis that wraps. Bodies compile this same function."""
    if abs(difference) > 1.5 * wrap:
        difference = difference % wrap
    return difference - (wrap if difference > 0.5 * wrap else -wrap if difference < -0.5 * wrap else 0.0)
