"""Random schedules on 1 to 64 workers, with pauses, failures and Ctrl-C: `python -m tests.stress`.

Each case is run once on one worker, undisturbed. Then rounds run it again and must reach the same digest.
In some, several threads drive one world. It exits with 1 on a differing digest, a leak or a hang. Linux only.
"""

import argparse
import collections
import ctypes
import faulthandler
import gc
import os
import random
import signal
import sys
import threading
import time

import ecsjobs as ecs
from benchmarks.harness.resident import resident_bytes
from ecsjobs import Entity, Read, Time
from ecsjobs.jobs import pool
from ecsjobs.runtime import sync_points
from tests import schedules
from tests.stress_threads import require, share_changes, share_frames

WORKERS = range(1, 65)
MOST_ROUND_FRAMES, CASE_SECONDS = 4000, 0.2
THREADED_EVERY, MOST_CALLS = 4, 150  # rounds; and calls by each thread
LEAK_BYTES, M_ARENA_MAX = 2**23, -8
NATIVE = [system for system in schedules.SYSTEMS if not (system.python or system is schedules.breed)]

usleep = ctypes.CDLL(None).usleep
usleep.argtypes, usleep.restype = [ctypes.c_uint], ctypes.c_int


@ecs.resource
class Sabotage:
    stalls: int  # the entities whose index is a multiple of this hold up their worker
    fails: Entity


@ecs.system
def saboteur(entity: Entity, score: Read[schedules.Score], orders: Read[Sabotage]):
    if entity == orders.fails:
        raise ValueError("as ordered")
    if orders.stalls and entity % orders.stalls == 0:
        usleep(200)


class Case:
    """Schedules differ a thousandfold in cost. Each gets about the same time, not the same frames."""

    def __init__(self, seed, most_frames):
        self.seed, self.frames, self.seconds, choose = seed, 0, 0.0, random.Random(seed)
        if seed % 2:  # brief frames that never leave native code, so that workers meet and part all the time
            items, population = choose.sample(NATIVE, choose.randint(2, 6)), 30
        elif seed % 32 == 30:  # the others may happen to leave a system out
            items, population = list(schedules.SYSTEMS), 150
        else:
            items, population = schedules.random_items(seed), 150
        items.insert(choose.randint(0, len(items)), saboteur)
        self.schedule, self.start = ecs.Schedule(items), schedules.random_world(seed, population)
        self.schedule.run(self.start.copy(), frames=4, workers=1)  # compiles
        world, deadline = self.start.copy(), time.process_time() + CASE_SECONDS
        while self.frames < most_frames and (self.frames < 10 or time.process_time() < deadline):
            self.schedule.run(world, workers=1, fuse=False)
            self.frames += 1
        self.expected = world.digest(), world.dropped_commands


def press_ctrl_c(_number, frame):
    """A timer's handler, so Ctrl-C comes at any instruction of `run`, and never in this file's own code."""
    while frame and frame.f_code is not ecs.Schedule.run.__code__:
        frame = frame.f_back
    if frame:
        signal.raise_signal(signal.SIGINT)


