"""A selection bound to a world, as compiled code reads it. `matching` is the same for Python.

A match is a run of words: a table's address, then for each component that the selection names the address of
its first `Column` record, or 0. So a column that grows rebinds nothing. `index` counts those components.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ecsjobs.native.compiler import inline, native, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Many, Struct, address, address_of, at, bytes_at, words_at
from ecsjobs.schema.entity import INDEX_MASK
from ecsjobs.schema.layout import Layout
from ecsjobs.schema.selection import Selection
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.order import sort_by_serial
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.query.moves import Moves
from ecsjobs.storage.records import ARRIVALS, Column, Component, State, TableRecord, find
from ecsjobs.storage.store import Store
from ecsjobs.storage.table import Table


class View(Struct):
    state: State
    matches: int
    match_size: int
    count: int
    by_table: Many[int]  # by table number, the address of its match, or 0
    components: Many[int]  # by index
    tests: Many[int]  # for each row clause: negated, a count, and that many (index, tests its switch)
    test_words: int
    changed: Many[int]  # for each Changed term: a count, and that many indices
    changed_words: int
    written: Many[int]  # indices
    written_count: int
    system_state: SystemState
    position: int  # of its system, in the order that versions follow
    spatial_index: int  # the address of its grid or its lattice, if it has one
    sorting: int  # the address of its `Sorting`, if it has `SortedBy`
    moves: Moves  # set if what a body writes through it can move an entity in a live index


@inline
def match_at(view: View, number: int) -> Many[int]:
    return words_at(view.matches + number * view.match_size)


@inline
def match_of(view: View, entity: int) -> Many[int]:
    """The match of an entity's table, or null."""
    slot = find(view.state, entity)
    return words_at(view.by_table[slot.table] if slot else 0)


@prebuilt
@inline
def own_row(view: View, match: Many[int], index: int, row: int, tests_switch: int) -> int:
    """The row of a component's columns for a row of the table; -1 if it is absent or counts as off."""
    if match[1 + index] == 0:
        return -1
    component = at(Component, view.components[index])
    if component.positions:
        row = component.positions[at(TableRecord, match[0]).ids[row] & INDEX_MASK] - 1
    if row >= 0 and tests_switch:
        return row if bytes_at(at(Column, match[1 + index])[component.value_columns].data)[row] else -1
    return row


@native
def chunk_changed(view: View, table: TableRecord, chunk: int) -> bool:
    first, seen, word = chunk * view.state.version_columns, view.system_state.seen, 0
    if table.versions[first + ARRIVALS] > seen:
        return True
    while word < view.changed_words:
        count, written = view.changed[word], False
        for number in range(count):
            column = at(Component, view.components[view.changed[word + 1 + number]]).version_column
            written |= table.versions[first + column] > seen
        if not written:
            return False
        word += 1 + count
    return True


@inline
def untouched_chunks(view: View, table: TableRecord, first: int, last: int) -> int:
    """How many chunks from `first` on have no version at all that is new to the view's system."""
    versions, columns, seen = table.versions, view.state.version_columns, view.system_state.seen
    place, end = first * columns, (last + 1) * columns
    while place < end and versions[place] <= seen:
        place += 1
    return place // columns - first if place >= (first + 1) * columns else 0


@native
def passes_tests(view: View, match: Many[int], row: int) -> bool:
    word = 0
    while word < view.test_words:
        negated, count, present = view.tests[word], view.tests[word + 1], 0
        for number in range(count):
            index, tests_switch = view.tests[word + 2 + 2 * number], view.tests[word + 3 + 2 * number]
            present |= own_row(view, match, index, row, tests_switch) >= 0
        if present == negated:
            return False
        word += 2 + 2 * count
    return True


@inline
def row_matches(view: View, match: Many[int], row: int) -> bool:
    if view.changed_words:
        table = at(TableRecord, match[0])
        if not chunk_changed(view, table, row >> table.chunk_shift):
            return False
    return view.test_words == 0 or passes_tests(view, match, row)


@native
def stamp_written(view: View, table: TableRecord, first_chunk: int, last_chunk: int) -> None:
    state = view.state
    for number in range(view.written_count):
        column = at(Component, view.components[view.written[number]]).version_column
        if column:
            for chunk in range(first_chunk, last_chunk + 1):
                table.versions[chunk * state.version_columns + column] = state.base + view.position


