"""Each point finds its 8 nearest neighbours. Every frame builds the index anew, on both sides."""

import time
from dataclasses import replace
from typing import Annotated

import numpy as np
from scipy.spatial import KDTree

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import Side
from benchmarks.harness.units import amount
from benchmarks.ours.scene import Scene
from ecsjobs import Array, Entity, Grid, Query, Read, Write, f32

SCIPY, K = "SciPy's KDTree", 8
CELL = 2.0  # the field has one point for each unit of area, on average


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Neighbours:
    ids: Array[Entity, K]


@ecs.system
def meet(
    me: Entity,
    pos: Read[Position],
    own: Write[Neighbours],
    others: Annotated[Query[Entity], Grid(Position, cell=CELL)],
) -> None:
    for place, other in enumerate(others.k_nearest(pos.x, pos.y, K, exclude=me)):
        own.ids[place] = other


def _squares(points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    return ((points[neighbours] - points[:, None]) ** 2).sum(axis=2)


def _expected(points: np.ndarray) -> np.ndarray:
    """From twice as many candidates, so that ties can go to the lowest number."""
    candidates = KDTree(points).query(points, 2 * K)[1]
    squares = np.where(candidates == np.arange(len(points))[:, None], np.inf, _squares(points, candidates))
    return np.take_along_axis(candidates, np.lexsort((candidates, squares))[:, :K], axis=1)


def _ours(points: np.ndarray, expected: np.ndarray, workers: int) -> Side:
    scene = Scene(
        [meet],
        lambda world: world.spawn_batch(len(points), Position(*points.T), Neighbours),
        lambda world, ids, _: require_identical(
            world.query(Neighbours).column(Neighbours, "ids"), ids[expected]
        ),
    )
    return replace(scene.side(), threads=(workers,))


def _scipy(points: np.ndarray, expected: np.ndarray, workers: int) -> Side:
    """With the quickest way to build, and asking in the tree's own order, which keeps it in the cache."""
    found = np.empty_like(expected)

    def run(frames: int, threads: int | None) -> float:
        start = time.perf_counter()
        for _ in range(frames):
            tree = KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False)
            order = tree.indices
            found[order] = tree.query(points.take(order, axis=0), K + 1, workers=threads)[1][:, 1:]
        return time.perf_counter() - start

    def check(frames: int) -> None:  # by distance, since it breaks ties as it likes
        require_identical(_squares(points, found), _squares(points, expected))

    return Side(SCIPY, run, check, (workers,))


def scenes(count: int) -> dict[str, np.ndarray]:
    """Both on one field. The clumps are from a tenth of a cell to ten cells wide."""
    rng, side = np.random.default_rng(0), count**0.5
    centres, widths = rng.uniform(0, side, (50, 2)), CELL * 10 ** rng.uniform(-1, 1, (50, 1))
    clump = rng.integers(0, 50, count)
    made = {
        "uniform": rng.uniform(0, side, (count, 2)),
        "in clumps": rng.normal(centres[clump], widths[clump]),
    }
    return {name: points.astype(np.float32).astype(np.float64) for name, points in made.items()}


def measure(bench: Bench) -> None:
    for name, points in scenes(count := bench.size(100_000, 1_000)).items():
        expected = _expected(points)
        for workers in (1, 2):
            title = f"{amount(count)} points, {name}, on {workers} worker{'s' * (workers > 1)}"
            race = bench.race(title, _ours(points, expected, workers), _scipy(points, expected, workers))
            bench.faster_than(race, SCIPY, 2)