class Round:
    def __init__(self, case, choose, counts):
        self.case, self.choose, self.counts = case, choose, counts
        self.world = case.start.copy()
        self.workers = self.most_workers = choose.choice([2, 3, 8, WORKERS[-1], WORKERS[-1]])
        self.fuse = choose.random() < 0.7

    def __str__(self):
        options = f"{self.case.frames} frames, up to {self.most_workers} workers, fuse={self.fuse}"
        return f"case {self.case.seed} ({options})"

    def run(self, frames):
        self.counts[self.workers] += 1
        self.case.schedule.run(self.world, frames=frames, workers=self.workers, fuse=self.fuse)

    def paused(self, frames):
        time.sleep(self.choose.uniform(0, 0.001))  # around the moment that workers park
        self.counts["pauses between frames"] += 1
        self.run(frames)

    def stalled(self, _frames):
        self.world.set_resource(Sabotage(stalls=self.choose.randint(40, 200)))
        self.run(1)
        self.world.set_resource(Sabotage())
        self.counts["frames with stalling workers"] += 1

    def interrupted(self, frames):
        batch = self.choose.choice([1, frames])
        signal.setitimer(signal.ITIMER_REAL, self.choose.uniform(1e-5, 1e-3))
        try:
            for _ in range(frames // batch):
                self.run(batch)
        except KeyboardInterrupt:
            self.counts["Ctrl-C"] += 1
        signal.setitimer(signal.ITIMER_REAL, 0)

    def rewound(self, frames):
        snapshot = self.world.snapshot()
        self.run(min(frames, 8))
        self.world.restore(snapshot)
        self.counts["snapshots restored"] += 1
        self.run(frames)

    def collected(self, frames):
        history = self.world.collect(Time)
        self.run(frames)
        history.close()
        require(len(history) == frames, f"{self} collected {len(history)} of {frames} frames")
        self.counts["histories"] += 1

    def among_others(self, frames):
        worlds, frames = ecs.Worlds(self.world, [self.world.seed, 0, 1]), min(frames, 4)
        self.case.schedule.run(worlds, frames=frames, workers=self.workers, fuse=self.fuse)
        self.run(frames)
        require(worlds[0].digest() == self.world.digest(), f"{self} gave another digest in a Worlds")
        self.counts["runs of a Worlds"] += 1

    def fail(self):
        """Last, since what a failed frame leaves is not promised. Only that world and pool go on is."""
        self.world.spawn(schedules.Place, schedules.Score)
        victim = self.choose.choice(self.world.query(Entity, ecs.With[schedules.Score]).entities())
        self.world.set_resource(Sabotage(fails=victim))
        try:
            self.run(1)
            require(not self.world.alive(victim), f"{self} lost a failure")
        except ecs.SystemFailed as error:
            require((error.system, error.entity) == ("saboteur", victim), f"{self} reported {error}")
            self.counts["failures"] += 1
        self.world.set_resource(Sabotage())
        self.run(2)
        self.world.check()

    def play(self):
        while left := self.case.frames - self.world.resource(Time).frame:
            actions = [self.run, self.paused, self.stalled, self.interrupted, self.rewound, self.collected]
            (action,) = self.choose.choices([*actions, self.among_others], [1] * len(actions) + [0.2])
            # A frame's cost grows with its workers, so large counts get fewer and shorter turns.
            action(self.choose.randint(1, min(left, self.case.frames // (16 * self.workers) + 1)))
            offered = WORKERS[: self.most_workers]
            self.workers = self.choose.choices(offered, [1 / workers for workers in offered])[0]
        self.world.check()
        found = self.world.digest(), self.world.dropped_commands
        require(found == self.case.expected, f"{self} gave the digest {found}, not {self.case.expected}")
        self.counts["digests compared"] += 1
        self.fail()


def holdings():
    pool.close_idle()  # later rounds start new pools, so stopping and starting them is stressed too
    return {
        "resident bytes": resident_bytes(),
        "threads": threading.active_count(),
        "open files": len(os.listdir("/proc/self/fd")),
        "worlds": sum(isinstance(value, ecs.World) for value in gc.get_objects()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--cases", type=int, default=32, help="how many random schedules")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--patience", type=float, default=120, help="the seconds after which a round hangs")
    options = parser.parse_args()
    if options.frames < 10 or options.cases < 1 or not options.patience > 0:
        parser.error("--frames is at least 10, --cases at least 1, and --patience above 0")
    os.environ["ECSJOBS_EAGER"] = "1"  # or such small worlds would run on the caller alone
    sync_points.SHARED_BYTES, sync_points.PIECE_BYTES, sync_points.MOST_SKIPPED = 1, 1, 0
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, press_ctrl_c)
    faulthandler.enable()
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)  # or each new thread's heap would look like a leak

    most_frames = min(MOST_ROUND_FRAMES, options.frames // 10)
    cases = [Case(options.seed + number, most_frames) for number in range(options.cases)]
    choose, counts, held, frames = random.Random(options.seed), collections.Counter(), [], 0
    for tenth in range(1, 11):
        while frames < options.frames * tenth / 10:
            faulthandler.dump_traceback_later(options.patience, exit=True)
            case, started = min(cases, key=lambda case: case.seconds), time.monotonic()
            Round(case, choose, counts).play()
            if counts["digests compared"] % THREADED_EVERY == 1:
                share_frames(case, choose, counts)
                share_changes(choose, counts, min(MOST_CALLS, most_frames))
            case.seconds, frames = case.seconds + time.monotonic() - started, frames + case.frames
        held.append(holdings())
        print(f"{frames:>11,} frames, {held[-1]['resident bytes'] / 2**20:.1f} MiB", flush=True)
    faulthandler.cancel_dump_traceback_later()

    used = [workers for workers in WORKERS if counts.pop(workers, 0)]
    seconds = [case.seconds for case in cases if case.seconds]
    print(f"{frames:,} frames of {len(seconds)} schedules in {sum(seconds):.0f} s")
    print(f"GIL: {'on' if getattr(sys, '_is_gil_enabled', lambda: True)() else 'off'}")
    print(f"worker counts: {len(used)}, from {used[0]} to {used[-1]}")
    for name, count in sorted(counts.items()):
        print(f"{name}: {count:,}")
    for name in held[-1]:
        readings = [each[name] for each in held]
        # The first half fills caches. Allocators keep freed pages for a while, so a leak is a rising floor.
        span = 3 if name == "resident bytes" else 1
        growth = min(readings[-span:]) - min(readings[5 - span : 5])
        print(f"growth in {name} over the second half: {growth:,}")
        require(growth <= (LEAK_BYTES if name == "resident bytes" else 0), f"it leaks {name}")
    print("No hang, crash, leak or differing digest.")


if __name__ == "__main__":
    main()
