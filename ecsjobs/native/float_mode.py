"""A thread's floating-point mode. Some libraries set it to flush subnormals to zero, and leave it so."""

from __future__ import annotations

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, types

from ecsjobs.native.compiler import inline
from ecsjobs.native.extension import BYTES, I32, I64
from ecsjobs.native.system import call_symbol, word_function

_PROCESSOR = llvm.get_process_triple().split("-")[0]
_IS_X86, _IS_ARM = _PROCESSOR == "x86_64", _PROCESSOR in ("aarch64", "arm64")
# Flushing and the direction of rounding: DAZ, RC and FTZ in MXCSR; FIZ, AH, RMode and FZ in FPCR.
_UNUSUAL = 0xE040 if _IS_X86 else 0x1C00003


def _read(builder: Any) -> Any:
    if not _IS_X86:
        return call_symbol(builder, "llvm.aarch64.get.fpcr", I64) if _IS_ARM else I64(0)
    place = cgutils.alloca_once(builder, I32)
    call_symbol(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(place, BYTES))
    return builder.zext(builder.load(place), I64)


def _write(builder: Any, mode: Any) -> None:
    if _IS_X86:
        place = cgutils.alloca_once_value(builder, builder.trunc(mode, I32))
        call_symbol(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(place, BYTES))
    elif _IS_ARM:
        call_symbol(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)


read, write = word_function("read_mode", _read), word_function("write_mode", _write, types.none)


@inline
def make_standard() -> int:
    """Returns what `restore` takes."""
    mode = read()
    if mode & _UNUSUAL == 0:
        return 0
    write(mode & ~_UNUSUAL)
    return mode


@inline
def restore(mode: int) -> None:
    if mode:
        write(mode)
