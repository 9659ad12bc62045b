"""Records a frame of many worlds as one frame, whose spans are sums over the worlds.

Each worker gets one span for each job, as long as all its runs of that job together. They are laid out phase
by phase, so their lengths are measured and their places in the frame are not.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence

import numpy as np

from ecsjobs.jobs.spans import SPAN, SpanBuffers, SpanLog
from ecsjobs.jobs.state import CALLER, PoolState
from ecsjobs.native.structs import address_of
from ecsjobs.runtime.bound_schedule import BoundSchedule
from ecsjobs.runtime.recording import Label, Recording

_UNLIMITED = 1 << 40


class SummedSpans:
    def __init__(self, recording: Recording, workers: int) -> None:
        self._recording, self._workers = recording, workers
        self._buffers = SpanBuffers(workers, _UNLIMITED)

    def listen(self, pools: Sequence[PoolState]) -> SpanBuffers:
        """Worker 0 of each pool writes to the buffer of the worker that runs that pool."""
        whole = self._buffers.span_log
        self._span_logs = [
            SpanLog(
                logs=address_of(self._buffers.logs[worker]),
                lost=whole.raw("lost") + 8 * worker,
                limit=whole.limit,
            )
            for worker in range(len(pools))
        ]
        for pool, span_log in zip(pools, self._span_logs, strict=True):
            pool.link(span_log=address_of(span_log))
        for log in self._buffers.logs:
            log.size = 0
        return self._buffers

    def _labels(self, bound: BoundSchedule) -> list[Label]:
        """Like one world's, but that no job is serial: other workers take it in other worlds."""
        recording, own = self._recording, bound.labels()
        key = bound.label.plan, *((label.kind, label.systems, label.python) for label in own)
        if key not in recording.summed:
            numbers = {label.number: Label("", label.plan).number for label in own}
            recording.summed[key] = [
                dataclasses.replace(
                    label,
                    number=numbers[label.number],
                    serial=label.python,
                    predecessors=[numbers[each] for each in label.predecessors],
                )
                for label in own
            ]
            if first := tuple(bound.label.plan.systems)[:1]:  # like any job, it must go with a system
                recording.summed[key].insert(1, Label("worlds", bound.label.plan, 0, first))
            recording.labels.update({label.number: label for label in recording.summed[key]})
        return recording.summed[key]

    def _sums(self, bounds: Sequence[BoundSchedule], count: int) -> np.ndarray:
        """By worker and label: the time, the items and the units."""
        numbers = np.array([[label.number for label in bound.labels()] for bound in bounds]).ravel()
        order, sums = np.argsort(numbers), np.zeros((self._workers, count, 3), np.int64)
        for worker, spans in self._buffers.by_worker().items():
            places = order[np.searchsorted(numbers, spans["label"], sorter=order)] % count
            for column, values in enumerate(
                (spans["end"] - spans["start"], spans["items"], spans["units"].clip(min=1))
            ):
                np.add.at(sums[worker, :, column], places, values)
        return sums

    def add_frame(self, bounds: Sequence[BoundSchedule], start: int, busy: np.ndarray) -> None:
        """`busy` is each worker's time with whole worlds. What no job took went on changing worlds."""
        end, labels = time.perf_counter_ns(), self._labels(bounds[0])
        sums, clocks, rows = (
            self._sums(bounds, len(bounds[0].labels())),
            np.zeros(self._workers, np.int64),
            [],
        )
        if len(labels) > sums.shape[1]:
            between, worlds = (busy - sums[:, 1:, 0].sum(axis=1)).clip(min=0), sums[:, 0, 2] * (busy > 0)
            sums = np.insert(sums, 1, np.stack([between, 0 * worlds, worlds], axis=1), axis=1)
        for place, label in enumerate(labels):
            own = sums[:, place]
            if label.kind == "playback":  # every worker applies its own worlds' commands
                own, clocks[:] = own + sums[:, place + 1] * (1, 0, 1), clocks.max()
            if label.kind == "sync":
                clocks[:] = clocks.max()
                rows.append((CALLER, label.number, clocks[0], clocks[0], own[:, 1].sum(), 0, 0))
            elif label.kind != "frame":
                for turn, worker in enumerate(np.flatnonzero(own[:, 2]).tolist()):
                    spent, items, units = own[worker]
                    rows.append(
                        (
                            worker,
                            label.number,
                            clocks[worker],
                            clocks[worker] + spent,
                            items,
                            units,
                            turn == 0,
                        )
                    )
                    clocks[worker] += spent
        table = np.array(rows, np.int64).reshape(-1, 7)
        # Workers that wait for each other at every sync point would take longer than these did.
        table[:, 2:4] = start + (table[:, 2:4] * min((end - start - 1) / max(clocks.max(), 1), 1.0)).astype(
            np.int64
        )
        whole = CALLER, labels[0].number, start, end, sums[:, 0, 1].sum(), self._workers, 0
        table, buffers = np.vstack([table, whole]), self._recording.buffers
        spans = np.zeros(len(table), SPAN)
        for name, column in zip(
            ("label", "start", "end", "items", "units", "rounds"), table.T[1:], strict=True
        ):
            spans[name] = column
        spans["frame"] = buffers.span_log.frame
        for worker in np.unique(table[:, 0]).tolist():
            buffers.add(worker, spans[table[:, 0] == worker])
        buffers.span_log.frame += 1
