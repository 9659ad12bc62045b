"""Times sides in alternating rounds, so that a noisy machine slows them all alike."""

import gc
import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.checks import WrongResult
from benchmarks.harness.processes import announce
from benchmarks.harness.results import Race, Timing
from benchmarks.harness.side import Side

# Longer than a scheduler tick, which is when other threads' CPU time gets counted.
QUIET_WINDOW = 0.012
QUIET_TIMEOUT = 3.0


@dataclass(frozen=True)
class Pace:
    rounds: int = 9
    round_seconds: float = 0.04
    round_frames: int = 500
    """The most frames in a round: NumPy has to replay them all."""
    warm_frames: int = 1
    """Untimed frames before the first round, in which sides compile."""
    check_early: bool = False
    """Check after those frames too: for a state that overflows, or that an even count of frames restores."""


def race(title: str, sides: Sequence[Side], pace: Pace) -> Race:
    """Time every side at each of its thread counts, then check every side's final state."""
    samples = {(side, threads): [] for side in sides for threads in side.threads}
    entries = list(samples)
    if pace.warm_frames:
        for side, threads in entries:
            announce(f"{title}: warming up {side.name}")
            side.advance(pace.warm_frames, threads)
            if pace.check_early:
                _check(title, side)
    # Otherwise one side pays for the collector's walks over another's objects.
    gc.freeze()
    try:
        wait_until_quiet()
        for number in range(pace.rounds):
            announce(f"{title}: round {number + 1} of {pace.rounds}")
            for side, threads in reversed(entries) if number % 2 else entries:
                earlier = samples[side, threads]
                earlier.append(_round(side, threads, pace, min(earlier, default=math.inf)))
                if threads != 1:
                    wait_until_quiet()
    finally:
        gc.unfreeze()
    for side in sides:
        _check(title, side)
    timings = [Timing(side.name, threads, statistics.median(s)) for (side, threads), s in samples.items()]
    return Race(title, timings)


def wait_until_quiet() -> None:
    """Wait for spinning threads to park. Telling OpenMP not to spin would slow the peers instead."""
    deadline = time.monotonic() + QUIET_TIMEOUT
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(QUIET_WINDOW)
        if time.process_time() - before < QUIET_WINDOW / 10:
            return
    raise RuntimeError(
        f"threads still spin {QUIET_TIMEOUT:g} s after their round, and would slow the next side. "
        "If OMP_WAIT_POLICY is `active`, unset it."
    )


def _check(title: str, side: Side) -> None:
    if side.check is None:
        return
    announce(f"{title}: checking {side.name}")
    try:
        side.check(side.frames_run)
    except WrongResult as error:
        raise WrongResult(f"{title}: {side.name}, after {side.frames_run} frames: {error}") from error


def _round(side: Side, threads: int | None, pace: Pace, best_frame_seconds: float) -> float:
    if best_frame_seconds < pace.round_seconds:
        # The previous side took the caches, and this one's threads are asleep.
        _frame_seconds(side, threads, pace.round_seconds / 4, pace.round_frames // 4)
    return _frame_seconds(side, threads, pace.round_seconds, pace.round_frames)


def _frame_seconds(side: Side, threads: int | None, duration: float, most_frames: int) -> float:
    """The mean time of a frame, over batches that double until the time or the frames are used up."""
    deadline = time.perf_counter() + duration
    seconds, frames = side.advance(1, threads), 1
    while frames < most_frames and time.perf_counter() < deadline:
        batch = min(frames, most_frames - frames)
        seconds += side.advance(batch, threads)
        frames += batch
    return seconds / frames
