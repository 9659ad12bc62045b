"""`Enabled[C]` in a query, as Python gets it."""

from __future__ import annotations

from ecsjobs.schema.layout import Layout
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world.handles import locate, stamp
from ecsjobs.world.permissions import Permission


class SwitchHandle:
    """One entity's switch. Like a component's handle, it follows the entity."""

    __slots__ = ("_entity", "_layout", "_permission", "_store")

    def __init__(self, store: Store, layout: Layout, entity: int, permission: Permission) -> None:
        self._store, self._layout, self._entity, self._permission = store, layout, entity, permission

    @property
    @reads("self._store")
    def value(self) -> bool:
        columns, row = locate(self._store, self._layout, self._entity)
        return bool(columns[-1][row])

    @value.setter
    @writes("self._store")
    def value(self, on: bool) -> None:
        columns, row = locate(self._store, self._layout, self._entity)
        columns[-1][row] = bool(on)
        if self._permission is Permission.WRITE:  # in a body, the query has counted it as written
            stamp(self._store, self._layout, self._entity)
            self._store.epoch += 1  # a kept query's index must not offer what is now off

    def __repr__(self) -> str:
        return f"Enabled(value={self.value})"
