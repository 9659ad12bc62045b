"""The job that runs one compiled system, or several fused ones, over whole tables. A unit is a chunk.

`job_builder` writes these records; `jobs.graph` says how the pool calls a job.
"""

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

# A call's granularity: its kernel takes any range of rows; one chunk; or copies of a chunk's matching rows.
ANY_RANGE, EACH_CHUNK, GATHERED = range(3)
RUN, STAMP = 1, 2  # actions: call the kernel; record that the chunks were written
TILE_SHIFT = 2  # a tile is 4 chunks: long enough to stream, short enough to stay in the cache


class TableWork(Struct):
    """What to do in one table. Its `KernelCall`s follow it in memory."""

    table: TableRecord
    call_count: int


class KernelCall(Struct):
    """One call of a kernel. A `SystemMatch` follows it in memory for each system merged into the kernel."""

    kernel: int
    granularity: int
    system_count: int


class SystemMatch(Struct):
    """One system and its columns in one table, as a kernel takes them; see `kernels.convention`."""

    context: Context
    match: Many[int]


class ActiveTable(Struct):
    """A table that has rows now, and the units of the job that lie in it."""

    work: TableWork
    rows: int
    shift: int
    first_unit: int
    kernel: int  # set if the table needs just one call, which takes any range


class SystemJob(Struct):
    state: State
    works: Many[int]
    work_count: int
    active_tables: Many[ActiveTable]
    active_count: int
    units: int
    epoch: int  # `state.epoch` when `active_tables` was filled
    before: Many[int]  # hooks to call before the first row, as (function, context) pairs
    before_count: int
    after: Many[int]
    after_count: int
    actions: int  # RUN, and STAMP unless the chunks are stamped when all have run
    tiled: int  # it gives commands, and playback can only divide them between calls of the kernel
    by_chunk: int  # the address of `visit_by_chunk`, if any call needs it
    gather: int  # the address of `gathered_rows.gather`, likewise
    scratch: Many[Log]
    row_list: int  # the address of a `listed_rows.RowList`, if it visits listed rows
    shuffled: Log  # its rows, if it visits them in random order
    cells: int  # the address of a `CellsRecord`, if it visits cells


@inline
def first_call(work: TableWork) -> KernelCall:
    return at(KernelCall, address(work) + size_of(TableWork))


@inline
def systems_of(kernel_call: KernelCall) -> Many[SystemMatch]:
    return at(SystemMatch, address(kernel_call) + size_of(KernelCall))


@entry
def visit_by_chunk(
    job: SystemJob, kernel_call: KernelCall, worker: int, begin: int, end: int, unit: int, actions: int
) -> int:
    """One call over some rows, skipping unchanged chunks and stamping written ones. Returns rows, or -1."""
    systems = systems_of(kernel_call)
    view, table = systems[0].context.view, at(TableRecord, systems[0].match[0])
    shift, visited = table.chunk_shift, 0
    while begin < end:
        if view.changed_words:
            skipped = untouched_chunks(view, table, begin >> shift, (end - 1) >> shift)
            begin, unit = max(begin, (begin >> shift) + skipped << shift), unit + skipped
        until = end if kernel_call.granularity == ANY_RANGE else min(((begin >> shift) + 1) << shift, end)
        if begin < end and (view.changed_words == 0 or chunk_changed(view, table, begin >> shift)):
            stamps = actions & STAMP and job.state.version_columns
            for number in range(kernel_call.system_count if stamps else 0):
                stamp_written(systems[number].context.view, table, begin >> shift, (until - 1) >> shift)
            if actions & RUN:
                if kernel_call.granularity == GATHERED:
                    status = call(job.gather, kernel_call, job.scratch[worker], worker, begin, until, unit)
                else:
                    status = call(kernel_call.kernel, systems, worker, begin, until, unit)
                if status < 0:
                    return -1
            visited += until - begin
        begin, unit = until, unit + 1
    return visited


