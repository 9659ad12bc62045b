"""`World`: everything, for a Python job that stands alone between two sync points."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ecsjobs.params.protocol import Param, Visit
from ecsjobs.schema import terms
from ecsjobs.storage.store import FRAME


class WorldParam(Param[terms.WholeWorld], serves=terms.WholeWorld):
    _unlocked = False

    def python_begin(self) -> None:
        self._unlocked = True
        self.setup.store.pins.discard(FRAME)

    def python_values(self, visit: Visit) -> Iterable[Any]:
        return [visit.world]

    def abandon(self) -> None:
        if self._unlocked:
            self.setup.store.pins.add(FRAME)
        self._unlocked = False

    def python_end(self) -> None:
        self.abandon()
        store = self.setup.store
        store.borrows.stamp(store.state.version)
        self.setup.system_state.seen = store.state.version  # so that its own writes don't count as changes
        store.state.version += 1
