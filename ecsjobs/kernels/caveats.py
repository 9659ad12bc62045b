"""What in a body may give other bits on another machine, for `Schedule.explain`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.ccallback import CFunc

from ecsjobs.kernels.fingerprint import Fingerprint
from ecsjobs.kernels.kernel import Kernel
from ecsjobs.schema.errors import CompileError
from ecsjobs.systems.system import System


def caveats(system: System, compile_kernel: Callable[[], Kernel]) -> list[str]:
    """Only a body that reaches beyond plain arithmetic and `math` is compiled to find out."""
    fingerprint = Fingerprint(system, [layout for term in system.terms for layout in term.named()])
    if fingerprint.is_complete and not fingerprint.uses_libraries:
        return []
    try:
        found = list(compile_kernel().code.caveats)
    except CompileError:  # `run` will report it
        return []
    return found + ["it calls a C function"] * any(map(_is_c_function, fingerprint.reached))


def _is_c_function(value: Any) -> bool:
    is_from_cffi = type(value).__module__ == "_cffi_backend"
    return is_from_cffi or isinstance(value, ctypes._CFuncPtr | CFunc | types.WrapperAddressProtocol)  # type: ignore[attr-defined]
