"""Loads a module's machine code into this process: from the archive, from the cache, or by compiling it.

A cached module loads without numba's typing machinery, which is most of a warm start's saving.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import lookup_environment
from numba.core.runtime import rtsys

from ecsjobs.native import archive, cache, emitting, engines, overlapping, progress, toolchain
from ecsjobs.native.emitting import Module, numba_context

F = TypeVar("F", bound=Callable[..., Any])
RUNTIME = "runtime"  # what observers hear each of its modules called
_TRACING = {"printf", "puts"}  # what numba's debugging settings leave in the libraries that it shares with us

# Called with (name, start_ns, end_ns) for each module compiled or loaded.
observers: list[Callable[[str, int, int], None]] = []
# By symbol, what gives the address of a runtime function that other modules call without holding a copy.
provided: dict[str, Callable[[], int]] = {}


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
            return self.engine.address(emitting.symbol(self.key, name))


_loaded: weakref.WeakValueDictionary[str, Loaded] = weakref.WeakValueDictionary()
_runtime: dict[str, Loaded] = {}

if hasattr(os, "register_at_fork"):  # a fork waits for another thread's compiling, or its child never could
    _acquire, _release = global_compiler_lock.acquire, global_compiler_lock.release
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


def _key(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:40]


def runtime_key(name: str) -> str:
    return _key(toolchain.runtime_identity(), name)


@dataclass(frozen=True)
class Request:
    """A module to load. It is cached on disk if `persistent`, and outlives the result if `permanent`."""

    name: str
    key: str
    build: Callable[[Module], None]
    persistent: bool = True
    permanent: bool = True


def key_of(identity: str) -> str:
    """`identity` must cover all that building the module depends on."""
    return _key(toolchain.identity(), identity)


def load(
    name: str, identity: str, build: Callable[[Module], None], persistent: bool = True, permanent: bool = True
) -> Loaded:
    return load_all([Request(name, key_of(identity), build, persistent, permanent)])[0]


def load_entry(name: str, build: Callable[[Module], None]) -> Loaded:
    return load_all([Request(RUNTIME, runtime_key(name), build)])[0]


@_unlocking_after_ctrl_c
def load_all(requests: Sequence[Request], threads: int = 1) -> list[Loaded]:
    """The machine code of each. LLVM works on up to `threads` of those that must be compiled."""
    with global_compiler_lock:
        codes = {number: code for number, each in enumerate(requests) if (code := _found(each))}
        first_missing: dict[str, int] = {}  # by key, so that equal modules are compiled once
        for number, request in enumerate(requests):
            if number not in codes:
                first_missing.setdefault(request.key, number)
        if numbers := list(first_missing.values()):
            with progress.line() as show, emitting.compiling():
                compilations = [
                    _compile(requests[number], functools.partial(show, place, len(numbers)))
                    for place, number in enumerate(numbers, 1)
                ]
                codes.update(zip(numbers, overlapping.finish(compilations, threads), strict=True))
        # What is left repeats another's key, and shares its code if that proved reusable.
        return [codes.get(number) or load_all([each])[0] for number, each in enumerate(requests)]


def _uses_cache(request: Request) -> bool:
    return request.persistent and toolchain.BUILD is not None


def _found(request: Request) -> Loaded | None:
    """In this process, the archive or the cache."""
    key, start = request.key, time.perf_counter_ns()
    if code := (_runtime if request.permanent else _loaded).get(key):
        return code
    payload = archive.read(archive.machine_code_member(key)) or (
        cache.read(key) if _uses_cache(request) else None
    )
    if payload is None or not (engine := _install(key, payload, request.permanent)):
        return None
    cache.statistics.loaded += 1
    return _registered(request, Loaded(key, engine, _header(payload)["caveats"]), start)


def _registered(request: Request, code: Loaded, start: int) -> Loaded:
    if code.is_reusable:
        (_runtime if request.permanent else _loaded)[request.key] = code
    for observer in observers[:]:  # other threads add and remove theirs
        observer(request.name, start, time.perf_counter_ns())
    return code


def _compile(request: Request, show: Callable[[str], None]) -> overlapping.Compilation[Loaded]:
    key, start = request.key, time.perf_counter_ns()
    show("the runtime" if request.permanent else f"`{request.name}`")
    payload, variables = yield from emitting.emitted(module := Module(key), request.build)
    header = _header(payload)
    needs = header["needs"]
    # To hand Python an array, as `print` and `raise` may, numba takes its dtype from a list in this process.
    lists = header["environments"] if "PyList_GetItem" in needs else ()
    environments = {name: lookup_environment(name.removeprefix(emitting.symbol(key, ""))) for name in lists}
    if not (engine := _install(key, payload, request.permanent, **environments)):
        raise NotImplementedError(f"It calls code that cannot be linked: {', '.join(_unresolved(needs))}.")
    has_addresses = any(name.startswith(emitting.ADDRESS) for name in variables)
    is_portable = not (has_addresses or environments) and _TRACING.isdisjoint(needs)
    if _uses_cache(request) and module.is_reusable and is_portable:
        cache.write(key, payload)
    cache.statistics.compiled += 1
    referents = module.referents if has_addresses else ()
    return _registered(request, Loaded(key, engine, header["caveats"], referents, module.is_reusable), start)


def _unresolved(names: Iterable[str]) -> list[str]:
    return [name for name in names if not llvm.address_of_symbol(name)]


def _header(payload: bytes) -> dict[str, list[str]]:
    return json.loads(payload[: payload.index(b"\0")])


def _install(key: str, payload: bytes, permanent: bool, **environments: Any) -> engines.Engine | None:
    """Add a module to the process. LLVM aborts on a missing symbol, so those are looked for first."""
    header, machine_code, engine = _header(payload), payload.partition(b"\0")[2], engines.permanent()
    for name in provided.keys() & header["needs"]:
        llvm.add_symbol(name, provided[name]())
    if _unresolved(header["needs"]):
        rtsys.initialize(numba_context())
        with toolchain.default_settings():
            numba_context().refresh()
        if _unresolved(header["needs"]):
            return None
    engine = engine if permanent else engines.temporary(key)
    engine.add(key, machine_code, dict.fromkeys(header["environments"]) | environments)
    return engine
