"""A scatter's memory in one world, and its twin for Python bodies."""

from __future__ import annotations

import numpy as np

from ecsjobs.native.log import Logs, OwnedLog
from ecsjobs.native.structs import Struct, address_of, run_of
from ecsjobs.params.folds import overflow, scatter
from ecsjobs.params.folds.combining import Combiner
from ecsjobs.params.folds.partials import ScatterCode, Targets
from ecsjobs.params.folds.scatter import BUCKETS, Contributor, Scatter
from ecsjobs.params.protocol import ExtraJob, Hook, SystemSetup


class BoundScatter:
    """The memory of one scatter in one world, and its hooks and job in the system's setup."""

    def __init__(self, setup: SystemSetup, code: ScatterCode, keys: Struct, number_keys: Hook) -> None:
        """`number_keys` sets the scatter's `segments` and `keys`, from `keys`, as the system begins."""
        start, workers = code.combiner.start(), setup.workers
        self._buckets, self._runs = Logs(workers * BUCKETS), Logs(workers)
        self._overflows = overflow.Overflows(workers, start)
        contributors = [
            Contributor(buckets=self._buckets.run[n * BUCKETS], runs=self._runs.run[n])
            for n in range(workers)
        ]
        self.scatter = Scatter(
            owner=keys,
            size=start.nbytes,
            start=start,
            adds_to=int(code.combiner.adds_to),
            contributors=run_of(Contributor, contributors),
            contributor_count=workers,
            **{name: OwnedLog() for name in ("totals", "touched", "marks")},
            **{name: setup.code.address(name + code.name) for name in ("replay", "write")},
        )
        keys.link(scatter=address_of(self.scatter))
        self.targets = Targets(scatter=self.scatter, overflows=self._overflows.run)
        self.targets.link(begin_unit=scatter.begin_unit.address, record_for=overflow.record_for.address)
        setup.by_chunk = True
        setup.before += [number_keys, (scatter.open_scatter.address, address_of(self.scatter))]
        setup.finishing_jobs.append(ExtraJob("fold", scatter.finish.address, address_of(self.scatter)))

    def abandon(self) -> None:
        self.scatter.clean = 0


class PythonScatter:
    """A scatter for a Python body. Its calls come in order, so it needs no logs."""

    def __init__(self, combiner: Combiner) -> None:
        self.combiner, self._start = combiner, combiner.start()
        self._partials: dict[int, tuple[np.ndarray, list[np.ndarray]]] = {}
        self._totals: dict[int, np.ndarray] = {}

    def partial_for(self, key: int) -> list[np.ndarray]:
        """Its columns, each of one row."""
        if key not in self._partials:
            record = self._start.copy()
            self._partials[key] = record, self.combiner.columns(record)
        return self._partials[key][1]

    def end_call(self) -> None:
        for key, (partial, _) in self._partials.items():
            if key not in self._totals:
                self._totals[key] = self._start.copy()
            self.combiner.combine(self._totals[key], partial)
        self._partials.clear()

    def totals(self, keys: int) -> np.ndarray:
        """A record for each key."""
        self.end_call()
        totals = np.repeat(self._start, keys)
        for key, total in self._totals.items():
            totals[key] = total[0]
        return totals
