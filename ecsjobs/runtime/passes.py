"""The job that takes one or more compiled systems over their tables. A unit is a chunk.

A station says what to do in one table, as a run of words: the table, a count of steps, and for each step its
kernel, its manner, a count of members, and the members as the kernel takes them.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.kernels.convention import MEMBER_WORDS, Context
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Many, Struct, address, at, words_at
from ecsjobs.native.system import call
from ecsjobs.storage.records import Rows, State
from ecsjobs.storage.views import View, chunk_changed, stamp_written

STATION_WORDS, STEP_WORDS = 2, 3
# A step's manner: its kernel takes any range; or one chunk at a time; or a chunk's gathered rows.
ANY_RANGE, EACH_CHUNK, GATHERED = range(3)
RUN, STAMP = 1, 2
TILE_SHIFT = 2  # a tile is 4 chunks: long enough to stream, short enough to stay in the cache


class Stop(Struct):
    """A station whose table has rows."""

    station: Many[int]
    rows: int
    shift: int
    first_unit: int
    kernel: int  # set if the station is one kernel that takes any range


class Pass(Struct):
    state: State
    stations: Many[int]
    station_count: int
    stops: Many[Stop]
    stop_count: int
    units: int
    epoch: int  # of the state when `stops` was made
    before: Many[int]  # (function, context) pairs
    before_count: int
    after: Many[int]
    after_count: int
    duties: int  # RUN, and STAMP unless that waits for the end
    careful: int  # the address of `visit_carefully`, if any step needs it
    gather: int
    scratch: Many[Log]
    listing: int


@entry
def visit_carefully(
    job: Pass, step: Many[int], worker: int, begin: int, end: int, unit: int, duties: int
) -> int:
    """One step over some rows, minding versions and chunks. Returns the rows visited, or -1."""
    kernel, manner, members = step[0], step[1], address(step) + 8 * STEP_WORDS
    view, table = at(Context, step[STEP_WORDS]).view, at(Rows, words_at(step[STEP_WORDS + 1])[0])
    shift, visited = table.chunk_shift, 0
    while begin < end:
        stop = end if manner == ANY_RANGE else min(((begin >> shift) + 1) << shift, end)
        if view.changed_words == 0 or chunk_changed(view, table, begin >> shift):
            for member in range(step[2] if duties & STAMP and job.state.watches else 0):
                writer = at(Context, step[STEP_WORDS + MEMBER_WORDS * member]).view
                stamp_written(writer, table, begin >> shift, (stop - 1) >> shift)
            if duties & RUN:
                if manner == GATHERED:
                    status = call(job.gather, step, job.scratch[worker], worker, begin, stop, unit)
                else:
                    status = call(kernel, members, worker, begin, stop, unit)
                if status < 0:
                    return -1
            visited += stop - begin
        begin, unit = stop, unit + 1
    return visited


@inline
def visit(job: Pass, station: Many[int], worker: int, begin: int, end: int, unit: int, duties: int) -> int:
    """Each step of a station over some rows. Returns the most rows that a step visited, or -1."""
    step, visited = address(station) + 8 * STATION_WORDS, 0
    for _ in range(station[1]):
        words = words_at(step)
        if words[1] != ANY_RANGE or job.state.watches:
            count = call(job.careful, job, words, worker, begin, end, unit, duties)
        else:
            count = (
                end - begin if call(words[0], step + 8 * STEP_WORDS, worker, begin, end, unit) == 0 else -1
            )
        if count < 0:
            return -1
        visited = max(visited, count)
        step += 8 * (STEP_WORDS + MEMBER_WORDS * words[2])
    return visited


@native
def run_hooks(hooks: Many[int], count: int, units: int) -> int:
    for number in range(count):
        if call(hooks[2 * number], hooks[2 * number + 1], units) < 0:
            return -1
    return 0


@inline
def _prepare(job: Pass) -> int:
    if job.epoch != job.state.epoch:
        job.epoch, count, units = job.state.epoch, 0, 0
        for number in range(job.station_count):
            station = words_at(job.stations[number])
            table = at(Rows, station[0])
            if table.count:
                stop = job.stops[count]
                stop.station, stop.rows, stop.shift, stop.first_unit = (
                    station,
                    table.count,
                    table.chunk_shift,
                    units,
                )
                stop.kernel = (
                    station[STATION_WORDS]
                    if station[1] == 1 and station[STATION_WORDS + 1] == ANY_RANGE
                    else 0
                )
                units += ((table.count - 1) >> table.chunk_shift) + 1
                count += 1
        job.stop_count, job.units = count, units
    return job.units if run_hooks(job.before, job.before_count, job.units) == 0 else -1


@inline
def _walk(job: Pass, worker: int, unit: int, last_unit: int, duties: int) -> int:
    stops, number, high, visited, plain = (
        job.stops,
        0,
        job.stop_count if unit else 0,
        0,
        job.state.watches == 0,
    )
    while high - number > 1:
        middle = (number + high) >> 1
        number, high = (middle, high) if stops[middle].first_unit <= unit else (number, middle)
    while unit < last_unit:
        stop = stops[number]
        begin, end = (
            (unit - stop.first_unit) << stop.shift,
            min((last_unit - stop.first_unit) << stop.shift, stop.rows),
        )
        if stop.kernel and plain:
            if call(
                stop.kernel,
                address(stop.station) + 8 * (STATION_WORDS + STEP_WORDS),
                worker,
                begin,
                end,
                unit,
            ):
                return -1
            visited += end - begin
        else:
            tile = end if stop.station[1] == 1 else 1 << (stop.shift + TILE_SHIFT)
            while begin < end:
                count = visit(job, stop.station, worker, begin, min(begin + tile, end), unit, duties)
                if count < 0:
                    return -1
                begin, unit, visited = begin + tile, unit + (1 << TILE_SHIFT), visited + count
        unit, number = stop.first_unit + ((end - 1) >> stop.shift) + 1, number + 1
    return visited


@entry
def over_tables(job: Pass, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return _prepare(job)
    if worker == FINISH and job.duties & STAMP:
        return run_hooks(job.after, job.after_count, job.units)
    finishing = worker == FINISH
    visited = _walk(job, worker, begin, job.units if finishing else end, STAMP if finishing else job.duties)
    return run_hooks(job.after, job.after_count, job.units) if finishing else visited


@entry
def once(job: Pass, worker: int, begin: int, end: int) -> int:
    """The job of a `@job`: its one station has no table."""
    if worker == PREPARE:
        return 1 if run_hooks(job.before, job.before_count, 1) == 0 else -1
    if worker == FINISH:
        return run_hooks(job.after, job.after_count, 1)
    step = job.stations[0] + 8 * STATION_WORDS
    return call(words_at(step)[0], step + 8 * STEP_WORDS, worker, 0, 1, 0)


@entry
def remember(view: View, units: int) -> None:
    """A hook for after a system has run."""
    memory = view.memory
    memory.runs += 1
    memory.seen = view.state.base + view.position
