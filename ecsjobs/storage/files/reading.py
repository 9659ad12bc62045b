"""Reads a file's values, in the form that their classes have now: new fields take their defaults."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ecsjobs.schema import limits
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage.events.queues import event_dtype
from ecsjobs.storage.files import classes, objects
from ecsjobs.storage.files.archive import Reader
from ecsjobs.storage.files.checks import distinct, require, whole
from ecsjobs.storage.files.classes import Description, Mismatch, default_of
from ecsjobs.storage.images.rows import Block, Ragged, TableImage


def split(items: Any, counts: Sequence[int]) -> list[Any]:
    return [items[start:stop] for start, stop in itertools.pairwise([0, *itertools.accumulate(counts)])]


class SavedClass:
    def __init__(
        self, archive: Reader, number: int, described: Description, layout: Layout, held: list[Any]
    ) -> None:
        self.number, self.layout, self._folder = number, layout, f"{number}.{layout.name}/"
        self._archive, self._fields, self._objects = archive, described["fields"], held

    def array(self, name: str, dtype: Any, *shape: int | None) -> np.ndarray:
        return self._archive.array(self._folder + name, dtype, *shape)

    def _pieces(self, field: Field, counts: list[int]) -> list[Any]:
        """A field's values in each table. Tables are restored in order, so each reads on from the last."""
        if field in self.layout.buffers:
            return self._lists(field, counts)
        if field.name not in self._fields:
            return split(self._column(field, sum(counts)), counts)
        shape = (sum(counts), *field.item_shape)
        member, _ = self._archive.open_array(self._folder + field.name, field.type.dtype, *shape)
        return [member.read_into] * len(counts)

    def _column(self, field: Field, count: int) -> np.ndarray:
        if field.name not in self._fields:
            return np.broadcast_to(default_of(self.layout, field), (count, *field.item_shape))
        return self.array(field.name, field.type.dtype, count, *field.item_shape)

    def _lists(self, field: Field, counts: list[int]) -> list[Ragged]:
        if field.name not in self._fields:
            default = default_of(self.layout, field)
            return [Ragged(np.full(count, len(default)), np.tile(default, count)) for count in counts]
        lengths = self.array(f"{field.name}.lengths", np.int64, sum(counts))
        require(((lengths >= 0) & (lengths <= limits.BUFFER_LENGTH)).all(), f"{field} has a wrong length")
        by_table = split(lengths, counts)
        totals = [int(own.sum()) for own in by_table]
        items = self.array(field.name, field.type.dtype, sum(totals))
        return list(map(Ragged, by_table, split(items, totals)))

    def _checked_objects(self, count: int) -> list[Any]:
        require(len(self._objects) == count, f"it has {len(self._objects)} of {count} {self.layout} objects")
        return self._objects

    def records(self, count: int) -> np.ndarray:
        columns = {name: self._column(field, count) for name, field in self.layout.fields.items()}
        records = np.zeros(count, self.layout.dtype)
        for name, column in columns.items():
            records[name] = column
        return records

    def events(self, count: int) -> np.ndarray:
        if not self._fields:
            self.array(".marks", np.uint8, count)
        return self.records(count) if self.layout.fields else np.zeros(count, event_dtype(self.layout))

    def fill(self, tables: list[TableImage]) -> None:
        """Give each table its rows of this component."""
        layout, counts = self.layout, [len(table.ids) for table in tables]
        total, nothing = sum(counts), [None] * len(tables)
        fields = {} if layout.shared else {name: self._pieces(f, counts) for name, f in layout.fields.items()}
        held = split(self._checked_objects(total), counts) if layout.is_object else nothing
        switches = split(self.array(".enabled", np.bool_, total), counts) if layout.enableable else nothing
        for place, table in enumerate(tables):
            own = {name: pieces[place] for name, pieces in fields.items()}
            table.blocks[layout] = Block(own, held[place], switches[place])
        if layout.shared:
            for table, value in zip(tables, self.records(len(tables)), strict=True):
                table.values[layout] = value.tobytes()

    def resource(self) -> Any:
        if self.layout.is_object:
            return self._checked_objects(1)[0]
        return {name: self._resource_field(field) for name, field in self.layout.fields.items()}

    def _resource_field(self, field: Field) -> np.ndarray:
        if field.name not in self._fields:
            return default_of(self.layout, field)
        if field.type.shape in (Shape.BUFFER, Shape.NDARRAY):
            return self.array(field.name, field.type.dtype, *[None] * field.type.length)
        return self._column(field, 1)[0]


class Input:
    """An opened file, with its classes found among the user's."""

    slot_count: int  # known once the entity index is read

    def __init__(self, archive: Reader, manifest: dict[str, Any], listed: list[type], allow_pickle: bool):
        self.archive, self.manifest, described = archive, manifest, manifest["classes"]
        if manifest["pickled"] and not allow_pickle:
            names = ", ".join(described[number]["name"] for number in manifest["pickled"])
            raise Mismatch(
                f"it holds pickled objects ({names}), and unpickling can run any code. "
                "If you trust the file, pass `allow_pickle=True`."
            )
        layouts, pickled = classes.resolve(described, listed), {}
        if manifest["pickled"]:
            pickled = objects.loads(archive.content(objects.OBJECTS), manifest["pickled"], layouts, listed)
        self._classes = {
            number: SavedClass(archive, number, described[number], layout, pickled.get(number, []))
            for number, layout in layouts.items()
        }

    def saved(self, number: Any, role: str) -> SavedClass:
        saved = self._classes[whole(number)]
        require(saved.layout.role == role, f"it uses {saved.layout} as a {role}")
        return saved

    def is_wanted(self, number: Any) -> bool:
        """False for a class that the caller did not list, and of which the world had nothing."""
        return whole(number, 0, len(self.manifest["classes"]) - 1) in self._classes

    def wanted(self, numbers: list[Any], role: str) -> list[SavedClass]:
        distinct(numbers, f"a {role}")
        return [self.saved(number, role) for number in numbers if self.is_wanted(number)]
