"""Keeps the indexes of a system with `order="random"` up to date, from one entity's turn to the next.

During a turn, each entity that the body could move or switch is noted. After it, every index looks at those.
"""

from __future__ import annotations

from ecsjobs.native.compiler import inline, prebuilt
from ecsjobs.native.entry import entry
from ecsjobs.native.log import Log, push, reserve
from ecsjobs.native.structs import Many, Struct, words_at
from ecsjobs.native.system import call
from ecsjobs.storage.records import State


class Follower(Struct):
    """An index, and the addresses of its two functions."""

    index: int
    view: int  # the address of its `View`
    follow: int  # takes the index and an entity that may have moved
    follow_all: int  # takes the index


class Moves(Struct):
    state: State
    noted: Log  # ids. It never grows during a turn
    overflowed: int  # so any entity may have moved
    followers: Many[Follower]
    follower_count: int


@prebuilt
@inline
def note_move(moves: Moves, entity: int) -> None:
    if moves.noted.size + 8 <= moves.noted.capacity:
        push(moves.noted, entity)
    else:
        moves.overflowed = 1


@prebuilt
@inline
def follow_moves(moves: Moves) -> int:
    """Negative if memory ran out."""
    noted, status = words_at(moves.noted.data), 0
    for number in range(moves.follower_count):
        follower = moves.followers[number]
        if moves.overflowed:
            status |= call(follower.follow_all, follower.index)
        for place in range(0 if moves.overflowed else moves.noted.size >> 3):
            status |= call(follower.follow, follower.index, noted[place])
    moves.noted.size = moves.overflowed = 0
    return status


@entry
def open_moves(moves: Moves, units: int) -> int:
    """The hook before the first turn. With room for as many notes as entities, overflowing costs little."""
    moves.noted.size = moves.overflowed = 0
    return 0 if reserve(moves.noted, 8 * (moves.state.slot_count + 64)) else -1


@entry
def note_many(moves: Moves, ids: Many[int], count: int) -> None:
    for number in range(count):
        note_move(moves, ids[number])


@entry
def end_turn(moves: Moves) -> int:
    return follow_moves(moves)
