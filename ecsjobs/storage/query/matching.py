"""Which tables and rows a selection matches, for Python. `views` is the same for compiled code."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ecsjobs.schema.builtin import PREFAB
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import Selection
from ecsjobs.storage.records import ARRIVALS
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table


def is_hidden(table: Table, named: Collection[Layout], required: Collection[Layout]) -> bool:
    """Prefabs match only where `Prefab` is named, and the despawned where a cleanup component is required."""
    hides_prefabs = PREFAB in table.first and PREFAB not in named
    return hides_prefabs or (table.dead and not any(layout.cleanup for layout in required))


class Matcher:
    """The tables that a selection matches in one store, in the order they were made."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self.store, self.selection = store, selection
        self.components = {layout: store.component(layout) for layout in selection.mentioned}
        self._tables: list[Table] = []
        self._epochs = -1, 0
        # The store's compactions, how many candidates were examined and how many found, and those.
        self._found: tuple[int, int, int, list[Table]] = (-1, 0, 0, [])
        needed = [self.components[layout] for layout in selection.required if not layout.sparse]
        self._rarest = min(needed, key=lambda each: len(each.tables), default=None)

    @property
    def tables(self) -> list[Table]:
        store = self.store
        if self._epochs != (epochs := (store.tables_epoch, store.state.order)):
            self._tables, self._epochs = store.in_order(self.found()), epochs
        return self._tables

    def found(self) -> list[Table]:
        """With retired tables among them. It is one list, that only grows, until the store is compacted."""
        store = self.store
        compactions, examined, count, tables = self._found
        if compactions != store.compactions:
            examined, count, tables = 0, 0, []
        candidates = self._rarest.tables if self._rarest else store.listed
        # Safe to repeat, since Ctrl-C or a signal handler's own query may come at any call.
        tables[count:] = [table for table in candidates[examined:] if self.matches(table)]
        self._found = store.compactions, len(candidates), len(tables), tables
        return tables

    def matches(self, table: Table) -> bool:
        """Whether any row of the table could match."""
        selection, held = self.selection, table.first
        if is_hidden(table, selection.mentioned, selection.required):
            return False
        for clause in selection.clauses:
            if clause.negated:
                if clause.layouts[0] in held and not selection.varies_by_row(clause.layouts[0]):
                    return False
            elif not any(layout in held or layout.sparse for layout in clause.layouts):
                return False
        return all(table.values[value.layout] == value.packed for value in selection.values)

    def rows_of(self, layout: Layout, table: Table, rows: np.ndarray) -> np.ndarray:
        """For rows of a table, the component's own rows; -1 where it is absent or counts as off."""
        if layout.sparse:
            own = self.store.sparse[layout].positions[table.ids[rows] & INDEX_MASK].astype(np.int64) - 1
        else:
            own = rows if layout in table.first else np.full(len(rows), -1)
        if self.selection.tests_switch(layout) and (held := own >= 0).any():
            held[held] = self.columns(layout, table)[-1][own[held]]
            own = np.where(held, own, -1)
        return own

    def columns(self, layout: Layout, table: Table) -> list[np.ndarray]:
        return (self.store.sparse[layout].dense if layout.sparse else table).columns[layout]

    def changed_chunks(self, table: Table, seen: int) -> np.ndarray:
        changed = np.ones(table.chunks(len(table)), bool)
        for layouts in self.selection.changed:
            columns = [ARRIVALS, *(self.components[layout].version_column for layout in layouts)]
            changed &= (table.versions[: len(changed), columns] > seen).any(axis=1)
        return changed

    def filter(self, table: Table, rows: np.ndarray, seen: int = -1) -> np.ndarray:
        """Those of a matched table's rows that match."""
        if self.selection.changed:
            rows = rows[self.changed_chunks(table, seen)[rows >> table.chunk_shift]]
        for clause in self.selection.row_clauses:
            present = np.any([self.rows_of(layout, table, rows) >= 0 for layout in clause.layouts], axis=0)
            rows = rows[present != clause.negated]
        return rows

    @property
    def takes_whole_tables(self) -> bool:
        return not (self.selection.changed or self.selection.row_clauses)
