"""Keeps LLVM's remarks off standard error.

LLVM prints one whenever a loop that asks for a vector width cannot be vectorized, as when its body may raise.
That tells a user nothing, and llvmlite has no way to set a handler for it.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

_STANDARD_ERROR = 2


@contextlib.contextmanager
def dropped() -> Iterator[None]:
    """Whatever else the process writes there meanwhile is passed on afterwards."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # there is no standard error, or no folder to write in
            stack.callback(os.close, original := os.dup(_STANDARD_ERROR))
            caught = stack.enter_context(tempfile.TemporaryFile(buffering=0))

            @stack.callback
            def restore() -> None:
                os.dup2(original, _STANDARD_ERROR)
                caught.seek(0)
                if rest := re.sub(rb"remark: <unknown>:.*\n", b"", caught.read()):
                    os.write(_STANDARD_ERROR, rest)

            os.dup2(caught.fileno(), _STANDARD_ERROR)
        yield
