"""ecs_bench_suite's heavy_compute: each entity inverts its matrix again and again, then applies it."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_close
from benchmarks.harness.race import Pace
from benchmarks.harness.units import amount
from benchmarks.ours import transforms
from benchmarks.ours.scene import Scene
from benchmarks.ours.transforms import Position, Transform
from benchmarks.peers import native
from benchmarks.reference import bench_suite
from benchmarks.reference.bench_suite import INVERSIONS
from ecsjobs import Vec3, Write

# Few frames, since rounding errors add up over them.
PACE = Pace(round_frames=8, check_early=True)


def inverse(matrix: tuple) -> tuple:
    """Of a 4 x 4 matrix by rows, from the 2 x 2 minors of its upper and lower halves."""
    a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p = matrix  # noqa: E741
    u0, u1, u2 = a * f - b * e, a * g - c * e, a * h - d * e
    u3, u4, u5 = b * g - c * f, b * h - d * f, c * h - d * g
    v0, v1, v2 = i * n - j * m, i * o - k * m, i * p - l * m
    v3, v4, v5 = j * o - k * n, j * p - l * n, k * p - l * o
    scale = 1.0 / (u0 * v5 - u1 * v4 + u2 * v3 + u3 * v2 - u4 * v1 + u5 * v0)
    return (
        (f * v5 - g * v4 + h * v3) * scale,
        (c * v4 - b * v5 - d * v3) * scale,
        (n * u5 - o * u4 + p * u3) * scale,
        (k * u4 - j * u5 - l * u3) * scale,
        (g * v2 - e * v5 - h * v1) * scale,
        (a * v5 - c * v2 + d * v1) * scale,
        (o * u2 - m * u5 - p * u1) * scale,
        (i * u5 - k * u2 + l * u1) * scale,
        (e * v4 - f * v2 + h * v0) * scale,
        (b * v2 - a * v4 - d * v0) * scale,
        (m * u4 - n * u2 + p * u0) * scale,
        (j * u2 - i * u4 - l * u0) * scale,
        (f * v1 - e * v3 - g * v0) * scale,
        (a * v3 - b * v1 + c * v0) * scale,
        (n * u1 - m * u3 - o * u0) * scale,
        (i * u3 - j * u1 + k * u0) * scale,
    )


@ecs.system
def invert_and_apply(transform: Write[Transform], pos: Write[Position]) -> None:
    a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p = transform.value  # noqa: E741
    matrix = a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p
    for _ in range(INVERSIONS):
        matrix = inverse(matrix)
    transform.value = matrix
    a, b, c, _, e, f, g, _, i, j, k = matrix[:11]
    old = pos.value
    pos.value = Vec3(old.dot(Vec3(a, b, c)), old.dot(Vec3(e, f, g)), old.dot(Vec3(i, j, k)))


def measure(bench: Bench) -> None:
    count = bench.size(1_000, 100)
    start = bench_suite.transforms(count)

    def check(state: np.ndarray, frames: int) -> None:
        require_close(state, bench_suite.transforms(count, frames))

    scene = Scene(
        [invert_and_apply],
        lambda world: transforms.spawn(world, start),
        lambda world, ids, frames: check(transforms.read(world, ids), frames),
    )
    peer = bench.peer(native.side, native.ENTT, "entt_bench_suite", "heavy_compute", start, check)
    bench.race(f"{amount(count)} entities", scene.side(), peer, pace=PACE)
