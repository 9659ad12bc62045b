"""Turns an LLVM module into machine code in this process, by way of the cache.

A cached module loads without numba's typing machinery, which is most of a warm start's saving.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import json
import os
import re
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, cast

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.llvm_bindings import create_pass_builder
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from ecsjobs.native import cache, engines, libraries, toolchain

F = TypeVar("F", bound=Callable[..., Any])
_EXPORT = "ecsjobs.export."
KEEPER = f"{_EXPORT}keeper"  # a global that keeps declarations from being dropped while optimizing
_ENVIRONMENT = "_ZN08NumbaEnv"
# An address in this process. Left weak, it is dropped if unused and is never folded out of sight.
_ADDRESS = "numba.dynamic.globals"
# The environment of a function that numba compiled for someone else, such as a user's `@overload`.
_FOREIGN = re.compile(_ENVIRONMENT + r"(?!5numba|5numpy|7ecsjobs|13_3cdynamic_3e)")
_TRACING = {"printf", "puts"}  # what numba's debugging settings leave in the libraries that it shares with us

# Called with (name, start_ns, end_ns) for each module compiled or loaded.
observers: list[Callable[[str, int, int], None]] = []


def _unlocking_after_ctrl_c(function: F) -> F:
    """numba and llvmlite take their locks in Python, so Ctrl-C can leave one held against other threads."""
    locks = global_compiler_lock._lock, llvm.ffi.lib._lock._lock

    @functools.wraps(function)
    def unlocking(*arguments: Any, **named: Any) -> Any:
        free = [lock for lock in locks if not lock._is_owned()]
        try:
            return function(*arguments, **named)
        except KeyboardInterrupt:
            for lock in free:
                while lock._is_owned():
                    lock.release()
            raise

    return cast(F, unlocking)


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
    rewriter: Rewriter | None = None

    def add_linking_library(self, library: Any) -> None:  # numba calls this
        self.libraries.append(library)

    def export(self, name: str, signature: ir.FunctionType) -> ir.Function:
        return ir.Function(self.code, signature, _symbol(self.key, name))


@dataclass(frozen=True)
class Loaded:
    """Machine code, whose addresses are good while this lives."""

    key: str
    engine: engines.Engine
    caveats: Sequence[str]
    referents: Sequence[Any] = ()
    is_reusable: bool = True

    @_unlocking_after_ctrl_c
    def address(self, name: str) -> int:
        with global_compiler_lock:
            return self.engine.address(_symbol(self.key, name))


_loaded: weakref.WeakValueDictionary[str, Loaded] = weakref.WeakValueDictionary()
_runtime: dict[str, Loaded] = {}

if hasattr(os, "register_at_fork"):  # a fork waits for another thread's compiling, or its child never could
    _acquire, _release = global_compiler_lock.acquire, global_compiler_lock.release
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


def numba_context() -> Any:
    return cpu_target.target_context


@_unlocking_after_ctrl_c
def load(
    name: str, identity: str, build: Callable[[Module], None], persistent: bool = True, permanent: bool = True
) -> Loaded:
    """The machine code of `identity`, which must cover all that `build` depends on.

    It is cached on disk if `persistent`, and outlives the result if `permanent`.
    """
    with global_compiler_lock:
        key = hashlib.sha256(f"{toolchain.identity()} {identity}".encode()).hexdigest()[:40]
        known = _runtime if permanent else _loaded
        if (code := known.get(key)) is None:
            start, persistent = time.perf_counter_ns(), persistent and toolchain.BUILD is not None
            payload = cache.read(key) if persistent else None
            if payload is not None and (engine := _install(key, payload, permanent)):
                code = Loaded(key, engine, _header(payload)["caveats"])
                cache.statistics.loaded += 1
            else:
                rtsys.initialize(numba_context())  # the user's code shares this, so it gets their settings
                with _collector_paused(), toolchain.default_settings():
                    code = _compile(key, build, persistent, permanent)
                cache.statistics.compiled += 1
            if code.is_reusable:
                known[key] = code
            for observer in observers[:]:  # other threads add and remove theirs
                observer(name, start, time.perf_counter_ns())
        return code


def _symbol(key: str, name: str) -> str:
    return f"{_EXPORT}{key}.{name}"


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


def _compile(key: str, build: Callable[[Module], None], persistent: bool, permanent: bool) -> Loaded:
    numba_context().refresh()
    module = Module(key)
    with numba_context().push_code_library(module):
        build(module)
    with contextlib.ExitStack() as stack:
        linked = stack.enter_context(libraries.parsed(str(module.code)))
        libraries.link(linked, module.libraries)
        if module.rewriter and (parts := module.rewriter.rewritten(str(linked))):
            linked = stack.enter_context(libraries.parsed(parts[0]))
            for part in parts[1:]:
                libraries.link_text(linked, part)
        _optimize(module, linked)
        if module.rewriter:
            _add_definitions(module.rewriter, linked)
        needs = _declared(linked)
        variables = [variable.name for variable in linked.global_variables]
        text = _narrowed(str(linked))
    header = {"needs": needs, "environments": [name for name in variables if name.startswith(_EXPORT)]}
    header["caveats"] = module.rewriter.caveats(needs) if module.rewriter else []
    with libraries.parsed(text) as final:
        payload = json.dumps(header).encode() + b"\0" + toolchain.machine().emit_object(final)
    # To hand Python an array, as `print` and `raise` may, numba takes its dtype from a list in this process.
    lists = header["environments"] if "PyList_GetItem" in needs else ()
    environments = {name: lookup_environment(name.removeprefix(_symbol(key, ""))) for name in lists}
    if not (engine := _install(key, payload, permanent, **environments)):
        raise NotImplementedError(f"It calls code that cannot be linked: {', '.join(_unresolved(needs))}.")
    has_addresses = any(name.startswith(_ADDRESS) for name in variables)
    is_portable = not (has_addresses or environments) and _TRACING.isdisjoint(needs)
    if persistent and module.is_reusable and is_portable:
        cache.write(key, payload)
    return Loaded(
        key, engine, header["caveats"], module.referents if has_addresses else (), module.is_reusable
    )


def _optimize(module: Module, linked: Any) -> None:
    """Make `linked` self-contained, with only the exports visible."""
    counts_references = any(function.name.startswith("NRT_") for function in linked.functions)
    if counts_references:
        libraries.link(linked, [rtsys.library])
    for value in (*linked.functions, *linked.global_variables):
        if value.is_declaration and value.name.startswith(".numba.unresolved"):
            raise NotImplementedError("Helpers that call each other in a circle cannot be compiled.")
        if value.is_declaration or value.name.startswith((_EXPORT, _ADDRESS, "llvm.")):
            continue
        if not value.name.startswith((_ENVIRONMENT, "NRT_incref", "NRT_decref")):  # pruned by name below
            value.linkage = "internal"
        elif _FOREIGN.match(value.name):
            module.is_reusable = False
    linked.verify()
    # Reference counts are pruned last in a round, and would stop that round's loops from vectorizing.
    for level in (1, 3) if counts_references else (3,):
        builder = create_pass_builder(toolchain.machine(), opt=level, loop_vectorize=level == 3)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        _run(passes, builder, linked)
    for value in linked.functions:
        if value.name.startswith("NRT_") and not value.is_declaration:
            value.linkage = "internal"
    for value in linked.global_variables:
        if value.name.startswith(_ENVIRONMENT):
            value.name, value.linkage = _symbol(module.key, value.name), "external"


def _run(passes: Any, builder: Any, linked: Any) -> None:
    passes.run(linked, builder)
    llvm.NewPassManager._dispose(passes)  # llvmlite's `close` doesn't reach this, and leaks them
    passes.detach()


def _run_named(linked: Any, *names: str) -> None:
    passes = llvm.create_new_module_pass_manager()
    for name in names:
        getattr(passes, f"add_{name}_pass")()
    _run(passes, create_pass_builder(toolchain.machine()), linked)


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


def _unresolved(names: Iterable[str]) -> list[str]:
    return [name for name in names if not llvm.address_of_symbol(name)]


def _header(payload: bytes) -> dict[str, list[str]]:
    return json.loads(payload[: payload.index(b"\0")])


def _install(key: str, payload: bytes, permanent: bool, **environments: Any) -> engines.Engine | None:
    """Add a module to the process. LLVM aborts on a missing symbol, so those are looked for first."""
    header, machine_code, engine = _header(payload), payload.partition(b"\0")[2], engines.permanent()
    if _unresolved(header["needs"]):
        rtsys.initialize(numba_context())
        with toolchain.default_settings():
            numba_context().refresh()
        if _unresolved(header["needs"]):
            return None
    engine = engine if permanent else engines.temporary(key)
    engine.add(key, machine_code, dict.fromkeys(header["environments"]) | environments)
    return engine
