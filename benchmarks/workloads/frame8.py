"""Eight systems over seven components, beside every peer."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Race
from benchmarks.harness.side import UNFUSED
from benchmarks.harness.units import amount
from benchmarks.ours.particles import scene
from benchmarks.peers import esper_sides, native, numba_frame8, numpy_frame8
from benchmarks.peers.native import ENTT, LIMIT
from benchmarks.reference.particles import Particles

MOST_FOR_ESPER = 100_000


def measure(bench: Bench) -> None:
    bench.faster_than(_race(bench, 1_000), ENTT, 2)
    if bench.quick:
        return
    race = _race(bench, 100_000)
    bench.within(race, LIMIT, 1.3)
    bench.faster_than(race, ENTT, 3)
    bench.faster_than(race, esper_sides.NAME, 2000)
    measure_large(bench, 1_000_000)


def measure_large(bench: Bench, count: int) -> None:
    race = _race(bench, count)
    bench.within(race, LIMIT, 1.15)
    bench.faster_than(race, ENTT, 3)
    bench.faster_than(race, numba_frame8.NAME, 2)
    bench.faster_than(race, numpy_frame8.NAME, 7)


def _race(bench: Bench, count: int) -> Race:
    particles = Particles(count)
    return bench.race(
        f"{amount(count)} entities",
        scene(particles).side(),
        scene(particles).side(UNFUSED, fuse=False),
        bench.peer(native.entt_frame8, particles),
        bench.peer(native.entt_fused_frame8, particles),
        bench.peer(native.limit_frame8, particles),
        *numba_frame8.sides(particles),
        numpy_frame8.side(particles),
        bench.peer(esper_sides.frame8, particles) if count <= MOST_FOR_ESPER else None,
    )
