"""Combines contributions to many cells or entities, exactly as one worker would in the system's order.

Targets are numbered by keys, and each has a total. The worker that runs the system's first units combines its
contributions with the totals at once. Every other logs them, in one bucket for each range of keys. When the
system has ended, a job replays each bucket's logs in the order of the units, and writes the totals to their
targets. So memory is one total for each target, and one entry for each logged contribution.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import Byte, Many, Padding, Struct, address, at, bytes_at, words_at
from ecsjobs.native.system import call, copy_bytes, free, zero_bytes
from ecsjobs.storage.records import Column, TableRecord

BUCKETS = 64
BLOCK_SHIFT = 6  # `AddTo` notes which blocks of 64 keys were given anything, and writes only those
LOGGED, DIRECT = 0, 1  # what a worker does with its contributions in one unit
_SMALLEST_SHIFT = 10
_NEVER = -2  # as a unit, one that no other follows
_SPARE_BYTES = 1 << 14  # of a bucket's log, kept however little it was used


class Contributor(Struct):
    """One worker's part in a scatter."""

    buckets: Many[Log]  # entries: a key's place in its bucket as 4 bytes, and a record
    runs: Log  # the size of every bucket as each run of consecutive units began, and after the last
    direct_unit: int  # the last unit whose contributions it combined at once
    logged_unit: int
    _apart: Padding


class Segment(Struct):
    """Consecutive keys, which are the rows of some columns."""

    first: int
    count: int
    columns: Many[Column]
    table: TableRecord  # null for an array


class Scatter(Struct):
    size: int  # of a record
    start: int  # the address of the record that a partial or a total begins as
    adds_to: int
    segments: Many[Segment]
    segment_count: int
    keys: int
    shift: int  # a key's bucket is `key >> shift`
    matched: Many[Byte]  # whether each key is a target; null if all are
    totals: Log
    touched: Log  # a byte for each block
    clean: int  # how many totals are as they begin; writing a total resets it
    contributors: Many[Contributor]
    contributor_count: int
    marks: Log  # for each unit at which a run of logged units begins: 1 + worker << 32 | the run's number
    replay: int  # the kernel's `replay(totals, touched, begin, end)`, for the entries between two addresses
    write: int  # the kernel's `write(scatter, segment, begin, end)`, for some keys
    owner: int  # the address of the struct with which `arrays` or `entities` numbers the targets
    stamp: int  # `stamp(owner, segment, begin, end)` marks changes, if any system asks for them


@native
def _extend_totals(scatter: Scatter) -> bool:
    keys, size, blocks = scatter.keys, scatter.size, (scatter.keys >> BLOCK_SHIFT) + 1
    if not (reserve(scatter.totals, keys * size) and reserve(scatter.touched, blocks)):
        return False
    zero_bytes(scatter.touched.data, blocks)
    first, filled, wanted = scatter.totals.data + scatter.clean * size, size, (keys - scatter.clean) * size
    copy_bytes(first, scatter.start, size)
    while filled < wanted:
        copy_bytes(first + filled, first, min(filled, wanted - filled))
        filled *= 2
    scatter.clean = keys
    return True


@entry
def open_scatter(scatter: Scatter, units: int) -> int:
    """The hook that follows the one that sets `segments` and `keys`."""
    scatter.shift = _SMALLEST_SHIFT
    while scatter.keys > BUCKETS << scatter.shift:
        scatter.shift += 1
    scatter.marks.size = 0
    if (scatter.keys > scatter.clean and not _extend_totals(scatter)) or not reserve(
        scatter.marks, 8 * units
    ):
        return -1
    zero_bytes(scatter.marks.data, 8 * units)
    scatter.marks.size = 8 * units
    for worker in range(scatter.contributor_count):
        contributor = scatter.contributors[worker]
        for bucket in range(BUCKETS if contributor.runs.size else 0):
            contributor.buckets[bucket].size = 0
        contributor.runs.size, contributor.direct_unit, contributor.logged_unit = 0, _NEVER, _NEVER
    return 0


@native
def _note_sizes(contributor: Contributor) -> bool:
    if not reserve(contributor.runs, 8 * BUCKETS):
        return False
    for bucket in range(BUCKETS):
        push(contributor.runs, contributor.buckets[bucket].size)
    return True


