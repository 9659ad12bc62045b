"""A second Ctrl-C stops a body that never ends. The presses come from outside, as a terminal's do."""

import os
import select
import signal
import subprocess
import sys

import numpy as np
import pytest

import ecsjobs as ecs
from ecsjobs import Array, Write, f32, f64, i64

posix = pytest.mark.skipif(os.name != "posix", reason="sends signals")

STUCK = """
import faulthandler, signal, sys, threading, time
import ecsjobs as ecs
from ecsjobs import *

@component
class C:
    way: i32
    x: f64
    n: i64 = 2**62
    a: Array[f32, 4]

@component
class Born: ...

def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)

def spin(c):
    while c.x >= 0:
        c.x += 1

def a_few(c):
    for _ in range(1000):
        c.x = c.x * 0.5 + 1

@system
def stuck(c: Write[C]):
    i = 0
    if c.way == 1:
        spin(c)
    elif c.way == 2:
        for k in range(c.n):
            c.x += c.a[k % 4] + 1
    elif c.way == 3:
        for _ in range(5000):
            for _ in range(5000):
                for _ in range(5000):
                    a_few(c)
    elif c.way == 4:
        c.x = fib(200)
    elif c.way == 5:
        while i < c.n:
            c.x += 1
            i += 1
    elif c.way == 6:
        while i < 4:
            if c.a[i] == 0:
                continue
            i += 1
    elif c.way == 7:
        try:
            spin(c)
        except Exception:
            c.x = 0

@job
def breed(commands: Commands):
    commands.spawn(Born)

@job(python=True)
def nap():
    time.sleep(NAP)

def attempt(schedule, way, rows=slice(-1, None), error=KeyboardInterrupt, **options):
    global NAP
    world, NAP = World(chunk_bytes=64), 0
    ids = world.spawn_batch(8, C)
    for _ in range(20):  # until frames are known to be brief, and keep the GIL
        schedule.run(world, **options)
    before, NAP = (len(world), world.resource(Time).frame), 60
    world.add(ids[rows], C(way))
    try:
        print("stuck", flush=True)
        schedule.run(world, **options)
    except error as stopped:
        notes = getattr(stopped, "__notes__", [])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    print("stopped", flush=True)
    input()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert (len(world), world.resource(Time).frame) == before, way
    world.check()
    world.add(ids, C(0))
    NAP = 0
    schedule.run(world, 3, **options)
    assert world.resource(Time).frame == before[1] + 3
    return notes

signal.signal(signal.SIGINT, signal.default_int_handler)
alone = Schedule(stuck)
for way in range(1, 7):
    assert "system `stuck`" in attempt(alone, way, workers=1)[0]
attempt(alone, 7, workers=1)
attempt(alone, 1, workers=3)
attempt(alone, 1, slice(None), workers=3)
attempt(alone, 1, compiled=False)
attempt(Schedule(breed, stuck), 1, workers=3)
attempt(Schedule(nap, stuck), 1, workers=3)
signal.signal(signal.SIGINT, lambda *_: None)
attempt(alone, 1, workers=1)
signal.signal(signal.SIGINT, lambda *_: sys.exit())
attempt(alone, 1, error=SystemExit, workers=1)
"""


@posix
def test_ctrl_c_again_stops_any_body_and_the_frame_fails(tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, tmp_path / "stuck.py"], **pipes) as child:
        try:
            presses = []
            while child.stdout.readline() == b"stuck\n":
                presses.append(0)
                while not select.select([child.stdout], [], [], 0.15)[0]:
                    child.send_signal(signal.SIGINT)
                    presses[-1] += 1
                assert child.stdout.readline() == b"stopped\n"
                child.stdin.write(b"\n")
            assert child.wait() == 0
        finally:
            child.kill()
    assert len(presses) == 14 and min(presses) >= 2


@posix
def test_a_handler_written_in_c_is_kept_during_a_run_and_after(python):
    printed = python("""
    import faulthandler, signal, tempfile
    import ecsjobs as ecs

    @ecs.job(python=True)
    def press():
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for chain in (False, True):
        with tempfile.TemporaryFile("w+") as log:
            faulthandler.register(signal.SIGINT, log, all_threads=False, chain=chain)
            for action in (lambda: ecs.Schedule(press).run(ecs.World(), workers=2), press):
                try:
                    action()
                except KeyboardInterrupt:
                    print("interrupted")
            faulthandler.unregister(signal.SIGINT)
            log.seek(0)
            print(log.read().count("in press"))
    """)
    assert printed.split() == ["2", "interrupted", "interrupted", "2"]


def test_another_thread_can_interrupt_and_its_own_run_goes_on(python):
    """`interrupt_main` is how a notebook on Windows stops a cell."""
    printed = python("""
    import _thread, signal, threading, time
    import ecsjobs as ecs

    @ecs.component
    class C:
        x: ecs.f64 = -1.0
        limit: ecs.f64

    @ecs.system
    def count(c: ecs.Write[C]):
        while 0 <= c.x < c.limit:
            c.x += 1

    def press(stopped):
        begun.wait()
        while not stopped.wait(0.2):
            _thread.interrupt_main()

    def run_beside(done):
        while not done.is_set():
            world = ecs.World(chunk_bytes=1)
            world.spawn_batch(4, C(0, 3e6))
            schedule.run(world, workers=2)
        print("beside")

    schedule = ecs.Schedule(count)
    for workers, rows in ((1, 1), (2, 64)):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        world, begun, stopped = ecs.World(chunk_bytes=1), threading.Event(), threading.Event()
        ids = world.spawn_batch(rows, C)
        for _ in range(20):
            schedule.run(world, workers=workers)
        world.add(ids[-1], C(0, float("inf")))
        threads = [threading.Thread(target=job, args=[stopped]) for job in (press, run_beside)]
        try:
            [thread.start() for thread in threads]
            begun.set()
            schedule.run(world, workers=workers)
        except KeyboardInterrupt as error:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            stopped.set()
            [thread.join() for thread in threads]
            print(*error.__notes__)
    """)
    assert printed.splitlines() == ["beside", "Ctrl-C stopped system `count` in the middle of a frame."] * 2


@ecs.component
class Sums:
    n: i64
    x: f64
    totals: Array[i64, 6]
    a: Array[f32, 300]


def odd_numbers(count):
    for number in range(count):
        yield 2 * number + 1


def test_loops_that_poll_take_every_turn_once(world, run):
    @ecs.system
    def add_up(sums: Write[Sums]):
        n, totals = sums.n, sums.totals
        for i in range(n):
            totals[0] += i
        else:
            totals[0] += 1
        for i in range(n, -n, -3):
            if i < -9000:
                break
            totals[1] += i
        for i in range(np.int32(2), np.int32(n)):
            for j in range(i % 3):
                totals[2] += j + 1
        for odd in odd_numbers(n):
            totals[3] += odd
        k = 0
        while k < n:
            totals[4] += k
            k += 2
        totals[5] = sum([i % 7 for i in range(n)])

    counts = [0, 1, 255, 256, 257, 70_000]
    world.spawn_batch(len(counts), Sums(counts))
    run(add_up)
    assert world.query(Sums).column(Sums, "totals").tolist() == [
        [
            sum(range(n)) + 1,
            sum(i for i in range(n, -n, -3) if i >= -9000),
            sum((0, 1, 3)[i % 3] for i in range(2, n)),
            n * n,
            sum(range(0, n, 2)),
            sum(i % 7 for i in range(n)),
        ]
        for n in counts
    ]
