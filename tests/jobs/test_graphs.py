"""The pool alone, on graphs whose jobs are Python callbacks, and its choice of how many workers to use."""

import ctypes
import random

import numpy as np
import pytest

from ecsjobs.jobs.execute import CROWDED_NS, MOST_LOSSES, PARKED_NS, SPINNING_NS, execute
from ecsjobs.jobs.graph import FINISH, PREPARE, UNMEASURED, Graph, Job, build_graph
from ecsjobs.jobs.parallel import DONE, FAILED
from ecsjobs.jobs.pool import Pool
from ecsjobs.jobs.state import PoolState
from ecsjobs.native.entry import long_entry
from ecsjobs.native.structs import address_of

Callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
LONG_AGO, FAR_AHEAD = -(2**61), 2**61


@long_entry
def execute_graph(pool_state: PoolState, graph: Graph) -> int:
    return execute(pool_state, graph)


def run(pool, graph):
    return execute_graph.call(pool.address, address_of(graph))


@pytest.fixture(params=[1, 2, 8])
def pool(request):
    made = Pool(request.param)
    made.pool_state.link(limit=made.size, eager=1)
    yield made
    made.close()


def logging_job(log, name, *rounds, fails_at=None, **fields):
    """A job with so many units in each round. It logs (name, round, unit, worker) for each."""
    current = 0

    def work(_context, worker, begin, end):
        nonlocal current
        if worker in (PREPARE, FINISH):
            current = 0 if worker == PREPARE else current + 1
            return rounds[current] if current < len(rounds) else 0
        log.extend([(name, current, unit, worker) for unit in range(begin, end)])
        return -1 if fails_at in range(begin, end) else end - begin

    callback = Callback(work)
    job = Job(run=ctypes.cast(callback, ctypes.c_void_p).value, staged=1, **fields)
    job.callback = callback
    return job


@pytest.mark.parametrize("seed", range(5))
def test_each_unit_runs_once_after_all_that_it_waits_for(pool, seed):
    choose, log = random.Random(seed), []
    rounds = [choose.choices([1, 3, 40], k=choose.randint(1, 3)) for _ in range(12)]
    edges = [(a, b) for b in range(12) for a in range(b) if choose.random() < 0.2]
    graph = build_graph([logging_job(log, name, *own) for name, own in enumerate(rounds)], edges, pool.size)
    units = [
        (job, n, unit) for job, own in enumerate(rounds) for n, size in enumerate(own) for unit in range(size)
    ]
    for _ in range(3):
        log.clear()
        assert run(pool, graph) == DONE
        assert sorted(entry[:3] for entry in log) == units
        for earlier, later in edges:
            order = [entry[:2] for entry in log if entry[0] in (earlier, later)]
            assert order == sorted(order)


def test_a_serial_job_runs_in_order_on_one_worker(pool):
    log = []
    assert run(pool, build_graph([logging_job(log, "a", 100, serial=1)], [], pool.size)) == DONE
    assert log == [("a", 0, unit, log[0][3]) for unit in range(100)]


def test_a_failure_stops_successors_and_leaves_the_pool_usable(pool):
    log = []
    jobs = [logging_job(log, "bad", 50, fails_at=20), logging_job(log, "next", 5)]
    assert run(pool, build_graph(jobs, [(0, 1)], pool.size)) == FAILED
    assert {entry[0] for entry in log} == {"bad"}
    assert run(pool, build_graph([logging_job(log, "good", 5)], [], pool.size)) == DONE


def test_a_closed_gate_skips_its_job_and_a_python_job_returns_to_the_caller(pool):
    log, gate = [], np.zeros(1, np.int64)
    jobs = [logging_job(log, "gated", 1, gate=gate), Job(run=0), logging_job(log, "last", 1)]
    graph = build_graph(jobs, [(0, 1), (1, 2)], pool.size)
    for gate[0], before in ((0, []), (1, ["gated"])):
        log.clear()
        assert (run(pool, graph), [entry[0] for entry in log]) == (1, before)
        assert (run(pool, graph), [entry[0] for entry in log]) == (DONE, [*before, "last"])


@pytest.fixture
def frugal_pool(monkeypatch):
    """A pool as users have it, on a machine of 4 CPUs."""
    monkeypatch.delenv("ECSJOBS_EAGER")
    made = Pool(8)
    made.pool_state.link(limit=8, cpus=4)
    yield made
    made.close()


def workers_given(pool, graph, cost, last_end):
    """The graph is one Python job, at which its width can be read. The times are given, not measured."""
    graph.cost, pool.pool_state.last_end = cost, last_end
    assert run(pool, graph) == 0
    width = graph.width
    assert run(pool, graph) == DONE
    return width


@pytest.mark.parametrize(
    ("cost", "last_end", "expected"),
    [
        (UNMEASURED, LONG_AGO, 8),
        (1.9 * SPINNING_NS, FAR_AHEAD, 1),
        (3 * SPINNING_NS, FAR_AHEAD, 3),
        (3 * SPINNING_NS, LONG_AGO, 1),  # the workers have parked, and waking them costs more
        (3 * PARKED_NS, LONG_AGO, 3),
        (8 * PARKED_NS, LONG_AGO, 4),  # no more than the CPUs
        (6 * CROWDED_NS, LONG_AGO, 6),  # unless the work is long
        (99 * CROWDED_NS, LONG_AGO, 8),
    ],
)
def test_a_graph_gets_the_workers_that_its_cost_repays(frugal_pool, cost, last_end, expected):
    assert workers_given(frugal_pool, build_graph([Job(run=0)], [], 8), cost, last_end) == expected


def test_a_small_graph_that_keeps_losing_to_one_worker_goes_on_alone(frugal_pool):
    graph = build_graph([Job(run=0)], [], 8)
    graph.alone = 1  # nanosecond, which no run beats
    for _ in range(MOST_LOSSES):
        assert graph.alone_until == 0
        assert workers_given(frugal_pool, graph, 3 * PARKED_NS, LONG_AGO) == 3
    assert graph.alone_until > 0
    graph.alone_until = FAR_AHEAD
    assert workers_given(frugal_pool, graph, 3 * PARKED_NS, LONG_AGO) == 1
    assert workers_given(frugal_pool, graph, 2 * CROWDED_NS, LONG_AGO) == 4
