"""`tune`: the worker count at which a schedule runs a world fastest, by measurement."""

from __future__ import annotations

import copy
import gc
import html
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ecsjobs.jobs.pool import available_cpus
from ecsjobs.profiling.load import OtherLoad
from ecsjobs.profiling.units import counted, duration, listed, table
from ecsjobs.runtime import recording
from ecsjobs.runtime.schedule import Schedule, python_systems
from ecsjobs.runtime.workers import checked_workers
from ecsjobs.schema import limits
from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.world.many import Worlds
from ecsjobs.world.world import World

TIE = 1.03  # medians this close are equal, however steady the trials


@dataclass(frozen=True, repr=False)
class Tuning:
    trials: Mapping[int, Sequence[float]]  # by worker count: each trial's nanoseconds a frame
    _frames: int
    _python_systems: tuple[str, ...] = ()
    _taken_cpus: float = 0.0  # of those that the trials wanted, by other processes

    def _quartiles(self) -> dict[int, list[float]]:
        return {count: np.percentile(ns, [25, 50, 75]).tolist() for count, ns in sorted(self.trials.items())}

    @property
    def workers(self) -> int:
        """The fewest that tie with the fastest count: the medians are close, or the quartiles overlap."""
        quartiles = self._quartiles()
        _, best, best_high = min(quartiles.values(), key=lambda found: found[1])
        ties = (n for n, (low, median, _) in quartiles.items() if median <= TIE * best or low <= best_high)
        return min(ties)

    def __repr__(self) -> str:
        quartiles, chosen = self._quartiles(), self.workers
        fewest, fastest = min(quartiles), min(quartiles, key=lambda count: quartiles[count][1])
        remarks = {fastest: "no clear gain", chosen: "<- use this"}
        rows = [["Workers", "Frame", "Spread", "Speed-up", ""]]
        for count, (low, median, high) in quartiles.items():
            spread, ratio = f"{(high - low) / median:.1%}", f"{quartiles[fewest][1] / median:.2f}x"
            rows.append([str(count), duration(median), spread, ratio, remarks.get(count, "")])
        trials = f"{counted(len(self.trials[chosen]), 'trial')} of {counted(self._frames, 'frame')}"
        lines = table(rows)
        lines.append(f"Medians of {trials}; spread is the interquartile range. Pass `workers={chosen}`.")
        if self._python_systems:
            names = listed(self._python_systems)
            lines.append(f"Every trial ran {names} in Python, with any side effects outside the world.")
        if self._taken_cpus:
            lines.append(
                f"Warning: other processes disturbed the trials, using {self._taken_cpus:.1f} of the CPUs "
                "that they needed. Tune again when the machine is quiet."
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def tune(
    schedule: Schedule,
    world: World | Worlds,
    frames: int = 20,
    dt: float = 1 / 60,
    workers: Iterable[int] | None = None,
    trials: int = 7,
    fuse: bool = True,
) -> Tuning:
    """Time `frames` frames at each of the counts in `workers`, by default from 1 to the CPUs available.

    Each trial runs the same frames on a new copy, so `world` is not changed. Python systems and `run_if`
    functions do run: what they print, draw or store outside the world happens in every trial.
    """
    if not isinstance(schedule, Schedule) or not isinstance(world, World | Worlds):
        given = f"{type(schedule).__name__} and {type(world).__name__}"
        raise DeclarationError(f"`tune` takes a Schedule and then a World or a Worlds, not {given}.")
    frames, trials = whole_number("frames", frames, 1), whole_number("trials", trials, 1)
    if workers is None:
        workers = default_counts(min(available_cpus(), limits.WORKERS))
    if not isinstance(workers, Iterable) or not (counts := sorted(set(map(checked_workers, workers)))):
        raise ValueError(f"`workers` lists the counts to try, as in `[1, 2, 4]`, not {workers!r:.80}.")

    def trial(count: int) -> float:
        twin = copy.copy(world)
        schedule.run(twin, 1, dt, count, fuse)  # binds, and lets the pool measure the work
        start = time.perf_counter_ns()
        schedule.run(twin, frames, dt, count, fuse)
        spent = time.perf_counter_ns() - start
        del twin
        gc.collect(1)  # a world is freed by the collector, and may be large
        return spent / frames

    found: dict[int, list[float]] = {count: [] for count in counts}
    token = recording.active.set(None)
    try:
        trial(counts[-1])  # compiles all that these frames need
        load = OtherLoad()
        for number in range(trials):
            for count in reversed(counts) if number % 2 else counts:  # so that drift favours none
                found[count].append(trial(count))
    finally:
        recording.active.reset(token)
    return Tuning(found, frames, python_systems(schedule), load.taken_from(counts[-1]))


def default_counts(cpus: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, ... and `cpus`."""
    steps = {factor << power for power in range(cpus.bit_length()) for factor in (1, 3)}
    return sorted({cpus, *(count for count in steps if count < cpus)})
