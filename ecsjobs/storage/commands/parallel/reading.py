"""The first round of parallel playback: read one piece, changing nothing, and pair what pairs within it."""

from __future__ import annotations

from ecsjobs.native.compiler import inline, native
from ecsjobs.native.log import reserve
from ecsjobs.native.structs import address, at, size_of, words_at
from ecsjobs.native.system import prefetch
from ecsjobs.schema.entity import INDEX_BITS
from ecsjobs.schema.limits import GENERATIONS
from ecsjobs.storage.commands.attachments import is_attached, may_have_attached
from ecsjobs.storage.commands.parallel.records import FREE, LISTS, SOURCE, TARGET, Piece, Window
from ecsjobs.storage.commands.records import NO_TABLE, PlaybackRecord, Transition, lookup
from ecsjobs.storage.commands.shapes import FIRST_OF_CALL, HEADER, SPAWN, ShapeHeader
from ecsjobs.storage.journals import Mark
from ecsjobs.storage.records import AHEAD, live_slot, prefetch_slot, table_of

_MOST_BYTES = 1 << 20  # a larger piece would hold the other workers up, and its lists would be large
_NEXT_GENERATION = 1 << INDEX_BITS


@inline
def _make_lists(piece: Piece, size: int) -> bool:
    step = 8 * (size // HEADER)
    if size > _MOST_BYTES or not reserve(piece.memory, LISTS * step):
        return False
    data = piece.memory.data
    piece.leaver_commands, piece.leaver_rows = words_at(data), words_at(data + step)
    piece.holes, piece.freed = words_at(data + 2 * step), words_at(data + 3 * step)
    piece.spawn_commands, piece.spawn_ids = words_at(data + 4 * step), words_at(data + 5 * step)
    piece.spawn_rows, piece.unplaced = words_at(data + 6 * step), words_at(data + 7 * step)
    piece.spare = words_at(data + 8 * step)
    return True


@inline
def _adopt(playback: PlaybackRecord, piece: Piece, shape: ShapeHeader, entity: int) -> bool:
    """Take a command's transition as the piece's spawning or leaving one, if it fits and there is none."""
    state, table = playback.state, NO_TABLE
    if shape.operation != SPAWN:
        slot = live_slot(state.slots, state.slot_count, max(entity, 0))
        table = address(table_of(state, slot)) if slot else 0
    found = at(Transition, lookup(playback, table, address(shape)) if table and not shape.shared_words else 0)
    if not found or not found.only_moves_bytes or (found.target and found.target.serial == 0):
        return False
    if address(piece.spawning if table == NO_TABLE else piece.leaving):
        return False
    if table == NO_TABLE:
        piece.spawning = found
    else:
        piece.leaving = found
    return True


@inline
def _holds_provisional(shape: ShapeHeader, payload: int) -> bool:
    offsets, least = words_at(address(shape) + size_of(ShapeHeader)), 0
    for number in range(shape.entity_fields):
        least = min(least, words_at(payload + offsets[number])[0])
    return least < 0


@native
def _list_commands(window: Window, piece: Piece, first: int, last: int) -> bool:
    """A spawn takes the slot that was freed last, and a leaver's row goes to the row that was added last."""
    playback, entries = window.playback, window.journal
    marks, slots = at(Mark, entries.marks.data), playback.state.slots
    commands, hole_list, freed_list = piece.leaver_commands, piece.holes, piece.freed
    spawn_commands, ids, rows, waiting = (
        piece.spawn_commands,
        piece.spawn_ids,
        piece.spawn_rows,
        piece.unplaced,
    )
    leave_shape = spawn_shape = leavers = spawns = holes = freed = unnamed = unplaced = 0
    despawns, one_table, lowest_push = False, False, 0
    for unit in range(first, last):
        data = entries.worker_logs[marks[unit].worker_log].data
        cursor, end = data + marks[unit].start, data + marks[unit].end
        while cursor < end:
            word, entity = words_at(cursor)[0] & ~FIRST_OF_CALL, words_at(cursor)[1]
            shape = at(ShapeHeader, word)
            prefetch(cursor + 1024)
            if word != leave_shape and word != spawn_shape:
                if not _adopt(playback, piece, shape, entity):
                    return False
                leaving, spawning = piece.leaving, piece.spawning
                leave_shape, spawn_shape = leaving.shape if leaving else 0, spawning.shape if spawning else 0
                despawns = leave_shape != 0 and not leaving.target
                one_table = min(leave_shape, spawn_shape) > 0 and address(spawning.target) == address(
                    leaving.source
                )
            if shape.entity_fields and _holds_provisional(shape, cursor + HEADER):
                return False
            if word == spawn_shape:
                if freed:
                    freed -= 1
                    ids[spawns] = freed_list[freed] + _NEXT_GENERATION
                else:
                    ids[spawns], unnamed = 0, unnamed + 1
                lowest_push = min(lowest_push, spawns - leavers) if spawns else -leavers
                spawn_commands[spawns], rows[spawns], waiting[unplaced] = cursor, 0, spawns
                spawns, unplaced = spawns + 1, unplaced + 1
            else:
                prefetch_slot(slots, entity)
                if despawns:
                    freed_list[freed], freed = entity, freed + 1
                if one_table and unplaced:  # for now, rows and holes are leavers' numbers
                    unplaced -= 1
                    rows[waiting[unplaced]] = leavers
                else:
                    hole_list[holes], holes = leavers, holes + 1
                commands[leavers], leavers = cursor, leavers + 1
            cursor += shape.size
    piece.leaver_count, piece.spawn_count, piece.unplaced_count = leavers, spawns, unplaced
    piece.lowest_push, stacks = lowest_push, piece.stacks
    stacks[SOURCE].pops, stacks[TARGET].pushes = holes, 0 if despawns else leavers
    stacks[FREE].pops, stacks[FREE].pushes = unnamed, freed
    return True


@native
def _find_rows(playback: PlaybackRecord, piece: Piece) -> bool:
    """Each leaver must be alive, in the one table, and in a later row than the one before."""
    slots, slot_count, source = playback.state.slots, playback.state.slot_count, piece.leaving.source
    commands, rows, count = piece.leaver_commands, piece.leaver_rows, piece.leaver_count
    despawns, table, row = not piece.leaving.target, source.number, -1
    asks = despawns and may_have_attached(playback, source)
    for number in range(count):
        entity = words_at(commands[number])[1]
        slot = live_slot(slots, slot_count, max(entity, 0))
        if not slot or slot.table != table or slot.row <= row or slot.generation == GENERATIONS:
            return False
        if asks and is_attached(playback, entity, words_at(commands[min(number + AHEAD, count - 1)])[1]):
            return False
        rows[number] = row = slot.row
    holes, spawn_rows = piece.holes, piece.spawn_rows
    for number in range(piece.stacks[SOURCE].pops):
        holes[number] = rows[holes[number]]
    for number in range(piece.spawn_count):
        spawn_rows[number] = rows[spawn_rows[number]]
    return True


@inline
def read_piece(window: Window, number: int) -> None:
    piece, entries = window.pieces[number], window.journal
    first, last = piece.first_unit, window.pieces[number + 1].first_unit
    marks, size = at(Mark, entries.marks.data), 0
    for unit in range(first, last):
        size += marks[unit].end - marks[unit].start
    piece.leaving = piece.spawning = at(Transition, 0)
    piece.fits = (
        number < window.first_unfit.load()
        and _make_lists(piece, size)
        and _list_commands(window, piece, first, last)
        and (piece.leaver_count == 0 or _find_rows(window.playback, piece))
    )
    if not piece.fits and number < window.first_unfit.load():
        window.first_unfit.store(number)  # a race may leave a later number, which only wastes some reading
