"""ecs_bench_suite's schedule: three systems swap A with B, C with D, and C with E, in four archetypes."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.race import Pace
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from benchmarks.peers import native
from benchmarks.reference.bench_suite import letters
from ecsjobs import Write

A, B, C, D, E = KINDS = [columns.declare(letter, "value") for letter in "ABCDE"]
ARCHETYPES = 4
PACE = Pace(round_frames=5_000, check_early=True)


def _swapping(first: type, second: type):
    @ecs.system(name=f"swap_{first.__name__}_{second.__name__}")
    def swap(one: Write[first], other: Write[second]) -> None:
        one.value, other.value = other.value, one.value

    return swap


def measure(bench: Bench) -> None:
    each = bench.size(10_000, 1_500)
    start = letters(each)

    def populate(world: ecs.World) -> np.ndarray:
        ids = []
        for block in np.split(start, ARCHETYPES, axis=1):
            parts = [kind(row) for kind, row in zip(KINDS, block, strict=True) if not np.isnan(row[0])]
            ids.append(world.spawn_batch(each, *parts))
        return np.concatenate(ids)

    def check(state: np.ndarray, frames: int) -> None:
        require_identical(state, letters(each, frames))

    def check_world(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        check(columns.read(world, {kind: ["value"] for kind in KINDS}, ids), frames)

    scene = Scene([_swapping(A, B), _swapping(C, D), _swapping(C, E)], populate, check_world)
    peers = [
        bench.peer(native.side, f"{native.ENTT}, {way}", "entt_bench_suite", f"schedule_{way}", start, check)
        for way in ("views", "groups")
    ]
    bench.race(f"{amount(ARCHETYPES * each)} entities", scene.side(), *peers, pace=PACE)
