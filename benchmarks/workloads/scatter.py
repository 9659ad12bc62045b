"""Entities add to other entities, and to the cells of an array, through folds."""

from dataclasses import replace
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.machine import cpu_count
from benchmarks.harness.side import Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.scene import Scene
from ecsjobs import AddTo, Entity, Grid, Query, Read, With, Write, f32, i32

SERIAL_JOB, PLAIN_LOOP = "a serial job", "a plain numba loop"
REACH = 3.0


@ecs.component
class Damage:
    points: i32


@ecs.component
class Attack:
    target: Entity
    points: i32


@ecs.component
class Spot:
    x: f32
    y: f32


@ecs.resource
class Density:
    cells: Annotated[NDArray[np.float32], 2]


@ecs.system
def strike(attack: Read[Attack], damage: Query[AddTo[Damage]]) -> None:
    damage[attack.target].points += attack.points


@ecs.job
def strike_serially(attacks: Query[Read[Attack]], damage: Query[Write[Damage]]) -> None:
    for attack in attacks:
        damage[attack.target].points += attack.points


@ecs.system
def strike_nearest(
    attack: Read[Attack],
    spot: Read[Spot],
    near: Annotated[Query[With[Damage]], Grid(Spot, cell=REACH)],
    damage: Query[AddTo[Damage]],
) -> None:
    target = near.nearest(spot.x, spot.y, REACH)
    if target in damage:
        damage[target].points += attack.points


@ecs.system
def deposit(spot: Read[Spot], density: AddTo[Density]) -> None:
    density.cells[int(spot.x), int(spot.y)] += 1.0


@numba.njit
def _deposit(x: np.ndarray, y: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(x)):
        cells[int(x[row]), int(y[row])] += np.float32(1)


def _spots(count: int, side: float) -> np.ndarray:
    return (np.random.default_rng(count).random((2, count)) * (side - 0.01)).astype(np.float32)


def _battle(system: object, attackers: int, targets: int, searches: bool = False) -> Scene:
    rng = np.random.default_rng(0)
    chosen, points = rng.integers(targets, size=attackers), rng.integers(1, 9, attackers)
    spots = [_spots(count, targets**0.5 * 2) for count in (attackers, targets)]
    if searches:
        chosen = KDTree(spots[1].T).query(spots[0].T, distance_upper_bound=REACH)[1]

    def populate(world: ecs.World) -> np.ndarray:
        ids = world.spawn_batch(targets, Damage, Spot(*spots[1]))
        world.spawn_batch(attackers, Attack(ids[chosen % targets], points), Spot(*spots[0]))
        return ids

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        expected = (np.bincount(chosen, points, targets + 1)[:targets] * frames).astype(np.int32)
        require_identical(world.query(Damage).column(Damage, "points"), expected)

    return Scene([system], populate, check)


def _deposits(count: int, size: int) -> list[Side]:
    spots, plain = _spots(count, size), np.zeros((size, size), np.float32)
    counts = np.histogram2d(*spots, bins=[np.arange(size + 1)] * 2)[0].astype(np.float32)

    def populate(world: ecs.World) -> np.ndarray:
        world.set_resource(Density(np.zeros((size, size))))
        return world.spawn_batch(count, Spot(*spots))

    scene = Scene(
        [deposit],
        populate,
        lambda world, _, frames: require_identical(world.resource(Density).cells, counts * frames),
    )
    loop = Side(
        PLAIN_LOOP,
        timed(lambda: _deposit(*spots, plain)),
        lambda frames: require_identical(plain, counts * frames),
    )
    return [scene.side(), loop]


def measure(bench: Bench) -> None:
    count, targets, size = bench.size((1_000_000, 100_000, 512), (3_000, 300, 16))
    ours, serial = (_battle(system, count, targets) for system in (strike, strike_serially))
    race = bench.race(
        f"{amount(count)} add to {amount(targets)} entities", ours.side(), serial.side(SERIAL_JOB)
    )
    bench.within(race, SERIAL_JOB, 1.5)
    race = bench.race(f"{amount(count)} add to {size} x {size} cells", *_deposits(count, size))
    bench.within(race, PLAIN_LOOP, 3)
    if cpu_count() < 2 and not bench.quick:
        return bench.skip("two workers against one: this machine has one CPU")
    searching = replace(_battle(strike_nearest, count, targets, searches=True).side(), threads=(1, 2))
    race = bench.race(f"{amount(count)} search a Grid, then add", searching)
    bench.at_least(f"{race.title}: 2 workers against 1", race.seconds_on(1) / race.seconds_on(2), 1.7)
