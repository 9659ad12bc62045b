"""The native loop in which each worker runs one world after another.

A runner is a live world, or a host that takes stored worlds in blocks. It is in one place at a time: on the
`ready` stack, on the `waiting` stack, with the worker that drives it, or with Python. So only one thread
touches it, and a runner that waits for Python holds up no other. The caller drives runners too, and returns
to Python whenever one waits.

The pool runs a graph of two jobs. The caller is in the first, a Python job, for the whole run. The second has
a unit for each other worker, in which it stays until no runner is left for it.
"""

from __future__ import annotations

from ecsjobs.jobs.graph import PREPARE, Graph
from ecsjobs.jobs.state import CALLER, PoolState, signal, wait
from ecsjobs.native import ctrl_c
from ecsjobs.native.compiler import inline, native, outlined
from ecsjobs.native.entry import entry, long_entry
from ecsjobs.native.log import Log
from ecsjobs.native.structs import Atomic, Many, Padding, Struct, address, at, words_at
from ecsjobs.native.system import call, now, pause, prefetch
from ecsjobs.runtime.frames import PAUSE_NS, PAUSED, Program
from ecsjobs.storage.snapshots.sections import OK, PartList

TAKE, RUN, KEEP = range(3)  # a runner's stages: get a world; run its frames; store it again
GOING, BETWEEN_FRAMES, AT_ONCE = range(3)  # how soon a run is to stop
ENDED, AGAIN, STOPPED = 0, -1, -2  # what `work` returns, besides the address of a runner that waits
_WAITS, _AHEAD_BYTES = 1, 4096


class Runner(Struct):
    program: Program
    parts: PartList  # null for a live world
    keys: Many[int]  # for each system that draws: where its key goes, and the keys by world
    key_count: int
    asks_first: int  # Python must come before its first frame too
    stage: int
    status: int  # why it waits: a status of `frames` while it runs, and else one of `sections`
    frames: int  # to start with its next step
    position: int  # a host's, in `numbers`
    end: int  # of its block
    below: int  # the next on its stack
    _apart: Padding


class SharedRun(Struct):
    """What all workers share while they take a `Worlds` through some frames."""

    pool_state: PoolState
    graph: Graph
    width: int
    is_open: int
    frame_pools: Many[int]  # for each worker, the state of the pool that its frames get
    busy: Many[int]  # by worker, nanoseconds
    frame_workers: int
    frames: int
    dt: float
    logs: Many[Log]
    numbers: Many[int]  # of the stored worlds
    count: int
    block: int
    advance: int
    capture: int
    restore: int
    stop: Atomic
    _read_mostly: Padding
    taken: Atomic
    _apart: Padding
    lock: Atomic  # guards the two stacks
    ready: Atomic
    waiting: Atomic
    left: Atomic  # runners that have not ended
    _end: Padding


@outlined
def _exchange(run: SharedRun, is_waiting: bool, runner: int) -> int:
    """Push a runner on one of the stacks; or, given 0, pop one."""
    top = run.waiting if is_waiting else run.ready
    if runner == 0 and top.load() == 0:
        return 0
    while run.lock.exchange(1):
        pause()
    found = top.load()
    if runner:
        at(Runner, runner).below = found
        top.store(runner)
    elif found:
        top.store(at(Runner, found).below)
    run.lock.store(0)
    return found


@inline
def _take(run: SharedRun, runner: Runner) -> int:
    """Restore the host's next world. Its sections may not fit yet."""
    number = run.numbers[runner.position]
    if runner.position + 1 < runner.end:
        following = run.logs[run.numbers[runner.position + 1]]
        for line in range(following.data, following.data + min(following.size, _AHEAD_BYTES), 64):
            prefetch(line)
    for key in range(runner.key_count):
        words_at(runner.keys[2 * key])[0] = words_at(runner.keys[2 * key + 1])[number]
    return call(run.restore, runner.parts, run.logs[number])


