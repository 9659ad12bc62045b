"""Builds the records that `passes` reads: for each table, the kernels that a run of systems calls there."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ecsjobs.kernels.kernel import Kernel, merged
from ecsjobs.native.log import Logs, OwnedLog
from ecsjobs.native.structs import address_of
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.dispatch import table_jobs
from ecsjobs.runtime.dispatch.gathered_rows import gather
from ecsjobs.runtime.dispatch.listed_rows import Listing, over_listed
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.storage.table import Table

# A merged loop is compiled for systems that meet in this many rows; others chain their own kernels.
MERGE_ROWS = 512
MERGED_LOOPS = 4
MERGED_SYSTEMS = 16


class Merger:
    """The merged loops of one fused run. Tables match different subsets, so their number is bounded."""

    def __init__(self) -> None:
        self._loops: dict[tuple[Kernel, ...], int | None] = {}

    @staticmethod
    def stretches(kernels: Sequence[Kernel]) -> Iterator[tuple[Kernel, ...]]:
        for merges, grouped in itertools.groupby(kernels, lambda kernel: kernel.merges):
            run, size = tuple(grouped), MERGED_SYSTEMS if merges else 1
            yield from (run[start : start + size] for start in range(0, len(run), size))

    def consider(self, visitors: dict[Table, list[Kernel]]) -> bool:
        """Compile the loops that would cover the most work. Says whether there are new ones."""
        rows: collections.Counter[tuple[Kernel, ...]] = collections.Counter()
        for table, kernels in visitors.items():
            for stretch in self.stretches(kernels) if table.capacity and len(kernels) > 1 else ():
                rows[stretch] += table.capacity
        worthy = [
            s for s, count in rows.items() if len(s) > 1 and count >= MERGE_ROWS and s not in self._loops
        ]
        most = MERGED_LOOPS + max(map(len, visitors.values()), default=0) // MERGED_SYSTEMS
        worthy.sort(key=lambda stretch: -rows[stretch] * len(stretch))
        chosen = worthy[: max(most - len(self._loops), 0)]
        self._loops.update({stretch: merged(stretch) for stretch in chosen})
        return bool(chosen)

    def steps(self, kernels: Sequence[Kernel]) -> Iterator[tuple[int, Sequence[Kernel]]]:
        for stretch in self.stretches(kernels):
            if address := self._loops.get(stretch):
                yield address, stretch
            else:
                yield from ((kernel.address, [kernel]) for kernel in stretch)


class Route:
    """One job: a compiled system, or a run of fused ones."""

    def __init__(self, members: Sequence[BoundSystem], merger: Merger) -> None:
        self.members, self._merger, first = {member.kernel: member for member in members}, merger, members[0]
        self.store = first.host.store
        self._visitors: dict[Table, list[Kernel]] = {}
        self.native = table_jobs.Pass(
            state=self.store.address, duties=table_jobs.RUN | table_jobs.STAMP * (not first.host.stamps_late)
        )
        for moment in ("before", "after"):
            hooks = [hook for member in members for hook in getattr(member.host, moment)]
            self.native.link(**{moment: np.array(hooks, np.int64), f"{moment}_count": len(hooks)})
        self.is_job = first.system.kind == "job"
        self.function = (
            table_jobs.once
            if self.is_job
            else over_listed
            if first.system.is_listed
            else table_jobs.over_tables
        ).address
        if first.system.is_listed:
            self.native.link(listing=self._listing(first))
        if first.gathers:
            self._scratch = Logs(first.host.workers)
            self.native.link(gather=gather.address, scratch=self._scratch.run)
        if self.is_job:
            assert first.kernel is not None
            self._publish([[0, 1, first.kernel.address, table_jobs.ANY_RANGE, 1, first.address, 0]])
        self._by_chunks = not self.is_job and any(member.manner != table_jobs.ANY_RANGE for member in members)

    def _listing(self, member: BoundSystem) -> Listing:
        needed = np.array([self.store.component(layout).address for layout in member.needed], np.int64)
        keys, units = OwnedLog(), OwnedLog()
        member.context.link(listed_rows=keys, listed_units=units)
        return Listing(
            keys=keys,
            units=units,
            view=member.view.address,
            needed=needed,
            needed_count=len(needed),
            parents=self.store.relation(CHILD_OF).address if member.by_depth else 0,
            **{name: OwnedLog() for name in ("firsts", "table_firsts", "spare", "runs", "rounds")},
        )

    def refresh(self) -> None:
        changed = [member.refresh() for member in self.members.values()]
        if self.is_job:
            return
        if self._by_chunks or self.store.tracked:
            self.native.careful = table_jobs.visit_carefully.address
        if any(changed):
            visitors: dict[Table, list[Any]] = collections.defaultdict(list)
            for kernel, member in self.members.items():
                for table in member.view.tables:
                    visitors[table].append(kernel)
            self._visitors = dict(sorted(visitors.items(), key=lambda item: item[0].serial))
        if (len(self.members) > 1 and self._merger.consider(self._visitors)) or any(changed):
            self._publish([self._station(table, kernels) for table, kernels in self._visitors.items()])

    def _station(self, table: Table, kernels: Sequence[Kernel]) -> list[int]:
        words, steps = [], list(self._merger.steps(kernels))
        for address, stretch in steps:
            members = [self.members[kernel] for kernel in stretch]
            words += [address, members[0].manner, len(members)]
            words += [
                word for member in members for word in (member.address, member.view.match_addresses[table])
            ]
        return [table.address, len(steps), *words]

    def _publish(self, stations: Sequence[Sequence[int]]) -> None:
        self._words = np.array([word for station in stations for word in station], np.int64)
        starts = address_of(self._words) + 8 * np.cumsum([0, *map(len, stations)], dtype=np.int64)
        self.native.link(
            stations=starts, station_count=len(stations), stops=(table_jobs.Stop * len(stations))(), epoch=-1
        )
