"""The few operations whose code differs between systems, processors and Pythons.

Compiled code only declares them, and `emitting` adds these definitions. So the runtime's LLVM code is the
same everywhere, and can be made ahead of time.
"""

from __future__ import annotations

import ctypes
import sys

import llvmlite.binding as llvm

PREFIX = "ecsjobs.host."
_PROCESSOR = llvm.get_process_triple().split("-")[0]
_IS_X86, _IS_ARM = _PROCESSOR == "x86_64", _PROCESSOR in ("aarch64", "arm64")
_LONG = f"i{8 * ctypes.sizeof(ctypes.c_ulong)}"

_DECLARATIONS = f"""
declare i64 @_PyTime_GetPerfCounter()
declare i32 @PyTime_PerfCounterRaw(ptr)
declare {_LONG} @PyThread_get_thread_ident()
declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)
"""

# For each, its result, name and parameters, and its instructions.
_FUNCTIONS = {
    "i64 now()": (
        "%t = call i64 @_PyTime_GetPerfCounter(); ret i64 %t"
        if sys.version_info < (3, 13)
        else "%p = alloca i64; call i32 @PyTime_PerfCounterRaw(ptr %p); %t = load i64, ptr %p; ret i64 %t"
    ),
    "i64 thread()": f"%t = call {_LONG} @PyThread_get_thread_ident(); "
    + ("ret i64 %t" if _LONG == "i64" else "%w = zext i32 %t to i64; ret i64 %w"),
    "void pause()": "call void @llvm.x86.sse2.pause(); " * _IS_X86 + "ret void",
    # Flushing and the direction of rounding: DAZ, RC and FTZ in MXCSR; FIZ, AH, RMode and FZ in FPCR.
    "i64 unusual_mode_bits()": f"ret i64 {0xE040 if _IS_X86 else 0x1C00003}",
    "i64 read_mode()": "%m = call i64 @llvm.aarch64.get.fpcr(); ret i64 %m" if _IS_ARM else "ret i64 0",
    "void write_mode(i64 %m)": "call void @llvm.aarch64.set.fpcr(i64 %m); " * _IS_ARM + "ret void",
}
if _IS_X86:
    _FUNCTIONS["i64 read_mode()"] = (
        "%p = alloca i32; call void @llvm.x86.sse.stmxcsr(ptr %p); %m = load i32, ptr %p; "
        "%w = zext i32 %m to i64; ret i64 %w"
    )
    _FUNCTIONS["void write_mode(i64 %m)"] = (
        "%p = alloca i32; %n = trunc i64 %m to i32; store i32 %n, ptr %p; "
        "call void @llvm.x86.sse.ldmxcsr(ptr %p); ret void"
    )

DEFINITIONS = _DECLARATIONS + "".join(
    f"define {heading.replace(' ', f' @{PREFIX}', 1)} alwaysinline {{\n" + body.replace("; ", "\n") + "\n}\n"
    for heading, body in _FUNCTIONS.items()
)
