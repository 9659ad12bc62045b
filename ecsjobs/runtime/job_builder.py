"""Builds the records of `table_jobs`: for each table, the kernels that one or more systems call there."""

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
from ecsjobs.runtime.dispatch.cell_jobs import over_cells
from ecsjobs.runtime.dispatch.gathered_rows import gather
from ecsjobs.runtime.dispatch.listed_rows import RowList, over_listed
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.storage.table import Table

# A merged loop is compiled for systems that meet in this many rows; others chain their own kernels.
MERGE_ROWS = 512
MERGED_LOOPS = 4
MERGED_SYSTEMS = 16


class MergedLoops:
    """Kernels that each do several fused systems in one loop. Tables differ, so only a few are made."""

    def __init__(self) -> None:
        self._loops: dict[tuple[Kernel, ...], int | None] = {}

    @staticmethod
    def mergeables(kernels: Sequence[Kernel]) -> Iterator[tuple[Kernel, ...]]:
        """Split kernels, in order, into those that could be merged into one loop."""
        for merges, grouped in itertools.groupby(kernels, lambda kernel: kernel.merges):
            run, size = tuple(grouped), MERGED_SYSTEMS if merges else 1
            yield from (run[start : start + size] for start in range(0, len(run), size))

    def consider(self, visitors: dict[Table, list[Kernel]]) -> bool:
        """Compile the loops that would cover the most work. Says whether there are new ones."""
        rows: collections.Counter[tuple[Kernel, ...]] = collections.Counter()
        for table, kernels in visitors.items():
            for mergeable in self.mergeables(kernels) if table.capacity and len(kernels) > 1 else ():
                rows[mergeable] += table.capacity
        worthy = [
            s for s, count in rows.items() if len(s) > 1 and count >= MERGE_ROWS and s not in self._loops
        ]
        most = MERGED_LOOPS + max(map(len, visitors.values()), default=0) // MERGED_SYSTEMS
        worthy.sort(key=lambda mergeable: -rows[mergeable] * len(mergeable))
        chosen = worthy[: max(most - len(self._loops), 0)]
        self._loops.update({mergeable: merged(mergeable) for mergeable in chosen})
        return bool(chosen)

    def calls(self, kernels: Sequence[Kernel]) -> Iterator[tuple[int, Sequence[Kernel]]]:
        for mergeable in self.mergeables(kernels):
            if address := self._loops.get(mergeable):
                yield address, mergeable
            else:
                yield from ((kernel.address, [kernel]) for kernel in mergeable)


class JobBuilder:
    """Keeps the job of a compiled system, or of several fused ones, up to date with the world's tables."""

    def __init__(self, systems: Sequence[BoundSystem], loops: MergedLoops) -> None:
        self.systems, self._loops, first = {bound.kernel: bound for bound in systems}, loops, systems[0]
        self.store = first.setup.store
        self._visitors: dict[Table, list[Kernel]] = {}
        self.native = table_jobs.SystemJob(
            state=self.store.address,
            tiled=int(any(bound.system.gives_commands for bound in systems)),
            actions=table_jobs.RUN | table_jobs.STAMP * (not first.setup.stamps_late),
        )
        for moment in ("before", "after"):
            hooks = [hook for bound in systems for hook in getattr(bound.setup, moment)]
            self.native.link(**{moment: np.array(hooks, np.int64), f"{moment}_count": len(hooks)})
        self._has_tables, cells = first.system.has_entities, first.setup.cells
        over_rows = over_listed if first.system.is_listed else table_jobs.over_tables
        self.function = (over_rows if self._has_tables else over_cells if cells else table_jobs.once).address
        self.native.cells = cells.address if cells else 0
        if first.system.is_listed:
            self.native.link(row_list=self._row_list(first))
        if first.gathers:
            self._scratch = Logs(first.setup.workers)
            self.native.link(gather=gather.address, scratch=self._scratch.run)
        if not self._has_tables:
            assert first.kernel is not None
            self._publish([[0, 1, first.kernel.address, first.granularity, 1, first.address, 0]])

    def _row_list(self, bound: BoundSystem) -> RowList:
        needed = np.array([self.store.component(layout).address for layout in bound.needed], np.int64)
        keys, units = OwnedLog(), OwnedLog()
        bound.context.link(listed_rows=keys, listed_units=units)
        return RowList(
            keys=keys,
            units=units,
            view=bound.view.address,
            needed=needed,
            needed_count=len(needed),
            parents=self.store.relation(CHILD_OF).address if bound.by_depth else 0,
            **{name: OwnedLog() for name in ("firsts", "spare", "ranges", "rounds")},
        )

    def refresh(self) -> None:
        changed = [bound.refresh() for bound in self.systems.values()]
        if not self._has_tables:
            return
        if self.store.tracked or any(b.granularity != table_jobs.ANY_RANGE for b in self.systems.values()):
            self.native.by_chunk = table_jobs.visit_by_chunk.address
        if any(changed):
            visitors: dict[Table, list[Any]] = collections.defaultdict(list)
            for kernel, bound in self.systems.items():
                for table in bound.view.tables:
                    visitors[table].append(kernel)
            self._visitors = dict(sorted(visitors.items(), key=lambda item: item[0].serial))
        if (len(self.systems) > 1 and self._loops.consider(self._visitors)) or any(changed):
            self._publish([self._work(table, kernels) for table, kernels in self._visitors.items()])

    def _work(self, table: Table, kernels: Sequence[Kernel]) -> list[int]:
        words, calls = [], list(self._loops.calls(kernels))
        for address, mergeable in calls:
            systems = [self.systems[kernel] for kernel in mergeable]
            words += [address, systems[0].granularity, len(systems)]
            words += [
                word for bound in systems for word in (bound.address, bound.view.match_addresses[table])
            ]
        return [table.address, len(calls), *words]

    def _publish(self, works: Sequence[Sequence[int]]) -> None:
        self._words = np.array([word for work in works for word in work], np.int64)
        starts = address_of(self._words) + 8 * np.cumsum([0, *map(len, works)], dtype=np.int64)
        active_tables = (table_jobs.ActiveTable * len(works))()
        self.native.link(works=starts, work_count=len(works), active_tables=active_tables, epoch=-1)
