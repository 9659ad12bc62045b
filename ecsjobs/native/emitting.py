"""Turns a module of LLVM functions into object code: links it, optimizes it once, and emits it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from ecsjobs.native import archive, host, libraries, remarks, toolchain
from ecsjobs.native.overlapping import Compilation, finish, unlocked

_EXPORT = "ecsjobs.export."
PREBUILT = "ecsjobs.prebuilt."  # begins the symbol of a prebuilt function that kernels call
KEEPER = f"{_EXPORT}keeper"  # a global that keeps declarations from being dropped while optimizing
_ENVIRONMENT = "_ZN08NumbaEnv"
# An address in this process. Left weak, it is dropped if unused and is never folded out of sight.
ADDRESS = "numba.dynamic.globals"
# The environment of a function that numba compiled for someone else, such as a user's `@overload`.
_FOREIGN = re.compile(_ENVIRONMENT + r"(?!5numba|5numpy|7ecsjobs|13_3cdynamic_3e)")


class Rewriter(Protocol):
    """Changes a module's code around its optimization."""

    def rewritten(self, text: str) -> Sequence[str]:
        """Modules to link and optimize in place of this linked one; or none, to keep it."""

    def definitions(self, declared: Sequence[str]) -> str | None:
        """A module that defines some of the functions that the optimized code calls."""

    def caveats(self, needs: Sequence[str]) -> list[str]:
        """What is to be known about the finished code, which calls these functions of the process."""


@dataclass
class Module:
    """LLVM functions under construction, and the numba libraries that they call."""

    key: str
    code: ir.Module = field(default_factory=lambda: numba_context().create_module("ecsjobs"))
    libraries: list[Any] = field(default_factory=list)
    referents: list[Any] = field(default_factory=list)  # objects whose addresses the code may hold
    is_reusable: bool = True  # false if the key turns out not to cover the code
    asks_for_width: bool = False  # one of its loops names a vector width
    uses_slp: bool = False  # LLVM's SLP vectorizer may do like operations, as on x and y, as one
    rewriter: Rewriter | None = None

    def add_linking_library(self, library: Any) -> None:  # numba calls this
        self.libraries.append(library)

    def export(self, name: str, signature: ir.FunctionType) -> ir.Function:
        return ir.Function(self.code, signature, symbol(self.key, name))


def numba_context() -> Any:
    return cpu_target.target_context


def llvm_code(build: Callable[[Module], None]) -> str:
    """A module for the archive: whole, but for what `host` defines, and for no machine in particular."""
    with compiling(), _linked(Module(archive.ANY_KEY), build) as linked:
        for value in (*linked.functions, *linked.global_variables):
            if not (value.is_declaration or value.name.startswith((_EXPORT, PREBUILT, ADDRESS, "llvm."))):
                value.linkage = "internal"
        _run_named(
            linked,
            "always_inliner",
            "sroa",
            "simplify_cfg",
            "dead_code_elimination",
            "global_dead_code_eliminate",
        )
        if any(variable.name.startswith(ADDRESS) for variable in linked.global_variables):
            raise NotImplementedError("It holds an address in this process, so it cannot be prebuilt.")
        return re.sub(r"(?m)^(target|source_filename) .*\n", "", str(linked))


def machine_code(key: str, build: Callable[[Module], None]) -> bytes:
    """A module for the archive, as the cache would hold it."""
    with compiling():
        return finish([emitted(Module(key), build)])[0][0]


def symbol(key: str, name: str) -> str:
    return f"{_EXPORT}{key}.{name}"


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()  # compiling makes many objects that live on, which the collector would walk again and again
    try:
        rtsys.initialize(numba_context())  # the user's code shares this, so it gets their settings
        with toolchain.default_settings():
            numba_context().refresh()
            yield
    finally:
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def _linked(module: Module, build: Callable[[Module], None]) -> Iterator[Any]:
    with numba_context().push_code_library(module):
        build(module)
    with libraries.parsed(str(module.code)) as linked:
        libraries.link(linked, module.libraries)
        yield linked


def emitted(module: Module, build: Callable[[Module], None]) -> Compilation[tuple[bytes, list[str]]]:
    """A header and then machine code; and the names of its global variables."""
    with contextlib.ExitStack() as stack:
        linked = stack.enter_context(_linked(module, build))
        if any(name.startswith(host.PREFIX) for name in _declared(linked)):
            libraries.link_text(linked, host.DEFINITIONS)
        if module.rewriter and (parts := module.rewriter.rewritten(str(linked))):
            linked = stack.enter_context(libraries.parsed(parts[0]))
            for part in parts[1:]:
                libraries.link_text(linked, part)
        yield from _optimize(module, linked)
        if module.rewriter:
            _add_definitions(module.rewriter, linked)
        needs = _declared(linked)
        variables = [variable.name for variable in linked.global_variables]
        text = _narrowed(str(linked))
    header = {"needs": needs, "environments": [name for name in variables if name.startswith(_EXPORT)]}
    header["caveats"] = module.rewriter.caveats(needs) if module.rewriter else []
    return json.dumps(header).encode() + b"\0" + (yield from _object_code(text)), variables


