"""Executable memory. Code is freed with its engine, so whoever has an address must also hold the engine.

Callers hold numba's compiler lock.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import _dynfunc
from numba.core.runtime import _nrt_python


class Engine:
    """Modules that were loaded together, and share pages.

    On a page each, kernels would all begin in the same set of the instruction cache.
    """

    def __init__(self) -> None:
        machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
        # The garbage collector doesn't look into arrays. So it frees the code only after the finalizers of
        # the garbage that holds it, such as that of an unfinished `steps`, which runs the rest of a frame.
        self._hidden = np.array([llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)], object)
        self._environments: list[Any] = []
        self._unplaced: list[tuple[str, Any]] = []
        self.keys: set[str] = set()
        self.is_in_use = False

    def add(self, key: str, machine_code: bytes, environments: dict[str, Any]) -> None:
        """numba wants an environment wherever it makes a Python object. None stands for an empty one."""
        self.keys.add(key)
        self._hidden[0].add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._unplaced.extend(environments.items())

    def address(self, symbol: str) -> int:
        self.is_in_use, engine = True, self._hidden[0]
        engine.finalize_object()
        while self._unplaced:
            name, environment = self._unplaced[-1]
            self._environments.append(environment or _dynfunc.Environment({}))
            place = engine.get_global_value_address(name)
            ctypes.c_void_p.from_address(place).value = id(self._environments[-1])
            self._unplaced.pop()
        return engine.get_function_address(symbol)


@functools.cache
def permanent() -> Engine:
    """The runtime's engine."""
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    _nrt_python.memsys_use_cpython_allocator()
    engine = Engine()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # a worker may still be leaving this code at exit
    return engine


_latest: weakref.WeakSet[Engine] = weakref.WeakSet()


def temporary(key: str) -> Engine:
    """An engine for a body's module. A schedule loads all its bodies before it uses one, so they share it."""
    for engine in _latest:
        if not engine.is_in_use and key not in engine.keys:
            return engine
    _latest.clear()
    _latest.add(engine := Engine())
    return engine
