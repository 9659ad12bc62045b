"""What the archive holds for each of the runtime's functions."""

from __future__ import annotations

import functools
import importlib

import ecsjobs
from ecsjobs.native import archive, emitting, linker, sources, toolchain
from ecsjobs.native.compiler import Native
from ecsjobs.native.entry import Entry


@functools.cache
def _prebuilt() -> dict[str, Native]:
    modules = (importlib.import_module(spec.name) for spec in sources.compiled_modules(ecsjobs.__spec__))
    found = (value for module in modules for value in vars(module).values() if isinstance(value, Native))
    return {function.name: function for function in found if function.is_prebuilt}


def prebuilt_names() -> list[str]:
    return sorted(_prebuilt())


def members_for(name: str) -> tuple[str | None, dict[str, bytes]]:
    """The hash of the source that this process read, and the function's members."""
    function = _prebuilt()[name]
    members = {archive.code_member(name): emitting.llvm_code(function.define).encode()}
    if isinstance(function, Entry):
        key = linker.runtime_key(name)
        members[archive.machine_code_member(key)] = emitting.machine_code(key, function.define)
    return toolchain.BUILD, members
