"""What ends a phase: its events are delivered, and its commands are played, system by system.

Where there is much of either, `synchronize` returns SHARE with a graph of one job. The frame loop runs that
on the pool, and calls it again.
"""

from __future__ import annotations

from collections.abc import Sequence

from ecsjobs.jobs.graph import FINISH, PREPARE, Graph, Job, build_graph
from ecsjobs.jobs.state import CALLER, PoolState
from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry
from ecsjobs.native.structs import Many, Struct, at, pointers_to
from ecsjobs.native.system import call
from ecsjobs.storage.commands.parallel.job import make_window, play_window
from ecsjobs.storage.commands.parallel.records import Window
from ecsjobs.storage.commands.playback import play
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.commands.statuses import DEFERRED, NO_MEMORY, OK
from ecsjobs.storage.events.delivery import Delivery, deliver, delivery_of
from ecsjobs.storage.journals import JournalRecord, next_run, unread_bytes

AT_PAUSE, SHARE, NEEDS_WINDOW = 1, 2, 3  # statuses, beside playback's negative ones
_SHARED_BYTES = 1 << 18  # of one system's commands, or of a phase's events
_PIECE_BYTES = 1 << 15
_PIECES_A_WORKER, _MOST_PIECES = 32, 512  # in a window, so that its later rounds find it in the cache
_FEW_PIECES, _MOST_SKIPPED = 4, 256
_BYTE_NS = 0.3  # about what a byte of commands takes to play


class Attempts(Struct):
    """How playing one system's commands in parallel has gone, so that little is read in vain."""

    pieces: int  # the most for the next window; 0 before the first
    skipped: int  # to play on one worker first
    back_off: int  # to skip if the next window too is cut short


class SyncPoint(Struct):
    playback: PlaybackRecord
    strict: int
    delivery: Delivery  # the events sent in the phase and not yet delivered
    deliver: int
    delivery_graph: Graph
    journals: Many[int]  # for each system that takes Commands, the commands that it gave
    journal_count: int
    attempts: Many[Attempts]
    play: int
    window: Window
    window_graph: Graph
    journal: int  # playback is at this journal
    alone_until: int  # the caller plays it alone up to this unit
    playing: int  # `playback.cursor` lies in a run of commands that is not finished
    asked: int  # the pieces of the window that has just been shared, or 0
    pause_at: int  # for stepping: playback pauses before the journal of this number, or -1
    shared: Graph


@inline
def _deliver(point: SyncPoint, pool_state: PoolState) -> int:
    delivery, size = point.delivery, 0
    for number in range(delivery.count):
        size += unread_bytes(at(JournalRecord, delivery.journals[number]))
    if size >= (1 if pool_state.eager else _SHARED_BYTES):
        point.shared = point.delivery_graph
        return SHARE
    if size:
        units = call(point.deliver, delivery, PREPARE, 0, 0)
        if units < 0:
            return NO_MEMORY
        call(point.deliver, delivery, CALLER, 0, units)
        call(point.deliver, delivery, FINISH, 0, 0)
    return OK


@inline
def _learn(attempts: Attempts, asked: int, accepted: int) -> None:
    if accepted >= _FEW_PIECES:
        attempts.back_off = 0
    if accepted == asked:
        attempts.pieces = max(attempts.pieces, 2 * accepted)
    else:
        attempts.pieces, attempts.skipped = 2 * (accepted + _FEW_PIECES), 1 + attempts.back_off
        attempts.back_off = min(4 * attempts.skipped, _MOST_SKIPPED)


@inline
def _choose_next(point: SyncPoint, entries: JournalRecord, pool_state: PoolState) -> int:
    """Either set how far the caller plays alone, or share a window."""
    size, attempts, window = unread_bytes(entries), point.attempts[point.journal], point.window
    if entries.units < 2 or size < (1 if pool_state.eager else _SHARED_BYTES):
        point.alone_until = entries.units
        return OK
    if not window:
        return NEEDS_WINDOW
    units = 1 if pool_state.eager else max(entries.units * _PIECE_BYTES // size, 1)
    left = (entries.units - entries.unit + units - 1) // units
    if attempts.skipped:
        pieces = 1 if pool_state.eager else min(attempts.skipped, left)
        attempts.skipped = 0 if pool_state.eager else attempts.skipped - pieces
        point.alone_until = min(entries.unit + pieces * units, entries.units)
        return OK
    most = min(_PIECES_A_WORKER * pool_state.limit, _MOST_PIECES)
    point.asked = window.count = min(attempts.pieces or most, most, left)
    window.journal, window.piece_units, point.shared = entries, units, point.window_graph
    # Windows differ in size, so the last one's times say little.
    point.shared.cost, point.shared.alone = _BYTE_NS * size * point.asked * units / entries.units, 0
    return SHARE


@entry
def synchronize(point: SyncPoint, pool_state: PoolState) -> int:
    """Go on from where the last call stopped. Returns OK when all is done."""
    playback, status = point.playback, _deliver(point, pool_state) if point.delivery else OK
    if point.asked:
        _learn(point.attempts[point.journal], point.asked, point.window.count)
        point.asked = 0
    while status == OK and point.journal_count:
        if point.playing:
            playback.refuses_dead = point.strict
            result = call(point.play, playback, 0, 0)
            playback.refuses_dead = 1
            if result < 0 and result != DEFERRED:
                return result
            point.playing = 0
        if point.journal == point.pause_at:
            return AT_PAUSE
        if point.journal == point.journal_count:
            break
        entries = at(JournalRecord, point.journals[point.journal])
        if entries.unit >= entries.units:
            entries.units, point.alone_until, point.journal = 0, 0, point.journal + 1
        elif entries.unit >= point.alone_until:
            status = _choose_next(point, entries, pool_state)
        elif next_run(entries, point.alone_until):
            playback.cursor, playback.end, point.playing = entries.start, entries.end, 1
    return status or (DEFERRED if playback.deferred else OK)


class BoundSyncPoint:
    """Owns a `SyncPoint`. `label` is what spans call the work that it shares."""

    def __init__(
        self, events: Sequence[JournalRecord], commands: Sequence[JournalRecord], label: int, workers: int
    ) -> None:
        self._label, self._workers = label, workers
        self.native = SyncPoint(pause_at=-1)
        if events:
            delivery = delivery_of(events)
            graph = self._graph(deliver.address, delivery)
            self.native.link(delivery=delivery, deliver=deliver.address, delivery_graph=graph)
        if commands:
            self.native.link(journals=pointers_to(commands), journal_count=len(commands), play=play.address)
            self.native.link(attempts=(Attempts * len(commands))())

    def _graph(self, run: int, context: Struct) -> Graph:
        return build_graph([Job(run=run, staged=1, context=context, label=self._label)], [], self._workers)

    def add_window(self, playback: PlaybackRecord) -> None:
        """Most schedules never have enough commands to need this memory, or this code compiled."""
        window = make_window(playback, min(_PIECES_A_WORKER * self._workers, _MOST_PIECES))
        self.native.link(window_graph=self._graph(play_window.address, window), window=window)

    def abandon(self) -> None:
        self.native.link(playing=0, asked=0, alone_until=0)
