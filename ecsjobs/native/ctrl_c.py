"""Hears Ctrl-C while the main thread is in native code, where Python's handler cannot run.

No signal handler is installed. Once a native call has lasted a while, the main thread takes each press from
Python's own flag, and `give_back` returns one as the call ends. A second press stops the main thread's run:
its long loops see `should_stop`, and so do those of its workers. Other threads' runs go on.

Only the main thread writes `Presses`. Others read `stopped_pool_state`, and only compare it.
"""

from __future__ import annotations

import ctypes
import os
import signal
import threading
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.native.compiler import inline, outlined, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.extension import I8, I64, Emitter, primitive
from ecsjobs.native.structs import Atomic, Pointer, Struct, address_of, words_at
from ecsjobs.native.system import c_function, host_function, now, python_api, rarely, word_function

LISTEN_NS = 50_000_000  # listening takes the GIL, which a busy Python thread is slow to give up
WORK_PER_POLL = 1 << 16
_SIGINT = int(signal.SIGINT)
_COUNTER_BITS, _COUNTER_BYTES = 12, 64


class Presses(Struct):
    main_thread: int
    pool_state_key: int  # under which each of a pool's threads keeps its pool's address
    counters: int  # see `worked`
    held: int  # presses that Python has heard, and holds back until the frame ends
    taken: int  # presses that this native call has taken from Python's flag
    listen_at: int  # 0 until this native call first polls
    stopped_pool_state: Atomic


presses = Presses(
    pool_state_key=python_api("PyThread_tss_alloc", ctypes.c_void_p)(),
    counters=np.zeros(_COUNTER_BYTES << _COUNTER_BITS, np.uint8),
    main_thread=threading.main_thread().ident,
)
python_api("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(presses.pool_state_key)
llvm.add_symbol("ecsjobs_presses", address_of(presses))  # by name, so that cached code finds it
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: presses.link(main_thread=threading.get_ident(), held=0))


@primitive
def _presses() -> Emitter:
    def emit(context: Any, builder: Any) -> Any:
        name, module = "ecsjobs_presses", builder.module
        return module.globals.get(name) or ir.GlobalVariable(module, I8, name)

    return Emitter(Pointer(Presses), emit)


thread_ident = host_function("thread")
_stack = word_function("stack", lambda b: b.ptrtoint(cgutils.alloca_once(b, I8), I64))
_sigaction = c_function("sigaction", types.int32)
_press = c_function("PyErr_SetInterrupt", types.none)
_take_press = c_function("PyOS_InterruptOccurred", types.int32)  # clears the flag, and runs no handler
_get_own, _set_own = c_function("PyThread_tss_get", types.int64), c_function("PyThread_tss_set", types.int32)
_may_hold_gil = c_function("PyGILState_Check", types.int32)  # it says yes when it cannot know
_ensure_gil = c_function("PyGILState_Ensure", types.int32)
_release_gil = c_function("PyGILState_Release", types.none)
_save_thread = c_function("PyEval_SaveThread", types.int64)
_restore_thread = c_function("PyEval_RestoreThread", types.none)


@entry
def swap_action(new: int, old: int) -> int:
    """POSIX's `sigaction` for SIGINT, at a third of the cost of ctypes. Returns the old handler's address."""
    _sigaction(_SIGINT, new, old)
    return words_at(old)[0]


@inline
def join_pool(pool_state: int) -> None:
    """Called by each of a pool's threads as it starts."""
    _set_own(_presses().pool_state_key, pool_state)


@outlined
def should_stop() -> bool:
    state = _presses()
    if _may_hold_gil():  # a frame that was expected to be brief does, so let other threads have a turn
        gil = _ensure_gil()
        _restore_thread(_save_thread())
        _release_gil(gil)
    if thread_ident() != state.main_thread:
        pool_state = state.stopped_pool_state.load()
        return pool_state != 0 and pool_state == _get_own(state.pool_state_key)
    time = now()
    if time > state.listen_at:
        if state.listen_at:
            gil = _ensure_gil()
            state.taken += _take_press()
            _release_gil(gil)
        state.listen_at = time + LISTEN_NS
    return state.held + state.taken >= 2


@inline
def listen_for(pool_state: int) -> None:
    """Called while waiting for a pool's threads, to pass a second press on to them."""
    if thread_ident() == _presses().main_thread and should_stop():
        _presses().stopped_pool_state.store(pool_state)


@prebuilt
@inline
def worked(amount: int) -> bool:
    """Count some steps of a loop, and say whether to stop.

    Compiled code has no cheap thread-local variable, so the address of its stack picks a counter. Threads
    that happen to share one only poll at other moments.
    """
    slot = (_stack() >> 20) * 0x1E3779B97F4A7C15 >> 64 - _COUNTER_BITS & (1 << _COUNTER_BITS) - 1
    counter = words_at(_presses().counters + slot * _COUNTER_BYTES)
    if rarely(amount >= WORK_PER_POLL - counter[0]):
        counter[0] = 0
        return should_stop()
    counter[0] += amount
    return False


@inline
def has_listened() -> bool:
    state = _presses()
    return rarely(state.listen_at != 0) and thread_ident() == state.main_thread


@inline
def was_stopped() -> bool:
    return has_listened() and _presses().held + _presses().taken >= 2


@inline
def give_back() -> None:
    """Raise Python's flag again if a press was taken. Called before native code returns to Python."""
    if has_listened():
        state = _presses()
        if state.taken:
            _press()
        state.taken = state.listen_at = 0
        state.stopped_pool_state.store(0)
