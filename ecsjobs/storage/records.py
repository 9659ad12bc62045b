"""A world as compiled code sees it. Python owns the memory; see `store`."""

from __future__ import annotations

from ecsjobs.native.compiler import inline
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Int32, Many, Struct, address, at
from ecsjobs.native.system import prefetch
from ecsjobs.schema.entity import INDEX_BITS, INDEX_MASK
from ecsjobs.schema.limits import GENERATIONS

NOWHERE = -1
MIX = 0x2545F4914F6CDD1D
BATCH_BLOCK = 512
AHEAD = 24  # how many entities early a slot is asked for
ARRIVALS = 0  # the watch that records entities arriving in a chunk

# What a column holds, where that is more than bytes.
PLAIN, BUFFER, TICKET, ENTITIES = range(4)


class Slot(Struct):
    """An entity's place. A dead entity's generation is negated; it keeps a table while it awaits cleanup."""

    generation: Int32
    table: Int32
    row: Int32


class Column(Struct):
    data: int
    size: int  # bytes a row; 0 for a shared value, which every row reads


class TableRecord(Struct):
    """An archetype's table, or the dense half of a sparse set."""

    count: int
    capacity: int
    ids: Many[int]
    columns: Many[Column]
    column_count: int
    chunk_shift: int
    versions: Many[int]  # [chunk * watches + watch], or null while nothing is watched
    number: int
    dead: int  # its entities are despawned, and hold only cleanup components
    hollow: int  # dead, with no components of its own: its entities wait on sparse ones
    shared: int
    retired: int


class Inbox(Struct):
    """What one receiver has not yet seen: events, or the ids that gained or lost a component."""

    log: Log
    waited: int  # frames for which it has not been empty
    warned: int


class Topic(Struct):
    """The inboxes that get one kind of mail."""

    inboxes: Many[int]
    count: int
    recent: Log  # events only: the last frame's, for a receiver that is not yet known
    began: int  # where in `recent` the last frame began
    ended: int


class Component(Struct):
    positions: Many[Int32]  # sparse only: by entity index, the dense row plus one
    dense: TableRecord
    value_columns: int
    kinds: Many[int]
    switched: int  # its last column is the on/off byte
    shared: int
    cleanup: int
    watch: int  # its place among a chunk's versions, or 0 if no system asks whether it changed
    added: Topic
    removed: Topic


class Relation(Struct):
    """Each link is in two rings: its source's (side 0) and its target's (side 1). Link 0 is none."""

    ends: Many[int]  # [2 * link + side]; 0 in a free link
    rings: Many[Int32]  # [4 * link + 2 * side] is the next link, and the item after it the previous
    heads: Many[Int32]  # [2 * entity index + side]
    visits: Many[int]  # by entity index, the last search that came by
    data: int
    data_size: int
    used: int
    capacity: int
    free: int
    count: int
    searches: int
    many: int
    acyclic: int
    despawns: int


class Carry(Struct):
    source: Column
    target: Column


class Fill(Struct):
    target: Column
    offset: int


class SideEffect(Struct):
    """A component that needs more than its bytes copied: it is sparse, watched, switched, or owns memory."""

    action: int
    component: Component
    columns: Many[Column]
    offset: int
    fresh: int


class Transition(Struct):
    """What one command shape does to the entities of one table; see `transitions`."""

    shape: int
    source: TableRecord
    target: TableRecord  # null if the entity is gone afterwards
    carries: Many[Carry]
    carry_count: int
    fills: Many[Fill]
    fill_count: int
    effects: Many[SideEffect]
    effect_count: int
    relation: Relation
    refused: int  # the entity is dead, and this is not a removal of cleanup components
    in_python: int
    batch: int  # the address of a function in `batches`, once it has been repeated enough
    repeats: int  # how many more times before that; 0 if it can have none
    onward: Many[int]  # for each column of the source, the target's `Column`, or 0


class State(Struct):
    slots: Many[Slot]
    slot_count: int
    slot_capacity: int
    free: Many[Int32]
    free_count: int
    alive: int
    tables: Many[int]
    epoch: int  # advances with every structural change
    version: int  # stamped on what commands and Python write
    base: int  # a running system stamps `base` plus its position
    watches: int
    sparse: Many[int]
    sparse_count: int
    relations: Many[int]
    relation_count: int
    topics: Many[int]
    topic_count: int
    inboxes: Many[int]
    inbox_count: int
    turn_mail: int  # the address of `mail.turn`, once there is mail
    # Playback.
    transitions: Many[int]
    transition_mask: int
    cursor: int
    end: int
    request: int
    played: int
    refuses_dead: int
    dropped: int
    first_provisional: int
    spawned: Log
    doomed: Log  # entities that die with one already despawned
    doomed_cursor: int
    despawn_shape: int
    stack: Log
    released: Log  # tickets of objects that Python should let go
    chores: int
    last_transition: Transition
    batch_rows: Many[int]
    effects_function: int
    links_function: int
    # Why playback stopped.
    needs: int
    needs_shape: int
    needs_entity: int


@inline
def table_of(state: State, slot: Slot) -> TableRecord:
    return at(TableRecord, state.tables[slot.table])


@inline
def is_alive(state: State, entity: int) -> bool:
    index = entity & INDEX_MASK
    return (
        entity > INDEX_MASK
        and index < state.slot_count
        and state.slots[index].generation == entity >> INDEX_BITS
    )


@inline
def find(state: State, entity: int) -> Slot:
    """The slot of an entity that is alive or awaits cleanup, else null."""
    index = entity & INDEX_MASK
    if entity > INDEX_MASK and index < state.slot_count:
        slot = state.slots[index]
        if abs(slot.generation) == entity >> INDEX_BITS and slot.table != NOWHERE:
            return slot
    return at(Slot, 0)


@inline
def lookup(state: State, first: int, second: int) -> int:
    """What `transitions.TransitionIndex` holds under a key, or 0."""
    place = (first ^ second * MIX) * MIX >> 32
    while True:
        place &= state.transition_mask
        held = state.transitions[3 * place]
        if held == 0 or (held == first and state.transitions[3 * place + 1] == second):
            return state.transitions[3 * place + 2]
        place += 1


@inline
def new_entity(state: State) -> int:
    if state.free_count:
        state.free_count -= 1
        index = state.free[state.free_count]
    else:
        index = state.slot_count
        state.slot_count += 1
    slot = state.slots[index]
    slot.generation = 1 - slot.generation
    state.alive += 1
    return slot.generation << INDEX_BITS | index


@inline
def free_slot(state: State, slot: Slot, entity: int) -> None:
    slot.table = NOWHERE
    if slot.generation != -GENERATIONS:  # a spent slot is retired, so that no id comes back
        state.free[state.free_count] = entity & INDEX_MASK
        state.free_count += 1


@inline
def prefetch_slot(slots: Many[Slot], entity: int) -> None:
    """Slots are met in no order, and waiting for each in turn would be most of playback's time."""
    prefetch(address(slots[entity & INDEX_MASK]))


@inline
def stamp(state: State, table: TableRecord, row: int, watch: int, version: int) -> None:
    table.versions[(row >> table.chunk_shift) * state.watches + watch] = version
