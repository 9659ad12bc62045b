"""What the rounds of parallel playback hand to each other."""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Atomic, Many, Padding, Struct
from ecsjobs.storage.commands.records import PlaybackRecord, Transition
from ecsjobs.storage.journals import JournalRecord

# The stacks: the table that entities leave, the one that they move to, the one that spawns go to if it is
# not the first, and the free slots.
SOURCE, TARGET, SPAWNED, FREE = range(4)
STACKS = 4


class Stack(Struct):
    """What one piece does to a stack, net: it takes from the top, and then puts on."""

    pops: int
    pushes: int
    height: int  # as the piece begins
    lowest_before: int  # the least height so far. What lies below it is as the window found it
    lowest_after: int  # the least height from the piece's end on. What lies below it stays


class Piece(Struct):
    """The commands of some consecutive units of a journal. Its lists lie in `memory`."""

    first_unit: int
    fits: int
    leaving: Transition
    spawning: Transition
    stacks: Many[Stack]
    leaver_count: int
    leaver_commands: Many[int]
    leaver_rows: Many[int]
    holes: Many[int]  # the rows of those leavers that no spawn of this piece fills
    freed: Many[int]  # the despawned entities whose slots no spawn of this piece takes
    spawn_count: int
    spawn_commands: Many[int]
    spawn_ids: Many[int]  # 0 until it is known
    spawn_rows: Many[int]
    unplaced_count: int
    unplaced: Many[int]  # the numbers of the spawns that fill no hole of this piece
    lowest_push: int  # the least height at which it spawns, from that at which it begins
    spare: Many[int]
    memory: Log
    _apart: Padding


LISTS = 9


class Window(Struct):
    """The pieces that are played together."""

    playback: PlaybackRecord
    journal: JournalRecord
    piece_bytes: int
    pieces: Many[Piece]  # one more than `count`, which says how the window ends
    most: int
    cut: int  # how many pieces were read
    count: int  # those, and after the first round the ones accepted
    round: int
    leaving: Transition
    spawning: Transition
    spawn_stack: int  # SOURCE or SPAWNED
    _apart: Padding
    first_unfit: Atomic  # later pieces need not be read


@inline
def lowest(stack: Stack) -> int:
    return stack.height - stack.pops
