"""The worker pool, as users meet it: failures, threads, processes and signals."""

import gc
import os
import sys
import threading

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Read, Time, Write
from ecsjobs.jobs import cpus, pool
from ecsjobs.runtime.recording import recording

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity]):
    pos.x += vel.x


@ecs.system
def divide(health: Write[Health]):
    health.points = 100 // health.points


@ecs.system
def follow(pos: Write[Position], health: Read[Health]):
    pos.y += 1


def moving(count, **options):
    world = ecs.World(**options)
    world.spawn_batch(count, Position(np.arange(count)), Velocity(1.0))
    return world


PRELUDE = """
    import os, signal, sys, threading, time
    import numpy as np
    import ecsjobs as ecs

    @ecs.component
    class Count:
        value: ecs.i64

    @ecs.system
    def first(count: ecs.Write[Count]):
        count.value += 1

    @ecs.system
    def second(count: ecs.Write[Count]):
        count.value += 2

    world, schedule = ecs.World(), ecs.Schedule(first, second)
    world.spawn_batch(300_000, Count)
    values = lambda: set(world.query(Count).column(Count, "value").tolist())
"""


@pytest.mark.parametrize("workers", [1, 2, 16, 64])
def test_jobs_without_rows_complete(world, workers):
    schedule = ecs.Schedule(move, divide, follow)
    schedule.run(world, workers=workers, fuse=False)
    world.despawn(world.spawn_batch(50, Position, Velocity, Health))
    schedule.run(world, 3, workers=workers, fuse=False)
    assert world.resource(Time).frame == 4


def test_an_empty_schedule_runs(world):
    ecs.Schedule().run(world, 2, workers=4)
    assert world.resource(Time).frame == 2


def test_degenerate_settings_are_refused(world):
    with pytest.raises(ValueError, match="`workers` is a whole number, at least 1"):
        ecs.Schedule(move).run(world, workers=0)
    with pytest.raises(ValueError, match="`chunk_bytes` is a whole number, at least 1"):
        ecs.World(chunk_bytes=0)


@pytest.mark.parametrize("workers", [1, 2, 16])
def test_a_failure_in_one_chunk_stops_the_frame_and_nothing_else(world, workers):
    ids = world.spawn_batch(800, Position, Health(10))
    world.get(ids[437], Health).points = 0
    schedule = ecs.Schedule(divide, follow)
    with pytest.raises(ecs.SystemFailed) as caught:
        schedule.run(world, workers=workers, fuse=False)
    assert (caught.value.system, caught.value.entity) == ("divide", ids[437])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert not world.query(Position).column(Position, "y").any(), "a successor ran"
    assert pool.idle[-1].pool_state.raw("inside") == 0 == pool.idle[-1].pool_state.raw("graph")
    world.get(ids[437], Health).points = 10
    schedule.run(world, workers=workers, fuse=False)
    assert world.query(Position).column(Position, "y").tolist() == [1] * 800


def test_work_is_spread_over_workers():
    world, schedule = moving(400_000), ecs.Schedule(move)
    with recording(10_000) as recorded:
        schedule.run(world, 300, workers=2)
    assert set(recorded.buffers.by_worker()) == {0, 1}


def test_a_dropped_pool_stops_its_threads():
    gc.collect()
    pool.close_idle()
    before = threading.active_count()
    ecs.Schedule(move).run(moving(5000), workers=8)
    assert threading.active_count() == before + 7
    pool.idle.clear()
    gc.collect()
    assert threading.active_count() == before


def test_two_threads_run_two_worlds():
    worlds, schedule = [moving(20_000), moving(30_000)], ecs.Schedule(move)

    def run(world):
        for _ in range(200):
            schedule.run(world, workers=3)

    threads = [threading.Thread(target=run, args=[world]) for world in worlds]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for world in worlds:
        assert xs(world) == list(range(200, 200 + len(world)))


