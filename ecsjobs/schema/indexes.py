"""The terms that index a query by place, `Grid` and `Cells`; or by a field, `SortedBy`."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ecsjobs.schema import limits, terms
from ecsjobs.schema.errors import DeclarationError, LimitError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout, layout_of


class IndexTerm(terms.Term):
    kinds, in_queries = (), True
    layout: Layout

    @cached_property
    def axes(self) -> tuple[tuple[Field, int], ...]:
        """The field and the column of each coordinate."""
        raise NotImplementedError

    def misplaced(self, kind: str) -> str:
        return f"`{self}` indexes a query, as in `Annotated[Query[...], {self}]`."

    def arguments(
        self,
        method: str,
        given: Sequence[Any],
        named: dict[str, Any],
        *last: str,
        prefix: str = "",
        **defaults: Any,
    ) -> list[Any]:
        """A call's arguments in order: one for each axis, then `last`, then those with defaults."""
        names = [*(prefix + axis for axis in "xyz"[: len(self.axes)]), *last, *defaults]
        found = defaults | dict(zip(names, given, strict=False)) | named
        if len(given) > len(names) or set(found) != set(names) or set(named) & set(names[: len(given)]):
            raise DeclarationError(f"On {self}, `{method}` takes ({', '.join(names)}).")
        return [found[name] for name in names]


@dataclass(frozen=True, init=False, repr=False)
class GridTerm(IndexTerm):
    """The term behind `vocabulary.Grid`."""

    layout: Layout
    cell: float
    wrap: tuple[float, ...] | None
    field: str | None = None  # the default serves pickles that lack it

    def __init__(
        self, component: type, cell: float, wrap: Sequence[float] | None = None, field: str | None = None
    ) -> None:
        vars(self).update(layout=layout_of(component, "component"), field=field)
        extents = None if wrap is None else tuple(wrap) if isinstance(wrap, Iterable) else (wrap,)
        for number in (cell, *(extents or ())):
            if not isinstance(number, numbers.Real) or not 0 < float(number) < math.inf:
                raise DeclarationError(f"A Grid's `cell` and `wrap` are positive and finite, not {number!r}.")
        if len(self.axes) != len(self.axes if extents is None else extents):
            raise DeclarationError(
                f"{self.layout} has {len(self.axes)} axes, so `wrap` needs as many extents."
            )
        object.__setattr__(self, "cell", float(cell))
        object.__setattr__(self, "wrap", extents and tuple(map(float, extents)))

    def __repr__(self) -> str:
        field = "" if self.field is None else f", field={self.field!r}"
        return f"Grid({self.layout}, cell={self.cell}, wrap={self.wrap}{field})"

    @cached_property
    def float_bits(self) -> int:
        """Of its widest float coordinate, or 0 if all are integers."""
        return max(8 * f.type.dtype.itemsize if f.type.dtype.kind == "f" else 0 for f, _ in self.axes)

    @cached_property
    def axes(self) -> tuple[tuple[Field, int], ...]:
        fields = self.layout.fields
        scalars = [fields[a] for a in "xyz" if a in fields and fields[a].type.shape is Shape.SCALAR]
        if self.field is None and [field.name for field in scalars[:2]] == ["x", "y"]:
            return tuple((field, field.column) for field in scalars)
        vector = self._vector()
        return tuple((vector, vector.column + part) for part in range(vector.type.length))

    def _vector(self) -> Field:
        fields = self.layout.fields
        names = [n for n, f in fields.items() if f.type.shape is Shape.VECTOR and f.type.length in (2, 3)]
        if self.field is None and len(names) == 1:
            return fields[names[0]]
        if isinstance(self.field, str) and self.field in names:
            return fields[self.field]
        if self.field is not None:
            fix = (
                f"Choose from {', '.join(map(repr, names))}."
                if names
                else "For fields x and y, leave it out."
            )
            raise DeclarationError(
                f"A Grid's `field` names a Vec2 or Vec3 field of {self.layout}, not {self.field!r:.80}. {fix}"
            )
        choices = " or ".join(f'`field="{name}"`' for name in names)
        raise DeclarationError(
            f"A Grid needs {self.layout} to have fields x and y, or one vector field."
            + f" It has {len(names)}, so name one: {choices}." * bool(names)
        )


