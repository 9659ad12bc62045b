"""Copies of the columns that a system both writes and reads through a `Query`, taken as it begins."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable

from ecsjobs.jobs.graph import PREPARE
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, OwnedLog
from ecsjobs.native.structs import Struct, address_of, at, size_of, words_at
from ecsjobs.native.system import copy_bytes
from ecsjobs.params.protocol import ExtraJob
from ecsjobs.schema.layout import Layout
from ecsjobs.storage import buffers
from ecsjobs.storage.query.views import BoundView
from ecsjobs.storage.records import Column, TableRecord
from ecsjobs.storage.table import Table


class Copy(Struct):
    rows: TableRecord
    source: Column
    target: Column
    item_size: int  # of a Buffer's items, else 0


class Copies(Struct):
    copies: Log


@entry
def _copy(copies: Copies, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return copies.copies.size // size_of(Copy)
    for number in range(begin, end):
        copy = at(Copy, copies.copies.data)[number]
        if copy.item_size == 0:
            copy_bytes(copy.target.data, copy.source.data, copy.rows.count * copy.source.size)
        for row in range(copy.rows.count if copy.item_size else 0):
            source, target = words_at(copy.source.data + 8 * row), words_at(copy.target.data + 8 * row)
            if not buffers.fill(target, source[0] + buffers.HEADER, buffers.length(source), copy.item_size):
                return -1
    return 0


def _free_buffers(copies: Iterable[Table]) -> None:
    for copy in copies:
        for field in copy.layouts[0].buffers:
            buffers.release(copy.columns[copy.layouts[0]][field.column])


class ColumnCopies:
    def __init__(self, view: BoundView) -> None:
        self.view, self._copies = view, OwnedLog()
        self.native = Copies(copies=self._copies)
        # The store's compactions, its resized tables and the view's copies, as counted at the last refresh.
        self._seen = -1, 0, 0
        self.preparing_job = ExtraJob("copy", _copy.address, address_of(self.native))
        weakref.finalize(self, _free_buffers, view.copies.values()).atexit = False

    def refresh(self) -> None:
        store, copies = self.view.store, self.view.copies
        (compactions, resized, count), self._seen = self._seen, (-1, 0, 0)
        if compactions != store.compactions:
            for key in [key for key in copies if key[1].is_dropped]:
                _free_buffers([copies.pop(key)])
            resized, count, self._copies.size = len(store.resized), 0, 0
        for layout, live in reversed(list(itertools.islice(reversed(copies), len(copies) - count))):
            self._fit(layout, live)
            item_sizes = {field.column: field.type.dtype.itemsize for field in layout.buffers}
            for column in range(len(layout.columns)):
                source, target = (
                    table.column_address(layout, column) for table in (live, copies[layout, live])
                )
                copy = Copy(
                    rows=live.address, source=source, target=target, item_size=item_sizes.get(column, 0)
                )
                self._copies.append(bytes(copy))
        for layout, live in itertools.product(self.view.copied, store.resized[resized:]):
            if (layout, live) in copies:
                self._fit(layout, live)
        self._seen = store.compactions, len(store.resized), len(copies)

    def _fit(self, layout: Layout, live: Table) -> None:
        if (copy := self.view.copies[layout, live]).capacity != live.capacity:
            _free_buffers([copy])
            copy.resize(live.capacity)
            for field in layout.buffers:
                copy.columns[layout][field.column][:] = 0
