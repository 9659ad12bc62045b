"""Entities move for ten frames, and are then replaced through `Commands`."""

from dataclasses import replace

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.particles import MOTION, Position, Velocity, move
from benchmarks.ours.prediction import predicted_ns
from benchmarks.ours.scene import Scene
from benchmarks.peers import native
from benchmarks.reference import churn
from benchmarks.reference.churn import LIFETIME
from ecsjobs import Commands, Entity, Read, Write, f32

# Rows keep their first order only until every entity has been replaced.
PACE = Pace(warm_frames=2 * LIFETIME)
FINE_PACE = replace(PACE, rounds=41, round_frames=LIFETIME, round_seconds=0)


@ecs.component
class Lifetime:
    frames: f32


@ecs.system
def expire(entity: Entity, life: Write[Lifetime], vel: Read[Velocity], commands: Commands) -> None:
    life.frames -= 1.0
    if life.frames <= 0.0:
        commands.despawn(entity)
        commands.spawn(Position(0.0, 0.0, 0.0), Velocity(vel.x, vel.y, vel.z), Lifetime(LIFETIME))


@ecs.component(storage="sparse")
class Selected: ...


@ecs.component
class Scenery: ...


LAYOUT = MOTION | {Lifetime: ["frames"]}


def scene(count: int, others: int = 0) -> Scene:
    start = churn.start(count)

    def check(world: ecs.World, first_ids: np.ndarray, frames: int) -> None:
        ids = world.query(Read[Lifetime]).entities()
        require_identical(churn.by_lineage(columns.read(world, LAYOUT, ids)), churn.expected(count, frames))
        require_identical(np.isin(first_ids, ids), start[-1] > frames, "which of the first ids live")
        require(
            len(world) == count + others, f"the world holds {len(world) - others:,} entities, not {count:,}"
        )

    return Scene([move, expire], lambda world: columns.spawn(world, LAYOUT, start), check)


def _beside(count: int, others: int, name: str, linked: bool) -> Side:
    """With `others` more entities, of another table, that have a sparse component or a parent."""
    plain = scene(count, others + 1)

    def populate(world: ecs.World) -> np.ndarray:
        ids, root, scenery = plain.populate(world), world.spawn(Scenery), world.spawn_batch(others, Scenery)
        if linked:
            world.relate(scenery, ecs.ChildOf, root)
        else:
            world.add(scenery, Selected)
        return ids

    return replace(plain, populate=populate).side(name)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 5_000)
    peers = [bench.peer(native.entt_churn, count, through) for through in ("views", "group")]
    race = bench.race(f"{amount(count)} entities", scene(count).side(), *peers, pace=PACE)
    bench.faster_than(race, native.ENTT, 2)

    sides = [
        _beside(count, others, f"beside {amount(others)} {what}", what == "linked")
        for others in (1, count // 100)
        for what in ("sparse", "linked")
    ]
    race = bench.race(f"{amount(count)}, and others", scene(count).side(), *sides, pace=FINE_PACE)
    for side in sides:
        bench.at_most(f"Time {side.name}, against none", race.ratio(side.name, OURS), 1.05)

    alone = scene(count).side()
    alone.advance(PACE.warm_frames, 1)
    predicted = predicted_ns(lambda: alone.advance(LIFETIME, 1))
    bench.at_least("Predicted speed-up on 16 workers", predicted[1] / predicted[16], 6)