@dataclass(frozen=True, init=False, repr=False)
class LatticeTerm(IndexTerm):
    """The term behind `vocabulary.Cells`."""

    layout: Layout
    shape: tuple[int, ...]
    wrap: bool

    def __init__(self, component: type, shape: Sequence[int], wrap: bool = False) -> None:
        sides = tuple(shape) if isinstance(shape, Iterable) else ()
        if len(sides) not in (2, 3) or not all(
            isinstance(side, numbers.Integral) and side > 0 for side in sides
        ):
            raise DeclarationError(
                f"The `shape` of Cells is two or three whole numbers above 0, not {shape!r:.80}."
            )
        if not isinstance(wrap, bool | np.bool_):
            raise DeclarationError(f"The `wrap` of Cells is True or False, not {wrap!r:.80}.")
        vars(self).update(
            layout=layout_of(component, "component"), shape=tuple(map(int, sides)), wrap=bool(wrap)
        )
        if math.prod(self.shape) > limits.LATTICE_CELLS:
            raise LimitError(f"A lattice has at most {limits.LATTICE_CELLS:,} cells. Use a smaller `shape`.")
        for name in "xyz"[: len(sides)]:
            kind = self.layout.fields[name].type if name in self.layout.fields else None
            if not (
                kind and kind.shape is Shape.SCALAR and kind.dtype.kind in "iu" and kind.dtype != np.uint64
            ):
                raise DeclarationError(
                    f"Cells of {len(sides)} sides needs {self.layout} to have an integer field `{name}`, "
                    f"such as `{name}: i32`. For positions that are floats, use a `Grid`."
                )

    def __repr__(self) -> str:
        return f"Cells({self.layout}, shape={self.shape}, wrap={self.wrap})"

    @cached_property
    def axes(self) -> tuple[tuple[Field, int], ...]:
        fields = (self.layout.fields[name] for name in "xyz"[: len(self.shape)])
        return tuple((field, field.column) for field in fields)


@dataclass(frozen=True, init=False, repr=False)
class SortTerm(IndexTerm):
    """The term behind `vocabulary.SortedBy`. Its one axis is the field."""

    sorts = True
    layout: Layout
    field: str
    descending: bool

    def __init__(self, component: type, field: str, descending: bool = False) -> None:
        if not isinstance(descending, bool | np.bool_):
            raise DeclarationError(f"The `descending` of SortedBy is True or False, not {descending!r:.80}.")
        vars(self).update(layout=layout_of(component, "component"), field=field, descending=bool(descending))
        if not isinstance(field, str) or field not in self._choices:
            choices = ", ".join(map(repr, self._choices))
            raise DeclarationError(
                f"SortedBy takes the name of a number in {self.layout}, not {field!r:.80}. "
                + (f"Choose from {choices}." if choices else "It has none, so keep one in another component.")
            )

    def __repr__(self) -> str:
        return f"SortedBy({self.layout}, {self.field!r}{', descending=True' * self.descending})"

    def misplaced(self, kind: str) -> str:
        return (
            f"`{self}` orders a query, as in `Annotated[Query[...], {self}]`, and never a system's own "
            "entities. To visit them in order, loop over such a query in a `@job`."
        )

    @property
    def _choices(self) -> dict[str, tuple[Field, int]]:
        found = {}
        for name, field in self.layout.fields.items():
            if field.type.shape is Shape.SCALAR:
                found[name] = field, field.column
            elif field.type.shape is Shape.VECTOR:
                for part, axis in enumerate("xyzw"[: field.type.length]):
                    found[f"{name}.{axis}"] = field, field.column + part
        return found

    @cached_property
    def axes(self) -> tuple[tuple[Field, int], ...]:
        return (self._choices[self.field],)
