"""What turns a body into machine code: this build of ecsjobs, the versions under it, and numba's settings."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import marshal
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import config
from numba.core.registry import cpu_target

_COMPILED_LAYERS = ("schema", "native", "jobs", "storage", "systems", "kernels", "params", "runtime")

# numba's defaults, for each setting that changes the code that it makes or the errors that we reword.
_SETTINGS = {
    "ALWAYS_WARN_UNINIT_VAR": 0,
    "BOUNDSCHECK": None,
    "DEBUG_JIT": 0,
    "DEBUG_NRT": 0,
    "DEBUGINFO_DEFAULT": 0,
    "DEVELOPER_MODE": 0,
    "DIFF_IR": 0,
    "DISABLE_JIT": 0,
    "EXTEND_VARIABLE_LIFETIMES": 0,
    "FULL_TRACEBACKS": 0,
    "JIT_COVERAGE": 0,
    "LLVM_REFPRUNE_FLAGS": "all",
    "LLVM_REFPRUNE_PASS": 1,
    "LOOP_VECTORIZE": 1,
    "OPT": config._OptLevel(3),
    "SLP_VECTORIZE": 0,
    "USING_SVML": False,
    "reload_config": lambda: None,  # numba would read the environment again for each function
}


@contextlib.contextmanager
def default_settings() -> Iterator[None]:
    """Set the user's settings of numba aside. Hold its compiler lock, so that no code of theirs sees this."""
    theirs = {name: getattr(config, name) for name in _SETTINGS}
    try:
        vars(config).update(_SETTINGS)
        if theirs["USING_SVML"]:  # its vector functions round otherwise than the scalar ones
            llvm.set_option("SVML", "-vector-library=none")
        yield
    finally:
        vars(config).update(theirs)
        if theirs["USING_SVML"]:
            llvm.set_option("SVML", "-vector-library=SVML")


@functools.cache
def _processor() -> dict[str, Any]:
    options = {"triple": llvm.get_process_triple()}
    cpu_target.target_context.codegen()._customize_tm_options(options)
    return options


@functools.cache
def machine() -> Any:
    """LLVM's code generator for the processor that numba targets. numba's own follows NUMBA_OPT."""
    llvm.set_option("ecsjobs", "-hints-allow-reordering=false")  # or asking for a vector width regroups sums
    options = dict(_processor())
    return llvm.Target.from_triple(options.pop("triple")).create_target_machine(opt=3, **options)


def _modules(package: Any) -> Iterator[Any]:
    """The specs of a package's modules, at any depth, without importing them."""
    for found in pkgutil.iter_modules(package.submodule_search_locations, f"{package.name}."):
        if found.name.split(".")[1] in _COMPILED_LAYERS:
            yield (spec := found.module_finder.find_spec(found.name))  # type: ignore[call-arg]
            if found.ispkg:
                yield from _modules(spec)


def _content(spec: Any) -> bytes:
    try:
        return spec.loader.get_data(spec.origin)  # source or bytecode, in a folder or a zip
    except (AttributeError, OSError):  # a frozen application has no file for each module
        if (code := spec.loader.get_code(spec.name)) is None:
            raise
        return marshal.dumps(code, 2)  # later formats vary with reference counts


def hash_of_build(package: Any) -> str | None:
    try:
        contents = {spec.name: _content(spec) for spec in _modules(package)}
    except (AttributeError, ImportError, OSError):
        return None
    if __name__ not in contents:
        return None
    return hashlib.sha256(marshal.dumps(sorted(contents.items()), 2)).hexdigest()


# None if the importer doesn't show our code. Read on import: an upgrade may replace the files while we run.
BUILD = hash_of_build(sys.modules["ecsjobs"].__spec__)


@functools.cache
def identity() -> str:
    versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
    has_blas = importlib.util.find_spec("scipy") is not None  # code that calls it aborts without it
    return f"{BUILD} {versions} {has_blas} {_processor()}"