@native
def _drive(run: SharedRun, runner: Runner, worker: int, deadline: int) -> int:
    """ENDED, _WAITS, or AGAIN if it only lets go so that Python or a stop is heard."""
    pool_state = at(PoolState, run.frame_pools[worker])
    while run.stop.load() != AT_ONCE:
        if runner.stage == TAKE:
            if runner.parts and runner.position == runner.end:
                runner.position = min(run.taken.add(run.block), run.count)
                runner.end = min(runner.position + run.block, run.count)
            if run.stop.load() or (runner.parts and runner.position == runner.end):
                return ENDED
            runner.status = _take(run, runner) if runner.parts else OK
            if runner.status != OK:
                return _WAITS
            runner.stage, runner.frames, runner.program.dt[0] = RUN, run.frames, run.dt
            if runner.asks_first:
                runner.status, runner.program.frames_left = PAUSED, run.frames
                return _WAITS
        if runner.stage == RUN:
            runner.program.returns_each_frame |= run.stop.load()
            runner.status = call(run.advance, runner.program, pool_state, run.frame_workers, runner.frames)
            runner.frames = 0
            if runner.status == PAUSED and not run.stop.load():
                return _WAITS if runner.program.returns_each_frame else AGAIN
            if runner.status >= 0 or runner.status < PAUSED:
                return _WAITS
            runner.stage = KEEP
        if not runner.parts:
            return ENDED
        runner.status = call(run.capture, runner.parts, run.logs[run.numbers[runner.position]])
        if runner.status != OK:
            return _WAITS
        runner.stage, runner.position = TAKE, runner.position + 1
        if worker == CALLER and (pool_state.last_end > deadline or run.waiting.load()):
            break
    return AGAIN


@outlined
def _work(run: SharedRun, worker: int) -> int:
    pool_state, deadline = run.pool_state, now() + PAUSE_NS
    while run.stop.load() != AT_ONCE:
        seen = pool_state.epoch.load()
        if worker == CALLER and ctrl_c.was_stopped():
            break
        runner = _exchange(run, True, 0) if worker == CALLER else 0
        if runner:
            return runner
        runner, start = _exchange(run, False, 0), now()
        if runner:
            outcome = _drive(run, at(Runner, runner), worker, deadline)
            run.busy[worker] += now() - start
            if outcome == ENDED:
                run.left.add(-1)
            else:
                _exchange(run, outcome == _WAITS, runner)
            if run.graph:  # to serve it, to hear Ctrl-C, or because some are no longer needed
                wanted = run.width if outcome == ENDED and run.left.load() < run.width else 1
                signal(pool_state, CALLER, wanted, wanted)
        elif worker >= run.left.load():
            return ENDED
        else:
            wait(pool_state, worker, seen)
        if worker == CALLER and now() > deadline and run.left.load() and not ctrl_c.was_stopped():
            return AGAIN
    return STOPPED


@entry
def help_caller(run: SharedRun, worker: int, begin: int, end: int) -> int:
    if worker > CALLER:
        _work(run, worker)
    return run.width if worker == PREPARE else 0


@long_entry
def work(run: SharedRun, served: int) -> int:
    """The caller's part, until it is needed in Python. `served` is a runner that can go on now, or 0."""
    pool_state = run.pool_state
    if run.graph and not run.is_open:
        run.is_open = 1
        call(pool_state.take_part, pool_state, CALLER, address(run.graph))
    if served:
        _exchange(run, False, served)
        if run.graph:
            signal(pool_state, 1, run.width, 1)
    status = _work(run, CALLER)
    ctrl_c.give_back()
    return status


@long_entry
def close(run: SharedRun) -> None:
    """Return once no other worker is in the run. Any that are still at work stop when next they can."""
    run.stop.store(AT_ONCE)
    if run.is_open:
        signal(run.pool_state, 1, run.width if run.left.load() else 0, run.width)
        call(run.pool_state.take_part, run.pool_state, CALLER, address(run.graph))
        run.is_open = 0
    ctrl_c.give_back()
