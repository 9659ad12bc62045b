"""ecs_bench_suite's simple_insert: make a world, spawn 10,000 equal entities in it, and drop it."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours import transforms
from benchmarks.ours.transforms import Position, Rotation, Transform, Velocity
from benchmarks.peers import native
from benchmarks.reference.bench_suite import inserted
from ecsjobs import Vec3


def measure(bench: Bench) -> None:
    count = bench.size(10_000, 2_000)
    expected, latest = inserted(count), {}
    identity, east = np.eye(4, dtype=np.float32).ravel(), Vec3(1, 0, 0)

    def frame() -> None:
        latest.clear()
        world = ecs.World()
        ids = world.spawn_batch(count, Transform(identity), Position(east), Rotation(east), Velocity(east))
        latest.update(world=world, ids=ids)

    def check(state: np.ndarray, _frames: int) -> None:
        require_identical(state, expected)

    bench.race(
        f"{amount(count)} entities",
        Side(OURS, timed(frame), lambda frames: check(transforms.read(**latest), frames)),
        bench.peer(native.side, native.ENTT, "entt_bench_suite", "simple_insert", expected, check, [1]),
    )
