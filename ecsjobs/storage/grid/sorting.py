"""The last two rounds of a build: each block deals its points to their strips, and each strip sorts."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.structs import (
    Int32,
    Many,
    address,
    at,
    float32s_at,
    float64s_at,
    int32s_at,
    size_of,
    words_at,
)
from ecsjobs.native.system import prefetch, zero_bytes
from ecsjobs.storage.grid.cells import IDS, GridRecord, Point, dealt_size, tallies_of
from ecsjobs.storage.query.blocks import RowBlock
from ecsjobs.storage.query.views import match_at
from ecsjobs.storage.records import Column, TableRecord, copy_item

_BATCH = 256  # points that stay in the cache from one column to the next
_AHEAD = 4


@inline
def _copy_column(
    target: int, apart: int, places: Many[Int32], rows: Many[Int32], count: int, column: int, size: int
) -> None:
    for number in range(count):
        copy_item(target + places[number] * apart, column + rows[number] * size, size)


@inline
def _deal_batch(index: GridRecord, block: RowBlock, tallies: Many[Int32], first: int, count: int) -> None:
    """A dealt point is its coordinates and then the point, with its bucket in place of its match."""
    places, rows = int32s_at(index.buckets.data + 4 * first), int32s_at(index.rows.data + 4 * first)
    dealt, apart, shift, start = index.dealt.data, dealt_size(index), index.strip_shift, 8 * index.axis_count
    for number in range(count):
        bucket = places[number]
        place = places[number] = tallies[bucket >> shift]
        tallies[bucket >> shift] = place + 1
        prefetch(dealt + (place + _AHEAD) * apart)  # the processor follows too few streams by itself
        words_at(dealt + place * apart + start)[0] = rows[number] << 32 | bucket
    for axis in range(index.axis_count):
        values = words_at(index.axes[axis].unsorted.data + 8 * first)
        for number in range(count):
            words_at(dealt + places[number] * apart)[axis] = values[number]
    match, start = match_at(index.view, block.match), start + size_of(Point)
    for each in range(index.packed_count):
        component, size = index.packed[each].component, index.packed[each].size
        if component == IDS:
            column = address(at(TableRecord, match[0]).ids)
        else:
            column = at(Column, match[1 + component])[index.packed[each].column].data
        if size == 4:  # compiled with the usual size as a constant
            _copy_column(dealt + start, apart, places, rows, count, column, 4)
        else:
            _copy_column(dealt + start, apart, places, rows, count, column, size)
        start += size


@native
def deal_block(index: GridRecord, number: int) -> None:
    block, tallies = at(RowBlock, index.blocks.data)[number], tallies_of(index, number)
    for first in range(block.first, block.first + block.count, _BATCH):
        _deal_batch(index, block, tallies, first, min(_BATCH, block.first + block.count - first))


@inline
def _rank(index: GridRecord, strip: int, begin: int, end: int) -> None:
    """A counting sort. It leaves in `buckets`, for each place, the dealt point that belongs there."""
    blocks, starts, sources = (
        at(RowBlock, index.blocks.data),
        int32s_at(index.starts.data),
        int32s_at(index.buckets.data),
    )
    low, high = strip << index.strip_shift, min(strip + 1 << index.strip_shift, index.bucket_count + 1)
    dealt, apart, total = index.dealt.data + 8 * index.axis_count, dealt_size(index), begin
    zero_bytes(index.starts.data + 4 * low, 4 * (high - low))
    for number in range(begin, end):
        starts[at(Point, dealt + number * apart).match] += 1
    for bucket in range(low, high):
        total = starts[bucket] = total + starts[bucket]
    for block in range(index.block_count - 1, -1, -1):  # backwards, which leaves each bucket's start
        match, until = blocks[block].match, tallies_of(index, block - 1)[strip] if block else begin
        while end > until:
            end -= 1
            point = at(Point, dealt + end * apart)
            place = starts[point.match] = starts[point.match] - 1
            sources[place], point.match = end, match


@inline
def _gather(index: GridRecord, begin: int, end: int) -> None:
    """Reading at random and writing in order: only the dealt points are in the cache yet."""
    sources, dealt, apart = int32s_at(index.buckets.data), index.dealt.data, dealt_size(index)
    points, words, skipped = words_at(index.points.data), index.point_size >> 3, index.axis_count
    for place in range(begin, end):
        source = words_at(dealt + sources[place] * apart)
        for word in range(min(words, 8)):  # the bound lets LLVM unroll it
            points[place * words + word] = source[skipped + word]
    for axis in range(index.axis_count):
        doubles, singles = (
            float64s_at(index.axes[axis].sorted.data),
            float32s_at(index.axes[axis].singles.data),
        )
        for place in range(begin, end):
            doubles[place] = singles[place] = float64s_at(dealt + sources[place] * apart)[axis]


@inline
def _order_rows(index: GridRecord, strip: int, begin: int, end: int) -> None:
    cursors = int32s_at(index.order_cursors.data + 4 * strip * index.block_count)
    order, first_blocks = int32s_at(index.order.data), words_at(index.first_blocks.data)
    points, size = index.points.data, index.point_size
    while begin < end:
        match = at(Point, points + begin * size).match
        cursor = cursors[first_blocks[match]]
        while begin < end and at(Point, points + begin * size).match == match:
            order[cursor] = at(Point, points + begin * size).row
            begin, cursor = begin + 1, cursor + 1
        cursors[first_blocks[match]] = cursor


@native
def sort_strip(index: GridRecord, strip: int) -> None:
    """Each block's points in the strip end where its tally now says."""
    last = tallies_of(index, index.block_count - 1)
    begin, end = last[strip - 1] if strip else 0, last[strip]
    _rank(index, strip, begin, end)
    _gather(index, begin, end)
    if index.orders_rows:
        _order_rows(index, strip, begin, end)
