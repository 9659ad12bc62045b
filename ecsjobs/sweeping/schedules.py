"""A schedule that serves one run after another in a worker, and acts in each as a new one would."""

from __future__ import annotations

from typing import Any

from ecsjobs.kernels.kernel import Kernel
from ecsjobs.runtime.schedule import Schedule
from ecsjobs.schema import limits
from ecsjobs.sweeping.fingerprints import StateReader
from ecsjobs.systems.system import System


class ReusedSchedule(Schedule):
    """A new schedule reads its bodies' globals at its first frame, and a run may set them before that."""

    def __init__(self, *items: Any) -> None:
        super().__init__(*items)
        self._reader = StateReader(follows_imports=True)
        self._compiled_from: bytes | None = None
        self._is_checked = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Schedule, *super().__reduce__()[1:]

    def _begin_run(self) -> None:
        self._is_checked = False

    def _compiled(self, workers: int = limits.WORKERS) -> dict[System, Kernel]:
        if self._is_checked:
            return super()._compiled(workers)
        state = self._reader.read([system for system in self._plan.systems.values() if not system.python])
        former = self._kernels  # while they live, machine code that is still right need not be loaded again
        if state is None or state != self._compiled_from:
            self._kernels = {}
            self._merged_loops.clear()
        self._compiled_from, self._is_checked = None, True
        kernels = super()._compiled(workers)
        self._compiled_from = state
        del former
        return kernels