@entry
def sort_matches(view: View) -> None:
    """Put the matches in the order of their tables. `BoundView.listed` no longer gives their places."""
    sort_by_serial(view.matches, view.count, view.match_size, 1)
    for number in range(view.count):
        match = match_at(view, number)
        view.by_table[at(TableRecord, match[0]).number] = address(match)


class BoundView(Matcher):
    def __init__(self, store: Store, selection: Selection, system_state: SystemState, position: int) -> None:
        super().__init__(store, selection)
        for layouts in selection.changed:
            for layout in layouts:
                store.track_changes(layout)
        self.system_state, self.position = system_state, position
        self.copies: dict[tuple[Layout, Table], Table] = {}
        self.copied: frozenset[Layout] = frozenset()
        self.moves: Moves | None = None  # as in `native`
        self.rechecks = False  # its system may switch a row while a loop over it is under way
        self.native = View(state=store.address, system_state=system_state, position=position)
        self.address = address_of(self.native)
        self.listed: list[Table] = []  # the tables that have matches. A new list means that all have moved
        self._found_list: list[Table] | None = None
        self._matches = np.zeros((0, 1 + len(self.components)), np.int64)
        self._by_table = np.zeros(0, np.int64)
        index = selection.mentioned.index
        tests: list[int] = []
        for clause in selection.row_clauses:
            tests += [clause.negated, len(clause.layouts)]
            for layout in clause.layouts:
                tests += [index(layout), selection.tests_switch(layout)]
        changed = [word for layouts in selection.changed for word in (len(layouts), *map(index, layouts))]
        written = list(map(index, selection.written))
        self.native.link(components=np.array([each.address for each in self.components.values()], np.int64))
        self.native.link(tests=np.array(tests, np.int64), test_words=len(tests))
        self.native.link(changed=np.array(changed, np.int64), changed_words=len(changed))
        self.native.link(written=np.array(written, np.int64), written_count=len(written))

    @property
    def version(self) -> int:
        """What its system stamps in the running frame."""
        return self.store.state.base + self.position

    def table_for(self, layout: Layout, table: Table) -> Table | None:
        """The table whose columns the view reads for a component: the live one, or a copy of it."""
        live = self.store.sparse[layout].dense if layout.sparse else table
        if layout not in live.first:
            return None
        if layout not in self.copied:
            return live
        if (layout, live) not in self.copies:
            values = {layout: live.values[layout]} if layout.shared else {}
            self.copies[layout, live] = Table([layout], values)
        return self.copies[layout, live]

    def columns(self, layout: Layout, table: Table) -> list[np.ndarray]:
        source = self.table_for(layout, table)
        assert source is not None
        return source.columns[layout]

    def refresh(self, random_access: bool) -> None:
        """Catch up with the store's tables, in time that follows the new ones."""
        found, numbers = self.found(), len(self.store.numbered)
        is_full = len(found) > len(self._matches) or (random_access and numbers > len(self._by_table))
        if is_full or found is not self._found_list:
            self._found_list, self.listed, self.native.count = None, [], 0
            self._matches = np.zeros((2 * len(found), self._matches.shape[1]), np.int64)
            self._by_table = np.zeros(2 * numbers * random_access, np.int64)
            self.native.link(
                matches=self._matches, match_size=8 * self._matches.shape[1], by_table=self._by_table
            )
            self._found_list = found
        first = len(self.listed)
        if new := found[first:]:
            self._matches[first : len(found)] = [self._match(table) for table in new]
            if random_access:
                self._by_table[[table.number for table in new]] = self.match_address(
                    np.arange(first, len(found))
                )
            self.native.count = len(found)
            self.listed += new

    def match_address(self, place: Any) -> Any:
        """That of the table at this place in `listed`."""
        return self.native.matches + place * self.native.match_size

    def _match(self, table: Table) -> list[int]:
        sources = {layout: self.table_for(layout, table) for layout in self.components}
        return [table.address, *(own.column_address(c) if own else 0 for c, own in sources.items())]
