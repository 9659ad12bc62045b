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

# Many short rounds: the margin is smaller than a shared machine's drift over a long one.
PACE = Pace(rounds=401, round_seconds=0, round_frames=1)
# Workers park while a trace is opened or closed, and frames take a while to settle after that.
SETTLING_FRAMES, TIMED_FRAMES = 30, 50


def measure(bench: Bench) -> None:
    count = bench.size(100_000, 5_000)
    frame8 = scene(Particles(count)).side()
    latest = {}

    def run(stretches: int, workers: int | None) -> float:
        frame8.advance(SETTLING_FRAMES, workers)
        return frame8.advance(stretches * TIMED_FRAMES, workers) / TIMED_FRAMES

    def run_traced(stretches: int, workers: int | None) -> float:
        with ecs.record() as trace:
            seconds = run(stretches, workers)
        latest.update(trace=trace, frames=SETTLING_FRAMES + stretches * TIMED_FRAMES)
        return seconds

    def check_trace(_frames: int) -> None:
        recorded = len({span.frame for span in latest["trace"].spans})
        require(recorded == latest["frames"], f"the last trace holds {recorded} of {latest['frames']} frames")

    plain = Side("untraced", run, lambda _: frame8.check(frame8.frames_run), DEFAULT_WORKERS)
    traced = Side("traced", run_traced, check_trace, DEFAULT_WORKERS)
    race = bench.race(f"frame8, {amount(count)} entities", plain, traced, pace=PACE, ratios_only=True)
    bench.at_most("Time that tracing adds", 100 * (race.ratio(traced.name, plain.name) - 1), 3, "%")
