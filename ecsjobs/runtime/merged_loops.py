"""Kernels that each do several fused systems in one loop. Tables differ, so only a few are made."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

from ecsjobs.kernels.kernel import Kernel, merged
from ecsjobs.storage.query.matching import Matcher
from ecsjobs.storage.store import Store
from ecsjobs.storage.turns import reads

# A frame compiles a merged loop for systems that meet in this many rows; others chain their own kernels.
MERGE_ROWS = 512
MERGED_LOOPS = 4
MERGED_SYSTEMS = 16

RowsByRun = collections.Counter[tuple[Kernel, ...]]  # in which each run of kernels meets


def mergeables(kernels: Iterable[Kernel]) -> Iterator[tuple[Kernel, ...]]:
    """Split kernels, in order, into those that could be merged into one loop."""
    for merges, grouped in itertools.groupby(kernels, lambda kernel: kernel.merges):
        run, size = tuple(grouped), MERGED_SYSTEMS if merges else 1
        yield from (run[start : start + size] for start in range(0, len(run), size))


@reads("store")
def _rows_in(store: Store, kernels: Sequence[Kernel]) -> RowsByRun:
    visitors, rows = collections.defaultdict(list), RowsByRun()
    for kernel in kernels:
        for table in Matcher(store, kernel.system.selection).tables:
            visitors[table].append(kernel)
    for table, own in visitors.items():
        rows.update(dict.fromkeys(mergeables(own), table.capacity))
    return rows


class MergedLoops:
    """Those of one fused run of systems."""

    def __init__(self) -> None:
        self._loops: dict[tuple[Kernel, ...], int | None] = {}
        self._is_compiled = False  # ahead of time, so that no frame may wait for the compiler

    def __len__(self) -> int:
        return len(self._loops)

    def consider(self, rows: RowsByRun, systems: int) -> None:
        """In a frame: compile the loops that would cover the most work, up to a bound."""
        if (room := _most(systems) - len(self._loops)) > 0 and not self._is_compiled:
            self._merge([run for run in _ranked(rows, MERGE_ROWS) if run not in self._loops][:room])

    def compile(self, store: Store, kernels: Sequence[Kernel]) -> None:
        """For a world's tables, however small; and if it is still to be filled, for one that all match."""
        rows = _rows_in(store, kernels)
        if max(rows.values(), default=0) < MERGE_ROWS:
            rows.update(mergeables(kernels))
        self._merge([run for run in _ranked(rows, 1)[: _most(len(kernels))] if run not in self._loops])
        self._is_compiled = True

    def _merge(self, runs: list[tuple[Kernel, ...]]) -> None:
        self._loops.update({run: merged(run) for run in runs})

    def calls(self, kernels: Iterable[Kernel]) -> Iterator[tuple[int, Sequence[Kernel]]]:
        for mergeable in mergeables(kernels):
            if address := self._loops.get(mergeable):
                yield address, mergeable
            else:
                yield from ((kernel.address, [kernel]) for kernel in mergeable)


def _most(systems: int) -> int:
    return MERGED_LOOPS + systems // MERGED_SYSTEMS


def _ranked(rows: RowsByRun, fewest: int) -> list[tuple[Kernel, ...]]:
    worthy = [run for run, count in rows.items() if len(run) > 1 and count >= fewest]
    return sorted(worthy, key=lambda run: -rows[run] * len(run))
