"""Turns an LLVM module into machine code in this process, by way of the cache.

A cached module loads without numba's typing machinery, which is most of a warm start's saving.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import _dynfunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys

from ecsjobs.native import cache

_EXPORT = "ecsjobs.export."
_ENVIRONMENT = "_ZN08NumbaEnv"
# An address in this process. Left weak, it is dropped if unused and is never folded out of sight.
_ADDRESS = "numba.dynamic.globals"

# Called with (name, start_ns, end_ns) for each module compiled or loaded.
observers: list[Callable[[str, int, int], None]] = []


@dataclass
class Module:
    """LLVM functions under construction, and the numba libraries that they call."""

    key: str
    code: ir.Module = field(default_factory=lambda: numba_context().create_module("ecsjobs"))
    libraries: list[Any] = field(default_factory=list)

    def add_linking_library(self, library: Any) -> None:
        self.libraries.append(library)

    def export(self, name: str, signature: ir.FunctionType) -> ir.Function:
        return ir.Function(self.code, signature, _symbol(self.key, name))


@dataclass(frozen=True)
class Loaded:
    key: str

    def address(self, name: str) -> int:
        with global_compiler_lock:
            _finalize()
            return _engine().get_function_address(_symbol(self.key, name))


_loaded: dict[str, Loaded] = {}
_environments: list[Any] = []
_lacking_environments: list[str] = []


def numba_context() -> Any:
    return cpu_target.target_context


def load(name: str, identity: str, build: Callable[[Module], None], persistent: bool = True) -> Loaded:
    """The machine code of `identity`, which must cover all that `build` depends on."""
    key = hashlib.sha256(f"{_platform()} {identity}".encode()).hexdigest()[:40]
    with global_compiler_lock:
        if key not in _loaded:
            start = time.perf_counter_ns()
            payload = cache.read(key) if persistent else None
            if payload is not None and _install(payload):
                cache.statistics.loaded += 1
            else:
                with _collector_paused():
                    _compile(key, build, persistent)
                cache.statistics.compiled += 1
            _loaded[key] = Loaded(key)
            for observer in observers:
                observer(name, start, time.perf_counter_ns())
        return _loaded[key]


def _symbol(key: str, name: str) -> str:
    return f"{_EXPORT}{key}.{name}"


@functools.cache
def _platform() -> str:
    return f"{cache.toolchain()} {numba_context().codegen().magic_tuple()}"


@functools.cache
def _engine() -> Any:
    for name, address in _nrt_python.c_helpers.items():
        llvm.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)
    _nrt_python.memsys_use_cpython_allocator()
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    # Never freed: a worker may still be leaving this code at exit.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes many objects that live on, which the collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _compile(key: str, build: Callable[[Module], None], persistent: bool) -> None:
    numba_context().refresh()
    module = Module(key)
    with numba_context().push_code_library(module):
        build(module)
    linked = optimized(module)
    needs = [f.name for f in linked.functions if f.is_declaration and not f.name.startswith("llvm.")]
    variables = [variable.name for variable in linked.global_variables]
    header = {"needs": needs, "environments": [name for name in variables if name.startswith(_EXPORT)]}
    payload = (
        json.dumps(header).encode() + b"\0" + numba_context().codegen()._tm.emit_object(_narrowed(linked))
    )
    if not _install(payload):
        raise NotImplementedError(f"It calls code that cannot be linked: {', '.join(_unresolved(needs))}.")
    if persistent and not any(name.startswith(_ADDRESS) for name in variables):
        cache.write(key, payload)


def optimized(module: Module) -> Any:
    """One self-contained module, in which only the exports are visible."""
    codegen = numba_context().codegen()
    linked = llvm.parse_assembly(str(module.code))
    for library in dict.fromkeys(module.libraries):
        linked.link_in(library._get_module_for_linking(), preserve=True)
    counts_references = any(function.name.startswith("NRT_") for function in linked.functions)
    if counts_references:
        linked.link_in(rtsys.library._get_module_for_linking(), preserve=True)
    for value in (*linked.functions, *linked.global_variables):
        if value.is_declaration and value.name.startswith(".numba.unresolved"):
            raise NotImplementedError("Helpers that call each other in a circle cannot be compiled.")
        if value.is_declaration or value.name.startswith((_EXPORT, _ADDRESS, "llvm.")):
            continue
        if not value.name.startswith((_ENVIRONMENT, "NRT_incref", "NRT_decref")):  # pruned by name below
            value.linkage = "internal"
    linked.verify()
    # Reference counts are pruned last in a round, and would stop that round's loops from vectorizing.
    for level in (1, 3) if counts_references else (3,):
        passes, builder = codegen._module_pass_manager(
            opt=level, loop_vectorize=level == 3, slp_vectorize=False
        )
        passes.run(linked, builder)
    for value in linked.functions:
        if value.name.startswith("NRT_") and not value.is_declaration:
            value.linkage = "internal"
    for value in linked.global_variables:
        if value.name.startswith(_ENVIRONMENT):
            value.name, value.linkage = _symbol(module.key, value.name), "external"
    return linked


def _narrowed(linked: Any) -> Any:
    """Split vectors wider than the processor prefers: 512 bits slow the scalar code around them on many."""
    # llvmlite has no call that sets this attribute, and inlining would drop it.
    text = re.sub(r"(?m)^attributes #\d+ = \{", r'\g<0> "min-legal-vector-width"="0"', str(linked))
    return llvm.parse_assembly(text)


def _unresolved(names: Iterable[str]) -> list[str]:
    return [name for name in names if not llvm.address_of_symbol(name)]


def _install(payload: bytes) -> bool:
    """Add a module to the process. LLVM aborts on a missing symbol, so those are looked for first."""
    text, _, machine_code = payload.partition(b"\0")
    header, engine = json.loads(text), _engine()
    if _unresolved(header["needs"]):
        numba_context().refresh()
        if _unresolved(header["needs"]):
            return False
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    _lacking_environments.extend(header["environments"])
    return True


def _finalize() -> None:
    """Put off until an address is asked for, so that modules loaded together share pages.

    On a page each, kernels would all begin in the same set of the instruction cache.
    """
    _engine().finalize_object()
    while _lacking_environments:  # numba wants one wherever it makes a Python object
        _environments.append(_dynfunc.Environment({}))
        place = _engine().get_global_value_address(_lacking_environments[-1])
        ctypes.c_void_p.from_address(place).value = id(_environments[-1])
        _lacking_environments.pop()
