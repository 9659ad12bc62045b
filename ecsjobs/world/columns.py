"""A component over many rows, with NumPy arrays as its fields."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from ecsjobs.schema.errors import FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.schema.layout import Layout
from ecsjobs.world import field_views
from ecsjobs.world.permissions import Permission, for_body, refuse_write


class Columns:
    """Assigning to a field fills its array, so `pos.x += 1` and `pos.x = 0` both write in place."""

    def __init__(
        self, layout: Layout, permission: Permission, count: int, fetch: Callable[[Field], np.ndarray]
    ) -> None:
        arrays = {name: fetch(field) for name, field in layout.fields.items() if field not in layout.buffers}
        if permission is Permission.READ:
            arrays = {name: read_only(array) for name, array in arrays.items()}
        vars(self).update(
            arrays, _ecs_layout=layout, _ecs_permission=permission, _ecs_count=count, _ecs_arrays=arrays
        )
        for name in arrays if permission is Permission.BODY else ():
            self._ecs_view(name)

    def _ecs_view(self, name: str) -> None:
        array = self._ecs_arrays[name]
        vars(self)[name] = field_views.track(
            array.view(field_views.FieldArray), self._ecs_layout.fields[name], array, 0
        )

    def __getattr__(self, name: str) -> Any:
        layout = vars(self).get("_ecs_layout")
        if layout is None or name.startswith("__"):
            raise AttributeError(name)
        try:
            field = layout.field(name)
        except FieldError as error:
            raise AttributeError(str(error)) from None
        raise FieldError(f"{field} is a Buffer, which has no array form. Reach it one entity at a time.")

    def __setattr__(self, name: str, value: Any) -> None:
        field = self._ecs_layout.field(name)
        if self._ecs_permission is Permission.READ:
            refuse_write(field, self._ecs_layout)
        if value is getattr(self, name) and not field.type.enum:
            return
        array, in_body = self._ecs_arrays[name], self._ecs_permission is Permission.BODY
        stored = field.many(for_body(field, value) if in_body and not field.type.enum else value, len(array))
        if in_body and field_views.replaces(value, array):
            field_views.detach_all(array, 0)
            self._ecs_view(name)
        array[:] = stored

    def __len__(self) -> int:
        return self._ecs_count

    def __copy__(self) -> Columns:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"<{self._ecs_layout} of {len(self):,} entities>"


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view
