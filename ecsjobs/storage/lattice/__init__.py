"""`Cells`: an index of a query's entities on a lattice, as Python holds it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ecsjobs.native.log import OwnedLog, owned_logs
from ecsjobs.native.structs import address_of, run_of
from ecsjobs.schema.indexes import LatticeTerm
from ecsjobs.storage.lattice.building import fill
from ecsjobs.storage.lattice.records import Coordinate, Lattice
from ecsjobs.storage.lattice.search import REGION_BYTES, Listed, Region, ask_for_empty, ask_lattice
from ecsjobs.storage.query.views import BoundView

FULL = "`random_empty` found no empty cell"


class LatticeIndex:
    def __init__(self, view: BoundView, term: LatticeTerm) -> None:
        self.term, (x, y, z) = term, (*term.shape, 1)[:3]
        coordinates = []
        for field, column in term.axes:
            dtype = field.type.dtype
            mask = (1 << 8 * dtype.itemsize) - 1 if dtype.kind == "u" else -1
            coordinates.append(Coordinate(column=column, size=dtype.itemsize, mask=mask))
        self.native = Lattice(view=view.address, component=view.selection.mentioned.index(term.layout))
        self.native.link(
            coordinates=run_of(Coordinate, coordinates), axis_count=len(coordinates), wraps=int(term.wrap)
        )
        self.native.link(x_side=x, y_side=y, z_side=z, cell_count=math.prod(term.shape))
        self.native.link(**owned_logs(Lattice))
        self.address = view.native.spatial_index = address_of(self.native)
        self._region = Region.from_buffer(bytearray(REGION_BYTES))
        self._listed = Listed(region=address_of(self._region))

    def rebuild(self) -> None:
        if fill.call(self.address) < 0:
            raise MemoryError(f"No memory to build {self.term}.")

    def _ask(self, place: Sequence[int], radius: int, form: int, found: OwnedLog | None) -> int:
        if self.term.wrap:
            place = [coordinate % side for coordinate, side in zip(place, self.term.shape, strict=True)]
        x, y, z, radius = (min(max(number, -(2**62)), 2**62) for number in (*(*place, 0)[:3], radius))
        self._region.link(x=x, y=y, z=z, radius=radius, form=form)
        if (result := ask_lattice.call(self.address, address_of(self._listed), address_of(found))) < 0:
            raise MemoryError(f"No memory to search {self.term}.")
        return result

    def count(self, place: Sequence[int], radius: int, form: int) -> int:
        return self._ask(place, radius, form, None)

    def members(self, place: Sequence[int], radius: int, form: int) -> np.ndarray:
        """Their ids. A live lattice leaves the query's filters to the caller."""
        self._ask(place, radius, form, found := OwnedLog())
        return found.items(np.int64)

    def random_empty(self, rng: Any) -> tuple[int, ...]:
        if not (choices := ask_for_empty.call(self.address, -1)):
            raise ValueError(FULL)
        while (number := ask_for_empty.call(self.address, int(rng.integers(0, choices)))) < 0:
            pass
        width, height = self.term.shape[:2]
        return (number % width, number // width % height, number // width // height)[: len(self.term.shape)]
