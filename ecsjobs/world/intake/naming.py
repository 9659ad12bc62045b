"""Which column or attribute each field comes from."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from ecsjobs.schema.errors import FieldError, warn
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.world.intake.sources import DataSource

WHOLE = ""
Origins = dict[str, str]  # the name that a field comes from, under `WHOLE`; or that each axis does
_RENAMED_REPEATS = (".1", "_duplicated_0")  # what pandas and Polars add to a heading that a file repeats


class Headings:
    """A source's names, without the spaces that a file may have around them."""

    def __init__(self, source: DataSource, layouts: Sequence[Layout]) -> None:
        self._noun, self._layouts = source.noun, list(layouts)
        self._found: dict[str, list[str]] = collections.defaultdict(list)
        for name in source.names:
            self._found[name.strip()].append(name)

    def _titles(self, layout: Layout) -> list[str]:
        """What an export may have called the class, the most exact first."""
        full = [f"{each.cls.__module__}.{each.name}" for each in self._layouts]
        at = self._layouts.index(layout)
        number = full[: at + 1].count(full[at])
        return [full[at] if number == 1 else f"{full[at]}#{number}", layout.name]

    def _only(self, heading: str) -> str:
        repeats = [heading + end for end in _RENAMED_REPEATS if heading + end in self._found]
        if len(self._found[heading]) > 1 or repeats:
            hint = f", the second as `{repeats[0]}`" if repeats else ""
            raise FieldError(f"There are two {self._noun}s named `{heading}`{hint}. Drop or rename one.")
        return self._found[heading][0]

    def of_class(self, layout: Layout) -> str | None:
        return next((self._only(title) for title in self._titles(layout) if title in self._found), None)

    def _stems(self, layout: Layout, field: Field) -> list[str]:
        return [*(f"{title}.{field.name}" for title in self._titles(layout)), field.name]

    def _of_field(self, layout: Layout, field: Field) -> Origins:
        found: Origins = {}
        for stem in self._stems(layout, field):
            parts = {axis: f"{stem}.{axis}" for axis in field.type.axes if f"{stem}.{axis}" in self._found}
            if stem in self._found and not found:
                if parts:
                    raise FieldError(
                        f"{field} could come from the {self._noun} `{stem}` or from "
                        f"`{next(iter(parts.values()))}`. Drop or rename one."
                    )
                return {WHOLE: self._only(stem)}
            found |= {axis: self._only(heading) for axis, heading in parts.items() if axis not in found}
        return found

    def _fields(self) -> Iterator[tuple[Layout, Field]]:
        return ((layout, field) for layout in self._layouts for field in layout.fields.values())

    def origins(self) -> dict[Field, Origins]:
        origins = {field: self._of_field(layout, field) for layout, field in self._fields()}
        takers: dict[str, tuple[Field, str]] = {}
        for layout, field in self._fields():
            for axis, name in origins[field].items():
                has_namesake = sum(each.name == layout.name for each in self._layouts) > 1
                exact = f"{self._stems(layout, field)[0] if has_namesake else field}.{axis}".rstrip(".")
                if name in takers:
                    raise FieldError(
                        f"The {self._noun} `{name}` could go to {takers[name][0]} or to {field}. Name it "
                        f"`{takers[name][1]}` or `{exact}`."
                    )
                takers[name] = field, exact
        return origins

    def warn_of_capitals(self, origins: dict[Field, Origins]) -> None:
        """A heading such as `Age` is ignored, but was surely meant for the field `age`."""
        used = {name.strip() for found in origins.values() for name in found.values()}
        spare = {heading.casefold(): heading for heading in self._found if heading not in used}
        for layout, field in self._fields():
            for stem in self._stems(layout, field) if not origins[field] else ():
                if heading := spare.get(stem.casefold()):
                    warn(
                        f"The {self._noun} `{heading}` is ignored. For {field} to take it, name it `{stem}`."
                    )