def _object_code(text: str) -> Compilation[bytes]:
    """What llvmlite's `emit_object` gives, which holds its lock throughout."""
    emit, library, buffers = unlocked("LLVMPY_TargetMachineEmitToMemory"), llvm.ffi.lib, []
    with (
        libraries.parsed(text) as module,
        toolchain.target_machine() as machine,
        llvm.ffi.OutputString() as error,
    ):
        yield lambda: buffers.append(emit(machine, module, True, error))
        if not (buffer := buffers[0]):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), library.LLVMPY_GetBufferSize(buffer))
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


def _optimize(module: Module, linked: Any) -> Compilation[None]:
    """Make `linked` self-contained, with only the exports visible."""
    counts_references = any(function.name.startswith("NRT_") for function in linked.functions)
    if counts_references:
        libraries.link(linked, [rtsys.library])
    for value in (*linked.functions, *linked.global_variables):
        if value.is_declaration and value.name.startswith(".numba.unresolved"):
            raise NotImplementedError("Helpers that call each other in a circle cannot be compiled.")
        if value.is_declaration or value.name.startswith((ADDRESS, "llvm.")):
            continue
        if value.name.startswith(_EXPORT):
            value.linkage = value.linkage if value.name == KEEPER else "external"
        elif not value.name.startswith((_ENVIRONMENT, "NRT_incref", "NRT_decref")):  # pruned by name below
            value.linkage = "internal"
        elif _FOREIGN.match(value.name):
            module.is_reusable = False
    linked.verify()
    # Reference counts are pruned last in a round, and would stop that round's loops from vectorizing.
    with _pipelines((1, 3) if counts_references else (3,), module.uses_slp) as pipelines:
        if module.asks_for_width:  # standard error is the whole process's, so this is not for another thread
            with remarks.dropped():
                _run(pipelines, linked)
        else:
            yield functools.partial(_run, pipelines, linked)
    for value in linked.functions:
        if value.name.startswith("NRT_") and not value.is_declaration:
            value.linkage = "internal"
    for value in linked.global_variables:
        if value.name.startswith(_ENVIRONMENT):
            value.name, value.linkage = symbol(module.key, value.name), "external"


@contextlib.contextmanager
def _pipelines(levels: Sequence[int], uses_slp: bool = False) -> Iterator[list[tuple[Any, Any]]]:
    """For each level, LLVM's usual passes and their builder. Level 0 starts with none."""
    with toolchain.target_machine() as machine, contextlib.ExitStack() as disposing:
        pipelines = []
        for level in levels:
            builder = create_pass_builder(
                machine, level, loop_vectorize=level == 3, slp_vectorize=level == 3 and uses_slp
            )
            passes = builder.getModulePassManager() if level else llvm.create_new_module_pass_manager()
            disposing.callback(_dispose, passes)
            if level:
                passes.add_refprune_pass()
            pipelines.append((passes, builder))
        yield pipelines


def _dispose(passes: Any) -> None:
    llvm.NewPassManager._dispose(passes)  # llvmlite's `close` doesn't reach this, and leaks them
    passes.detach()


def _run(pipelines: Sequence[tuple[Any, Any]], linked: Any) -> None:
    for passes, builder in pipelines:
        unlocked("LLVMPY_RunNewModulePassManager")(passes, linked, builder)


def _run_named(linked: Any, *names: str) -> None:
    with _pipelines([0]) as pipelines:
        for name in names:
            getattr(pipelines[0][0], f"add_{name}_pass")()
        _run(pipelines, linked)


def _declared(linked: Any) -> list[str]:
    return [f.name for f in linked.functions if f.is_declaration and not f.name.startswith("llvm.")]


def _add_definitions(rewriter: Rewriter, linked: Any) -> None:
    for keeper in [variable for variable in linked.global_variables if variable.name == KEEPER]:
        keeper.linkage = "internal"
        _run_named(linked, "global_dead_code_eliminate")
    if text := rewriter.definitions(declared := _declared(linked)):
        libraries.link_text(linked, text)
        for function in linked.functions:
            if function.name in declared and not function.is_declaration:
                function.linkage = "internal"
        _run_named(linked, "always_inliner", "sccp", "simplify_cfg", "global_dead_code_eliminate")


def _narrowed(text: str) -> str:
    """Split vectors wider than the processor prefers: 512 bits slow the scalar code around them on many."""
    # llvmlite has no call that sets this attribute, and inlining would drop it.
    return re.sub(r"(?m)^attributes #\d+ = \{", r'\g<0> "min-legal-vector-width"="0"', text)
