"""Each workload with `workers` left out, and with each count that the machine offers."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.machine import thread_counts
from benchmarks.harness.side import OURS, Side
from benchmarks.ours import logistic, mortals, particles
from benchmarks.reference.flock import Flock
from benchmarks.reference.particles import Particles
from benchmarks.workloads import add_remove, boids, fragmented, tiny100, uneven

PACE = replace(FINE_PACE, round_frames=250)
CASES: dict[str, Callable[[], Side]] = {
    "frame8, 1k": lambda: particles.scene(Particles(1_000)).side(),
    "frame8, 10k": lambda: particles.scene(Particles(10_000)).side(),
    "frame8, 100k": lambda: particles.scene(Particles(100_000)).side(),
    "frame8, 1M": lambda: particles.scene(Particles(1_000_000)).side(),
    "mixed8": lambda: particles.scene(Particles(1_000_000, mixed=True)).side(),
    "tiny100": lambda: tiny100.scene().side(),
    "fragmented": lambda: fragmented.side(OURS, 102_400, 1024),
    "uneven": lambda: logistic.scene(uneven.steps(100_000)).side(),
    "churn": lambda: mortals.scene(1_000_000).side(),
    "add_remove, sparse": lambda: add_remove.side(1_000_000, "sparse"),
    "add_remove, table": lambda: add_remove.side(1_000_000, "table"),
    "boids": lambda: boids.side(Flock(100_000)),
}


def measure(bench: Bench) -> None:
    counts = thread_counts()
    for title in bench.size(list(CASES), ["frame8, 10k"]):
        race = bench.race(
            title, replace(CASES[title](), threads=[None, *counts]), pace=PACE, ratios_only=True
        )
        best = min(map(race.seconds_on, counts))
        bench.at_most(f"{title}: default against the best count", race.seconds_on(None) / best, 1.05)
