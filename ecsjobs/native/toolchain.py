"""What turns a body into machine code: this build of ecsjobs, the versions under it, and numba's settings."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import config
from numba.core.registry import cpu_target

from ecsjobs.native import host, sources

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
def _idle_machines() -> list[Any]:
    llvm.set_option("ecsjobs", "-hints-allow-reordering=false")  # or asking for a vector width regroups sums
    return []


@contextlib.contextmanager
def target_machine() -> Iterator[Any]:
    """LLVM's code generator for the processor that numba targets, for one module at a time.

    numba's own follows NUMBA_OPT.
    """
    idle, options = _idle_machines(), dict(_processor())
    target = llvm.Target.from_triple(options.pop("triple"))
    machine = idle.pop() if idle else target.create_target_machine(opt=3, **options)
    try:
        yield machine
    finally:
        idle.append(machine)


# None if the importer doesn't show our code. Read on import: an upgrade may replace the files while we run.
BUILD = sources.hash_of_build(sys.modules["ecsjobs"].__spec__)


@functools.cache
def identity() -> str:
    versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
    has_blas = importlib.util.find_spec("scipy") is not None  # code that calls it aborts without it
    return f"{BUILD} {versions} {has_blas} {_processor()}"


@functools.cache
def runtime_identity() -> str:
    """The runtime calls nothing of numba's or NumPy's, so its code outlasts their versions."""
    return f"{BUILD} {llvm.llvm_version_info} {host.DEFINITIONS} {_processor()}"
