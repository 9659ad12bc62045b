"""The job that plays a window of a journal. A unit is a piece.

On one worker a spawn takes the slot that was freed last, and a leaver's row takes the table's last row. So
the free slots and the table are stacks, and a prefix sum over the pieces' pops and pushes tells each piece
what it finds on top. That is exact while no leaver has itself been moved: leavers must come in the order of
their rows, and lie below the least height of the table. The window ends before the first piece that breaks
this, or that needs anything else, such as a larger table. `playback.play` takes that one.

The first round reads the pieces (`reading`), the second moves rows, and the third writes spawns (`writing`).
Nothing can fail once the second has begun.
"""

from __future__ import annotations

import numpy as np

from ecsjobs.jobs.graph import FINISH, PREPARE
from ecsjobs.native.compiler import inline, native
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Logs
from ecsjobs.native.structs import address, address_of, at
from ecsjobs.storage.commands.parallel import reading, writing
from ecsjobs.storage.commands.parallel.records import (
    FREE,
    SOURCE,
    SPAWNED,
    STACKS,
    TARGET,
    Piece,
    Stack,
    Window,
    lowest,
)
from ecsjobs.storage.commands.records import PlaybackRecord, Transition
from ecsjobs.storage.journals import unit_after
from ecsjobs.storage.records import TableRecord

ROUNDS = 3
READ, MOVE, WRITE = range(ROUNDS)


def make_window(playback: PlaybackRecord, most_pieces: int) -> Window:
    count = most_pieces + 1
    pieces, stacks, memory = (Piece * count)(), (Stack * STACKS * count)(), Logs(count)
    for name, parts in (("stacks", stacks), ("memory", memory.run)):
        addresses = np.ndarray(count, np.dtype(Piece), memoryview(pieces))[name]
        addresses[:] = address_of(parts) + np.arange(count) * (memoryview(parts).nbytes // count)
    pieces.parts = stacks, memory  # type: ignore[attr-defined]
    return Window(playback=playback, pieces=pieces)


@inline
def _cut_pieces(window: Window) -> int:
    entries, count = window.journal, 0
    unit = window.pieces[0].first_unit = entries.unit
    while count < window.most and unit < entries.units:
        count += 1
        unit = window.pieces[count].first_unit = unit_after(entries, unit, window.piece_bytes)
    window.round, window.cut, window.count = READ, count, count
    window.first_unfit.store(count)
    return count


@inline
def _agrees(own: Transition, chosen: Transition) -> bool:
    return not own or not chosen or address(own) == address(chosen)


@native
def _choose_transitions(window: Window) -> int:
    """Returns how many pieces, from the first, fit and have those transitions."""
    window.leaving = window.spawning = at(Transition, 0)
    for number in range(window.count):
        piece = window.pieces[number]
        if not (
            piece.fits and _agrees(piece.leaving, window.leaving) and _agrees(piece.spawning, window.spawning)
        ):
            return number
        leaving = piece.leaving if piece.leaving else window.leaving
        spawning = piece.spawning if piece.spawning else window.spawning
        if leaving and spawning and address(leaving.target) == address(spawning.target):
            return number  # the table's new rows would interleave
        window.leaving, window.spawning = leaving, spawning
    return window.count


@inline
def _table_of(window: Window, stack: int) -> TableRecord:
    if stack == SPAWNED and window.spawning and window.spawn_stack == SPAWNED:
        return window.spawning.target
    if stack <= TARGET and window.leaving:
        return window.leaving.source if stack == SOURCE else window.leaving.target
    return at(TableRecord, 0)


@native
def _add_up(window: Window, count: int) -> int:
    """Give each piece its stacks' heights. Returns how many pieces, from the first, can be played."""
    state, last_row = window.playback.state, -1
    for kind in range(STACKS):
        table, stack = _table_of(window, kind), window.pieces[0].stacks[kind]
        stack.height = stack.lowest_before = state.free_count if kind == FREE else table.count if table else 0
    for number in range(count):
        piece, following = window.pieces[number], window.pieces[number + 1].stacks
        piece.stacks[SOURCE].pushes = piece.stacks[SPAWNED].pushes = 0
        piece.stacks[window.spawn_stack].pushes = piece.unplaced_count
        for kind in range(STACKS):
            table, stack = _table_of(window, kind), piece.stacks[kind]
            following[kind].height = lowest(stack) + stack.pushes
            following[kind].lowest_before = min(stack.lowest_before, lowest(stack))
            if table and following[kind].height > table.capacity:
                return number
        if piece.leaver_count:
            if piece.leaver_rows[0] <= last_row:
                return number
            last_row = piece.leaver_rows[piece.leaver_count - 1]
        new_slots = -following[FREE].lowest_before
        if last_row >= following[SOURCE].lowest_before or state.slot_count + new_slots > state.slot_capacity:
            return number
    return count


@native
def _accept(window: Window) -> int:
    count, leaving, spawning = _choose_transitions(window), window.leaving, window.spawning
    one_table = bool(leaving) and bool(spawning) and address(spawning.target) == address(leaving.source)
    window.spawn_stack = SOURCE if one_table else SPAWNED
    window.count = count = _add_up(window, count)
    for kind in range(STACKS):
        least = window.pieces[count].stacks[kind].height
        for number in range(count - 1, -1, -1):
            stack = window.pieces[number].stacks[kind]
            stack.lowest_after, least = least, min(least, lowest(stack))
    return count


@native
def _set_counts(window: Window) -> None:
    playback = window.playback
    state, ends = playback.state, window.pieces[window.count].stacks
    for kind in range(FREE):
        table = _table_of(window, kind)
        if table:
            table.count = ends[kind].height
    new_slots = max(-ends[FREE].lowest_before, 0)
    state.alive += state.free_count - ends[FREE].height
    state.free_count = ends[FREE].height + new_slots
    state.slot_count += new_slots
    state.epoch += 1
    for number in range(window.count):
        playback.played += window.pieces[number].leaver_count + window.pieces[number].spawn_count
    window.journal.unit = window.pieces[window.count].first_unit


@entry
def play_window(window: Window, worker: int, begin: int, end: int) -> int:
    if worker == PREPARE:
        return _cut_pieces(window)
    if worker == FINISH:
        window.round += 1
        if window.round <= WRITE:
            return _accept(window) if window.round == MOVE else window.count
        _set_counts(window)
    for number in range(begin, end):
        if window.round == READ:
            reading.read_piece(window, number)
        elif window.round == MOVE:
            writing.move_piece(window, number)
        else:
            writing.finish_piece(window, number)
    return 0
