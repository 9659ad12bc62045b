"""Runs a graph on several workers, none of which takes the GIL.

Guarantees: a job starts only after its predecessors end; each unit runs once; after a failure no new task
starts; and when the caller gets DONE or FAILED, no other worker still reads the graph. The caller is
worker 0, and the others are the pool's threads.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE, Graph, Job
from ecsjobs.jobs.spans import expect_note, note
from ecsjobs.jobs.state import CALLER, PoolState, signal, wait
from ecsjobs.native import ctrl_c, float_mode
from ecsjobs.native.compiler import native, outlined
from ecsjobs.native.entry import long_entry
from ecsjobs.native.structs import address, at
from ecsjobs.native.system import call, now

DONE, FAILED = -1, -2
READY, PREPARING, OPEN, ENDED = range(4)
TASK_NS = 4_000.0
LOW = 2**32 - 1


@native
def _make_ready(pool_state: PoolState, graph: Graph, number: int) -> None:
    if graph.jobs[number].run == 0:
        graph.for_caller.store(number + 1)
        signal(pool_state, CALLER, CALLER + 1, 1)
    else:
        graph.ready[graph.ready_count.add(1)].value.store(number + 1)


@outlined
def _end_job(pool_state: PoolState, graph: Graph, job: Job) -> None:
    job.state.store(ENDED)
    released = 0
    for edge in range(job.successor_count):
        number = job.successors[edge]
        if graph.jobs[number].waiting.add(-1) == 1:
            _make_ready(pool_state, graph, number)
            released += 1
    if released > 1:  # this worker will take one of them itself
        signal(pool_state, 0, graph.width, released - 1)
    if graph.left.add(-1) == 1:
        signal(pool_state, CALLER, CALLER + 1, 1)


@native
def _fail(pool_state: PoolState, graph: Graph) -> None:
    graph.failed.store(1)
    signal(pool_state, CALLER, CALLER + 1, 1)


@native
def _deal(pool_state: PoolState, graph: Graph, job: Job, units: int) -> None:
    """Split the units evenly, so that a worker gets the same rows frame after frame.

    `remaining` is set before any range, so a claim is good even for a worker left over from the last round.
    Range 0 is never empty and is stored last, so the round cannot end, and the next be dealt, before then.
    """
    width = graph.width
    if job.serial:
        grain = units
    elif job.unit_cost > 0 and not pool_state.eager:
        grain = min(int(TASK_NS / job.unit_cost) + 1, units)
    else:
        grain = units // (32 * width) + 1
    owners = min(width, (units + grain - 1) // grain)
    job.grain = grain
    job.units += units
    job.remaining.store(units)
    for worker in range(width - 1, -1, -1):
        begin, end = units * worker // owners, units * (worker + 1) // owners
        job.ranges[worker].units.store(begin << 32 | end if worker < owners else 0)
    job.state.store(OPEN)
    if owners > 1:
        signal(pool_state, 0, width, owners - 1)


@outlined
def _settle(pool_state: PoolState, graph: Graph, job: Job, units: int) -> None:
    """Act on what preparing or finishing returned."""
    if units < 0:
        _fail(pool_state, graph)
    elif units > 0:
        _deal(pool_state, graph, job, units)
    else:
        _end_job(pool_state, graph, job)


@native
def _work_on(pool_state: PoolState, graph: Graph, job: Job, worker: int, start: int) -> bool:
    """Run tasks from this worker's range, then from the others'. Says whether there were any.

    `start` is when it began to prepare the job, or 0 if another did.
    """
    done = items = turn = 0
    serial = now() - start if start and pool_state.span_log else 0
    while turn < graph.width and not graph.failed.load():
        owned = job.ranges[(worker + turn) % graph.width]
        held = owned.units.load()
        begin, end = held >> 32, held & LOW
        if begin >= end:
            turn += 1
            continue
        if turn == 0:
            end = min(begin + job.grain, end)
            rest = end << 32 | held & LOW
        else:
            begin = max(end - job.grain, begin)
            rest = held & ~LOW | begin
        if pool_state.span_log and rest >> 32 == rest & LOW:
            expect_note(pool_state.span_log, worker)
        if owned.units.replace(held, rest):
            start = start or now()
            result = call(job.run, job.context, worker, begin, end)
            if result < 0:
                _fail(pool_state, graph)
                return True
            done += end - begin
            items += result
            if worker == CALLER and graph.for_caller.load():
                break
    if done == 0:
        return False
    stop = now()
    job.busy.add(stop - start)
    is_last = job.remaining.add(-done) == done  # the last finisher closes the round
    units = call(job.run, job.context, FINISH, 0, 0) if is_last and job.staged else 0
    if pool_state.span_log:
        closed = now() if is_last else stop
        note(
            pool_state.span_log,
            worker,
            job.label,
            start,
            closed,
            items,
            done,
            int(is_last),
            serial + closed - stop,
        )
    if is_last:
        _settle(pool_state, graph, job, units)
    return True


@outlined
def _drain(pool_state: PoolState, graph: Graph, worker: int) -> None:
    """Work until a whole pass over the ready jobs finds nothing to do."""
    first, worked = 0, True
    while worked:
        worked, position = False, first
        while position < graph.ready_count.load():
            if graph.failed.load() or (worker == CALLER and graph.for_caller.load()):
                return
            number = graph.ready[position].value.load() - 1
            position += 1
            if number < 0:  # not yet written; its writer will come by
                continue
            job, start = graph.jobs[number], 0
            if job.state.load() == READY and job.state.replace(READY, PREPARING):
                worked, start = True, now()
                if job.gate and not job.gate[0]:
                    units = 0
                else:
                    units = call(job.run, job.context, PREPARE, 0, 0) if job.staged else 1
                    if units == 0:
                        units = call(job.run, job.context, FINISH, 0, 0)
                _settle(pool_state, graph, job, units)
            if job.state.load() == OPEN and _work_on(pool_state, graph, job, worker, start):
                worked = True
            if position == first + 1 and job.state.load() == ENDED:
                first = position


@native
def _open(pool_state: PoolState, graph: Graph) -> None:
    for number in range(graph.count):
        job = graph.jobs[number]
        job.state.store(READY)
        job.waiting.store(job.predecessors)
        job.units = 0
        graph.ready[number].value.store(0)
    graph.ready_count.store(0)
    graph.for_caller.store(0)
    graph.left.store(graph.count)
    for number in range(graph.count):
        if graph.jobs[number].predecessors == 0:
            _make_ready(pool_state, graph, number)
    pool_state.width.store(graph.width)


@native
def _close(pool_state: PoolState, graph: Graph) -> None:
    """A thread counts itself `inside` before it reads `pool_state.graph`, so none enters once this sees 0."""
    pool_state.graph.store(0)
    while True:
        seen = pool_state.epoch.load()
        if pool_state.inside.load() == 0:
            break
        wait(pool_state, CALLER, seen)
    for number in range(graph.count):
        job = graph.jobs[number]
        busy = job.busy.exchange(0)
        graph.spent += busy
        if job.units:
            job.unit_cost = (busy + 1) / job.units


@native
def _run_as_caller(pool_state: PoolState, graph: Graph, graph_address: int) -> int:
    if pool_state.graph.load() == 0:
        _open(pool_state, graph)
        pool_state.graph.store(graph_address)
        if graph.ready_count.load() > 1:
            signal(pool_state, 1, graph.width, graph.ready_count.load() - 1)
    elif not graph.failed.load():  # back from a Python job
        _end_job(pool_state, graph, graph.jobs[graph.position])
    while True:
        seen = pool_state.epoch.load()
        _drain(pool_state, graph, CALLER)
        if graph.failed.load() or graph.left.load() == 0:
            _close(pool_state, graph)
            return FAILED if graph.failed.load() else DONE
        if graph.for_caller.load():
            graph.position = graph.for_caller.exchange(0) - 1
            job = graph.jobs[graph.position]
            if job.gate and not job.gate[0]:
                _end_job(pool_state, graph, job)
                continue
            signal(pool_state, 1, graph.width, graph.width)  # whatever is ready is now the others' to do
            return graph.position
        wait(pool_state, CALLER, seen)


@native
def _serve(pool_state: PoolState, worker: int) -> None:
    while True:
        seen = pool_state.epoch.load()
        if pool_state.stop.load():
            return
        if pool_state.graph.load() and worker < pool_state.width.load():
            pool_state.inside.add(1)
            graph = at(Graph, pool_state.graph.load())
            if graph and worker < graph.width:
                _drain(pool_state, graph, worker)
            if pool_state.inside.add(-1) == 1 and pool_state.graph.load() == 0:
                signal(pool_state, CALLER, CALLER + 1, 1)
        wait(pool_state, worker, seen)


STOP = -1


@long_entry
def take_part(pool_state: PoolState, worker: int, graph_address: int) -> int:
    """A pool thread's whole life; or the caller's part in one graph, up to its end or its next Python job."""
    if worker == CALLER:
        return _run_as_caller(pool_state, at(Graph, graph_address), graph_address)
    if worker == STOP:
        pool_state.stop.store(1)
        signal(pool_state, 1, pool_state.size, pool_state.size)
    else:
        float_mode.make_standard()  # a new thread has the mode of the one that started it
        ctrl_c.join_pool(address(pool_state))
        _serve(pool_state, worker)
    return DONE
