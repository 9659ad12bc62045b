"""What travels to a worker and back. It goes as cloudpickle's bytes, so any executor can carry it.

A run unpacks its own copy of the function, so what it does to a global or a closure cannot reach the next.
"""

from __future__ import annotations

import copyreg
import io
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from ecsjobs.jobs import pool
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.systems.system import System

DIED = "Its process died: it crashed, was killed, or ran out of memory."
_CHILD = """
import pathlib, pickle, sys
request, reply = map(pathlib.Path, sys.argv[1:3])
sys.path[:] = sys.argv[3:]
from ecsjobs.sweeping.serialization import run_packed
reply.write_bytes(run_packed(*pickle.loads(request.read_bytes())))
"""

# A class that travels by value is rebuilt in place, so a worker's threads take turns.
_unpacking = threading.RLock()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is System:  # whole, even from a module, with the values that its globals have now
            return copyreg.__newobj__, (System,), value._fields()  # type: ignore[attr-defined]
        return super().reducer_override(value)


def pack(value: Any, what: str) -> bytes:
    try:
        _Pickler(pickled := io.BytesIO()).dump(value)
        return pickled.getvalue()
    except Exception as error:
        raise DeclarationError(
            f"{what} cannot travel between processes: {error}. Keep files, locks and queries inside the run."
        ) from error


def _unpack(pickled: bytes) -> Any:
    with _unpacking:
        return cloudpickle.loads(pickled)


def run_here(function: Callable[..., Any], arguments: dict[str, Any], cpus: int) -> Any:
    token = pool.cpu_share.set(cpus)
    try:
        return function(**arguments)
    finally:
        pool.cpu_share.reset(token)


def run_packed(function: bytes, arguments: bytes, cpus: int) -> bytes:
    """The worker's side. A failure is returned, not raised, as not every exception survives pickling."""
    try:
        return pack((run_here(_unpack(function), _unpack(arguments), cpus), None), "The result")
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        trace = "".join(traceback.format_exception(error))
        try:
            failure = _unpack(cloudpickle.dumps(error))
        except Exception:
            failure = RuntimeError(f"{type(error).__name__}: {error}")
        return cloudpickle.dumps((trace, failure))


def run_in_subprocess(function: bytes, arguments: bytes, cpus: int) -> bytes:
    """`run_packed` in a child process. Dask's workers are daemons, to which `multiprocessing` denies one."""
    with tempfile.TemporaryDirectory() as folder:
        request, reply = Path(folder, "request"), Path(folder, "reply")
        request.write_bytes(cloudpickle.dumps((function, arguments, cpus)))
        status = subprocess.run([sys.executable, "-c", _CHILD, request, reply, *sys.path]).returncode
        if status == 0 and reply.exists():
            return reply.read_bytes()
    return cloudpickle.dumps((f"The process ended with status {status}.", EcsError(DIED)))


def unpack_reply(reply: bytes) -> tuple[Any, BaseException | None]:
    """The result in a worker's reply, or else what the run raised."""
    try:
        value, failure = _unpack(reply)
    except Exception as error:
        return None, error
    if failure is None:
        return value, None
    failure.add_note(f"In the worker:\n{value}")
    return None, failure
