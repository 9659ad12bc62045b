"""Entities move for ten frames, and are then replaced through `Commands`."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.race import Pace
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.particles import MOTION, Position, Velocity, move
from benchmarks.ours.scene import Scene
from benchmarks.peers import native
from benchmarks.reference import churn
from benchmarks.reference.churn import LIFETIME
from ecsjobs import Commands, Entity, Read, Write, f32

# Rows keep their first order only until every entity has been replaced.
PACE = Pace(warm_frames=2 * LIFETIME)


@ecs.component
class Lifetime:
    frames: f32


@ecs.system
def expire(entity: Entity, life: Write[Lifetime], vel: Read[Velocity], commands: Commands) -> None:
    life.frames -= 1.0
    if life.frames <= 0.0:
        commands.despawn(entity)
        commands.spawn(Position(0.0, 0.0, 0.0), Velocity(vel.x, vel.y, vel.z), Lifetime(LIFETIME))


LAYOUT = MOTION | {Lifetime: ["frames"]}


def scene(count: int) -> Scene:
    start = churn.start(count)

    def check(world: ecs.World, first_ids: np.ndarray, frames: int) -> None:
        ids = world.query(Read[Lifetime]).entities()
        require_identical(churn.by_lineage(columns.read(world, LAYOUT, ids)), churn.expected(count, frames))
        require_identical(np.isin(first_ids, ids), start[-1] > frames, "which of the first ids live")
        require(len(world) == count, f"the world holds {len(world):,} entities, not {count:,}")

    return Scene([move, expire], lambda world: columns.spawn(world, LAYOUT, start), check)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 5_000)
    peers = [bench.peer(native.entt_churn, count, through) for through in ("views", "group")]
    race = bench.race(f"{amount(count)} entities", scene(count).side(), *peers, pace=PACE)
    bench.faster_than(race, native.ENTT, 2)
