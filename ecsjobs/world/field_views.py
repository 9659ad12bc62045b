"""Lets what a Python body read from a field keep its values when the field is assigned.

An array or Buffer read from a field is a view, and assigning to the field overwrites its memory. In Python
the variable would still hold the old object, which is why `c.a, c.b = c.b, c.a` swaps. So each view that a
body still holds becomes a copy just before. A pass in `kernels.passes` does so when compiled.
"""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ecsjobs.schema.fields import Field
from ecsjobs.world.permissions import for_body


class _Views(weakref.WeakValueDictionary[int, Any]):
    """The views of one field, by their ids. It lives as long as one of them does."""

    column: np.ndarray  # held so that its id stays its own
    field: Field


_by_place: weakref.WeakValueDictionary[tuple[int, int], _Views] = weakref.WeakValueDictionary()


def track(view: Any, field: Field, column: np.ndarray, row: int) -> Any:
    """Note a view, which must have a `_detach` method, of the field in this row. Returns it."""
    views = _by_place.get((id(column), row))
    if views is None:
        views = _by_place[id(column), row] = _Views()
        views.column, views.field = column, field
    views[id(view)], view._views = view, views
    return view


def detach_all(column: np.ndarray, row: int) -> None:
    views = _by_place.pop((id(column), row), None)
    for view in [] if views is None else list(views.values()):
        view._views = None
        view._detach()


def replaces(value: Any, items: np.ndarray) -> bool:
    """Whether assigning this gives an array field other items. One number only fills those that it has."""
    is_itself = isinstance(value, np.ndarray) and value.__array_interface__ == items.__array_interface__
    return np.ndim(value) > 0 and not is_itself


class FieldArray(np.ndarray):
    """A view of a field, or a slice of such a view. What is computed from it is an ordinary array."""

    _views: _Views | None = None

    def __array_finalize__(self, source: Any) -> None:
        views = getattr(source, "_views", None)
        if views is not None and np.may_share_memory(self, source):
            views[id(self)], self._views = self, views

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __setitem__(self, index: Any, value: Any) -> None:
        views = self._views
        is_fields = views is not None and self.dtype == views.field.type.dtype
        super().__setitem__(index, for_body(views.field, value) if views and is_fields else value)

    def _detach(self) -> None:
        state: Any = np.array(self).__reduce__()[2]
        self.__setstate__(state)  # the one way to give an array other memory

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))
