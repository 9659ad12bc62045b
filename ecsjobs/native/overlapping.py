"""Lets LLVM optimize and emit some modules on other threads, while numba types the next on this one.

A module is compiled by a generator. Its Python runs on the caller's thread, and it yields only LLVM's long
calls, which need no GIL. Those never take llvmlite's lock, so they cannot wait for the caller. That is safe
because threads may use LLVM at once if they share no context or target machine, and each call has its own.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, TypeVar

import llvmlite.binding as llvm

T = TypeVar("T")
_STACK_BYTES = 8 << 20
Compilation = Generator[Callable[[], None], None, T]


def unlocked(name: str) -> Any:
    """A function of llvmlite's C library, as a call that other threads' calls don't wait for."""
    return getattr(llvm.ffi.lib, name)._cfn


class _Underway(Generic[T]):
    result: T

    def __init__(self, compilation: Compilation[T]) -> None:
        self.error: Exception | None = None
        self._compilation = compilation
        self._in_call, self._is_closed = threading.Lock(), False

    def next_call(self) -> Callable[[], None] | None:
        """Runs it up to its next long call. None once it has a result or an error."""
        try:
            return self._compilation.throw(self.error) if self.error else next(self._compilation)
        except StopIteration as end:
            self.result = end.value
        except Exception as error:
            self.error = error
        return None

    def make(self, call: Callable[[], None], returned: queue.SimpleQueue[_Underway[T]]) -> None:
        try:
            with self._in_call:
                if not self._is_closed:
                    call()
        except Exception as error:
            self.error = error
        returned.put(self)

    def close(self) -> None:
        """Closing frees the module, so it waits for a call that is using it."""
        with self._in_call:
            self._is_closed = True
            self._compilation.close()


def finish(compilations: Sequence[Compilation[T]], threads: int = 1) -> list[T]:
    """Their results, with at most `threads` long calls at once.

    After an error no more begin, but those under way finish. The first in the list that failed raises.
    """
    begun: list[_Underway[T]] = []
    returned: queue.SimpleQueue[_Underway[T]] = queue.SimpleQueue()
    calls, has_failed = 0, False
    with contextlib.ExitStack() as closing:
        while (remains := len(begun) < len(compilations) and not has_failed) or calls:
            if remains and calls < threads and returned.empty():
                begun.append(underway := _Underway(compilations[len(begun)]))
                closing.callback(underway.close)
            else:
                underway, calls = returned.get(), calls - 1
            if call := underway.next_call():
                calls += 1
                if not (min(threads, len(compilations)) > 1 and _started(underway.make, call, returned)):
                    underway.make(call, returned)
            else:
                has_failed |= underway.error is not None
    for underway in begun:
        if underway.error:
            raise underway.error
    return [underway.result for underway in begun]


def _started(function: Callable[..., None], *arguments: Any) -> bool:
    theirs = threading.stack_size(_STACK_BYTES)  # the program may have chosen one too small for LLVM
    try:
        threading.Thread(target=function, args=arguments, name="ecsjobs compiler").start()
    except RuntimeError:  # the system refuses a thread, or Python is exiting
        return False
    finally:
        threading.stack_size(theirs)
    return True
