"""Pairs a Gymnasium space with the resource that holds its values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ecsjobs.schema.errors import DeclarationError, FieldError
from ecsjobs.schema.fields import Field
from ecsjobs.storage.snapshots.resources import sized_fields
from ecsjobs.world.many.resources import layout_with_fields

_PLAIN = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class ResourceSpace:
    """`role` is "action" or "observation"."""

    def __init__(self, role: str, resource: type, space: Any) -> None:
        layout = self.layout = layout_with_fields(resource, "vector_env")
        self._role, self._is_dict = role, isinstance(space, spaces.Dict)
        if set(space.spaces) != set(layout.fields) if self._is_dict else len(layout.fields) != 1:
            wanted = (
                f"a field for each key ({', '.join(map(str, space.spaces))})"
                if self._is_dict
                else "one field"
            )
            raise DeclarationError(
                f"For this `{role}_space`, {layout} needs {wanted}, and it has: "
                f"{', '.join(layout.fields) or 'none'}. Several fields take a `spaces.Dict`."
            )
        named = space.spaces if self._is_dict else dict.fromkeys(layout.fields, space)
        self.spaces: dict[Field, Any] = {layout.fields[name]: each for name, each in named.items()}
        for field, each in self.spaces.items():
            if not isinstance(each, _PLAIN):
                raise DeclarationError(
                    f"`{role}_space` has {each!r:.80}. Use Box, Discrete, MultiDiscrete, MultiBinary, "
                    "or a Dict of them."
                )
            if field in layout.arrays and role == "action" and len(each.shape or ()) != field.type.length:
                raise FieldError(
                    f"{field} has {field.type.length} dimension(s), and its space has shape {each.shape}."
                )
            if field not in sized_fields(layout):
                self._require_size(field, field.item_shape)

    def _require_size(self, field: Field, shape: tuple[int, ...]) -> None:
        wanted = self.spaces[field].shape
        if shape != wanted and (math.prod(shape) != math.prod(wanted) or min(len(shape), len(wanted)) > 1):
            raise FieldError(
                f"{field} has shape {shape}, and its {self._role} space has {wanted}. Make them agree."
            )

    def to_fields(self, given: Any, count: int) -> dict[str, np.ndarray]:
        """Actions as a row for each world, by field."""
        if self._is_dict and not (isinstance(given, Mapping) and given.keys() == self.layout.fields.keys()):
            raise ValueError(f"The actions are a dict of {', '.join(self.layout.fields)}, not {given!r:.80}.")
        fields = {}
        for field, space in self.spaces.items():
            array = field.items(given[field.name] if self._is_dict else given)
            if array.shape != (count, *space.shape):
                raise ValueError(
                    f"The actions for {field} have shape {array.shape}, and need {(count, *space.shape)}."
                )
            if field in self.layout.buffers:
                array = array.reshape(count, -1)
            fields[field.name] = (
                array if field in sized_fields(self.layout) else array.reshape(count, *field.item_shape)
            )
        return fields

    def from_columns(self, columns: list[np.ndarray]) -> Any:
        """Observations, given a column for each of `spaces`."""
        found = {}
        for (field, space), column in zip(self.spaces.items(), columns, strict=True):
            self._require_size(field, column.shape[1:])
            found[field.name] = cast = column.astype(space.dtype, copy=False).reshape(
                len(column), *space.shape
            )
            if (
                cast.dtype != column.dtype
                and cast.dtype.kind != "f"
                and (cast.ravel() != column.ravel()).any()
            ):
                raise FieldError(
                    f"{field} holds values that its space's {space.dtype} cannot. Use a wider dtype."
                )
        return found if self._is_dict else found.popitem()[1]
