"""Answers the page's messages, on the server's threads."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from ecsjobs.explorer.messages import Attachments, ControlMessage, EditMessage, LookMessage
from ecsjobs.explorer.reading import editing, inspector, listing, picture
from ecsjobs.explorer.reading.selection import selection_of
from ecsjobs.explorer.running import past
from ecsjobs.explorer.running.runs import RunObserver
from ecsjobs.explorer.running.subjects import Subject
from ecsjobs.explorer.running.watch import PAGE
from ecsjobs.profiling import report
from ecsjobs.profiling.analysis import Analysis
from ecsjobs.profiling.capture import Capture
from ecsjobs.schema.errors import BusyError, EcsError
from ecsjobs.storage.turns import reads, writes
from ecsjobs.world.world import World

_LOOK_PATIENCE, _EDIT_PATIENCE = 0.25, 10.0  # seconds to wait for a frame to end
_LOAD_SECONDS = 0.5  # over which the program's load is measured


class Answers:
    def __init__(self, runs: RunObserver) -> None:
        self.runs, self._controls = runs, runs.controls
        self._clocks: tuple[float, float] | None = None
        self._load = 1.0

    @property
    def is_watched(self) -> bool:
        return self._controls.is_watched

    def _status(self, is_last: bool) -> dict[str, Any]:
        """`load` is the share of one CPU that the program uses. The page looks less often if that is high."""
        controls, clocks = self._controls, (time.perf_counter(), time.process_time() - time.thread_time())
        self._clocks = self._clocks or clocks
        if (elapsed := clocks[0] - self._clocks[0]) > _LOAD_SECONDS:
            self._load, self._clocks = (clocks[1] - self._clocks[1]) / elapsed, clocks
        return {
            "paused": controls.paused,
            "holding": controls.is_holding and not controls.orders,
            "place": controls.place,
            "pace": controls.pace,
            "ending": None if controls.is_outlived and not is_last else controls.ending,
            "closed": is_last,
            "load": max(self._load, controls.busy_share),  # on a crowded machine its CPU time says too little
            "recorded": self.runs.is_recorded,
        }

    def control(self, message: ControlMessage) -> None:
        self._controls.obey(message.action, message.pace)

    def look(self, message: LookMessage, is_last: bool) -> bytes:
        """If a long frame is under way, the answer has the status alone."""
        runs = self.runs
        self._controls.note_page()
        subject = runs.subjects.chosen(message.world)
        with contextlib.suppress(BusyError), self._controls.visit(subject, _LOOK_PATIENCE):
            answer = {
                "status": self._status(is_last),
                "worlds": runs.subjects.listed(),
                "sampled": runs.sampler.count,
            }
            if subject and (world := subject.choose(message.member)):
                runs.exact, runs.times_worlds = message.exact, message.panel == "timing"
                return self._look_at(world, subject, message, answer)
            return Attachments().pack(answer)
        return Attachments().pack({"status": self._status(is_last), "busy": True})

    @reads("world._store")
    def _look_at(self, world: World, subject: Subject, message: LookMessage, answer: dict[str, Any]) -> bytes:
        runs, attachments, start = self.runs, Attachments(), time.perf_counter()
        live = world._store
        watch = runs.watch_over(subject, selection_of(live, message.selected))
        store, moment = runs.past.view(subject, message.moment) or (live, 0)
        selected = selection_of(store, message.selected)
        answer |= {
            "world": subject.number,
            "member": subject.member,
            "frame": store.frame,
            "alive": store.state.alive,
            "frame_ns": subject.frame_ns,
            "past": runs.past.describe(subject, live) | {"moment": moment, "most_bytes": past.MOST_BYTES},
            "resources": inspector.resources(store),
            "inspected": inspector.describe(store, selected, None if moment else watch, not moment),
        }
        if message.panel == "map":
            answer["map"] = picture.describe(store, message, selected, attachments)
        elif message.panel == "tables":
            answer["tables"] = listing.tables(store)
        elif message.panel == "entities":
            answer["entities"] = listing.entities(store, message.having, message.lacking, message.page)
        elif message.panel == "chart":
            answer["chart"] = subject.samples.describe(live, message.series, attachments)
        return attachments.pack(answer | {"cost_ms": 1000 * (time.perf_counter() - start)})

    def spans(self) -> Capture | None:
        with contextlib.suppress(BusyError), self._controls.visit(None, _LOOK_PATIENCE):
            return self.runs.sampler.capture()
        return None

    @staticmethod
    def timing(capture: Capture | None) -> bytes:
        """The report's data for those spans. The program goes on while that is worked out."""
        if capture is None:
            return Attachments().pack({"busy": True})
        start = time.thread_time()
        data = report.page_data(Analysis(capture))
        return Attachments().pack(data | {"cost_ms": 1000 * (time.thread_time() - start)})

    def edit(self, message: EditMessage) -> str:
        """What is wrong with it, or nothing if it was made."""
        subject = self.runs.subjects.numbered(message.world)
        try:
            with self._controls.visit(subject, _EDIT_PATIENCE):
                if not (subject and (world := subject.choose(message.member))):
                    return "That world is gone."
                self._edit(world, subject, message)
        except EcsError as error:
            return f"{type(error).__name__}: {error}"
        return ""

    @writes("world._store")
    def _edit(self, world: World, subject: Subject, message: EditMessage) -> None:
        store = world._store
        selected = selection_of(store, message.selected)
        watch = self.runs.watch_over(subject, selected)
        store.turn.lend(editing.apply, world, selected, message)
        if watch:
            watch.compare(store, PAGE)
