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
from ecsjobs.storage.journals import JournalRecord, next_run, unit_after, unread_bytes

AT_PAUSE, SHARE, NEEDS_WINDOW = 1, 2, 3  # statuses, beside playback's negative ones
SHARED_BYTES = 1 << 18  # fewer of one system's commands, or of a phase's events, are left to the caller
PIECE_BYTES = 1 << 15
PIECES_A_WORKER, _MOST_PIECES = 4, 512  # in a window, so that its later rounds find it in the cache
_FEW_PIECES, MOST_SKIPPED = 4, 256
_BYTE_NS = 0.3  # about what a byte of commands takes to play


class Attempts(Struct):
    """How playing one system's commands in parallel has gone, so that little is read in vain."""

    pieces: int  # the most for the next window; 0 before the first
    skipped: int  # to play on one worker first
    back_off: int  # to skip if the next window too is cut short


class SyncPoint(Struct):
    playback: PlaybackRecord
    strict: int
    shared_bytes: int  # these two are fields so that tests can lower them
    most_skipped: int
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
    has_shared: int  # a window, just now
    pause_at: int  # for stepping: playback pauses before the journal of this number, or -1
    shared: Graph


@inline
def _deliver(point: SyncPoint) -> int:
    delivery, size = point.delivery, 0
    for number in range(delivery.count):
        size += unread_bytes(at(JournalRecord, delivery.journals[number]))
    if size >= point.shared_bytes:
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
def _learn(point: SyncPoint) -> None:
    attempts, read, accepted = point.attempts[point.journal], point.window.cut, point.window.count
    if accepted >= min(read, _FEW_PIECES):
        attempts.back_off = 0
    if accepted == read:
        attempts.pieces = max(attempts.pieces, 2 * (accepted + _FEW_PIECES))
    else:
        attempts.pieces, attempts.skipped = 2 * (accepted + _FEW_PIECES), 1 + attempts.back_off
        attempts.back_off = min(4 * attempts.skipped, point.most_skipped)


@inline
def _choose_next(point: SyncPoint, entries: JournalRecord, pool_state: PoolState) -> int:
    """Either set how far the caller plays alone, or share a window."""
    size, attempts, window = unread_bytes(entries), point.attempts[point.journal], point.window
    if entries.units < 2 or size < point.shared_bytes:
        point.alone_until = entries.units
        return OK
    if not window:
        return NEEDS_WINDOW
    if attempts.skipped:
        pieces = min(attempts.skipped, size // window.piece_bytes)
        attempts.skipped -= pieces
        point.alone_until = unit_after(entries, entries.unit, pieces * window.piece_bytes)
        return OK
    most = min(PIECES_A_WORKER * pool_state.limit, _MOST_PIECES)
    window.journal, window.most = entries, min(attempts.pieces or most, most)
    point.shared, point.has_shared = point.window_graph, 1
    # Windows differ in size, so the last one's times say little.
    point.shared.cost, point.shared.alone = _BYTE_NS * min(size, window.most * window.piece_bytes), 0
    return SHARE


@entry
def synchronize(point: SyncPoint, pool_state: PoolState) -> int:
    """Go on from where the last call stopped. Returns OK when all is done."""
    playback, status = point.playback, _deliver(point) if point.delivery else OK
    if point.has_shared:
        _learn(point)
        point.has_shared = 0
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
        self.native = SyncPoint(pause_at=-1, shared_bytes=SHARED_BYTES, most_skipped=MOST_SKIPPED)
        if events:
            delivery = delivery_of(events)
            graph = self._graph(deliver.address, delivery)
            self.native.link(delivery=delivery, deliver=deliver.address, delivery_graph=graph)
        if commands:
            self.native.link(journals=pointers_to(commands), journal_count=len(commands), play=play.address)
            self.native.link(attempts=(Attempts * len(commands))())

    def _graph(self, run: int, context: Struct) -> Graph:
        job = Job(run=run, staged=1, timed=1, context=context, label=self._label)
        return build_graph([job], [], self._workers)

    def add_window(self, playback: PlaybackRecord) -> None:
        """Most schedules never have enough commands to need this memory, or this code compiled."""
        window = make_window(playback, min(PIECES_A_WORKER * self._workers, _MOST_PIECES))
        window.piece_bytes = PIECE_BYTES
        self.native.link(window_graph=self._graph(play_window.address, window), window=window)

    def abandon(self) -> None:
        self.native.link(playing=0, has_shared=0, alone_until=0)
