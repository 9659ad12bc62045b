"""Heat diffuses over a wrapping square: a five-point stencil through `Each`."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from benchmarks.peers import prange, prange_stencil
from benchmarks.reference import heat
from ecsjobs import Each, Index, Read

PACE = Pace(rounds=15, round_seconds=0.02, round_frames=32)


@ecs.resource
class Heat:
    value: Annotated[NDArray[np.float32], 2]


@ecs.system
def diffuse(cell: Each[Heat], at: Index, before: Read[Heat]) -> None:
    i, j = at
    old = before.value
    n, m = old.shape
    cell.value = (old[i, j] + old[i - 1, j] + old[(i + 1) % n, j] + old[i, j - 1] + old[i, (j + 1) % m]) * 0.2


def side(size: int) -> Side:
    world = ecs.World()
    world.set_resource(Heat(heat.start(size)))

    def check(frames: int) -> None:
        require_identical(world.resource(Heat).value, heat.expected(size, frames))

    return Side(OURS, runner(ecs.Schedule(diffuse), world), check, DEFAULT_WORKERS)


def measure(bench: Bench) -> None:
    size = bench.size(2048, 64)
    race = bench.race(f"{size} x {size} cells", side(size), prange_stencil.side(size), pace=PACE)
    bench.within(race, prange.NAME, 1.15)
