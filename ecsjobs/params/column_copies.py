"""Copies of the columns that a system both writes and reads through a `Query`, taken as it begins."""

from __future__ import annotations

import weakref
from collections.abc import Iterable

from ecsjobs.jobs.graph import PREPARE
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Many, Struct, address_of, run_of, words_at
from ecsjobs.native.system import copy_bytes
from ecsjobs.params.protocol import ExtraJob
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
    copies: Many[Copy]
    count: int


@entry
def _copy(copies: Copies, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return copies.count
    for number in range(begin, end):
        copy = copies.copies[number]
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
        self.view, self.native = view, Copies()
        self.preparing_job = ExtraJob("copy", _copy.address, address_of(self.native))
        weakref.finalize(self, _free_buffers, view.copies.values()).atexit = False

    def refresh(self) -> None:
        copies = []
        for (layout, live), copy in list(self.view.copies.items()):
            if live.native.retired:
                _free_buffers([self.view.copies.pop((layout, live))])
                continue
            if copy.capacity < live.capacity:
                _free_buffers([copy])
                copy.resize(live.capacity)
                for field in layout.buffers:
                    copy.columns[layout][field.column][:] = 0
            item_sizes = {field.column: field.type.dtype.itemsize for field in layout.buffers}
            for column in range(len(layout.columns)):
                source, target = (table.column_address(layout, column) for table in (live, copy))
                copies.append(
                    Copy(rows=live.address, source=source, target=target, item_size=item_sizes.get(column, 0))
                )
        self.native.link(copies=run_of(Copy, copies), count=len(copies))
