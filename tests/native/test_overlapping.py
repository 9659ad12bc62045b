"""Compiling several modules at once."""

import math
import threading

import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Write
from ecsjobs.jobs import pool
from ecsjobs.native import cache, overlapping, toolchain


def compilation(log, name, *calls):
    log.append(f"{name} began")
    try:
        yield from calls
        log.append(f"{name} finished")
        return name
    finally:
        log.append(f"{name} closed")


def test_long_calls_run_at_once_and_results_keep_their_order():
    three, log = threading.Barrier(3, timeout=60), []
    made = [compilation(log, name, three.wait, three.wait) for name in "abc"]
    assert overlapping.finish(made, 3) == ["a", "b", "c"]


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_no_more_are_under_way_than_there_are_threads(threads):
    log, most, now = [], 0, 0
    overlapping.finish([compilation(log, name, lambda: None, lambda: None) for name in range(20)], threads)
    for line in log:
        now += line.endswith("began") - line.endswith("closed")
        most = max(most, now)
    assert 1 <= most <= threads and now == 0


def test_after_an_error_those_under_way_finish_and_the_earliest_raises():
    def failing_at_once():
        failed.set()
        raise KeyError
        yield

    def failing_later():
        failed.wait(60)
        raise IndexError

    log, failed = [], threading.Event()
    made = [compilation(log, "a", lambda: failed.wait(60)), compilation(log, "b", failing_later)]
    with pytest.raises(IndexError):
        overlapping.finish([*made, failing_at_once(), compilation(log, "d")], 3)
    assert sorted(log) == ["a began", "a closed", "a finished", "b began", "b closed"]


def test_ctrl_c_frees_no_module_that_a_call_is_using():
    def slow():
        began.set()
        threading.Event().wait(0.1)
        log.append("call returned")

    def interrupted():
        began.wait(60)
        raise KeyboardInterrupt
        yield

    log, began = [], threading.Event()
    with pytest.raises(KeyboardInterrupt):
        overlapping.finish([compilation(log, "a", slow), interrupted()], 2)
    assert log == ["a began", "call returned", "a closed"]


def test_calls_are_made_here_if_threads_are_refused(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    callers = []
    made = [compilation([], name, lambda: callers.append(threading.get_ident())) for name in "ab"]
    assert overlapping.finish(made, 2) == ["a", "b"] and callers == [threading.get_ident()] * 2


def waves(*scales):
    def wave(scale):
        def body(pos: Write[Position]):
            for term in [scale, 2.0]:
                pos.x += math.sin(pos.y * term)

        return body

    return [ecs.system(wave(scale), name=f"wave{number}") for number, scale in enumerate(scales)]


@pytest.fixture
def uncached(monkeypatch):

    ecs.Schedule(waves(0.0)).run(ecs.World())
    monkeypatch.setattr(pool, "available_cpus", lambda: 4)
    monkeypatch.setattr(toolchain, "BUILD", None)


def test_any_number_of_threads_compile_the_same_program(uncached, monkeypatch):
    results = []
    for workers in 1, 4:
        monkeypatch.setattr(toolchain, "identity", lambda: f"test {workers}")  # noqa: B023
        world, before = ecs.World(), cache.statistics.compiled
        world.spawn_batch(5, Position(0.0, [0.0, 1.0, 2.0, 3.0, 4.0]))
        (schedule := ecs.Schedule(waves(0.25, 0.5, 0.75, 0.25)))._compiled(workers)
        assert cache.statistics.compiled - before == 3  # the last repeats the first
        schedule.run(world)
        results.append(world.digest())
    assert results[0] == results[1]


def test_systems_before_a_mistake_are_cached(tmp_path, monkeypatch):
    @ecs.system
    def mistaken(pos: Write[Position]):
        pos.w = 1.0

    monkeypatch.setenv("ECSJOBS_CACHE", str(tmp_path))
    monkeypatch.setattr(pool, "available_cpus", lambda: 4)
    with pytest.raises(ecs.CompileError, match="mistaken"):
        ecs.Schedule(waves(0.1357, 0.2468), mistaken)._compiled()
    assert len(cache.files()) == 2


def test_a_program_with_small_thread_stacks_compiles(python, tmp_path):
    script = """
        import threading
        import ecsjobs as ecs

        threading.stack_size(32768)
        Level = ecs.component(type("Level", (), {"__annotations__": {"value": ecs.f32}}))

        def rise(level: ecs.Write[Level]):
            level.value += 1

        def double(level: ecs.Write[Level]):
            level.value *= 2

        ecs.Schedule(ecs.system(rise), ecs.system(double))._compiled()
        print(threading.stack_size())
    """
    assert python(script, ECSJOBS_CACHE=tmp_path / "cache") == "32768"
