"""A Buffer field as a live list."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, MutableSequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ecsjobs.schema.fields import Field
from ecsjobs.storage import buffers
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world import field_views
from ecsjobs.world.permissions import Permission, checked_value, refuse_write

_STORE = "self._cursor.store"


class BufferHandle(MutableSequence[Any]):
    """`cursor` is a `handles.Cursor`. A copy or a pickle of the handle is a plain list."""

    def __init__(self, cursor: Any, field: Field, permission: Permission) -> None:
        self._cursor, self._field, self._permission = cursor, field, permission
        if permission is Permission.BODY:
            field_views.track(self, field, cursor.columns[field.column], cursor.row)

    def _is_at(self, pointers: np.ndarray, row: int) -> bool:
        return self._cursor.columns[self._field.column] is pointers and self._cursor.row == row

    def _detach(self) -> None:
        """Go on with a copy of the items, apart from the world; see `field_views`."""
        pointers = np.zeros(1, np.int64)
        buffers.assign(pointers, 0, self._items())
        weakref.finalize(self, buffers.release, pointers)
        own = SimpleNamespace(columns={self._field.column: pointers}, row=0, store=self._cursor.store)
        own.current, own.stamp = lambda: own, lambda: None
        self._cursor = own

    def _items(self) -> np.ndarray:
        cursor = self._cursor.current()
        return buffers.items(cursor.columns[self._field.column], cursor.row, self._field.type.dtype)

    def _checked(self, values: Iterable[Any]) -> np.ndarray:
        if self._permission is Permission.READ:
            refuse_write(self._field, self._cursor.layout)
        return checked_value(self._field, self._permission, list(values))

    def _assign(self, stored: np.ndarray, start: int = 0) -> None:
        cursor = self._cursor.current()
        cursor.store.turn.close()
        cursor.stamp()
        buffers.assign(cursor.columns[self._field.column], cursor.row, stored, start)

    def _replace(self, values: list[Any]) -> None:
        self._assign(self._checked(values))

    def _delete(self, index: Any) -> None:
        nothing, count = self._checked(()), len(self._items())
        places = range(count)[index]
        if places == count - 1:
            self._assign(nothing, places)
        else:
            self._replace(np.delete(self._items(), places).tolist())

    @reads(_STORE)
    def __len__(self) -> int:
        return len(self._items())

    @reads(_STORE)
    def __getitem__(self, index: Any) -> Any:
        found = self._items()[index]
        return self._field.to_python(found) if isinstance(index, slice) else self._field.item_to_python(found)

    @writes(_STORE)
    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            values = list(self)
            values[index] = value
            return self._replace(values)
        (stored,) = self._checked([value])
        self._items()[index] = stored
        self._cursor.stamp()

    @writes(_STORE)
    def __delitem__(self, index: Any) -> None:
        self._delete(index)

    def insert(self, index: int, value: Any) -> None:
        self[index:index] = [value]

    def extend(self, values: Iterable[Any]) -> None:
        self._extend(self._checked(values))

    @writes(_STORE)
    def _extend(self, stored: np.ndarray) -> None:
        self._assign(stored, len(self._items()))

    def append(self, value: Any) -> None:
        self.extend([value])

    @writes(_STORE)
    def pop(self, index: int = -1) -> Any:
        value = self[index]
        self._delete(index)
        return value

    @writes(_STORE)
    def remove(self, value: Any) -> None:
        self._delete(self.index(value))

    @writes(_STORE)
    def reverse(self) -> None:
        self._replace(list(self)[::-1])

    @writes(_STORE)
    def clear(self) -> None:
        self._replace([])

    @writes(_STORE)
    def sort(self, **options: Any) -> None:
        self._replace(sorted(self, **options))

    @reads(_STORE)
    def copy(self) -> list[Any]:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.copy(),)

    @reads(_STORE)
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._items(), dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BufferHandle | list | tuple | np.ndarray) and self.copy() == list(other)

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, self.copy()))}]"
