"""Many systems with little to do, so that the cost of scheduling shows."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from benchmarks.peers import native
from benchmarks.reference import counters

COMPONENTS = ENTITIES_EACH = 100


def scene(components: int = COMPONENTS, entities_each: int = ENTITIES_EACH, systems_each: int = 1) -> Scene:
    start = counters.start(components, entities_each)
    kinds = [columns.declare(f"Counter{number}", "value") for number in range(components)]

    def populate(world: ecs.World) -> np.ndarray:
        parts = [kind(values) for kind, values in zip(kinds, start, strict=True)]
        return np.stack([world.spawn_batch(entities_each, part) for part in parts])

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        rows = [columns.read(world, {kind: ["value"]}, own) for kind, own in zip(kinds, ids, strict=True)]
        require_identical(np.concatenate(rows), start + frames * systems_each)

    return Scene([_counting(kind, turn) for turn in range(systems_each) for kind in kinds], populate, check)


def measure(bench: Bench) -> None:
    start = counters.start(COMPONENTS, ENTITIES_EACH)
    race = bench.race(
        f"{COMPONENTS} systems",
        scene(bench.size(COMPONENTS, 3)).side(),
        *(bench.peer(native.entt_tiny100, start, through) for through in ("views", "pages")),
    )
    bench.within(race, native.ENTT, 2)


def _counting(kind: type, turn: int):
    @ecs.system(name=f"count_{kind.__name__}_{turn}")
    def count(counter: ecs.Write[kind]) -> None:
        counter.value += 1.0

    return count
