"""A resource is a table of one row, so that it has the columns of a component."""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.fieldtypes import Shape
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.resource_arrays import ResourceArray
from ecsjobs.storage.table import Table, field_array

_UNSET: Any = object()


class ResourceStorage:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.table = Table([layout])
        self.table.resize(1)
        self.table.native.count = 1
        self.columns = self.table.columns[layout]
        for column in self.columns:
            column[:] = 0
        self.address = self.table.column_address(layout)
        self.arrays = {f.name: ResourceArray(self.columns[f.column][0], f.type.dtype) for f in layout.arrays}
        self._object = _UNSET
        if not layout.is_object:
            self.set(self.checked(layout.cls()))

    @property
    def has_object(self) -> bool:
        return self._object is not _UNSET

    @property
    def is_viewed(self) -> bool:
        """Whether a user holds an array over its memory. Each of `arrays` has one, of its header."""
        return self.table.views > len(self.arrays) or any(array.is_lent for array in self.arrays.values())

    @property
    def object(self) -> Any:
        if self._object is _UNSET:
            try:
                self._object = self.layout.cls()
            except TypeError as error:
                raise DeclarationError(
                    f"{self.layout} was never set, and has no defaults. "
                    f"Call `world.set_resource({self.layout}(...))`."
                ) from error
        return self._object

    def unset_object(self) -> Any:
        """Returns the object that it had."""
        held, self._object = self._object, _UNSET
        return held

    def checked(self, value: Any) -> Any:
        """A value in the form that `set` takes."""
        if self.layout.is_object:
            return value
        return [(field, field.one(getattr(value, name)).copy()) for name, field in self.layout.fields.items()]

    def set(self, checked: Any) -> list[Any]:
        """Returns the object replaced, if any."""
        if self.layout.is_object:
            replaced, self._object = [self._object], checked
            return replaced
        for field, stored in checked:
            self.write(field, stored)
        return []

    def write(self, field: Field, stored: np.ndarray) -> None:
        """`stored` is checked, and not shared with the user."""
        if field.type.shape is Shape.NDARRAY:
            self.arrays[field.name].replace(stored)
        elif field.type.shape is Shape.BUFFER:
            buffers.assign(self.columns[field.column], 0, stored)
        else:
            field_array(field, self.columns)[0] = stored

    def read_all(self) -> dict[str, np.ndarray]:
        return {name: self.read(field) for name, field in self.layout.fields.items()}

    def read(self, field: Field) -> np.ndarray:
        if field.type.shape is Shape.NDARRAY:
            return self.arrays[field.name].live
        if field.type.shape is Shape.BUFFER:
            return buffers.items(self.columns[field.column], 0, field.type.dtype)
        return field_array(field, self.columns)[0, ...]
