"""The first two rounds of a build: each block of rows reads its coordinates, and finds their buckets."""

from __future__ import annotations

import math

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.structs import (
    Many,
    at,
    float32s_at,
    float64s_at,
    int32s_at,
)
from ecsjobs.native.system import rarely, zero_bytes
from ecsjobs.storage.grid.cells import Axis, GridRecord, cell_of, extents_of, tallies_of
from ecsjobs.storage.query.blocks import FLOAT, UNSIGNED, RowBlock, signed_at
from ecsjobs.storage.query.views import match_at, own_row, row_matches
from ecsjobs.storage.records import Column, Component


@inline
def read_number(place: int, kind: int, size: int) -> float:
    if kind == FLOAT:
        return float32s_at(place)[0] if size == 4 else float64s_at(place)[0]
    value = float(signed_at(place, size))
    return value + 256.0**size if value < 0 and kind == UNSIGNED else value


@inline
def _read_axis(index: GridRecord, axis: Axis, match: Many[int], block: RowBlock) -> None:
    column = at(Column, match[1 + index.component])[axis.column]
    data, apart, kind, size, count = column.data, column.size, axis.number_kind, axis.number_size, block.count
    rows, values = (
        int32s_at(index.rows.data + 4 * block.first),
        float64s_at(axis.unsorted.data + 8 * block.first),
    )
    is_sparse = bool(at(Component, index.view.components[index.component]).positions)
    if kind == FLOAT and apart == 4 and not is_sparse and count == block.end - block.begin:
        singles = float32s_at(data + 4 * block.begin)
        for number in range(count):  # the usual case, which vectorizes
            values[number] = singles[number]
        return
    for number in range(count):
        row = own_row(index.view, match, index.component, rows[number], 0) if is_sparse else rows[number]
        values[number] = read_number(data + row * apart, kind, size)


@inline
def _bound_axis(axis: Axis, block: RowBlock, extent: Many[float]) -> None:
    """Bring the coordinates within the axis's wrap, or else find their extent."""
    values, wrap, lowest, highest = float64s_at(axis.unsorted.data), axis.wrap, math.inf, -math.inf
    if wrap < math.inf:
        lowest, highest = 0.0, wrap
    for number in range(block.first, block.first + block.count):
        value = values[number]
        if rarely(not lowest <= value < highest) and math.isfinite(value):
            if wrap < math.inf:
                values[number], axis.has_wrapped = value % wrap, 1
            else:
                lowest, highest = min(lowest, value), max(highest, value)
    extent[0], extent[1] = lowest, highest


@native
def read_block(index: GridRecord, number: int) -> None:
    view, block = index.view, at(RowBlock, index.blocks.data)[number]
    match, rows, count = match_at(view, block.match), int32s_at(index.rows.data + 4 * block.first), 0
    takes_all = view.changed_words == 0 and view.test_words == 0
    for row in range(block.begin, block.end):
        rows[count] = row
        if index.is_live:  # its searches apply the filters
            count += own_row(view, match, index.component, row, 0) >= 0
        else:
            count += takes_all or row_matches(view, match, row)
    block.count = count
    for axis in range(index.axis_count):
        _read_axis(index, index.axes[axis], match, block)
        _bound_axis(index.axes[axis], block, extents_of(index, number, axis))


@native
def find_buckets(index: GridRecord, number: int) -> None:
    """Also counts the block's points in each strip."""
    block, nowhere = at(RowBlock, index.blocks.data)[number], index.bucket_count
    buckets, count = int32s_at(index.buckets.data + 4 * block.first), block.count
    zero_bytes(index.buckets.data + 4 * block.first, 4 * count)
    for step in range(index.axis_count):
        axis = index.axes[index.axis_count - 1 - step]
        # Read once: the compiler cannot know that writing a bucket leaves them alone.
        values, scale, size = float64s_at(axis.unsorted.data + 8 * block.first), axis.scale, axis.size
        mask = size - 1 if axis.wrap == math.inf else -1
        if axis.wrap == math.inf or axis.wrap * scale < size + 0.5:  # no division is needed, so it vectorizes
            for point in range(count):
                within = cell_of(values[point], scale) & mask
                within = (0 if within == size else within) if math.isfinite(values[point]) else nowhere
                buckets[point] = min(buckets[point] * size + within, nowhere)
            continue
        for point in range(count):
            within = cell_of(values[point], scale) % size if math.isfinite(values[point]) else nowhere
            buckets[point] = min(buckets[point] * size + within, nowhere)
    tallies, shift = tallies_of(index, number), index.strip_shift
    for strip in range(index.strip_count):
        tallies[strip] = 0
    for point in range(count):
        tallies[buckets[point] >> shift] += 1
