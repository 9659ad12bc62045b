"""Eight systems over seven components, beside every peer."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.units import amount
from benchmarks.ours.particles import scene
from benchmarks.peers import esper_sides, native, numpy_frame8, prange, prange_frame8
from benchmarks.peers.native import ENTT, LIMIT
from benchmarks.reference.particles import Particles

MOST_FOR_ESPER = 100_000
LARGE = {ENTT: 3, prange.NAME: 2, numpy_frame8.NAME: 7}
# For each size: the most time against the limit, and the least speed against other peers.
TARGETS = {
    1_000: (None, {ENTT: 2}),
    100_000: (1.3, {ENTT: 3, esper_sides.NAME: 2000}),
    1_000_000: (1.15, LARGE),
    10_000_000: (1.15, LARGE),
}


def measure(bench: Bench) -> None:
    for count in bench.size(list(TARGETS), [1_000]):
        particles = Particles(count)
        race = bench.race(
            f"{amount(count)} entities",
            scene(particles).side(),
            bench.peer(native.limit_frame8, particles),
            bench.peer(native.entt_frame8, particles),
            prange_frame8.side(particles),
            numpy_frame8.side(particles),
            bench.peer(esper_sides.frame8, particles) if count <= MOST_FOR_ESPER else None,
        )
        of_limit, speeds = TARGETS[count]
        if of_limit:
            bench.within(race, LIMIT, of_limit)
        for peer, factor in speeds.items():
            bench.faster_than(race, peer, factor)
