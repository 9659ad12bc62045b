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
from ecsjobs.native import ctrl_c
from ecsjobs.native.compiler import inline
from ecsjobs.native.entry import entry, long_entry
from ecsjobs.native.structs import Many, Struct, at, words_at
from ecsjobs.native.system import call, now
from ecsjobs.params.events import Delivery
from ecsjobs.params.journal import JournalRecord, Mark
from ecsjobs.storage.commands.records import PlaybackRecord
from ecsjobs.storage.commands.statuses import DEFERRED, NO_MEMORY
from ecsjobs.storage.events.queues import FRAME_BEGINS, FRAME_ENDS, ChannelList
from ecsjobs.storage.records import State

# What `advance` returns, besides the number of a Python job.
# BRIEF is FINISHED, for a frame that was too short to be worth a second worker.
BRIEF, FINISHED, PAUSED, BACKLOG, FAILED, PLAYBACK, INTERRUPTED = range(-1, -8, -1)
# The stages of a frame, from any of which `advance` can go on.
BEGIN_FRAME, NEXT, JOBS, SYNC = range(4)
AT_PAUSE = 1  # a status of playback, whose others are negative
PAUSE_NS = 20_000_000  # so that Ctrl-C is heard


class PhaseRecord(Struct):
    graph: Graph
    versions: int  # by how much the phase advances the world's change version
    delivery: Delivery  # the events sent in the phase and not yet delivered
    deliver: int
    journals: Many[int]  # for each system that takes Commands, the commands that it gave
    journal_count: int
    sync: int  # the address of `synchronize`, if there is anything to deliver or play
    play: int
    label: int


class Program(Struct):
    state: State
    playback: PlaybackRecord
    events: ChannelList
    instructions: Many[int]
    length: int
    dt: Many[float]  # the world's Time
    elapsed: Many[float]
    frame: Many[int]
    label: int
    strict: int
    stage: int
    position: int
    phase: PhaseRecord
    journal: int  # playback is at this journal, and at this chunk's commands in it
    unit: int
    playing: int  # `playback.cursor` lies in a run of commands that is not finished
    status: int  # of playback
    frames_left: int
    returns_each_frame: int
    pause_at: int  # for stepping: playback pauses before the journal of this number, or -1
    frame_start: int
    sync_start: int
    played: int
    cost: float  # of this frame's graphs, as last measured, in nanoseconds


@entry
def synchronize(program: Program, phase: PhaseRecord) -> int:
    """Deliver events and play commands, from where the last call stopped. Returns playback's status."""
    playback = program.playback
    if phase.delivery and call(phase.deliver, phase.delivery, CALLER, 0, 1) < 0:
        return NO_MEMORY
    while phase.journal_count:
        if program.playing:
            playback.refuses_dead = program.strict
            status = call(phase.play, playback, 0, 0)
            playback.refuses_dead = 1
            if status < 0 and status != DEFERRED:
                return status
            program.playing = 0
        if program.journal == program.pause_at:
            return AT_PAUSE
        if program.journal == phase.journal_count:
            break
        entries = at(JournalRecord, phase.journals[program.journal])
        marks = at(Mark, entries.marks.data)
        while program.unit < entries.units and marks[program.unit].end == 0:
            program.unit += 1
        if program.unit < entries.units:
            mark = marks[program.unit]
            worker_log, end, unit = entries.worker_logs[mark.worker_log].data, mark.end, program.unit + 1
            # Chunks that one worker took in a row play as one run, so that prefetching gets ahead.
            while unit < entries.units and (
                marks[unit].end == 0
                or (marks[unit].worker_log == mark.worker_log and marks[unit].start == end)
            ):
                end, unit = marks[unit].end or end, unit + 1
            playback.cursor, playback.end = worker_log + mark.start, worker_log + end
            program.unit, program.playing = unit, 1
        else:
            entries.units, program.unit, program.journal = 0, 0, program.journal + 1
    return DEFERRED if playback.deferred else 0


@inline
def _end_frame(program: Program, pool_state: PoolState) -> int:
    state = program.state
    if program.dt[0] != 0:
        program.elapsed[0] += program.dt[0]
        program.frame[0] += 1
    program.frames_left -= 1
    program.stage = BEGIN_FRAME
    has_backlog = call(program.events.age, program.events, FRAME_ENDS) if program.events.count else 0
    if pool_state.span_log:
        spans = pool_state.span_log
        note(spans, CALLER, program.label, program.frame_start, now(), state.alive, pool_state.limit)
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
            if program.events.count:
                call(program.events.age, program.events, FRAME_BEGINS)
            program.stage, program.position, program.cost = NEXT, 0, 0.0
            program.frame_start = now() if pool_state.span_log else 0
        elif program.stage == NEXT and program.position == program.length:
            if _end_frame(program, pool_state):
                return BACKLOG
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
            else:
                program.phase, program.stage, state.base = at(PhaseRecord, word), JOBS, state.version
                state.version += program.phase.versions
        elif program.stage == JOBS:
            result = execute(pool_state, phase.graph)
            if ctrl_c.was_stopped() and result < 0:  # even if it is DONE: a body may have caught the error
                return INTERRUPTED
            if result != DONE:
                return result if result >= 0 else FAILED
            program.stage, program.journal, program.unit = SYNC, 0, 0
            program.cost += phase.graph.cost
            program.sync_start, program.played = pool_state.last_end, program.playback.played
        else:
            program.status = call(phase.sync, program, phase) if phase.sync else 0
            if program.status:
                return PLAYBACK
            if pool_state.span_log:
                played = program.playback.played - program.played
                note(pool_state.span_log, CALLER, phase.label, program.sync_start, now(), played, 1)
            program.stage = NEXT


@long_entry
def advance(program: Program, pool_state: PoolState, workers: int, frames: int) -> int:
    """Start `frames` frames; or, given 0, go on from where the last call returned."""
    status = _advance(program, pool_state, workers, frames)
    ctrl_c.give_back()
    return status
