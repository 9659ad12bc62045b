"""The frame loop, in compiled code. It returns to Python only for what Python alone can do.

A frame is a list of two-word instructions: (0, the address of a phase to run), or (an address, the word to
store there), which is how a group switches its systems on or off and sets their `Time`. `driver` is the
Python side.
"""

from __future__ import annotations

from ecsjobs.jobs.execute import SPINNING_NS, execute
from ecsjobs.jobs.graph import Graph
from ecsjobs.jobs.parallel import DONE
from ecsjobs.jobs.spans import note
from ecsjobs.jobs.state import CALLER, PoolState
from ecsjobs.native import ctrl_c, float_mode
from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import long_entry
from ecsjobs.native.structs import Many, Struct, at, words_at
from ecsjobs.native.system import call, now, rarely
from ecsjobs.runtime.groups import Rules
from ecsjobs.runtime.sync_points import SHARE, SyncPoint
from ecsjobs.storage.collectors import CollectorList
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.events.queues import FRAME_BEGINS, FRAME_ENDS, ChannelList, ReaderList
from ecsjobs.storage.records import State
from ecsjobs.storage.states import StateList, change_states

# What `advance` returns, besides the number of a Python job.
# BRIEF is FINISHED, for a frame that was too short to be worth a second worker.
BRIEF, FINISHED, PAUSED, BACKLOG, FAILED, PLAYBACK, INTERRUPTED, UNRECORDED = range(-1, -9, -1)
# The stages of a frame, from any of which `advance` can go on.
BEGIN_FRAME, NEXT, JOBS, SHARED, SYNC = range(5)
PAUSE_NS = 20_000_000  # so that Ctrl-C is heard


class PhaseRecord(Struct):
    graph: Graph
    versions: int  # by how much the phase advances the world's change version
    sync_point: SyncPoint
    synchronize: int  # its address, if there is anything to deliver or play
    label: int  # the sync point's
    playback_label: int


class Program(Struct):
    state: State
    playback: PlaybackRecord
    events: ChannelList
    readers: ReaderList
    states: StateList
    collectors: CollectorList
    instructions: Many[int]
    length: int
    rules: Rules  # if there are groups, `groups.decide` writes each frame's instructions from these
    decide: int
    order: int  # `state.order` when `reordering.reorder` last ran
    reorder: int
    reordering: int
    dt: Many[float]  # the world's Time
    elapsed: Many[float]
    frame: Many[int]
    label: int
    stage: int
    position: int
    phase: PhaseRecord
    status: int  # of `synchronize`
    frames_left: int
    returns_each_frame: int
    frame_start: int
    sync_start: int
    played: int
    cost: float  # of this frame's graphs, as last measured, in nanoseconds


@inline
def _is_in_order(program: Program) -> bool:
    if rarely(program.order != program.state.order) and program.reorder:
        if call(program.reorder, program.reordering) < 0:
            return False
        program.order = program.state.order
    return True


@inline
def _begin_frame(program: Program, pool_state: PoolState) -> bool:
    """False if memory ran out."""
    program.stage, program.position, program.cost = NEXT, 0, 0.0
    if not _is_in_order(program):
        return False
    if program.events.count:
        call(program.events.age, program.events, FRAME_BEGINS, program.readers)
    change_states(program.states)
    if program.rules:
        if call(program.decide, program.rules) < 0:
            return False
        instructions = program.rules.instructions
        program.instructions, program.length = words_at(instructions.data), instructions.size >> 4
    program.frame_start = now() if pool_state.span_log else 0
    return True


@inline
def _end_frame(program: Program, pool_state: PoolState) -> int:
    state = program.state
    if program.dt[0] != 0:
        program.elapsed[0] += program.dt[0]
        program.frame[0] += 1
    program.frames_left -= 1
    program.stage = BEGIN_FRAME
    has_backlog = call(program.events.age, program.events, FRAME_ENDS, 0) if program.events.count else 0
    if pool_state.span_log:
        spans = pool_state.span_log
        note(spans, CALLER, program.label, program.frame_start, now(), state.alive, pool_state.limit, 0, 0)
        spans.frame += 1
    return has_backlog


@inline
def _advance(program: Program, pool_state: PoolState, workers: int, frames: int) -> int:
    state = program.state
    pool_state.limit = workers
    if frames:
        program.frames_left = frames
    deadline = now() + PAUSE_NS if program.frames_left > 1 else 0
    while True:
        phase = program.phase
        if program.stage == BEGIN_FRAME:
            if not _begin_frame(program, pool_state):
                return FAILED
        elif program.stage == NEXT and program.position == program.length:
            collectors = program.collectors
            lost = call(collectors.collect, collectors, program.frame[0]) if collectors.count else 0
            if _end_frame(program, pool_state) or lost:
                return UNRECORDED if lost else BACKLOG
            if program.frames_left == 0:
                return BRIEF if program.cost < 2 * SPINNING_NS else FINISHED
            if program.returns_each_frame or now() > deadline:
                return PAUSED
        elif program.stage == NEXT:
            place = program.instructions[2 * program.position]
            word = program.instructions[2 * program.position + 1]
            program.position += 1
            if place:
                words_at(place)[0] = word
            elif not _is_in_order(program):
                return FAILED
            else:
                program.phase, program.stage, state.base = at(PhaseRecord, word), JOBS, state.version
                state.version += program.phase.versions
        elif program.stage != SYNC:
            graph = phase.graph if program.stage == JOBS else phase.sync_point.shared
            result = execute(pool_state, graph)
            if ctrl_c.was_stopped() and result < 0:  # even if it is DONE: a body may have caught the error
                return INTERRUPTED
            if result != DONE:
                return result if result >= 0 else FAILED
            if program.stage == JOBS:
                phase.sync_point.journal, program.played = 0, program.playback.played
            program.stage, program.sync_start = SYNC, pool_state.last_end
            program.cost += graph.cost
        else:
            program.status = call(phase.synchronize, phase.sync_point, pool_state) if phase.synchronize else 0
            shares = program.status == SHARE
            if program.status and not shares:
                return PLAYBACK
            if pool_state.span_log:
                label, start, end = phase.playback_label if shares else phase.label, program.sync_start, now()
                played = 0 if shares else program.playback.played - program.played
                note(pool_state.span_log, CALLER, label, start, end, played, 0, 0, end - start)
            program.stage = SHARED if shares else NEXT


@long_entry
def advance(program: Program, pool_state: PoolState, workers: int, frames: int) -> int:
    """Start `frames` frames; or, given 0, go on from where the last call returned."""
    mode = float_mode.make_standard()
    status = _advance(program, pool_state, workers, frames)
    float_mode.restore(mode)
    ctrl_c.give_back()
    return status
