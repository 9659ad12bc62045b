"""What collecting a resource adds to a small frame."""

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side
from benchmarks.ours.particles import scene
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from benchmarks.reference.particles import Particles

PLAIN = "Not collecting"


def measure(bench: Bench) -> None:
    frame8, world = scene(Particles(1_000)), ecs.World()
    ids, history = frame8.populate(world), world.collect(ecs.Time)

    def check(frames: int) -> None:
        frame8.check(world, ids, frames)
        require(len(history) == frames, f"the history has {len(history):,} rows")

    collecting = Side(OURS, runner(ecs.Schedule(*frame8.systems), world), check, DEFAULT_WORKERS)
    race = bench.race("frame8, 1k entities", collecting, frame8.side(PLAIN), pace=FINE_PACE, ratios_only=True)
    bench.at_most("Time added to a frame", 100 * (race.ratio(OURS, PLAIN) - 1), 10, "%")
