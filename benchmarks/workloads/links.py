"""Each node sums its neighbours' values, weighted by its links' data: a sparse matrix times a vector."""

import numpy as np
from scipy import sparse

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.scene import runner
from ecsjobs import Entity, Links, Query, Read, Write, f32

SCIPY, DEGREE = "SciPy's CSR product", 20


@ecs.component
class Signal:
    value: f32


@ecs.component
class Input:
    total: f32


@ecs.relation(many=True)
class Hears:
    weight: f32


@ecs.system
def listen(node: Entity, heard: Write[Input], links: Links[Hears], signals: Query[Read[Signal]]) -> None:
    total = np.float32(0)
    for other, link in links.outgoing(node):
        total += link.weight * signals[other].value
    heard.total = total


def _ours(matrix: sparse.coo_array, values: np.ndarray, order: np.ndarray, expected: np.ndarray) -> Side:
    world = ecs.World()
    ids = world.spawn_batch(len(values), Signal(values), Input)
    world.relate(ids[matrix.row[order]], Hears(matrix.data[order]), ids[matrix.col[order]])

    def check(frames: int) -> None:
        require_identical(world.query(Input).column(Input, "total"), expected)

    return Side(OURS, runner(ecs.Schedule(listen), world), check)


def measure(bench: Bench) -> None:
    count, rng = bench.size(100_000, 500), np.random.default_rng(0)
    rows = np.repeat(np.arange(count), DEGREE)
    columns = (rng.integers(1, count // DEGREE, (count, DEGREE)).cumsum(axis=1) * 7919 % count).ravel()
    # Small whole numbers, so that the sums are exact in any order.
    weights, values = (rng.integers(1, 100, size).astype(np.float32) for size in (len(rows), count))
    matrix = sparse.coo_array((weights, (rows.astype(np.int32), ((columns + rows) % count).astype(np.int32))))
    compressed = matrix.tocsr()
    expected = np.bincount(rows, weights * values[matrix.col]).astype(np.float32)
    for name, order in (
        ("node by node", np.arange(len(rows))),
        ("in random order", rng.permutation(len(rows))),
    ):
        peer = Side(
            SCIPY,
            timed(lambda: compressed @ values),
            lambda _: require_identical(compressed @ values, expected),
        )
        race = bench.race(
            f"{amount(count)} nodes, linked {name}", _ours(matrix, values, order, expected), peer
        )
        bench.within(race, SCIPY, 4)
