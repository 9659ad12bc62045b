"""ecs_bench_suite's frag_iter: one system doubles a value in 26 archetypes of 20 entities."""

import string

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.race import Pace
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from benchmarks.peers import native
from benchmarks.reference.bench_suite import fragments
from ecsjobs import Write, f32

KINDS = [columns.declare(letter, "value") for letter in string.ascii_uppercase]
ENTITIES_EACH = 20
# The reference costs the same for any number of frames.
PACE = Pace(round_frames=20_000, check_early=True)


@ecs.component
class Data:
    value: f32


@ecs.system
def double(data: Write[Data]) -> None:
    data.value *= 2.0


def measure(bench: Bench) -> None:
    start = fragments(len(KINDS), ENTITIES_EACH)

    def populate(world: ecs.World) -> np.ndarray:
        parts = zip(KINDS, np.split(start[0], len(KINDS)), strict=True)
        return np.concatenate([world.spawn_batch(ENTITIES_EACH, kind, Data(part)) for kind, part in parts])

    def check(state: np.ndarray, frames: int) -> None:
        require_identical(state, fragments(len(KINDS), ENTITIES_EACH, frames))

    def check_world(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        check(columns.read(world, {Data: ["value"]}, ids), frames)

    peers = [
        bench.peer(native.side, f"{native.ENTT}, {way}", "entt_bench_suite", f"frag_{way}", start, check, [1])
        for way in ("views", "pages")
    ]
    bench.race(f"{start.size} entities", Scene([double], populate, check_world).side(), *peers, pace=PACE)
