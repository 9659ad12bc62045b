"""The terms of a system that runs over the cells of a resource's arrays: `Each[R]` and `Index`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, NoReturn

from ecsjobs.schema import terms
from ecsjobs.schema.access import Access, Mode, Scope
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Declaration, Layout


def not_an_array(resource: Layout, name: str) -> tuple[str, str]:
    """The problem and the fix, for a body that asks a cell for a field that is one value for all."""
    return (
        f"uses {resource}.{name} of one cell, but it is not an NDArray",
        f"Take another parameter, `Read[{resource}]`, and read it from that.",
    )


@functools.cache
def cell_layout(resource: Layout, arrays: tuple[Field, ...]) -> Layout:
    """One cell of some of a resource's arrays, as a record with a number for each."""

    def refuse(name: str, cell: Any) -> NoReturn:
        raise DeclarationError("The body {}. {}".format(*not_an_array(resource, name)))

    others = {n: property(functools.partial(refuse, n)) for n in resource.fields if not resource.is_array(n)}
    names = [field.name for field in arrays]
    cls = dataclasses.make_dataclass(f"a cell of {resource}", names, namespace=others)
    kinds = [dataclasses.replace(field.type, shape=Shape.SCALAR, length=1) for field in arrays]
    return Layout(cls, Declaration("component", tuple(zip(names, kinds, strict=True))))


class EachCell(terms.Subscripted):
    """`Each[R]`."""

    kinds = ("system",)
    fuses, writes_late = False, True

    @property
    def cell(self) -> Layout:
        return cell_layout(self.layout, self.layout.arrays)

    def accesses(self, scope: Scope) -> Iterable[Access]:
        return [Access(self.layout, Mode.WRITE)]

    def reached(self) -> dict[Layout, bool]:
        return {self.layout: True}


@dataclasses.dataclass(frozen=True)
class CellIndex(terms.Term):
    kinds = ("system",)

    def __repr__(self) -> str:
        return "Index"
