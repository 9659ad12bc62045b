"""What travels to a worker and back. It goes as cloudpickle's bytes, so any executor can carry it."""

from __future__ import annotations

import copyreg
import io
import threading
import traceback
from collections.abc import Callable
from typing import Any

import cloudpickle

from ecsjobs.runtime.schedule import Schedule
from ecsjobs.schema.errors import DeclarationError, EcsError
from ecsjobs.sweeping.fingerprints import is_jitted
from ecsjobs.sweeping.schedules import ReusedSchedule
from ecsjobs.systems.system import System

DIED = "Its process died: it crashed, was killed, or ran out of memory."

# A class that travels by value is rebuilt in place, so a worker's threads take turns.
unpacking = threading.RLock()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is System:  # whole, even from a module, with the values that its globals have now
            return copyreg.__newobj__, (System,), value._fields()  # type: ignore[attr-defined]
        return super().reducer_override(value)


class _RequestPickler(_Pickler):
    """For a worker that may have served other sweeps, and still have their versions of what it is sent."""

    sweep: str

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Schedule:
            return ReusedSchedule, *value.__reduce__()[1:]
        if is_jitted(value):
            state = value._reduce_states()
            state["uuid"] += self.sweep  # or numba would find the function that it has, with the old globals
            return _rebuild_jitted, (type(value), state)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) == 6:
            make, arguments, state, _, _, fill = reduced
            return make, arguments, (fill, state, list(vars(value))), None, None, _refill_class
        return reduced


def _rebuild_jitted(cls: Any, state: dict[str, Any]) -> Any:
    return cls._rebuild(**state)


def _refill_class(cls: type, sent: tuple[Callable[[type, Any], None], Any, list[str]]) -> None:
    """cloudpickle sets the attributes of a class that it has seen before, but deletes none."""
    fill, state, names = sent
    for name in vars(cls).keys() - {*names, "__dict__", "__weakref__", "__doc__", "__module__"}:
        delattr(cls, name)
    fill(cls, state)


def pack(value: Any, what: str, sweep: str = "") -> bytes:
    """What goes to a worker has the unique name of its `sweep`."""
    pickler = (_RequestPickler if sweep else _Pickler)(pickled := io.BytesIO())
    pickler.sweep = sweep
    try:
        pickler.dump(value)
    except Exception as error:
        raise DeclarationError(
            f"{what} cannot travel between processes: {error}. Keep files, locks and queries inside the run."
        ) from error
    return pickled.getvalue()


def unpack(pickled: bytes) -> Any:
    with unpacking:
        return cloudpickle.loads(pickled)


def result_reply(result: Any) -> bytes:
    return pack((result, None), "The result")


def failure_reply(error: BaseException) -> bytes:
    """A failure is returned, not raised, as not every exception survives pickling."""
    trace = "".join(traceback.format_exception(error))
    try:
        failure = unpack(cloudpickle.dumps(error))
    except Exception:
        failure = RuntimeError(f"{type(error).__name__}: {error}")
    return cloudpickle.dumps((trace, failure))


def death_reply(status: int | None) -> bytes:
    return cloudpickle.dumps((f"The process ended with status {status}.", EcsError(DIED)))


def unpack_reply(reply: bytes) -> tuple[Any, BaseException | None]:
    """The result in a worker's reply, or else what the run raised."""
    try:
        value, failure = unpack(reply)
    except Exception as error:
        return None, error
    if failure is None:
        return value, None
    failure.add_note(f"In the worker:\n{value}")
    return None, failure
