"""Gives a chunk system whole arrays where sparse or switched-off components break a chunk up.

The matching rows are copied side by side, the body runs on the copy, and what it may have written is copied
back. Rows that differ in which optional components they have go to separate calls.
"""

from __future__ import annotations

from ecsjobs.kernels.convention import MEMBER_WORDS
from ecsjobs.native.compiler import native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, reserve
from ecsjobs.native.structs import Many, address, at, size_of, words_at
from ecsjobs.native.system import call
from ecsjobs.runtime.dispatch.table_jobs import KernelCall, systems_of
from ecsjobs.storage.query.views import View, own_row, passes_tests
from ecsjobs.storage.records import Column, Component, TableRecord, copy_item

TAKEN = -1  # in place of a row's pattern, which has a bit for each component that the row is given


@native
def _take(scratch: Log, size: int) -> int:
    """The address of `size` more bytes of the scratch space, which has room."""
    scratch.size += (size + 7) & ~7
    return scratch.data + scratch.size - ((size + 7) & ~7)


@native
def _width(view: View, index: int) -> int:
    component = at(Component, view.components[index])
    return component.value_columns + component.switched


@native
def _copy_rows(
    view: View, match: Many[int], copy: Many[int], index: int, rows: Many[int], back: bool
) -> None:
    live, held = at(Column, match[1 + index]), at(Column, copy[1 + index])
    for number in range(at(TableRecord, copy[0]).count):
        row = own_row(view, match, index, rows[number], 0)
        for column in range(_width(view, index)):
            size = live[column].size
            home, place = live[column].data + row * size, held[column].data + number * size
            copy_item(home if back else place, place if back else home, size)


@native
def _lay_out(
    view: View, match: Many[int], scratch: Log, rows: Many[int], count: int, present: int
) -> Many[int]:
    """A match for a table that is made of copies of the rows."""
    copy = words_at(_take(scratch, view.match_size))
    table = at(TableRecord, _take(scratch, size_of(TableRecord)))
    copy[0], table.count, table.ids = address(table), count, words_at(_take(scratch, 8 * count))
    for number in range(count):
        table.ids[number] = at(TableRecord, match[0]).ids[rows[number]]
    for index in range(view.match_size // 8 - 1):
        copy[1 + index] = 0
        if present >> index & 1:
            copy[1 + index] = _take(scratch, size_of(Column) * (_width(view, index) + 1))
            live, held = at(Column, match[1 + index]), at(Column, copy[1 + index])
            for column in range(_width(view, index)):
                size = held[column].size = live[column].size
                held[column].data = _take(scratch, size * count) if size else live[column].data
            _copy_rows(view, match, copy, index, rows, False)
    return copy


@entry
def gather(kernel_call: KernelCall, scratch: Log, worker: int, begin: int, end: int, unit: int) -> int:
    context, match = systems_of(kernel_call)[0].context, systems_of(kernel_call)[0].match
    view, count = context.view, end - begin
    # A row takes a word each for its pattern, its number and its id; a column up to a word of padding.
    room = 24 * count + view.match_size + size_of(TableRecord) + 8 * MEMBER_WORDS
    for index in range(view.match_size // 8 - 1):
        for column in range(_width(view, index) if match[1 + index] else 0):
            room += at(Column, match[1 + index])[column].size * count + 8 + size_of(Column)
        room += size_of(Column)
    scratch.size = 0
    if not reserve(scratch, room):
        return -1
    patterns, rows = words_at(_take(scratch, 8 * count)), words_at(_take(scratch, 8 * count))
    systems, start = words_at(_take(scratch, 8 * MEMBER_WORDS)), scratch.size
    for number in range(count):
        patterns[number] = TAKEN
        if passes_tests(view, match, begin + number):
            patterns[number] = 0
            for term in range(context.given_count):
                given, tests_switch = context.given[2 * term], context.given[2 * term + 1]
                held = own_row(view, match, given, begin + number, tests_switch) >= 0
                patterns[number] |= held << given
    for first in range(count):
        pattern, size = patterns[first], 0
        if pattern == TAKEN:
            continue
        for number in range(first, count):
            if patterns[number] == pattern:
                patterns[number], rows[size], size = TAKEN, begin + number, size + 1
        scratch.size = start
        copy = _lay_out(view, match, scratch, rows, size, pattern)
        systems[0], systems[1] = address(context), address(copy)
        if call(kernel_call.kernel, systems, worker, 0, size, unit) < 0:
            return -1
        for number in range(view.written_count):
            if copy[1 + view.written[number]]:
                _copy_rows(view, match, copy, view.written[number], rows, True)
    return 0
