"""What compiled code asks of the machine: time, locks, memory, and calls through an address.

The locks, the clock and the allocator are CPython's own, which need no GIL and exist on every OS.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.native import host
from ecsjobs.native.extension import BYTES, I1, I32, I64, Emitter, primitive

_WORD = types.int64
_RETURNED = {types.none: ir.VoidType(), types.int32: I32, _WORD: I64, types.float64: ir.DoubleType()}


def call_symbol(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def word_function(name: str, emit: Callable[..., Any], result: Any = _WORD) -> Any:
    def typer(*arguments: Any) -> Emitter:
        return Emitter(result, lambda c, b, *values: emit(b, *values), [_WORD] * len(arguments))

    typer.__name__ = name
    return primitive(typer)


def c_function(name: str, result: Any, *last: Any) -> Any:
    """A C function that takes words and then the constants `last`, and returns the numba type `result`."""
    return word_function(
        name, lambda b, *words: call_symbol(b, name, _RETURNED[result], *words, *last), result
    )


def host_function(name: str, result: Any = _WORD) -> Any:
    """One that `host` defines."""
    return c_function(host.PREFIX + name, result)


def move_bytes(builder: Any, target: Any, source: Any, size: Any) -> None:
    move = builder.module.declare_intrinsic("llvm.memmove", [BYTES, BYTES, I64])
    builder.call(move, [builder.bitcast(target, BYTES), builder.bitcast(source, BYTES), size, I1(0)])


def _copy(builder: Any, target: Any, source: Any, size: Any) -> None:
    move_bytes(builder, builder.inttoptr(target, BYTES), builder.inttoptr(source, BYTES), size)


def _zero(builder: Any, target: Any, size: Any) -> None:
    cgutils.memset(builder, builder.inttoptr(target, BYTES), size, 0)


def fetch_early(builder: Any, pointer: Any, to_write: bool = True) -> None:
    """A line that is fetched to write is taken away from the other cores."""
    call_symbol(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(int(to_write)), I32(3), I32(1))


def _prefetcher(name: str, to_write: bool) -> Any:
    return word_function(
        name, lambda b, place: fetch_early(b, b.inttoptr(place, BYTES), to_write), types.none
    )


now = host_function("now")  # the nanoseconds of time.perf_counter_ns
pause = host_function("pause", types.none)
park = c_function("PyThread_acquire_lock", types.int32, I32(1))
park_for = c_function("PyThread_acquire_lock_timed", types.int32, I32(0))  # microseconds; 0 if they ran out
unpark = c_function("PyThread_release_lock", types.none)
reallocate = c_function("PyMem_RawRealloc", _WORD)  # 0, with the old block intact, if memory ran out
free = c_function("PyMem_RawFree", types.none)
copy_bytes = word_function("copy_bytes", _copy, types.none)
zero_bytes = word_function("zero_bytes", _zero, types.none)
prefetch, prefetch_to_read = _prefetcher("prefetch", True), _prefetcher("prefetch_to_read", False)


@primitive
def rarely(condition: Any) -> Emitter:
    """The condition, with a hint that keeps the spills around a rare call out of its loop."""
    return Emitter(
        types.boolean, lambda c, b, value: call_symbol(b, "llvm.expect.i1", I1, value, I1(0)), [types.boolean]
    )


@primitive
def call(function: Any, *arguments: Any) -> Emitter:
    """Call the function at an address. Its arguments and result are words: integers or pointers."""

    def emit(context: Any, builder: Any, target: Any, *values: Any) -> Any:
        words = [builder.ptrtoint(value, I64) if value.type == BYTES else value for value in values]
        signature = ir.FunctionType(I64, [I64] * len(words))
        return builder.call(builder.inttoptr(target, signature.as_pointer()), words)

    return Emitter(_WORD, emit, [_WORD, *(_WORD if isinstance(a, types.Integer) else a for a in arguments)])


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


raw_reallocate = python_api("PyMem_RawRealloc", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
raw_free = python_api("PyMem_RawFree", None, ctypes.c_void_p)


def held_lock() -> int:
    lock = python_api("PyThread_allocate_lock", ctypes.c_void_p)()
    python_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
    return lock


def view(address: int, count: int, dtype: Any) -> np.ndarray:
    """An array over raw memory, which the caller keeps alive and in place while it is used."""
    dtype = np.dtype(dtype)
    if not count * dtype.itemsize:
        return np.zeros(count, dtype)
    return np.frombuffer(_memory_view(address, count * dtype.itemsize, _WRITABLE), dtype)


_memory_view = python_api(
    "PyMemoryView_FromMemory", ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int
)
_WRITABLE = 0x200
