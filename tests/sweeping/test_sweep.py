"""`sweep`: on local processes, on a given executor, and on a Dask cluster."""

import asyncio
import importlib.util
import os
import pickle
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

import ecsjobs as ecs
from ecsjobs.jobs import pool
from ecsjobs.runtime.workers import default_workers

needs_dask = pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs Dask")

# All of it lives in `__main__`, where no worker can import it.
MODEL = """
import enum, os, pathlib, signal, time
import numba
import ecsjobs as ecs
from ecsjobs import *

class Phase(enum.IntEnum):
    YOUNG = 0
    OLD = 1

@ecs.component
class Cell:
    energy: f32 = 1.0
    phase: Phase
    place: Vec2
    meals: Buffer[i32]

@ecs.component(storage="shared")
class Strain:
    number: u8

@ecs.resource
class Diet:
    richness: f32

SPREAD = 0.4

@numba.njit
def halved(energy):
    return energy / 2

@ecs.system(Strain(1))
def live(entity: Entity, cell: Write[Cell], diet: Read[Diet], rng: Rng, commands: Commands):
    cell.energy += rng.normal(diet.richness, SPREAD)
    if cell.energy < 0:
        commands.despawn(entity)
    elif cell.energy > 2:
        cell.energy, cell.phase = halved(cell.energy), Phase.OLD
        commands.spawn(Cell(cell.energy), Strain(1))

schedule = ecs.Schedule(ecs.group(live, run_if=lambda world: len(world) < 5000))

def grown(seed, richness=0.05, start=None):
    world = ecs.World(seed=seed) if start is None else start.copy()
    world.set_resource(Diet(richness))
    world.spawn_batch(200, Cell, Strain(1))
    schedule.run(world, frames=20)
    return world

def digest(**parameters):
    return grown(**parameters).digest()

runs = [{"seed": seed, "richness": richness} for seed in range(4) for richness in (0.0, 0.1)]
expected = [digest(**run) for run in runs]
assert len(set(expected)) == len(runs)
"""


def test_a_script_with_no_main_guard_sends_its_systems_and_gets_worlds_back(python):
    script = """
assert ecs.sweep(digest, runs) == expected
start = grown(9)
[world] = ecs.sweep(grown, [{"seed": 0, "start": start}])
assert world.digest() == digest(seed=0, start=start)
assert len(world.query(Cell, Strain(1))) == len(world) > 0
assert digest(**runs[0]) == expected[0]
print("same")
"""
    assert python(MODEL + script, as_file=False) == "same"


@needs_dask
def test_a_dask_cluster_gives_the_local_digests_also_when_a_worker_dies(python):
    script = """
def mortal(fatal, **parameters):
    world = grown(**parameters)
    if fatal and not os.path.exists(FOLDER / "died"):
        (FOLDER / "died").write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return world.digest(), os.getpid()

if __name__ == "__main__":
    from distributed import Client, LocalCluster

    FOLDER = pathlib.Path.cwd()
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        workers = set(client.run(os.getpid).values())
        assert len(workers - {os.getpid()}) == 2
        digests, pids = zip(*ecs.sweep(mortal, [run | {"fatal": False} for run in runs], client))
        assert list(digests) == expected and set(pids) <= workers

        digests, pids = zip(*ecs.sweep(mortal, [run | {"fatal": run is runs[4]} for run in runs], client))
        died = int((FOLDER / "died").read_text())
        assert list(digests) == expected and died in workers and pids[4] != died

        try:
            ecs.sweep(digest, [runs[0], {"seed": 1, "richness": "lots"}], client)
        except ecs.EcsError as error:
            assert error.results == [expected[0], None]
            print(str(error).splitlines()[1])
"""
    printed = python(MODEL + script, as_file=False, DASK_TEMPORARY_DIRECTORY=".")
    assert printed.startswith("run 1 (seed=1, richness='lots'): FieldError: Diet.richness")


def test_a_process_pool_of_the_users_carries_a_scripts_systems(python):
    script = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
with ProcessPoolExecutor(1, get_context("spawn")) as executor:
    print(ecs.sweep(digest, runs, executor) == expected)
"""
    assert python(MODEL + script, as_file=False) == "True"


MORTAL = """
import os, time
import ecsjobs as ecs

