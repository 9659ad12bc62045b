"""Predicts a phase's time on any number of workers, as it is or with a change, from its measured work.

The model: workers take jobs in the order that they become ready; each round of a job spreads evenly over its
units, and what lies between rounds does not; and work costs the same however many workers run. It knows
nothing of memory bandwidth or shared cores.
"""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ecsjobs.jobs.execute import SPINNING_NS
from ecsjobs.planning.ordering import Constraints
from ecsjobs.profiling.timings import PhaseTimes, SyncWork, Timings
from ecsjobs.runtime.recording import Label
from ecsjobs.schema.access import Access
from ecsjobs.schema.layout import Layout
from ecsjobs.systems.system import System

STRATA = 6  # a phase's runs are replayed as this many means, from the lightest to the heaviest

Pair = tuple[int, int]  # an earlier job's place, and a later one's


def speed_up(units: float, workers: int, serial_share: float = 0.0) -> float:
    """Of a job whose rounds have that many units."""
    return 1 / (serial_share + (1 - serial_share) * math.ceil(units / workers) / math.ceil(units))


def sync_ns(work: SyncWork, workers: int) -> float:
    return work.serial_ns + work.shared_ns / speed_up(work.units, workers)


@dataclass(frozen=True)
class Model:
    jobs: Sequence[Label]
    work: np.ndarray
    units: np.ndarray  # in a round
    serial_shares: Sequence[float]
    systems: Mapping[str, System]
    asked: Constraints
    dropped: Pair | None = None

    @classmethod
    def of(cls, phase: PhaseTimes) -> Model:
        plan = phase.sync.plan
        units = np.where([job.serial for job in phase.jobs], 1, phase.units // phase.rounds.clip(min=1))
        shares = phase.serial.sum(axis=0) / phase.work.sum(axis=0).clip(min=1)
        return cls(phase.jobs, phase.work, units, shares.tolist(), plan.systems, plan.asked)

    def joined(self, following: Model) -> Model:
        """The two phases as one, without the sync point between them."""
        work, units = np.hstack([self.work, following.work]), np.hstack([self.units, following.units])
        jobs, shares = [*self.jobs, *following.jobs], [*self.serial_shares, *following.serial_shares]
        return replace(self, jobs=jobs, work=work, units=units, serial_shares=shares)

    def spread(self, place: int, units: np.ndarray | int) -> Model:
        changed = self.units.copy()
        changed[:, place] = units
        return replace(self, units=changed)

    @cached_property
    def ends(self) -> dict[str, Pair]:
        """The first and the last job of each system."""
        found: dict[str, Pair] = {}
        for place, job in enumerate(self.jobs):
            for name in job.systems:
                found[name] = found.get(name, (place,))[0], place
        return found

    def place_of(self, system: str) -> int:
        """The job that runs its body."""
        first, last = self.ends[system]
        return next(place for place in range(first, last + 1) if self.jobs[place].kind == "systems")

    def _awaited(self) -> list[int]:
        """For each job, as bits, every job that it must follow. So dropping one edge frees no other."""
        awaited, ends = [0] * len(self.jobs), self.ends
        users: dict[Layout, dict[Access, int]] = collections.defaultdict(dict)
        for name, (first, last) in ends.items():
            for place in range(first, last):
                awaited[place + 1] |= 1 << place
            for access in self.systems[name].accesses:
                own = users[access.layout]
                for other, places in own.items():
                    awaited[first] |= places if other.conflicts(access) else 0
                own[access] = own.get(access, 0) | 1 << last
        for earlier, later in self.asked:
            if earlier.name in ends and later.name in ends:
                awaited[ends[later.name][0]] |= 1 << ends[earlier.name][1]
        if self.dropped:
            awaited[self.dropped[1]] &= ~(1 << self.dropped[0])
        for before, place in itertools.pairwise(place for place, job in enumerate(self.jobs) if job.python):
            awaited[place] |= 1 << before
        return [bits & (1 << place) - 1 for place, bits in enumerate(awaited)]

    @cached_property
    def successors(self) -> list[list[int]]:
        """Transitively reduced."""
        successors: list[list[int]] = [[] for _ in self.jobs]
        ancestors = [0] * len(self.jobs)
        for place, bits in enumerate(self._awaited()):
            while bits := bits & ~ancestors[place]:
                latest = bits.bit_length() - 1
                successors[latest].append(place)
                ancestors[place] |= ancestors[latest] | 1 << latest
        return successors

    @cached_property
    def _strata(self) -> list[tuple[int, list[float], list[int]]]:
        strata = []
        for turns in filter(len, np.array_split(np.argsort(self.work.sum(axis=1)), STRATA)):
            work, units = self.work[turns].mean(axis=0), self.units[turns].max(axis=0).clip(min=1)
            strata.append((len(turns), work.tolist(), units.tolist()))
        return strata

    def total_ns(self, workers: int) -> float:
        """The predicted time, summed over every run of the phase."""
        return sum(count * self._turn_ns(list(work), units, workers) for count, work, units in self._strata)

    def _turn_ns(self, left: list[float], units: list[int], workers: int) -> float:
        workers = min(workers, int(sum(left) / SPINNING_NS))
        if workers <= 1:
            return sum(left)
        waiting = collections.Counter(itertools.chain.from_iterable(self.successors))
        ready, clock = [place for place in range(len(left)) if not waiting[place]], 0.0
        while ready:
            ready.sort(key=lambda place: not self.jobs[place].python)  # the caller leaves other work for it
            free, rates = workers, {}
            for place in ready[:workers]:
                if taken := min(free, units[place]):
                    free, rates[place] = (
                        free - taken,
                        speed_up(units[place], taken, self.serial_shares[place]),
                    )
            ended = min(rates, key=lambda place: left[place] / rates[place])
            step = left[ended] / rates[ended]
            clock += step
            for place, rate in rates.items():
                left[place] -= step * rate
            ready.remove(ended)
            for later in self.successors[ended]:
                waiting[later] -= 1
                if not waiting[later]:
                    ready.append(later)
        return clock

    def critical_path(self, phase: PhaseTimes) -> list[int]:
        """The chain of jobs with the most elapsed time."""
        weights = phase.elapsed.sum(axis=0).tolist()
        paths: list[tuple[float, list[int]]] = [(0.0, []) for _ in self.jobs]
        for place, successors in enumerate(self.successors):
            length, path = paths[place] = paths[place][0] + weights[place], [*paths[place][1], place]
            for later in successors:
                if length >= paths[later][0]:
                    paths[later] = length, path
        return max(paths, key=lambda found: found[0])[1]


def frame_ns(timings: Timings, models: Sequence[Model], workers: int) -> float:
    """The predicted mean frame."""
    syncs = sum(sync_ns(phase.sync_work, workers) for phase in timings.phases)
    jobs = sum(model.total_ns(workers) for model in models)
    return timings.between_jobs_ns + (syncs + jobs) / len(timings.frames)
