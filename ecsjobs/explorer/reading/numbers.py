"""The columns of a class that hold one number each, and those among them that could place it on a map."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import dataclass

from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout

_PLACE = re.compile("pos|place|locat|transl|transf|coord|cell", re.IGNORECASE)
_MOTION = re.compile("vel|force|accel|speed|dir|heading|scale|size", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class NumberColumn:
    layout: Layout
    field: Field
    column: int
    path: str  # such as "points" or "place.x"

    @property
    def key(self) -> str:
        return f"{self.layout.key}.{self.path}"

    @property
    def name(self) -> str:
        return f"{self.layout}.{self.path}"

    @property
    def names(self) -> dict[int, str] | None:
        """Of its values, if it is an enum or a bool."""
        kind = self.field.type
        if kind.enum:
            return {int(member): member.name for member in kind.enum}
        return {0: "False", 1: "True"} if kind.dtype.kind == "b" else None


@dataclass(frozen=True, eq=False)
class Plane:
    """Two columns of one component, as the x and y of a map."""

    x: NumberColumn
    y: NumberColumn
    name: str
    doubt: int  # the lowest is likeliest to be a position

    @property
    def key(self) -> str:
        return f"{self.x.key}/{self.y.path}"


@functools.cache
def number_columns(layout: Layout) -> list[NumberColumn]:
    found = []
    for field in layout.fields.values():
        if field.type.shape is Shape.SCALAR:
            found.append(NumberColumn(layout, field, field.column, field.name))
        for column, axis in enumerate(field.type.axes, field.column):
            found.append(NumberColumn(layout, field, column, f"{field.name}.{axis}"))
    return found


@functools.cache
def planes(layout: Layout) -> list[Plane]:
    """Each pair of axes, of a vector or of fields named like `x` and `y`; or else its first two numbers."""
    plain = [
        each
        for each in number_columns(layout)
        if not (each.names or each.field.type.holds_entities or each.field.type.shape is Shape.QUAT)
    ]
    by_path, found = {each.path: each for each in plain}, []
    for stem in (path[:-1] for path in by_path if path.endswith("x") and f"{path[:-1]}y" in by_path):
        name = f"{layout}.{stem}".rstrip("._")
        doubt = 2 if _MOTION.search(stem or name) or stem in ("v", "d") else 0 if _PLACE.search(name) else 1
        axes = [axis for axis in "xyz" if stem + axis in by_path]
        for x, y in itertools.combinations(axes, 2):
            shown = f"{name} ({x}, {y})" if len(axes) > 2 else name
            found.append(Plane(by_path[stem + x], by_path[stem + y], shown, doubt))
    if not found and len(plain) > 1:
        x_column, y_column = plain[:2]
        name = f"{layout} ({x_column.path}, {y_column.path})"
        found.append(Plane(x_column, y_column, name, 1 if _PLACE.search(layout.name) else 3))
    return found