@entry
def begin_unit(scatter: Scatter, worker: int, unit: int) -> int:
    """DIRECT if this worker has run every unit before this one, else LOGGED; or -1 if memory ran out."""
    contributor = scatter.contributors[worker]
    if unit == 0 or 0 <= unit - contributor.direct_unit <= 1:
        contributor.direct_unit = unit
        return DIRECT
    if not 0 <= unit - contributor.logged_unit <= 1:
        words_at(scatter.marks.data)[unit] = 1 + worker << 32 | contributor.runs.size // (8 * BUCKETS)
        if not _note_sizes(contributor):
            return -1
    contributor.logged_unit = unit
    return LOGGED


@inline
def _close_logs(scatter: Scatter) -> int:
    """End each worker's last run, and leave in `marks` only the runs. Returns the buckets, or -1."""
    for worker in range(scatter.contributor_count):
        if scatter.contributors[worker].runs.size and not _note_sizes(scatter.contributors[worker]):
            return -1
    marks, units = words_at(scatter.marks.data), scatter.marks.size >> 3
    scatter.marks.size = 0
    for unit in range(units):
        if marks[unit]:
            push(scatter.marks, marks[unit])
    return (scatter.keys + (1 << scatter.shift) - 1) >> scatter.shift


@inline
def _replay(scatter: Scatter, bucket: int) -> None:
    first = bucket << scatter.shift
    totals, touched = (
        scatter.totals.data + first * scatter.size,
        scatter.touched.data + (first >> BLOCK_SHIFT),
    )
    for number in range(scatter.marks.size >> 3):
        mark = words_at(scatter.marks.data)[number]
        contributor, place = scatter.contributors[(mark >> 32) - 1], (mark & 0xFFFFFFFF) * BUCKETS + bucket
        sizes, data = words_at(contributor.runs.data), contributor.buckets[bucket].data
        if sizes[place] < sizes[place + BUCKETS]:
            call(scatter.replay, totals, touched, data + sizes[place], data + sizes[place + BUCKETS])
    for worker in range(scatter.contributor_count if scatter.marks.size else 0):
        log = scatter.contributors[worker].buckets[bucket]
        # Free an oversized log, or a crowd that moves across the keys would leave every bucket's at its peak.
        if log.capacity > 8 * log.size + _SPARE_BYTES:
            free(log.data)
            log.data = log.size = log.capacity = 0


@native
def segments_from(scatter: Scatter, key: int) -> Many[Segment]:
    """The segment that holds a key, and those after it."""
    low, high = 0, scatter.segment_count
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if scatter.segments[middle].first <= key else (low, middle)
    return at(Segment, address(scatter.segments[low]))


@native
def _write(scatter: Scatter, begin: int, end: int) -> None:
    segments, number = segments_from(scatter, begin), 0
    while begin < end:
        until = min(end, segments[number].first + segments[number].count)
        if scatter.stamp:
            call(scatter.stamp, scatter.owner, segments[number], begin, until)
        call(scatter.write, scatter, segments[number], begin, until)
        begin, number = until, number + 1


@inline
def _write_touched(scatter: Scatter, begin: int, end: int) -> None:
    touched = bytes_at(scatter.touched.data)
    while begin < end:
        until = begin
        while until < end and touched[until >> BLOCK_SHIFT]:
            touched[until >> BLOCK_SHIFT] = 0
            until += 1 << BLOCK_SHIFT
        if until > begin:
            _write(scatter, begin, min(until, end))
        begin = until + (1 << BLOCK_SHIFT)


@entry
def finish(scatter: Scatter, worker: int, begin: int, end: int) -> int:
    """The job that follows the system. A unit is a bucket."""
    if worker == PREPARE:
        return _close_logs(scatter)
    for bucket in range(begin, end):
        _replay(scatter, bucket)
        first, past = bucket << scatter.shift, min(bucket + 1 << scatter.shift, scatter.keys)
        if scatter.adds_to:
            _write_touched(scatter, first, past)
        else:
            _write(scatter, first, past)
    return 0
