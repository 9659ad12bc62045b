"""Calls on one world take turns. Every public call is marked `reads` or `writes` here.

Guarantee: one thread at a time is inside a world's calls, with or without the GIL. Another thread waits, for
a limited time, and then raises `BusyError`: the holder may be a Python body that is waiting for that thread.

The holder's own thread can call again from a signal handler, a finalizer, or an argument's own code. Such a
call may read, until the outer one begins its change with `close`. It may write only inside `lend`.

The turn is a token in a list, since a `threading.Lock` costs four times as much, and Ctrl-C can come between
its `acquire` and a `try`. `del` on a list is atomic, and Python runs signal handlers only at a call or a
loop's jump back, so none runs between taking the token and the `try` that returns it.
`runtime.fast_path` takes the token and reads `queue` from native code, so neither list may be replaced.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import time
import types
import weakref
from collections.abc import Callable
from threading import get_ident
from typing import Any, NoReturn, TypeVar

from ecsjobs.native.interrupts import HeldInterrupt
from ecsjobs.schema.errors import BusyError

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

NOTHING, READ, WRITE = range(3)
FRAME_PATIENCE, CALL_PATIENCE = 1.0, 60.0  # seconds; a call may have to compile, or to save a large world
_POLL, _QUEUE_AFTER = 0.0001, 0.002  # queueing at once would switch threads at every call
_LOST = -1  # a holder that a fork left behind


class Turn:
    __slots__ = ("__weakref__", "allows", "holder", "in_frame", "paused", "queue", "token")

    def __init__(self) -> None:
        self.token = [None, None]  # item 1, while the turn is free; item 0 keeps the list's memory
        self.holder = 0  # a thread's ident
        self.allows = NOTHING  # what a second call on the holder's thread may do
        self.queue: list[int] = []  # threads that have waited long, and go first
        self.in_frame = self.paused = False  # both in a pause of `steps`, which does not hold the turn
        _turns.add(self)

    def __enter__(self) -> None:
        """Take the turn, for a call that holds many worlds' turns. Ctrl-C must be held back."""
        if self.holder == (me := get_ident()):
            self.refuse_reentry()
        while True:
            self.wait(me)
            with contextlib.suppress(IndexError):
                del self.token[1]
                self.holder, self.allows = me, READ
                return

    def __exit__(self, *error: object) -> None:
        self.holder = 0
        self.token.append(None)

    def close(self) -> None:
        """For the rest of this call the world may be half changed."""
        self.allows = NOTHING

    def change(self, function: Callable[..., T], *arguments: Any) -> T:
        """Close, and make a change of many steps with Ctrl-C held back, as a running frame has it already."""
        self.allows = NOTHING
        if self.in_frame and not self.paused:
            return function(*arguments)
        with HeldInterrupt():
            return function(*arguments)

    def lend(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call the user's code, at a point where the world is whole."""
        allowed, self.allows = self.allows, WRITE
        try:
            return function(*arguments)
        finally:
            self.allows = allowed

    def wait(self, me: int) -> None:
        """Return when the token is free, and no other thread is ahead."""
        start, queue = time.monotonic(), self.queue
        try:
            while len(self.token) == 1 or queue[:1] not in ([], [me]):
                waited = time.monotonic() - start
                if waited > _QUEUE_AFTER and me not in queue:
                    queue.append(me)
                self._check_patience(waited)
                time.sleep(_POLL)
        finally:
            if me in queue:
                queue.remove(me)

    def _check_patience(self, waited: float) -> None:
        if self.holder == _LOST:
            raise BusyError(
                "This process was forked while another thread was using this world, so its copy may be half "
                "changed. Fork when the world is not in use, or give the child a `world.copy()`."
            )
        if waited > FRAME_PATIENCE and self.in_frame and not self.paused:
            raise BusyError(
                "This world is already running a frame on another thread. Call it between runs, or give each "
                "thread a world of its own; see `world.copy()`. A body can hand arrays to other threads, but "
                "not handles, queries or Commands."
            )
        if waited > CALL_PATIENCE:
            raise BusyError(f"Another thread has kept this world for {waited:.0f} s. Try again later.")

    def refuse_reentry(self) -> NoReturn:
        raise BusyError(
            "This world is in the middle of another call on this thread. A signal handler, a `__del__` or an "
            "argument's own code should note what it wants, and leave it for after that call."
        )


_turns: weakref.WeakSet[Turn] = weakref.WeakSet()


def _after_fork() -> None:
    """Only the thread that forks lives on in the child."""
    for turn in _turns:
        turn.queue.clear()
        if len(turn.token) == 1 and turn.holder != get_ident():
            turn.holder = _LOST


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

# Generated with the function's own parameters: passing `*args, **kwargs` on would cost more than the turn.
_WRAPPER = """
def in_turn({parameters}):
    turn = {store}.turn
    me = get_ident()
    if turn.holder or turn.queue:
        if turn.holder == me:
            allowed = turn.allows
            if allowed < {needs}:
                turn.refuse_reentry()
            turn.allows = {read}
            try:
                return function({arguments})
            finally:
                turn.allows = allowed
        turn.wait(me)
    while True:
        try:
            del turn.token[1]
            break
        except IndexError:
            pass
        turn.wait(me)
    turn.holder = me
    turn.allows = {read}
    try:
        return function({arguments})
    finally:
        turn.holder = 0
        turn.token.append(None)
"""


@functools.cache
def _wrapper_code(parameters: str, store: str, needs: int) -> Any:
    arguments = re.sub(r"(?<!\*)\*(\w+)$", r"\1", parameters)  # see `_taking_a_tuple`
    source = _WRAPPER.format(parameters=parameters, arguments=arguments, store=store, needs=needs, read=READ)
    return compile(source, "<ecsjobs turn>", "exec")


def _taking_a_tuple(function: Any) -> Any:
    """`f(a, *rest)` as `f(a, rest)`. Spreading the tuple out again would double the cost of a turn."""
    code = function.__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS) != inspect.CO_VARARGS:
        return function
    code = code.replace(co_argcount=code.co_argcount + 1, co_flags=code.co_flags & ~inspect.CO_VARARGS)
    return types.FunctionType(code, function.__globals__, closure=function.__closure__)


def _decorator(store: str, needs: int) -> Callable[[F], F]:
    def decorate(function: Any) -> Any:
        bare = [
            parameter.replace(annotation=parameter.empty, default=parameter.empty)
            for parameter in inspect.signature(function).parameters.values()
        ]
        scope = {"__name__": __name__, "function": _taking_a_tuple(function), "get_ident": get_ident}
        exec(_wrapper_code(", ".join(map(str, bare)), store, needs), scope)
        wrapper: Any = scope["in_turn"]
        wrapper.__defaults__ = function.__defaults__
        wrapper.__code__ = wrapper.__code__.replace()  # its own: Python tunes code to what it calls
        return functools.update_wrapper(wrapper, function)

    return decorate


def reads(store: str) -> Callable[[F], F]:
    """Decorates a call that only looks. `store` is how its parameters lead to the store: "self._store"."""
    return _decorator(store, READ)


def writes(store: str) -> Callable[[F], F]:
    return _decorator(store, WRITE)
