"""frame8 inside `record()` and outside it, on one world, so that both see the same memory."""

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import Side
from benchmarks.harness.units import amount
from benchmarks.ours.particles import scene
from benchmarks.ours.scene import DEFAULT_WORKERS
from benchmarks.reference.particles import Particles

PACE = Pace(rounds=41, round_frames=256)


def measure(bench: Bench) -> None:
    count = bench.size(100_000, 5_000)
    frame8 = scene(Particles(count)).side()
    latest = {}

    def run(frames: int, workers: int | None) -> float:
        # Workers park while a trace is opened or closed, so each batch starts with an untimed frame.
        frame8.advance(1, workers)
        return frame8.advance(frames, workers)

    def run_plain(frames: int, workers: int | None) -> float:
        with ecs.record():  # the same pause between batches as the traced side has
            pass
        return run(frames, workers)

    def run_traced(frames: int, workers: int | None) -> float:
        with ecs.record() as trace:
            seconds = run(frames, workers)
        latest.update(trace=trace, frames=frames + 1)
        return seconds

    def check_trace(_frames: int) -> None:
        recorded = len({span.frame for span in latest["trace"].spans})
        require(recorded == latest["frames"], f"the last trace holds {recorded} of {latest['frames']} frames")

    plain = Side("untraced", run_plain, lambda _: frame8.check(frame8.frames_run), DEFAULT_WORKERS)
    traced = Side("traced", run_traced, check_trace, DEFAULT_WORKERS)
    race = bench.race(f"frame8, {amount(count)} entities", plain, traced, pace=PACE)
    bench.at_most("Time that tracing adds", 100 * (race.ratio(traced.name, plain.name) - 1), 3, "%")