def test_a_second_thread_cannot_run_a_running_world():
    world, started, refused = moving(10), threading.Event(), threading.Event()
    brief = ecs.Schedule(move)

    @ecs.job(python=True)
    def linger():
        started.set()
        refused.wait(60)

    for _ in range(50):
        brief.run(world, workers=1)
    thread = threading.Thread(target=ecs.Schedule(linger).run, args=[world])
    thread.start()
    started.wait(60)
    with pytest.raises(ecs.BusyError, match="already running"):
        brief.run(world, workers=1)
    refused.set()
    thread.join()
    assert xs(world) == list(range(50, 60))


def test_a_system_cannot_run_its_own_world(world):
    @ecs.job(python=True)
    def again(own: ecs.World):
        ecs.Schedule(move).run(own)

    with pytest.raises(ecs.SystemFailed) as caught:
        ecs.Schedule(again).run(world)
    assert isinstance(caught.value.__cause__, ecs.BusyError)
    assert "cannot run its own world" in str(caught.value.__cause__)
    ecs.Schedule(move).run(world)


def test_a_system_can_run_another_world(world):
    inner = moving(3000)

    @ecs.job(python=True)
    def nested():
        ecs.Schedule(move).run(inner, workers=2)

    world.spawn_batch(3000, Position, Velocity(1.0))
    ecs.Schedule(move, nested).run(world, 2, workers=2)
    assert xs(inner)[:2] == [2, 3]


def test_brief_frames_notice_all_that_long_ones_do():
    world, schedule = ecs.World(), ecs.Schedule(move, divide)
    first = world.spawn(Position, Velocity(1.0), Health(10))

    def settle():
        for _ in range(100):
            schedule.run(world, workers=1)

    settle()
    assert world._runtime.fast_path is not None
    other = world.spawn(Position, Velocity(2.0), Frozen)
    schedule.run(world, dt=0.5, workers=1)
    assert (world.get(first, Position).x, world.get(other, Position).x) == (101, 2)
    settle()
    schedule.run(world, dt=0.25, workers=1)
    assert world.resource(Time).dt == 0.25
    for wrong in ({"dt": -1.0}, {"dt": float("nan")}, {"frames": True}, {"frames": 1.0}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            schedule.run(world, workers=1, **wrong)
    world.get(first, Health).points = 0
    with pytest.raises(ecs.SystemFailed, match="divide"):
        schedule.run(world, workers=1)
    world.get(first, Health).points = 10
    settle()
    assert world.resource(Time).frame == 302


@pytest.mark.skipif(sys.platform != "linux", reason="reads threads' states from Linux")
@pytest.mark.parametrize("workers", [2, 16])
def test_workers_park_between_frames(python, workers):
    printed = python(
        PRELUDE
        + f"""
    def switches():
        helpers = [thread for thread in threading.enumerate() if thread.name.startswith("ecsjobs")]
        states = [open(f"/proc/self/task/{{thread.native_id}}/status").read() for thread in helpers]
        return [[line for line in text.splitlines() if "ctxt" in line or "State" in line] for text in states]

    schedule.run(world, 5, workers={workers})
    while "running" in str(before := switches()):
        time.sleep(0.05)
    time.sleep(0.5)
    print(len(before), switches() == before)
    """
    )
    assert printed == f"{workers - 1} True"


def test_a_container_quota_bounds_the_default(monkeypatch, tmp_path):
    (quota := tmp_path / "cpu.max").write_text("200000 100000")
    exists, real_open, limit = os.path.exists, open, "/sys/fs/cgroup/cpu.max"
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: path == limit or exists(path))
    monkeypatch.setattr(
        "builtins.open",
        lambda path, *a, **k: real_open(quota if path == limit else path, *a, **k),
    )
    monkeypatch.setattr(pool, "available_cpus", pool.available_cpus.__wrapped__)
    world = moving(10)
    ecs.Schedule(move).run(world)
    assert world._runtime.last_driver.workers == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_cpu_just_runs(python):
    printed = python(
        PRELUDE
        + """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    schedule.run(world, 2)
    threads = threading.active_count()
    schedule.run(world, 2, workers=8)
    print(threads, values())
    """
    )
    assert printed == "1 {12}"