def mortal(n):
    time.sleep(0.05)
    return os._exit(1) if n == 1 else (n, os.environ.get("PREPARED"))

def report(function, count, executor):
    try:
        ecs.sweep(function, [{"n": n} for n in range(count)], executor, progress=False)
    except ecs.EcsError as error:
        print(error.results, *(str(failure)[:16] for failure in error.failures.values()))
"""


@needs_dask
def test_on_dask_threads_a_run_that_kills_its_worker_fails_alone_and_a_cancelled_one_says_so(python):
    script = """
import threading
from distributed import Client, Event, Future, LocalCluster

def cancel():
    Event("began").wait()
    client.cancel([Future(key, client) for key in list(client.futures)])
    Event("cancelled").set()

quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
    report(mortal, 3, client)
    threading.Thread(target=cancel).start()
    report(lambda n: (Event("began").set(), Event("cancelled").wait()), 1, client)
"""
    assert python(MORTAL + script, as_file=False, DASK_TEMPORARY_DIRECTORY=".").splitlines() == [
        "[(0, None), None, (2, None)] Its process died",
        "[None] Cancelled by its",
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="other processes are slow to start")
def test_a_run_that_breaks_a_process_pool_fails_alone(python):
    script = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
with ProcessPoolExecutor(2, get_context("fork"), os.environ.update, ({"PREPARED": "yes"},)) as executor:
    report(mortal, 4, executor)
"""
    assert python(MORTAL + script) == "[(0, 'yes'), None, (2, 'yes'), (3, 'yes')] Its process died"


def test_an_executor_that_is_shut_down_loses_no_result_and_says_why():
    queued = threading.Event()

    class Threads(ThreadPoolExecutor):
        def submit(self, task, function, run, cpus):
            if run["n"] == 3:
                assert began.wait(60)
                self.shutdown(wait=False, cancel_futures=True)
                queued.set()
            return super().submit(task, function, run, cpus)

    def run(n):
        if n == 1:
            began.set()
            queued.wait(60)
            raise asyncio.CancelledError
        return n

    began = threading.Event()
    with Threads(1) as threads, pytest.raises(ecs.EcsError) as caught:
        ecs.sweep(run, [{"n": n} for n in range(4)], threads, progress=False)
    assert caught.value.results == [0, None, None, None]
    assert isinstance(caught.value.failures[2], CancelledError)
    own, cancelled, refused = str(caught.value).splitlines()[1:4]
    assert own.endswith("(n=1): CancelledError") and "shut down" in cancelled and "after shutdown" in refused


