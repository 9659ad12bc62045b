"""What workers keep from one run or sweep to the next never shows in a result."""

import importlib.util
import os

import pytest

from ecsjobs.sweeping import batches, cluster, running, serialization

MODEL = """
import os, pathlib, random, signal, time, types
import numba, numpy as np
import ecsjobs as ecs

@ecs.component
class Count:
    value: int

STEP, TABLE, SETTINGS = 1, np.zeros(1, int), types.SimpleNamespace(extra=0)

@numba.njit
def step():
    return STEP

@ecs.system
def count(counted: ecs.Write[Count]):
    counted.value += STEP + TABLE[0] + SETTINGS.extra

schedule = ecs.Schedule(count)

def counted():
    world = ecs.World()
    entity = world.spawn(Count)
    schedule.run(world)
    return world.get(entity, Count).value

def sweep(function, runs=({},), executor=None):
    return ecs.sweep(function, runs, executor, progress=False)
"""


def test_a_copy_serves_again_until_a_run_changes_it_and_kernels_follow_what_a_run_sets(python):
    script = """
def run(how):
    global STEP
    seen = hasattr(Count, "mark"), id(schedule), id(schedule._kernels.get(count))
    if how in ("global", "put back"):
        STEP = 5
    TABLE[0] += 10 * (how == "array")
    SETTINGS.extra += 100 * (how == "attribute")
    if how == "class":
        Count.mark = 1
    value = counted()
    if how == "put back":
        STEP = 1
    return value, *seen

ways = ["", "", "", "global", "", "put back", "", "array", "", "attribute", "", "class", ""]
values, marks, schedules, kernels = zip(*sweep(run, ecs.parameter_grid(how=ways)))
print(values, any(marks), len(set(schedules[:4])), kernels[1] == kernels[2] != kernels[0])
"""
    printed = python(MODEL + script, LOKY_MAX_CPU_COUNT=1)
    assert printed == "(1, 1, 1, 5, 1, 5, 1, 11, 1, 101, 1, 1, 1) False 1 True"


def test_processes_serve_again_but_nothing_is_stale(python):
    script = """
def run():
    return os.getpid(), counted(), step(), hasattr(Count, "mark"), os.environ.get("SETTING")

Count.mark = 1
[first] = sweep(run)
STEP = 5
del Count.mark
[second] = sweep(run)
os.environ["SETTING"] = "on"
[third] = sweep(lambda: (os.getpid(), os.environ.get("SETTING")))
print(first[1:], second[1:], first[0] == second[0] != third[0], third[1])

def own():
    import helper
    return helper.VALUE

for value in (1, 2):
    pathlib.Path("helper.py").write_text(f"VALUE = {value}")
    print(*sweep(own))
"""
    assert python(MODEL + script).splitlines() == ["(1, 1, True, None) (5, 5, False, None) True on", "1", "2"]


def test_a_death_among_short_runs_fails_only_its_own(python):
    script = """
try:
    sweep(lambda n: os._exit(1) if n == 20 else n, ecs.parameter_grid(n=range(60)))
except ecs.EcsError as error:
    print(error.results == [None if n == 20 else n for n in range(60)], list(error.failures))
"""
    assert python(MODEL + script, LOKY_MAX_CPU_COUNT=1) == "True [20]"


def test_state_that_a_pickle_leaves_out_does_not_reach_the_next_run():
    class Notes:
        def __reduce__(self):
            return type(self), ()

    def run():
        notes.count = getattr(notes, "count", 0) + 1
        return notes.count

    notes = Notes()
    function, arguments = (serialization.pack(each, "It", "sweep") for each in (run, {}))
    replies = [serialization.unpack_reply(running.run_packed(function, arguments, 1)) for _ in range(3)]
    assert replies == [(1, None)] * 3


@pytest.mark.parametrize(("count", "threads"), [(1, 1), (7, 8), (2000, 2), (50_000, 64)])
def test_batches_hold_each_run_once_and_leave_no_thread_idle(count, threads):
    split = list(cluster._split(dict.fromkeys(range(count), b"arguments"), threads))
    assert [position for batch in split for position in batch] == list(range(count))
    assert min(count, 2 * threads) <= len(split) <= max(12 * threads, count // 100)


def test_a_batch_hands_back_what_it_has_no_time_for(monkeypatch):
    monkeypatch.setattr(batches, "SECONDS", -1)
    batch = dict.fromkeys(range(9), serialization.pack({}, "It"))
    replies = batches.run_batch("sweep", serialization.pack(dict, "It"), batch)
    assert list(replies) == [0]
    assert [list(part) for part in cluster._parts(batch, replies)] == [[1, 2], [3, 4], [5, 6], [7, 8]]


@pytest.mark.skipif(not importlib.util.find_spec("distributed") or os.name != "posix", reason="needs both")
def test_in_a_dask_batch_a_death_fails_one_run_and_ctrl_c_keeps_the_finished(python):
    script = """
from distributed import Client, Event, LocalCluster

def stuck(n, caller):
    os.began = getattr(os, "began", 0) + 1
    if os.began == 2:
        os.kill(caller, signal.SIGINT)
        Event("heard").wait()
    return n

signal.signal(signal.SIGINT, signal.default_int_handler)
quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
    try:
        sweep(lambda n: os._exit(1) if n == 1 else n, ecs.parameter_grid(n=range(8)), client)
    except ecs.EcsError as error:
        print(error.results)
    try:
        sweep(stuck, ecs.parameter_grid(n=range(100), caller=os.getpid()), client)
    except KeyboardInterrupt as interrupt:
        print([n == place for place, n in enumerate(interrupt.results) if n is not None])
    Event("heard").set()
"""
    printed = python(MODEL + script, as_file=False, DASK_TEMPORARY_DIRECTORY=".")
    assert printed.splitlines() == ["[0, None, 2, 3, 4, 5, 6, 7]", "[True]"]  # Dask chooses which is first
