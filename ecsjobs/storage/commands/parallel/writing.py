"""The second and third rounds of parallel playback, for one piece.

The second reads all that the third overwrites: the rows at the top of the table, and the free slots. Within a
round no two pieces write one row or slot.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.structs import Many, address, words_at
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.storage.commands.parallel.records import FREE, SOURCE, TARGET, Piece, Window, lowest
from ecsjobs.storage.commands.records import Transition
from ecsjobs.storage.commands.shapes import HEADER
from ecsjobs.storage.records import (
    AHEAD,
    ARRIVALS,
    NOWHERE,
    Column,
    State,
    TableRecord,
    copy_item,
    prefetch_slot,
    put_in_row,
    stamp,
)


@inline
def _copy_sized(
    data: int, size: int, rows: Many[int], sources: Many[int], base: int, scale: int, count: int
) -> None:
    for number in range(count):
        copy_item(data + rows[number] * size, base + sources[number] * scale, size)


@outlined
def _copy(column: Column, rows: Many[int], sources: Many[int], base: int, scale: int, count: int) -> None:
    """Each of `rows` takes the value at the address `base + source * scale`."""
    if column.size == 4:  # a loop of its own for the usual size
        _copy_sized(column.data, 4, rows, sources, base, scale, count)
    else:
        _copy_sized(column.data, column.size, rows, sources, base, scale, count)


@inline
def _write_values(transition: Transition, rows: Many[int], commands: Many[int], count: int) -> None:
    for number in range(transition.write_count):
        write = transition.writes[number]
        _copy(write.target, rows, commands, HEADER + write.offset, 1, count)


@outlined
def _move(
    state: State, source: TableRecord, target: TableRecord, rows: Many[int], sources: Many[int], count: int
) -> None:
    """Give the entities of the rows `sources` their new `rows`."""
    ids = source.ids
    for number in range(count):
        prefetch_slot(state.slots, ids[sources[min(number + AHEAD, count - 1)]])
        put_in_row(state, target, rows[number], ids[sources[number]])


@native
def _move_leavers(state: State, leaving: Transition, piece: Piece) -> None:
    rows, first, count = piece.spare, piece.stacks[TARGET].height, piece.leaver_count
    for number in range(count):
        rows[number] = first + number
    _move(state, leaving.source, leaving.target, rows, piece.leaver_rows, count)
    for number in range(leaving.copy_count):
        copy = leaving.copies[number]
        _copy(copy.target, rows, piece.leaver_rows, copy.source.data, copy.source.size, count)
    _write_values(leaving, rows, piece.leaver_commands, count)


@native
def _fill_holes(state: State, table: TableRecord, piece: Piece) -> None:
    """Move rows from the top of the table. Earlier pieces' spawns fill the holes that come before these."""
    stack, sources = piece.stacks[SOURCE], piece.spare
    first = stack.height - stack.lowest_before
    holes, count = words_at(address(piece.holes) + 8 * first), max(stack.pops - first, 0)
    for number in range(count):
        sources[number] = stack.lowest_before - 1 - number
    _move(state, table, table, holes, sources, count)
    for number in range(table.column_count if count else 0):
        column = table.columns[number]
        _copy(column, holes, sources, column.data, column.size, count)


@native
def _name_spawns(window: Window, number: int) -> None:
    """Those that have no id yet take slots that earlier pieces freed, then free ones, then new ones."""
    state, piece, earlier = window.playback.state, window.pieces[number], number - 1
    stack, ids = piece.stacks[FREE], piece.spawn_ids
    position = stack.height
    for spawn in range(piece.spawn_count if stack.pops else 0):
        if ids[spawn]:
            continue
        position -= 1
        if position >= stack.lowest_before:
            while lowest(window.pieces[earlier].stacks[FREE]) > position:
                earlier -= 1
            giver = window.pieces[earlier]
            ids[spawn] = giver.freed[position - lowest(giver.stacks[FREE])] + (1 << INDEX_BITS)
        else:
            if position >= AHEAD:
                prefetch_slot(state.slots, state.free[position - AHEAD])
            index = state.free[position] if position >= 0 else state.slot_count - 1 - position
            ids[spawn] = 1 - state.slots[index].generation << INDEX_BITS | index


@native
def _find_spawns_rows(window: Window, number: int) -> None:
    """One that is left on top of the table stays there, unless a later piece moves it into a hole."""
    piece, later = window.pieces[number], number + 1
    stack = piece.stacks[window.spawn_stack]
    for pushed in range(stack.pushes - 1, -1, -1):
        row = lowest(stack) + pushed
        if row >= stack.lowest_after:
            while lowest(window.pieces[later].stacks[SOURCE]) > row:
                later += 1
            taker = window.pieces[later]
            row = taker.holes[taker.stacks[SOURCE].height - 1 - row]
        piece.spawn_rows[piece.unplaced[pushed]] = row


@inline
def move_piece(window: Window, number: int) -> None:
    state, piece, leaving = window.playback.state, window.pieces[number], window.leaving
    if piece.leaver_count:
        if leaving.target:
            _move_leavers(state, leaving, piece)
        _fill_holes(state, leaving.source, piece)
    _name_spawns(window, number)
    _find_spawns_rows(window, number)


@native
def _free_slots(window: Window, piece: Piece) -> None:
    """Those that no later spawn takes."""
    state, stack, freed = window.playback.state, piece.stacks[FREE], piece.freed
    # A height below 0 counts new slots, and what is freed after them starts at the bottom.
    first = lowest(stack) - min(window.pieces[window.count].stacks[FREE].lowest_before, 0)
    count = min(stack.pushes, stack.lowest_after - lowest(stack))
    for number in range(count):
        prefetch_slot(state.slots, freed[min(number + AHEAD, count - 1)])
        slot = state.slots[freed[number] & INDEX_MASK]
        slot.generation, slot.table = -slot.generation, NOWHERE
        state.free[first + number] = freed[number] & INDEX_MASK


@native
def _write_spawns(window: Window, piece: Piece) -> None:
    state, table, count = window.playback.state, window.spawning.target, piece.spawn_count
    slots, ids, rows = state.slots, piece.spawn_ids, piece.spawn_rows
    for number in range(count):
        prefetch_slot(slots, ids[min(number + AHEAD, count - 1)])
        slots[ids[number] & INDEX_MASK].generation = ids[number] >> INDEX_BITS
        put_in_row(state, table, rows[number], ids[number])
    _write_values(window.spawning, rows, piece.spawn_commands, count)
    # On one worker, a spawn that ends in a hole has first arrived at the top, and `Changed` sees that.
    top = piece.stacks[SOURCE].height + piece.lowest_push
    if table.versions and window.spawn_stack == SOURCE and top < table.capacity:
        stamp(state, table, top, ARRIVALS, state.version)


@inline
def finish_piece(window: Window, number: int) -> None:
    piece = window.pieces[number]
    _free_slots(window, piece)
    if piece.spawn_count:
        _write_spawns(window, piece)
