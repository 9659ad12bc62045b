"""The job that runs a compiled system over the cells of arrays. A unit is a chunk of consecutive cells."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import at
from ecsjobs.native.system import call
from ecsjobs.runtime.dispatch.table_jobs import (
    ANY_RANGE,
    SystemJob,
    TableWork,
    first_call,
    run_hooks,
    systems_of,
)
from ecsjobs.storage.array_cells import CellsRecord, count_cells


@entry
def over_cells(job: SystemJob, worker: int, begin: int, end: int) -> int:
    if worker == FINISH:
        return run_hooks(job.after, job.after_count, job.units)
    cells = at(CellsRecord, job.cells)
    count, shift = count_cells(cells), cells.chunk_shift
    if worker == PREPARE:
        job.units = (count + (1 << shift) - 1) >> shift
        return job.units if count >= 0 and run_hooks(job.before, job.before_count, job.units) == 0 else -1
    kernel_call, unit = first_call(at(TableWork, job.works[0])), begin
    while unit < end:
        until = end if kernel_call.granularity == ANY_RANGE else unit + 1
        if call(
            kernel_call.kernel,
            systems_of(kernel_call),
            worker,
            unit << shift,
            min(until << shift, count),
            unit,
        ):
            return -1
        unit = until
    return min(end << shift, count) - (begin << shift)
