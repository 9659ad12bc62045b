"""Calls a function in a new process, so that a crash, a hang or leftover memory stays there."""

import multiprocessing
import os
import pkgutil
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from typing import Any

EXIT_TIMEOUT = 30

_parent: Connection | None = None


class ProcessFailed(Exception):
    """The function raised, or its process died or ran out of time."""


def announce(step: str) -> None:
    """Tell the progress display what is running."""
    if _parent is not None:
        _parent.send(("step", step))


def in_new_process(
    function: str,
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    timeout: float = 300,
    on_step: Callable[[str], None] = announce,
) -> Any:
    """Call "module:function". It is given by name so that `environment` is set before it is imported."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, function, arguments, environment or {}))
    process.start()
    sender.close()
    deadline = time.monotonic() + timeout
    try:
        while receiver.poll(max(0.0, deadline - time.monotonic())):
            kind, content = receiver.recv()
            if kind == "step":
                on_step(content)
                continue
            process.join(EXIT_TIMEOUT)
            if kind == "raised":
                raise ProcessFailed(content)
            return content
        raise ProcessFailed(f"{function} did not finish in {timeout:g} s")
    except EOFError:
        process.join(EXIT_TIMEOUT)
        raise ProcessFailed(f"the process of {function} died with exit code {process.exitcode}") from None
    finally:
        process.kill()
        process.join()
        receiver.close()


def _serve(parent: Connection, function: str, arguments: tuple, environment: Mapping[str, str]) -> None:
    global _parent
    _parent = parent
    os.environ.update(environment)
    try:
        parent.send(("returned", pkgutil.resolve_name(function)(*arguments)))
    except Exception:
        parent.send(("raised", traceback.format_exc()))
