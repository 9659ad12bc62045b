"""The job that takes one or more compiled systems over their tables. A unit is a chunk."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.kernels.convention import Context
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Many, Struct, address, at, size_of
from ecsjobs.native.system import call
from ecsjobs.storage.query.views import View, chunk_changed, stamp_written, untouched_chunks
from ecsjobs.storage.records import State, TableRecord

# A step's manner: its kernel takes any range; or one chunk at a time; or a chunk's gathered rows.
ANY_RANGE, EACH_CHUNK, GATHERED = range(3)
RUN, STAMP = 1, 2
TILE_SHIFT = 2  # a tile is 4 chunks: long enough to stream, short enough to stay in the cache


class Station(Struct):
    """What to do in one table. Its steps follow it."""

    table: TableRecord
    step_count: int


class Step(Struct):
    """One call of a kernel. Its members follow it."""

    kernel: int
    manner: int
    member_count: int


class Member(Struct):
    """As a kernel takes it; see `kernels.convention`."""

    context: Context
    match: Many[int]


class Stop(Struct):
    """A station whose table has rows."""

    station: Station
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


@inline
def first_step(station: Station) -> Step:
    return at(Step, address(station) + size_of(Station))


@inline
def members_of(step: Step) -> Many[Member]:
    return at(Member, address(step) + size_of(Step))


@entry
def visit_carefully(job: Pass, step: Step, worker: int, begin: int, end: int, unit: int, duties: int) -> int:
    """One step over some rows, minding versions and chunks. Returns the rows visited, or -1."""
    members = members_of(step)
    view, table = members[0].context.view, at(TableRecord, members[0].match[0])
    shift, visited = table.chunk_shift, 0
    while begin < end:
        if view.changed_words:
            skipped = untouched_chunks(view, table, begin >> shift, (end - 1) >> shift)
            begin, unit = max(begin, (begin >> shift) + skipped << shift), unit + skipped
        stop = end if step.manner == ANY_RANGE else min(((begin >> shift) + 1) << shift, end)
        if begin < end and (view.changed_words == 0 or chunk_changed(view, table, begin >> shift)):
            for member in range(step.member_count if duties & STAMP and job.state.version_columns else 0):
                stamp_written(members[member].context.view, table, begin >> shift, (stop - 1) >> shift)
            if duties & RUN:
                if step.manner == GATHERED:
                    status = call(job.gather, step, job.scratch[worker], worker, begin, stop, unit)
                else:
                    status = call(step.kernel, members, worker, begin, stop, unit)
                if status < 0:
                    return -1
            visited += stop - begin
        begin, unit = stop, unit + 1
    return visited


@inline
def visit(job: Pass, station: Station, worker: int, begin: int, end: int, unit: int, duties: int) -> int:
    """Each step of a station over some rows. Returns the most rows that a step visited, or -1."""
    step, visited = first_step(station), 0
    for _ in range(station.step_count):
        if step.manner != ANY_RANGE or job.state.version_columns:
            count = call(job.careful, job, step, worker, begin, end, unit, duties)
        else:
            count = end - begin if call(step.kernel, members_of(step), worker, begin, end, unit) == 0 else -1
        if count < 0:
            return -1
        visited = max(visited, count)
        step = at(Step, address(members_of(step)[step.member_count]))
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
            station = at(Station, job.stations[number])
            table, step = station.table, first_step(station)
            if table.count:
                stop = job.stops[count]
                stop.station, stop.first_unit = station, units
                stop.rows, stop.shift = table.count, table.chunk_shift
                stop.kernel = step.kernel if station.step_count == 1 and step.manner == ANY_RANGE else 0
                units += ((table.count - 1) >> table.chunk_shift) + 1
                count += 1
        job.stop_count, job.units = count, units
    return job.units if run_hooks(job.before, job.before_count, job.units) == 0 else -1


@inline
def _walk(job: Pass, worker: int, unit: int, last_unit: int, duties: int) -> int:
    stops, plain, visited = job.stops, job.state.version_columns == 0, 0
    number, high = 0, job.stop_count if unit else 0
    while high - number > 1:
        middle = (number + high) >> 1
        number, high = (middle, high) if stops[middle].first_unit <= unit else (number, middle)
    while unit < last_unit:
        stop = stops[number]
        begin = (unit - stop.first_unit) << stop.shift
        end = min((last_unit - stop.first_unit) << stop.shift, stop.rows)
        if stop.kernel and plain:
            if call(stop.kernel, members_of(first_step(stop.station)), worker, begin, end, unit):
                return -1
            visited += end - begin
        else:
            tile = end if stop.station.step_count == 1 else 1 << (stop.shift + TILE_SHIFT)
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
    step = first_step(at(Station, job.stations[0]))
    return call(step.kernel, members_of(step), worker, 0, 1, 0)


@entry
def remember(view: View, units: int) -> None:
    """A hook for after a system has run."""
    memory = view.system_state
    memory.runs += 1
    memory.seen = view.state.base + view.position
