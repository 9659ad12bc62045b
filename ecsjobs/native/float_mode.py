"""A thread's floating-point mode. Some libraries set it to flush subnormals to zero, and leave it so."""

from __future__ import annotations

from numba.core import types

from ecsjobs.native.compiler import inline
from ecsjobs.native.system import host_function

read, write = host_function("read_mode"), host_function("write_mode", types.none)
_unusual_bits = host_function("unusual_mode_bits")


@inline
def make_standard() -> int:
    """Returns what `restore` takes."""
    mode = read()
    if mode & _unusual_bits() == 0:
        return 0
    write(mode & ~_unusual_bits())
    return mode


@inline
def restore(mode: int) -> None:
    if mode:
        write(mode)
