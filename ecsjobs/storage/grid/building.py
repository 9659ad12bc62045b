"""The job that builds a grid: a counting sort, so the points of one bucket keep the order of the query.

It has four parallel rounds. The rows are cut into blocks, and the buckets into strips. Each block reads its
coordinates, then finds their buckets (`reading`), then deals its points to the strips; and each strip sorts
its own (`sorting`). Between rounds, one worker does only what follows the number of blocks and strips.
"""

from __future__ import annotations

import math

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.log import reserve
from ecsjobs.native.simd import LANES
from ecsjobs.native.structs import at, int32s_at, size_of, words_at
from ecsjobs.storage.grid import reading, sorting
from ecsjobs.storage.grid.cells import (
    FARTHEST_CELL,
    FINEST_CELL,
    GridRecord,
    dealt_size,
    extents_of,
    tallies_of,
)
from ecsjobs.storage.grid.tree import forget_tree
from ecsjobs.storage.query.blocks import RowBlock, rows_in
from ecsjobs.storage.query.views import match_at
from ecsjobs.storage.records import TableRecord

READ, FIND, DEAL, SORT = range(4)
_BLOCK_ROWS, _MOST_BLOCKS, _MOST_STRIPS = 2048, 256, 128  # beside a last, short block for each table
_STRIP_POINTS = 1024


@inline
def _make_room(index: GridRecord, rows: int, blocks: int) -> bool:
    for number in range(index.axis_count):
        axis = index.axes[number]
        axis.has_wrapped = 0
        # A search reads whole lanes, past the last point too.
        if not (
            reserve(axis.unsorted, 8 * rows)
            and reserve(axis.sorted, 8 * (rows + LANES))
            and reserve(axis.singles, 4 * (rows + LANES))
        ):
            return False
    return (
        reserve(index.blocks, blocks * size_of(RowBlock))
        and reserve(index.extents, 48 * blocks)
        and reserve(index.first_blocks, 8 * index.view.count)
        and reserve(index.rows, 4 * rows)
        and reserve(index.buckets, 4 * rows)
        and reserve(index.dealt, rows * dealt_size(index))
        and reserve(index.points, rows * index.point_size)
        and reserve(index.order, 4 * rows * index.orders_rows)
    )


@native
def _cut_blocks(index: GridRecord) -> int:
    view, rows, count, first = index.view, rows_in(index.view), 0, 0
    size = max(_BLOCK_ROWS, rows // _MOST_BLOCKS + 1)
    if not _make_room(index, rows, rows // size + view.count + 1):
        return -1
    for number in range(view.count):
        rows, words_at(index.first_blocks.data)[number] = (
            at(TableRecord, match_at(view, number)[0]).count,
            count,
        )
        for begin in range(0, rows, size):
            block = at(RowBlock, index.blocks.data)[count]
            block.match, block.begin, block.end, block.first = (
                number,
                begin,
                min(begin + size, rows),
                first + begin,
            )
            count += 1
        first += rows
    index.block_count = count
    return count


@native
def _choose_sizes(index: GridRecord, budget: int) -> int:
    axes = index.axes
    for number in range(index.axis_count):
        axis = axes[number]
        extent = axis.wrap if axis.wrap < math.inf else axis.highest - axis.lowest + 2 * index.cell
        axis.size = int(min(extent / index.cell, float(budget))) if extent > index.cell else 1
        while axis.wrap == math.inf and axis.size & axis.size - 1:
            axis.size += axis.size & -axis.size
    while float(axes[0].size) * axes[1].size * axes[2].size > budget:
        longest = axes[0] if axes[0].size >= axes[1].size else axes[1]
        longest = longest if longest.size >= axes[2].size else axes[2]
        longest.size = (longest.size + 1) // 2
    for number in range(index.axis_count):
        axis = axes[number]
        axis.scale = 1 / index.cell
        if axis.wrap < math.inf:  # a whole number of folds, so that the seam lies on one
            folds = max(math.floor(min(axis.wrap / index.cell, FARTHEST_CELL) / axis.size), 1)
            axis.scale = folds * axis.size / max(axis.wrap, FINEST_CELL)
    return axes[0].size * axes[1].size * axes[2].size


@native
def _lay_out_buckets(index: GridRecord) -> int:
    blocks, index.count = index.block_count, 0
    for number in range(blocks):
        index.count += at(RowBlock, index.blocks.data)[number].count
    for each in range(index.axis_count):
        axis = index.axes[each]
        axis.lowest, axis.highest = math.inf, -math.inf
        for number in range(blocks):
            extent = extents_of(index, number, each)
            axis.lowest, axis.highest = min(axis.lowest, extent[0]), max(axis.highest, extent[1])
    buckets = index.bucket_count = _choose_sizes(index, min(2 * index.count + 1, 2**30))
    strips, index.strip_shift = max(min(index.count // max(_STRIP_POINTS, 4 * blocks), _MOST_STRIPS), 1), 0
    while buckets >> index.strip_shift >= strips:
        index.strip_shift += 1
    index.strip_count = (buckets >> index.strip_shift) + 1
    tallies = 4 * blocks * index.strip_count
    if not (reserve(index.starts, 4 * (buckets + 1)) and reserve(index.tallies, tallies)):
        return -1
    int32s_at(index.starts.data)[0] = int32s_at(index.starts.data)[buckets] = 0  # all there is, with no rows
    return blocks if reserve(index.order_cursors, tallies * index.orders_rows) and forget_tree(index) else -1


@native
def _add_up_tallies(index: GridRecord) -> int:
    """Turn each count into where those points begin, among all and among their table's."""
    blocks, count, total = at(RowBlock, index.blocks.data), index.block_count, 0
    for number in range(count):
        blocks[number].ordered = blocks[number].first
    for strip in range(index.strip_count):
        leader = blocks[0]
        for number in range(count):
            if blocks[number].begin == 0 and index.orders_rows:
                leader = blocks[number]
                int32s_at(index.order_cursors.data)[strip * count + number] = leader.ordered
            tallies = tallies_of(index, number)
            leader.ordered += tallies[strip]
            tallies[strip], total = total, total + tallies[strip]
    return count


@prebuilt
@inline
def order_of(index: GridRecord, table: TableRecord) -> int:
    """The address of a table's rows in the order of their buckets; or 0, if the grid doesn't hold them."""
    view = index.view
    if view.by_table[table.number] == 0:
        return 0
    number = (view.by_table[table.number] - view.matches) // view.match_size
    return (
        index.order.data
        + 4 * at(RowBlock, index.blocks.data)[words_at(index.first_blocks.data)[number]].first
    )


@entry
def build(index: GridRecord, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        index.round = READ
        return _cut_blocks(index)
    if worker == FINISH:
        index.round += 1
        if index.round <= DEAL:
            return _lay_out_buckets(index) if index.round == FIND else _add_up_tallies(index)
        return index.strip_count if index.round == SORT else 0
    for unit in range(begin, end):
        if index.round == READ:
            reading.read_block(index, unit)
        elif index.round == FIND:
            reading.find_buckets(index, unit)
        elif index.round == DEAL:
            sorting.deal_block(index, unit)
        else:
            sorting.sort_strip(index, unit)
    return 0
