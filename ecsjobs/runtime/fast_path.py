"""Lets `Schedule.run` hand a small frame straight to native code.

After a brief frame that needed nothing of Python, the call's arguments are remembered. When they come again,
one native function takes the world's turn, tests that there is still nothing for `Driver` to do, and runs
the frame on the calling thread, keeping the GIL. Otherwise it declines, having changed nothing.

No Python code runs on the thread meanwhile, so neither Ctrl-C nor a second call can come between taking the
turn and giving it back, and the turn needs no `holder`. If playback stops for Python, as for a new table, the
turn is kept instead, closed and with its holder named, and `finish` plays the frame on.
"""

from __future__ import annotations

import math
from threading import get_ident
from typing import Any

import numpy as np

from ecsjobs.jobs.pool import Pool
from ecsjobs.native import cpython
from ecsjobs.native.compiler import inline
from ecsjobs.native.ctrl_c import thread_ident
from ecsjobs.native.entry import object_entry
from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.native.structs import Many, Struct
from ecsjobs.native.system import call
from ecsjobs.runtime import frames
from ecsjobs.runtime.driver import Driver
from ecsjobs.runtime.frames import BRIEF, FINISHED, PLAYBACK, Program
from ecsjobs.runtime.observers import observers
from ecsjobs.storage.store import FRAME
from ecsjobs.storage.turns import NOTHING, writes
from ecsjobs.world.world import World

RAN, DECLINED = 0, 1  # any other result is a status of `frames`, for `FastPath.finish`
_COMPARED = 6  # the arguments that must be the very objects remembered; `dt` follows them


class Guard(Struct):
    """What must hold for a call to be repeated. From `store` on, each field is a Python object's address."""

    armed: int
    expected: Many[int]  # the addresses of the arguments, and then of the value of `store.tables_epoch`
    program: Program
    advance: int
    pool_state: int
    kept_by: int  # the thread whose frame waits for `finish`, or 0
    store: int
    turn: int
    token: int  # these two are the turn's
    waiting: int
    pins: int
    borrows: int
    observers: int
    epoch_name: int
    tables_epoch_name: int
    holder_name: int
    allows_name: int
    nothing: int
    float_type: int
    one: int
    none: int


@inline
def _is_repeatable(guard: Guard, arguments: Many[int]) -> bool:
    for number in range(_COMPARED):
        if arguments[number] != guard.expected[number]:
            return False
    if cpython.set_size(guard.pins) or cpython.dict_size(guard.borrows):
        return False
    tables_epoch = cpython.get_attribute(guard.store, guard.tables_epoch_name)
    kind = cpython.type_of(arguments[_COMPARED])
    cpython.release(tables_epoch)  # only their addresses are needed
    cpython.release(kind)
    return tables_epoch == guard.expected[_COMPARED] and kind == guard.float_type


@inline
def _advance_epoch(guard: Guard) -> bool:
    """`store.epoch += 1`. False if there was no memory for the number."""
    before = cpython.get_attribute(guard.store, guard.epoch_name)
    after = cpython.add(before, guard.one)
    cpython.release(before)
    if after == 0:
        cpython.clear_error()
        return False
    cpython.set_attribute(guard.store, guard.epoch_name, after)
    cpython.release(after)
    return True


@inline
def _keep_turn(guard: Guard) -> None:
    guard.kept_by = thread_ident()
    cpython.set_attribute(guard.turn, guard.allows_name, guard.nothing)
    holder = cpython.from_unsigned(guard.kept_by)
    if holder:
        cpython.set_attribute(guard.turn, guard.holder_name, holder)
        cpython.release(holder)
    else:
        cpython.clear_error()


@object_entry
def repeat(guard: Guard, arguments: Many[int]) -> int:
    if cpython.list_size(guard.observers) or cpython.list_size(guard.waiting):
        return DECLINED
    if cpython.delete_item(guard.token, 1):  # takes the turn as `storage.turns` does, or fails
        cpython.clear_error()
        return DECLINED
    status = DECLINED
    if guard.armed and _is_repeatable(guard, arguments):
        dt = cpython.float_value(arguments[_COMPARED])
        if dt >= 0.0 and dt < math.inf and _advance_epoch(guard):
            guard.program.dt[0] = dt
            status = call(guard.advance, guard.program, guard.pool_state, 1, 1)
            guard.armed = status == BRIEF
            if status == PLAYBACK:
                _keep_turn(guard)
                return status
            status = RAN if status >= FINISHED else status
    cpython.append(guard.token, guard.none)
    return status


class FastPath:
    """`call(plan, 1, workers, fuse, compiled, False, dt)` takes the arguments of `run`."""

    def __init__(self, driver: Driver) -> None:
        bound, self._driver = driver.bound, driver
        store, pool, expected = bound.store, Pool(1), np.zeros(_COMPARED + 1, np.int64)
        objects = {
            "store": store,
            "turn": store.turn,
            "token": store.turn.token,
            "waiting": store.turn.queue,
            "pins": store.pins,
            "borrows": store.borrows.held,
            "observers": observers,
            "epoch_name": "epoch",
            "tables_epoch_name": "tables_epoch",
            "holder_name": "holder",
            "allows_name": "allows",
            "nothing": NOTHING,
            "float_type": float,
            "one": 1,
            "none": None,
        }
        self.bound, self._objects, self._expected = bound, objects, expected.data
        self._guard = Guard(expected=expected, program=bound.program, pool_state=pool.pool_state)
        self._guard.link(advance=frames.advance.address, **{name: id(held) for name, held in objects.items()})
        self._pool, self.call = pool, repeat.bound_to(self._guard)

    def arm(self, plan: Any, workers: Any, fuse: Any, compiled: Any) -> None:
        tables_epoch = self.bound.store.tables_epoch
        # Kept, so that no other object can come to have one of these addresses.
        self._remembered = plan, 1, workers, fuse, compiled, False, tables_epoch
        for number, value in enumerate(self._remembered):
            self._expected[number] = id(value)
        self._guard.armed = tables_epoch == self.bound.tables_epoch

    def finish(self, world: World, status: int) -> None:
        """Do what a call that returned this status has left."""
        if status != PLAYBACK:
            return self._report(status)
        store = self.bound.store
        with HeldInterrupt():
            try:
                self._guard.kept_by, store.turn.holder, store.turn.in_frame = 0, get_ident(), True
                store.pins.add(FRAME)
                self._driver.resume(world, self._pool)
            finally:
                store.pins -= {FRAME}
                store.turn.in_frame, store.turn.holder = False, 0
                store.turn.token.append(None)

    def recover(self, world: World) -> None:
        """After an exception, which may be a Ctrl-C that came before `finish` could hold it back."""
        if self._guard.kept_by == get_ident():
            self.finish(world, PLAYBACK)
        elif self.bound.is_mid_frame:
            self._abandon()

    @writes("self.bound.store")
    def _report(self, status: int) -> None:
        self.bound.report(status)

    @writes("self.bound.store")
    def _abandon(self) -> None:
        self.bound.abandon()
