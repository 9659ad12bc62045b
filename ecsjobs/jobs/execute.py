"""Runs one graph: on the caller alone, or on as many workers as its measured cost repays."""

from __future__ import annotations

from ecsjobs.jobs.graph import FINISH, PREPARE, Graph
from ecsjobs.jobs.parallel import DONE, FAILED
from ecsjobs.jobs.spans import note
from ecsjobs.jobs.state import CALLER, SPIN_NS, PoolState
from ecsjobs.native.compiler import native
from ecsjobs.native.structs import address
from ecsjobs.native.system import call, now

# The work, in nanoseconds, that repays one more worker: spinning, parked, or without a CPU of its own.
SPINNING_NS, PARKED_NS, CROWDED_NS = 6_000.0, 50_000.0, 500_000.0
# If several workers keep being slower than one, as when another process has the CPU, the caller goes alone.
MOST_LOSSES, ALONE_NS = 6, 10_000_000
FEW_UNITS = 8  # reading the clock around a smaller round would slow a traced frame


@native
def _width(pool_state: PoolState, graph: Graph, start: int) -> int:
    """How many workers this run of the graph gets."""
    if graph.cost < 0 or pool_state.eager:
        return pool_state.limit
    if start < graph.alone_until and graph.cost < CROWDED_NS:
        return 1
    price = SPINNING_NS if start - pool_state.last_end < SPIN_NS // 2 else PARKED_NS
    repaid = max(min(int(graph.cost / price), pool_state.cpus), int(graph.cost / CROWDED_NS))
    return max(1, min(repaid, pool_state.limit))


@native
def _run_alone(pool_state: PoolState, graph: Graph, start: int) -> int:
    while graph.position < graph.count:
        job = graph.jobs[graph.position]
        if not job.gate or job.gate[0]:
            if job.run == 0:
                return graph.position
            units = call(job.run, job.context, PREPARE, 0, 0) if job.staged else 1
            items = total = rounds = spread = 0
            while units >= 0:
                if units:
                    began = now() if pool_state.span_log and (job.timed or units > FEW_UNITS) else 0
                    result = call(job.run, job.context, CALLER, 0, units)
                    if result < 0:
                        return FAILED
                    items, total, rounds = items + result, total + units, rounds + 1
                    spread += now() - began if began else 0
                units = call(job.run, job.context, FINISH, 0, 0) if job.staged else 0
                if units == 0:
                    break
            if units < 0:
                return FAILED
            if pool_state.span_log and total:
                stop = now()
                serial = stop - start - spread if spread else 0
                note(pool_state.span_log, CALLER, job.label, start, stop, items, total, rounds, serial)
                start = stop
        graph.position += 1
    return DONE


@native
def _learn(graph: Graph, end: int) -> None:
    # Quick to rise and slow to fall, for work that comes every few frames.
    graph.cost = max(float(graph.spent), 0.75 * min(graph.cost, 8.0 * graph.spent + PARKED_NS))
    if graph.width == 1:
        graph.alone = graph.spent
    elif graph.waited < min(graph.alone or graph.spent * 3 // 4, graph.spent):
        graph.losses = 0
    else:
        graph.losses = (graph.losses + 1) % MOST_LOSSES
        graph.alone_until = 0 if graph.losses else end + ALONE_NS


@native
def execute(pool_state: PoolState, graph: Graph) -> int:
    """DONE, FAILED, or the number of a Python job. Run that, set `failed` if it raised, and call again."""
    start = now()
    if graph.width == 0:
        graph.width, graph.position = _width(pool_state, graph, start), -1
        graph.spent = graph.waited = 0
    if graph.width > 1:
        result = call(pool_state.take_part, pool_state, CALLER, address(graph))
    else:
        graph.position += 1
        result = FAILED if graph.failed.load() else _run_alone(pool_state, graph, start)
    pool_state.last_end = now()
    graph.waited += pool_state.last_end - start
    if graph.width == 1:
        graph.spent = graph.waited
    if result == DONE:
        _learn(graph, pool_state.last_end)
    elif result == FAILED:
        graph.failed.store(0)
    if result < 0:
        graph.width = 0
    return result
