"""Builds the records of `table_jobs`: for each table, the kernels that one or more systems call there."""

from __future__ import annotations

import collections
import ctypes
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ecsjobs.kernels.kernel import Kernel
from ecsjobs.native.log import Logs, OwnedLog
from ecsjobs.native.structs import address_of
from ecsjobs.runtime.bound_system import BoundSystem
from ecsjobs.runtime.dispatch import table_jobs
from ecsjobs.runtime.dispatch.cell_jobs import over_cells
from ecsjobs.runtime.dispatch.gathered_rows import gather
from ecsjobs.runtime.dispatch.listed_rows import RowList, over_listed
from ecsjobs.runtime.dispatch.random_order import in_random_order
from ecsjobs.runtime.merged_loops import MergedLoops, RowsByRun, mergeables
from ecsjobs.schema.builtin import CHILD_OF
from ecsjobs.storage.table import Table


class JobBuilder:
    """Keeps the job of a compiled system, or of several fused ones, up to date with the world's tables."""

    def __init__(self, systems: Sequence[BoundSystem], loops: MergedLoops) -> None:
        self.systems, self._loops, first = {bound.kernel: bound for bound in systems}, loops, systems[0]
        self.store = first.setup.store
        self._works, self._active_tables = OwnedLog(), OwnedLog()
        self.native = table_jobs.SystemJob(
            state=self.store.address,
            tiled=int(any(bound.system.gives_commands for bound in systems)),
            actions=table_jobs.RUN | table_jobs.STAMP * (not first.setup.stamps_late),
        )
        self._merged = len(loops)  # those that the works use
        self._forget()
        for moment in ("before", "after"):
            hooks = [hook for bound in systems for hook in getattr(bound.setup, moment)]
            self.native.link(**{moment: np.array(hooks, np.int64), f"{moment}_count": len(hooks)})
        self.has_tables, cells = first.system.has_entities, first.setup.cells
        over_rows = over_listed if first.system.is_listed else table_jobs.over_tables
        if first.system.is_random:
            over_rows = in_random_order
            first.context.link(listed_rows=(rows := OwnedLog()))
            self.native.link(shuffled=rows)
        self.function = (over_rows if self.has_tables else over_cells if cells else table_jobs.once).address
        self.native.cells = cells.address if cells else 0
        if first.system.is_listed:
            self.native.link(row_list=self._row_list(first))
        if first.gathers:
            self._scratch = Logs(first.setup.workers)
            self.native.link(gather=gather.address, scratch=self._scratch.run)
        if not self.has_tables:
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

    def _forget(self) -> None:
        self._listed: list[list[Table]] = []  # each view's tables, at the last refresh
        self._counts = [0] * len(self.systems)  # how many of those have a `TableWork`
        self._visitors: dict[Table, dict[Kernel, int]] = {}  # with the address of each one's match
        self._capacities: dict[Table, int] = {}
        self._rows: RowsByRun = collections.Counter()
        self._resized = len(self.store.resized)
        self._words: list[np.ndarray] = []
        self._works.size = self.native.work_count = 0

    def refresh(self) -> None:
        """Catch up with the tables. Only new and resized ones cost time, unless all must be rebuilt."""
        for bound in self.systems.values():
            bound.refresh()
        if not self.has_tables:
            return
        if self.store.tracked or any(b.granularity != table_jobs.ANY_RANGE for b in self.systems.values()):
            self.native.by_chunk = table_jobs.visit_by_chunk.address
        listed, before, self._listed = (
            [bound.view.listed for bound in self.systems.values()],
            self._listed,
            [],
        )
        if not before or any(map(operator.is_not, listed, before)):
            self._forget()
        new = self._new_visitors()
        self._visitors |= new
        if len(self.systems) > 1:
            self._count_rows([*new, *self.store.resized[self._resized :]])
            self._loops.consider(self._rows, len(self.systems))
        if self._merged != len(self._loops):
            self._works.size, self.native.work_count, self._words, new = 0, 0, [], self._visitors
        if new:
            self._publish([self._work(table, matches) for table, matches in new.items()])
        self._counts, self._resized, self._merged = (
            list(map(len, listed)),
            len(self.store.resized),
            len(self._loops),
        )
        self._listed = listed  # last, so that a refresh that is cut short is followed by a rebuild

    def _new_visitors(self) -> dict[Table, dict[Kernel, int]]:
        visitors: dict[Table, dict[Any, int]] = collections.defaultdict(dict)
        for (kernel, bound), count in zip(self.systems.items(), self._counts, strict=True):
            for place, table in enumerate(bound.view.listed[count:], count):
                visitors[table][kernel] = bound.view.match_address(place)
        return dict(sorted(visitors.items(), key=lambda item: item[0].native.serial))

    def _count_rows(self, tables: Iterable[Table]) -> None:
        for table in tables:
            more, self._capacities[table] = table.capacity - self._capacities.get(table, 0), table.capacity
            for mergeable in mergeables(self._visitors.get(table, ())) if more else ():
                self._rows[mergeable] += more

    def _work(self, table: Table, matches: dict[Kernel, int]) -> list[int]:
        words, calls = [], list(self._loops.calls(matches))
        for address, mergeable in calls:
            words += [address, self.systems[mergeable[0]].granularity, len(mergeable)]
            words += [
                word for kernel in mergeable for word in (self.systems[kernel].address, matches[kernel])
            ]
        return [table.address, len(calls), *words]

    def _publish(self, works: Sequence[Sequence[int]]) -> None:
        """Add these works after the others."""
        self._words.append(words := np.array([word for work in works for word in work], np.int64))
        count = self.native.work_count + len(works)
        self.native.work_count = 0  # while the logs may move
        self._works.append(
            (address_of(words) + 8 * np.cumsum([0, *map(len, works[:-1])], dtype=np.int64)).tobytes()
        )
        self._active_tables.room(count * ctypes.sizeof(table_jobs.ActiveTable))
        self.native.link(
            works=self._works.data, active_tables=self._active_tables.data, epoch=-1, work_count=count
        )