def test_each_way_to_fail_is_named_and_costs_only_its_own_run():
    class Fussy(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def attempt(how, extra=None):
        if how == "raises":
            return 1 / 0
        if how == "exits":
            raise SystemExit(3)
        if how == "dies":
            os._exit(1)
        if how == "fussy":
            raise Fussy("this", "that")
        return threading.Lock() if how == "locks" else how

    ways = ["first", "raises", "exits", "dies", "fussy", "locks", "last"]
    runs = [*({"how": how} for how in ways), {"how": "unsent", "extra": threading.Lock()}]
    with pytest.raises(ecs.EcsError, match="6 of 8 runs failed") as caught:
        ecs.sweep(attempt, runs, progress=False)
    error = caught.value
    assert error.results == ["first", None, None, None, None, None, "last", None]
    for line in (
        "run 1 (how='raises'): ZeroDivisionError",
        "run 2 (how='exits'): SystemExit: 3",
        "run 3 (how='dies'): EcsError: Its process died",
        "run 4 (how='fussy'): RuntimeError: Fussy: this and that",
        "run 5 (how='locks'): DeclarationError: The result cannot travel",
        "A parameter cannot travel",
    ):
        assert line in str(error)
    assert error.__cause__ is error.failures[1]
    assert "in attempt" in error.failures[1].__notes__[0]


def test_many_failures_make_a_short_message_that_pickles():
    with ThreadPoolExecutor(2) as threads, pytest.raises(ecs.EcsError, match="and 40 more") as caught:
        ecs.sweep(lambda n: 1 / (n % 2), ({"n": n} for n in range(100)), threads, progress=False)
    twin = pickle.loads(pickle.dumps(caught.value))
    assert twin.results == [None, 1.0] * 50
    assert list(twin.failures) == list(range(0, 100, 2))


def test_results_keep_their_order_whichever_run_ends_first():
    second_ended = threading.Event()

    def run(n):
        if n == 2:
            second_ended.set()
        elif n == 0:
            assert second_ended.wait(60)
        return n

    with ThreadPoolExecutor(2) as threads:
        assert ecs.sweep(run, [{"n": n} for n in range(3)], threads, progress=False) == [0, 1, 2]


@pytest.mark.parametrize(
    ("count", "chosen", "share", "processes"), [(1, "", 4, 1), (2, "", 2, 2), (3, "4", 4, 1)]
)
def test_processes_times_workers_is_the_cpus(monkeypatch, count, chosen, share, processes):
    monkeypatch.setattr(pool, "available_cpus", lambda: 4)
    monkeypatch.setenv("ECSJOBS_WORKERS", chosen)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    found = ecs.sweep(
        lambda: (os.getpid(), default_workers(), os.environ["OMP_NUM_THREADS"]), [{}] * count, progress=False
    )
    assert {run[1:] for run in found} == {(share, str(share))}
    assert len({run[0] for run in found} - {os.getpid()}) == processes


def test_a_run_on_a_given_executor_has_one_worker_and_the_executor_is_left_as_it_was(monkeypatch):
    monkeypatch.setattr(pool, "available_cpus", lambda: 4)
    with ThreadPoolExecutor(1) as threads:
        assert ecs.sweep(default_workers, [{}], threads, progress=False) == [1]
        assert threads.submit(default_workers).result() == 4


def test_a_run_cannot_see_what_an_earlier_one_did_to_its_closure(monkeypatch):
    monkeypatch.setattr(pool, "available_cpus", lambda: 1)
    calls = []
    assert ecs.sweep(lambda: calls.append(1) or len(calls), [{}] * 3, progress=False) == [1, 1, 1]


def test_a_sweep_hears_ctrl_c_that_does_not_end_its_wait(python):
    """None does on Windows. Nor does one that comes to another thread."""
    script = """
        import pathlib, signal, threading, time
        import ecsjobs as ecs

        def run():
            pathlib.Path("began").touch()
            time.sleep(1000)

        def press():
            while not pathlib.Path("began").exists():
                time.sleep(0.05)
            signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=press, daemon=True).start()
        try:
            ecs.sweep(run, [{}], progress=False)
        except KeyboardInterrupt as interrupt:
            print(interrupt.results)
    """
    assert python(script) == "[None]"


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_the_processes_and_keeps_what_had_finished(python):
    script = """
        import multiprocessing, os, signal, time
        import ecsjobs as ecs

        def run(n, caller):
            if n == 2:
                time.sleep(0.5)
                os.kill(caller, signal.SIGINT)
                time.sleep(1000)
            return n

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            ecs.sweep(run, [{"n": n, "caller": os.getpid()} for n in range(4)])
        except KeyboardInterrupt as interrupt:
            print(interrupt.results, multiprocessing.active_children())
    """
    assert python(script, LOKY_MAX_CPU_COUNT=1) == "[0, 1, None, None] []"


def test_progress_goes_to_standard_error_unless_switched_off(capsys):
    with ThreadPoolExecutor(1) as threads:
        ecs.sweep(dict, [{}] * 3, threads)
        shown = capsys.readouterr()
        assert "3/3" in shown.err and not shown.out
        ecs.sweep(dict, [{}] * 3, threads, progress=False)
    assert ecs.sweep(dict, []) == []
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([{}], dict), "takes a function first"),
        ((dict, {"seed": [1, 2]}), "a dict of keyword arguments for each run"),
        ((dict, [{}, 5]), r"parameters\[1\]"),
        ((dict, [{1: 2}]), r"parameters\[0\]"),
        ((dict, [{}], 4), "`executor` is a Dask"),
        ((dict, [{}], ThreadPoolExecutor), "`executor` is a Dask"),
        ((threading.Lock().acquire, [{}]), "The function, or something it uses, cannot travel"),
    ],
)
def test_wrong_arguments_are_refused_before_anything_runs(arguments, message):
    with pytest.raises(ecs.DeclarationError, match=message):
        ecs.sweep(*arguments)
