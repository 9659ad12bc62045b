"""churn's entities, which are replaced every ten frames: plain, with a sparse component, and with a link."""

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from benchmarks.harness.checks import require, require_identical
from benchmarks.ours import columns
from benchmarks.ours.particles import MOTION, Position, Velocity, move
from benchmarks.ours.scene import Scene
from benchmarks.reference import churn
from benchmarks.reference.churn import LIFETIME
from ecsjobs import ChildOf, Commands, Entity, Read, Write, f32

CHILDREN_EACH = 1_000


@ecs.component
class Lifetime:
    frames: f32


@ecs.component(storage="sparse")
class Mark:
    lineage: f32


@ecs.component
class Emitter: ...


@ecs.resource
class Emitters:
    ids: NDArray[np.int64]


@ecs.system
def expire(entity: Entity, life: Write[Lifetime], vel: Read[Velocity], commands: Commands) -> None:
    life.frames -= 1.0
    if life.frames <= 0.0:
        commands.despawn(entity)
        commands.spawn(Position(0.0, 0.0, 0.0), Velocity(vel.x, vel.y, vel.z), Lifetime(LIFETIME))


@ecs.system
def expire_marked(entity: Entity, life: Write[Lifetime], vel: Read[Velocity], commands: Commands) -> None:
    life.frames -= 1.0
    if life.frames <= 0.0:
        commands.despawn(entity)
        commands.spawn(Position(), Velocity(vel.x, vel.y, vel.z), Lifetime(LIFETIME), Mark(vel.x))


@ecs.system
def expire_linked(
    entity: Entity, life: Write[Lifetime], vel: Read[Velocity], emitters: Read[Emitters], commands: Commands
) -> None:
    life.frames -= 1.0
    if life.frames <= 0.0:
        commands.despawn(entity)
        child = commands.spawn(Position(), Velocity(vel.x, vel.y, vel.z), Lifetime(LIFETIME))
        commands.relate(child, ChildOf, emitters.ids[int(vel.x) // CHILDREN_EACH])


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


def marked_scene(count: int) -> Scene:
    plain, layout = scene(count), LAYOUT | {Mark: ["lineage"]}

    def check(world: ecs.World, first_ids: np.ndarray, frames: int) -> None:
        plain.check(world, first_ids, frames)
        state = columns.read(world, layout, world.query(Read[Lifetime]).entities())
        require_identical(state, churn.marked(state[:-1]), "the marks")

    start = churn.marked(churn.start(count))
    return Scene([move, expire_marked], lambda world: columns.spawn(world, layout, start), check)


def linked_scene(count: int) -> Scene:
    parents = count // CHILDREN_EACH
    plain = scene(count, parents)

    def populate(world: ecs.World) -> np.ndarray:
        ids, emitters = plain.populate(world), world.spawn_batch(parents, Emitter)
        world.set_resource(Emitters(emitters))
        world.relate(ids, ChildOf, np.repeat(emitters, CHILDREN_EACH))
        return ids

    def check(world: ecs.World, first_ids: np.ndarray, frames: int) -> None:
        plain.check(world, first_ids, frames)
        moving = world.query(Read[Velocity])
        families = moving.entities()[np.argsort(moving.column(Velocity, "x"))].reshape(parents, -1)
        children = np.stack([world.sources(ChildOf, emitter) for emitter in world.resource(Emitters).ids])
        require_identical(np.sort(children), np.sort(families), "each emitter's children")

    return Scene([move, expire_linked], populate, check)
