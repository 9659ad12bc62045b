"""Ctrl-C may come at any instruction."""

import signal
import sys
import threading

from kit import Position

import ecsjobs as ecs
from ecsjobs.jobs import pool


@ecs.system
def advance(position: ecs.Write[Position]):
    position.x += 1


def test_ctrl_c_after_any_call_in_run_leaves_world_and_threads_in_order(world):
    entity, schedule, interrupts = world.spawn(Position), ecs.Schedule(advance), 0
    schedule.run(world, workers=3)
    pool.close_idle()
    calls = 0
    threads, handler = threading.active_count(), signal.signal(signal.SIGINT, signal.default_int_handler)

    def press(frame, event, _argument):
        nonlocal calls
        if event in ("call", "c_return") and frame.f_globals is not globals():
            calls -= 1
            if calls == -1:
                signal.raise_signal(signal.SIGINT)

    try:
        for place in range(10_000):
            calls = place
            schedule.run(world, workers=2)  # so that a pool stops and a larger one starts
            try:
                sys.setprofile(press)
                schedule.run(world, workers=3)
                break
            except KeyboardInterrupt:
                interrupts += 1
            finally:
                sys.setprofile(None)
            pool.close_idle()
            assert threading.active_count() == threads
    finally:
        signal.signal(signal.SIGINT, handler)
    assert calls >= 0 and interrupts > 20
    assert world.get(entity, Position).x == world.resource(ecs.Time).frame
