"""`SortedBy`: a query's entities in the order of one field, as Python holds it."""

from __future__ import annotations

import numpy as np

from ecsjobs.jobs.graph import run_here
from ecsjobs.native.log import owned_logs
from ecsjobs.native.structs import address_of
from ecsjobs.schema.indexes import SortTerm
from ecsjobs.storage.query.blocks import number_kind
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.sorting.job import sort
from ecsjobs.storage.sorting.keys import Sorting


class SortIndex:
    def __init__(self, view: BoundView, term: SortTerm) -> None:
        ((field, column),) = term.axes
        logs = owned_logs(Sorting)
        self.term, self._view, self._order = term, view, logs["order"]
        self.native = Sorting(view=view.address, column=column, descending=int(term.descending), **logs)
        self.native.link(
            component=view.selection.mentioned.index(term.layout), filters=int(not view.rechecks)
        )
        self.native.link(number_kind=number_kind(field.type.dtype), number_size=field.type.dtype.itemsize)
        self.address = view.native.sorting = address_of(self.native)

    def ids(self) -> np.ndarray:
        """As last sorted."""
        return self._order.items(np.int64)

    def ids_now(self) -> np.ndarray:
        self._view.store.turn.close()  # the index holds the state of one sort
        self._view.refresh(random_access=True)
        if not run_here(sort.call, self.address):
            raise MemoryError(f"No memory to sort {self.term}.")
        return self.ids()