@posix
def test_fork_and_exit_with_a_live_pool(python):
    printed = python(
        PRELUDE
        + """
    schedule.run(world, workers=4)
    if (child := os.fork()) == 0:
        schedule.run(world, 2, workers=4)
        print("child", values())
        sys.exit(0)
    status = os.waitpid(child, 0)[1]
    schedule.run(world, workers=4)
    print("parent", values(), status)
    """
    )
    assert printed.splitlines() == ["child {9}", "parent {6} 0"]


@posix
@pytest.mark.parametrize("extra", ["", "ecs.sync, breed", "in_python"])
def test_ctrl_c_stops_between_frames(python, extra):
    printed = python(
        PRELUDE
        + f"""
    @ecs.job
    def breed(commands: ecs.Commands):
        commands.despawn(commands.spawn())

    @ecs.job(python=True)
    def in_python(counts: ecs.Query[ecs.Read[Count]]):
        time.sleep(0.002)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    schedule = ecs.Schedule(first, {extra and extra + ","} second)
    schedule.run(world, workers=2, fuse=False)
    for _ in range(3):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            schedule.run(world, 10**9, workers=2, fuse=False)
        except KeyboardInterrupt:
            world.check()
            print(values() == {{3 * world.resource(ecs.Time).frame}})
    """
    )
    assert printed.split() == ["True"] * 3


@ecs.system
def inherit(pos: Write[Position], above: ecs.Parent[Position] | None):
    pos.x = 1 if above is None else above.x + 1


@pytest.mark.parametrize("workers", [2, 16])
def test_rounds_of_one_unit_then_of_many_all_end(world, workers):
    root, middle = world.spawn_batch(2, Position)
    world.relate(middle, ecs.ChildOf, root)
    world.relate(world.spawn_batch(2000, Position), ecs.ChildOf, middle)
    ecs.Schedule(inherit).run(world, 3000, workers=workers)
    assert xs(world) == [1, 2, *[3] * 2000]


def test_a_thread_that_the_system_refuses_says_to_lower_workers(monkeypatch, world):
    entity, schedule, start = world.spawn(Position, Velocity(1.0)), ecs.Schedule(move), threading.Thread.start
    pool.close_idle()
    before = threading.active_count()

    def start_a_few(thread):
        if threading.active_count() == before + 2:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_a_few)
    with pytest.raises(ecs.LimitError, match=r"only 3 of 8 workers.*lower `workers`"):
        schedule.run(world, workers=8)
    assert threading.active_count() == before
    schedule.run(world, workers=3)
    assert world.get(entity, Position).x == 1


V2, V1 = "sys/fs/cgroup/{}cpu.max", "sys/fs/cgroup/cpu/{}cpu.cfs_{}_us"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b", {V2.format("a/b/"): "max 100000", V2.format("a/"): "250000 100000"}, 3),
        ("0::/a/b", {V2.format("a/b/"): "50000 100000", V2.format("a/"): "800000 100000"}, 1),
        ("0::/not:mounted", {V2.format(""): "400000 100000", V2.format("other/"): "1 100000"}, 4),
        ("3:cpu,cpuacct:/a", {V1.format("a/", "quota"): "200000", V1.format("a/", "period"): "100000"}, 2),
        ("3:cpu:/a", {V1.format("a/", "quota"): "-1", V1.format("a/", "period"): "100000"}, 64),
        ("2:cpuset:/a", {V1.format("a/", "quota"): "200000", V1.format("a/", "period"): "100000"}, 64),
        (None, {}, 64),
    ],
)
def test_the_least_quota_of_the_cgroups_above_counts(monkeypatch, tmp_path, membership, files, expected):
    monkeypatch.setattr("joblib.externals.loky.cpu_count", lambda: 64)
    for name, text in (files | {"proc/self/cgroup": membership} if membership else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpus.count(tmp_path) == expected


def test_joblibs_ban_on_processes_takes_no_threads_away(python):
    script = "from ecsjobs.runtime.workers import default_workers; print(default_workers())"
    assert python(script, JOBLIB_MULTIPROCESSING=0) == str(cpus.count())
