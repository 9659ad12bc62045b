"""Our functions for plain Python, where it must give the very bits that a compiled body does."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

from llvmlite import ir

from ecsjobs.kernels import portable
from ecsjobs.native import emitting, linker
from ecsjobs.native.entry import loaded_once
from ecsjobs.native.system import call_symbol


class Twin:
    """Of a function of `math` that takes one float. In compiled code it is that function."""

    def __init__(self, function: Callable[[float], float]) -> None:
        self.function = function

    def __call__(self, x: float) -> float:
        return self._native(x)

    @loaded_once
    def _native(self) -> Callable[[float], float]:
        def build(module: emitting.Module) -> None:
            exported = module.export("function", ir.FunctionType(ir.DoubleType(), [ir.DoubleType()]))
            builder, symbol = ir.IRBuilder(exported.append_basic_block()), portable.symbol(name, 64)
            builder.ret(call_symbol(builder, symbol, ir.DoubleType(), *exported.args))
            module.rewriter = portable.Portable()

        name = self.function.__name__
        address = linker.load(linker.RUNTIME, f"elementary {name}", build).address("function")
        return ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
