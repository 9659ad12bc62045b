"""The job of a system with `order="random"`: one unit, in which its kernel visits a shuffled list of rows."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import at, words_at
from ecsjobs.native.system import call
from ecsjobs.runtime.dispatch.table_jobs import SystemJob, TableWork, first_call, run_hooks, systems_of
from ecsjobs.storage.memories import SystemState
from ecsjobs.storage.query.views import row_matches, stamp_written

# SplitMix64 (Steele, Lea and Flood, 2014), with its constants as signed numbers.
_STEP, _FIRST, _SECOND = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


@inline
def _mixed(bits: int) -> int:
    bits = (bits ^ bits >> 30 & 2**34 - 1) * _FIRST
    bits = (bits ^ bits >> 27 & 2**37 - 1) * _SECOND
    return bits ^ bits >> 31 & 2**33 - 1


@entry
def shuffle_listed(rows: int, count: int, system_state: SystemState) -> None:
    """Fisher and Yates' shuffle of some words, fixed by the system's key and its run."""
    words, counter = words_at(rows), _mixed(system_state.key + _mixed(system_state.runs))
    for last in range(count - 1, 0, -1):
        counter += _STEP
        other = min(int((_mixed(counter) & 2**53 - 1) * 2.0**-53 * (last + 1)), last)
        words[last], words[other] = words[other], words[last]


@native
def _list_rows(job: SystemJob, rows: Log) -> bool:
    """Each is its work's number << 32 | its row. All are listed before any counts as written."""
    rows.size = 0
    for number in range(job.work_count):
        work = at(TableWork, job.works[number])
        system = systems_of(first_call(work))[0]
        view = system.context.view
        takes_all = view.changed_words == 0 and view.test_words == 0
        if not reserve(rows, 8 * work.table.count):
            return False
        for row in range(work.table.count):
            if takes_all or row_matches(view, system.match, row):
                push(rows, number << 32 | row)
    for place in range(rows.size >> 3 if job.state.version_columns else 0):
        listed = words_at(rows.data)[place]
        work = at(TableWork, job.works[listed >> 32])
        chunk = (listed & 2**32 - 1) >> work.table.chunk_shift
        stamp_written(systems_of(first_call(work))[0].context.view, work.table, chunk, chunk)
    return True


@entry
def in_random_order(job: SystemJob, worker: int, begin: int, end: int) -> int:
    rows = job.shuffled
    if worker == PREPARE:
        return 1 if _list_rows(job, rows) and run_hooks(job.before, job.before_count, 1) == 0 else -1
    if worker == FINISH:
        return run_hooks(job.after, job.after_count, 1)
    listed, count, first = words_at(rows.data), rows.size >> 3, 0
    if count:
        shuffle_listed(
            rows.data, count, systems_of(first_call(at(TableWork, job.works[0])))[0].context.view.system_state
        )
    while first < count:  # one call for each run of rows that lie in the same table
        number, last = listed[first] >> 32, count if job.work_count == 1 else first + 1
        while last < count and listed[last] >> 32 == number:
            last += 1
        kernel_call = first_call(at(TableWork, job.works[number]))
        if call(kernel_call.kernel, systems_of(kernel_call), worker, first, last, 0):
            return -1
        first = last
    return count
