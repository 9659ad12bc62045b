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
from ecsjobs.native.system import zero_bytes
from ecsjobs.storage.grid.cells import IDS, Block, Index, Point, dealt_size, point_at, tallies_of
from ecsjobs.storage.query.views import match_at
from ecsjobs.storage.records import Column, TableRecord, copy_item

_BATCH = 256  # points that stay in the cache from one column to the next


@inline
def _copy_column(
    target: int, apart: int, places: Many[Int32], rows: Many[Int32], count: int, column: int, size: int
) -> None:
    for number in range(count):
        copy_item(target + places[number] * apart, column + rows[number] * size, size)


@inline
def _deal_batch(index: Index, block: Block, tallies: Many[Int32], first: int, count: int) -> None:
    """A dealt point is its coordinates and then the point, with its bucket in place of its match."""
    places, rows = int32s_at(index.buckets.data + 4 * first), int32s_at(index.rows.data + 4 * first)
    dealt, apart, shift, start = index.dealt.data, dealt_size(index), index.strip_shift, 8 * index.axis_count
    for number in range(count):
        bucket = places[number]
        place = places[number] = tallies[bucket >> shift]
        tallies[bucket >> shift] = place + 1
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
def deal_block(index: Index, number: int) -> None:
    block, tallies = at(Block, index.blocks.data)[number], tallies_of(index, number)
    for first in range(block.first, block.first + block.count, _BATCH):
        _deal_batch(index, block, tallies, first, min(_BATCH, block.first + block.count - first))


@native
def sort_strip(index: Index, strip: int) -> None:
    """A counting sort of its points by bucket. Block by block, they end where `tallies` now says."""
    blocks, starts, axes = at(Block, index.blocks.data), int32s_at(index.starts.data), index.axes
    low, high = strip << index.strip_shift, min(strip + 1 << index.strip_shift, index.bucket_count + 1)
    last, apart, words = tallies_of(index, index.block_count - 1), dealt_size(index), index.point_size >> 3
    begin, end, dealt = last[strip - 1] if strip else 0, last[strip], index.dealt.data + 8 * index.axis_count
    zero_bytes(index.starts.data + 4 * low, 4 * (high - low))
    for number in range(begin, end):
        starts[int32s_at(dealt + number * apart)[0]] += 1
    total = begin
    for bucket in range(low, high):
        total = starts[bucket] = total + starts[bucket]
    points, xs, ys, zs = index.points.data, axes[0].sorted.data, axes[1].sorted.data, axes[2].sorted.data
    number, has_z = end, index.axis_count == 3
    for block in range(index.block_count - 1, -1, -1):  # backwards, which leaves each bucket's start
        match, until = blocks[block].match, tallies_of(index, block - 1)[strip] if block else begin
        while number > until:
            number -= 1
            source = words_at(dealt + number * apart)
            bucket = source[0] & 0xFFFFFFFF
            place = starts[bucket] = starts[bucket] - 1
            target, coordinates = (
                words_at(points + 8 * words * place),
                words_at(index.dealt.data + number * apart),
            )
            target[0] = source[0] - bucket | match
            for word in range(1, min(words, 8)):  # the bound lets LLVM unroll it
                target[word] = source[word]
            words_at(xs)[place], words_at(ys)[place] = coordinates[0], coordinates[1]
            if has_z:
                words_at(zs)[place] = coordinates[2]
    for axis in range(index.axis_count):
        doubles, singles = float64s_at(axes[axis].sorted.data), float32s_at(axes[axis].singles.data)
        for number in range(begin, end):
            singles[number] = doubles[number]
    order, cursors = (
        int32s_at(index.order.data),
        int32s_at(index.order_cursors.data + 4 * strip * index.block_count),
    )
    first_blocks = words_at(index.first_blocks.data)
    for number in range(begin, end if index.orders_rows else begin):
        point = point_at(index, number)
        cursor = first_blocks[point.match]
        order[cursors[cursor]] = point.row
        cursors[cursor] += 1
