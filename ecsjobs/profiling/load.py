"""How much of this process's CPUs other processes use."""

from __future__ import annotations

import os
import time

_NOTICED = 0.25  # CPUs
_CLOCK_ERROR = 0.03  # seconds: the system counts CPU time in ticks


def _busy_seconds() -> list[float]:
    """For each CPU that this process may run on, how long it has been in use, or withheld by a host."""
    import psutil  # late, since only `tune` needs it

    times = psutil.cpu_times(percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    own = (each for number, each in enumerate(times) if number in allowed)
    return [each.user + each.system + getattr(each, "nice", 0) + getattr(each, "steal", 0) for each in own]


class OtherLoad:
    """Measures from when it is made."""

    def __init__(self) -> None:
        self._busy, self._own, self._start = sum(_busy_seconds()), time.process_time(), time.perf_counter()

    def taken_from(self, workers: int) -> float:
        """How many CPUs others used, beyond those that `workers` leave free; 0 if too few to notice."""
        busy, elapsed = _busy_seconds(), time.perf_counter() - self._start
        others = sum(busy) - self._busy - (time.process_time() - self._own)
        taken = others - elapsed * max(len(busy) - workers, 0)
        return taken / elapsed if taken > max(_NOTICED * elapsed, _CLOCK_ERROR) else 0.0