@inline
def visit(job: SystemJob, work: TableWork, worker: int, begin: int, end: int, unit: int, actions: int) -> int:
    """Each of a table's calls over some of its rows. Returns the most rows that one visited, or -1."""
    kernel_call, visited = first_call(work), 0
    for _ in range(work.call_count):
        if kernel_call.granularity != ANY_RANGE or job.state.version_columns:
            count = call(job.by_chunk, job, kernel_call, worker, begin, end, unit, actions)
        else:
            status = call(kernel_call.kernel, systems_of(kernel_call), worker, begin, end, unit)
            count = -1 if status else end - begin
        if count < 0:
            return -1
        visited = max(visited, count)
        kernel_call = at(KernelCall, address(systems_of(kernel_call)[kernel_call.system_count]))
    return visited


@native
def run_hooks(hooks: Many[int], count: int, units: int) -> int:
    for number in range(count):
        if call(hooks[2 * number], hooks[2 * number + 1], units) < 0:
            return -1
    return 0


@inline
def _prepare(job: SystemJob) -> int:
    if job.epoch != job.state.epoch:
        job.epoch, count, units = job.state.epoch, 0, 0
        for number in range(job.work_count):
            work = at(TableWork, job.works[number])
            table, kernel_call = work.table, first_call(work)
            if table.count:
                active = job.active_tables[count]
                active.work, active.first_unit = work, units
                active.rows, active.shift = table.count, table.chunk_shift
                at_once = work.call_count == 1 and kernel_call.granularity == ANY_RANGE and not job.tiled
                active.kernel = kernel_call.kernel if at_once else 0
                units += ((table.count - 1) >> table.chunk_shift) + 1
                count += 1
        job.active_count, job.units = count, units
    return job.units if run_hooks(job.before, job.before_count, job.units) == 0 else -1


@inline
def _walk(job: SystemJob, worker: int, unit: int, last_unit: int, actions: int) -> int:
    active_tables, plain, visited = job.active_tables, job.state.version_columns == 0, 0
    number, high = 0, job.active_count if unit else 0
    while high - number > 1:
        middle = (number + high) >> 1
        number, high = (middle, high) if active_tables[middle].first_unit <= unit else (number, middle)
    while unit < last_unit:
        active = active_tables[number]
        begin = (unit - active.first_unit) << active.shift
        end = min((last_unit - active.first_unit) << active.shift, active.rows)
        if active.kernel and plain:
            if call(active.kernel, systems_of(first_call(active.work)), worker, begin, end, unit):
                return -1
            visited += end - begin
        else:
            tile = end if active.work.call_count == 1 and not job.tiled else 1 << (active.shift + TILE_SHIFT)
            while begin < end:
                count = visit(job, active.work, worker, begin, min(begin + tile, end), unit, actions)
                if count < 0:
                    return -1
                begin, unit, visited = begin + tile, unit + (1 << TILE_SHIFT), visited + count
        unit, number = active.first_unit + ((end - 1) >> active.shift) + 1, number + 1
    return visited


@entry
def over_tables(job: SystemJob, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return _prepare(job)
    if worker == FINISH and job.actions & STAMP:
        return run_hooks(job.after, job.after_count, job.units)
    finishing = worker == FINISH
    visited = _walk(job, worker, begin, job.units if finishing else end, STAMP if finishing else job.actions)
    return run_hooks(job.after, job.after_count, job.units) if finishing else visited


@entry
def once(job: SystemJob, worker: int, begin: int, end: int) -> int:
    """The job of a `@job`: one call, with no table."""
    if worker == PREPARE:
        return 1 if run_hooks(job.before, job.before_count, 1) == 0 else -1
    if worker == FINISH:
        return run_hooks(job.after, job.after_count, 1)
    kernel_call = first_call(at(TableWork, job.works[0]))
    return call(kernel_call.kernel, systems_of(kernel_call), worker, 0, 1, 0)


@entry
def remember(view: View, units: int) -> None:
    """The hook that counts a system's runs for `Rng`, and notes for `Changed` what it has seen."""
    memory = view.system_state
    memory.runs += 1
    memory.seen = view.state.base + view.position
