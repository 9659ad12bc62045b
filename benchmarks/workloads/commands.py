"""Whether playback's time follows the number of commands."""

import itertools

from benchmarks.harness.bench import Bench
from benchmarks.harness.units import amount
from benchmarks.ours import mortals
from benchmarks.reference.churn import LIFETIME
from benchmarks.workloads import churn

# Ten, and some room for the larger world leaving a level of cache.
MOST_FOR_TEN_TIMES = 13


def measure(bench: Bench) -> None:
    counts = bench.size([10_000, 100_000, 1_000_000, 10_000_000], [500, 5_000])
    sides = [mortals.scene(count).side(f"{amount(2 * count // LIFETIME)} commands") for count in counts]
    race = bench.race("A frame of churn", *sides, pace=churn.PACE, ratios_only=True)
    for fewer, more in itertools.pairwise(side.name for side in sides):
        bench.at_most(f"Time of {more} against {fewer}", race.ratio(more, fewer), MOST_FOR_TEN_TIMES)
