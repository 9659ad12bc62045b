"""A program in which a type checker must find nothing. It runs as plain Python, with `ECSJOBS_DEBUG=1`."""

import copy
import dataclasses
import enum
import math
from typing import Annotated, assert_type

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import Entity, Quat, Query, Read, Vec2, Vec3, With, Without, Write, f32, i32


class Mode(enum.IntEnum):
    PLAYING = 0
    PAUSED = 1


@ecs.component
class Position:
    x: f32 = 0
    y: f32 = 0


@ecs.component
class Body:
    place: Vec3
    turn: Quat


@ecs.component
class Motion:
    velocity: Vec2 = Vec2()
    target: Entity = ecs.NO_ENTITY
    hops: int = 0
    mode: Mode = Mode.PLAYING


@ecs.component
class Trail:
    recent: ecs.Array[f32, 4]
    seen: ecs.Buffer[Entity]


@ecs.component
class Tile:
    x: i32
    y: i32


@ecs.component
class Health:
    points: f32 = 100


@ecs.component(enableable=True)
class Frozen: ...


@ecs.component(storage="shared")
class Team:
    number: i32


@ecs.component(storage="object")
class Name:
    def __init__(self, text: str) -> None:
        self.text = text


@ecs.resource
class Lead:
    x: f32
    who: Entity


@ecs.resource
class Heat:
    value: Annotated[NDArray[np.float32], 2]


@ecs.event
class Hit:
    victim: Entity
    damage: f32 = 1


@ecs.relation(many=True)
class Likes:
    strength: f32 = 1


Nearby = Annotated[Query[Entity, Read[Position], Without[Frozen]], ecs.Grid(Position, cell=5.0)]
Board = Annotated[Query[Read[Tile]], ecs.Cells(Tile, shape=(8, 8), wrap=True)]


@ecs.system(Without[Frozen], ecs.AnyOf[Health, Team])
def move(pos: Write[Position], motion: Write[Motion], time: Read[ecs.Time], mode: Read[Mode]):
    pos.x += motion.velocity.x * f32(time.dt)
    motion.velocity = (1.0, 0.0)
    motion.velocity.y = motion.velocity.dot(Vec2(0, 1))
    motion.velocity += 0.5 * (motion.velocity - (1, 1)).normalized() / 2
    motion.hops += mode == Mode.PLAYING
    assert_type(2 * motion.velocity + motion.velocity, Vec2)


@ecs.system(after=move)
def spin(body: Write[Body], parent: ecs.Parent[Body] | None, health: Read[Health] | None):
    body.turn = (Quat.from_axis_angle((0, 0, 1), 0.1) * body.turn).normalized()
    if parent is not None and health is not None:
        body.place = parent.turn.rotate(body.place).lerp((0, 0, 0), health.points / 100)


@ecs.chunk_system
def slow(entities: Entity, pos: Write[Position], motion: Write[Motion]):
    pos.x[:] = np.minimum(pos.x + motion.velocity[:, 0], 50)
    motion.velocity *= 0.9
    motion.velocity[:, 1] = 0
    for row in range(len(entities)):
        motion.target[row] = entities[row]


@ecs.system
def aim(me: Entity, pos: Read[Position], motion: Write[Motion], nearby: Nearby, hits: ecs.Send[Hit]):
    for other, there in nearby.within(pos.x, pos.y, 5.0):
        if math.hypot(there.x - pos.x, there.y - pos.y) < 1:
            hits.send(Hit(other))
    motion.target = nearby.nearest(pos.x, pos.y, 5.0, exclude=me)
    for other in nearby.k_nearest(pos.x, pos.y, 3, exclude=me):
        motion.target = other
    if motion.target in nearby:
        assert_type(nearby[motion.target], tuple[Entity, Position])


@ecs.job
def rank(ranked: Annotated[Query[Read[Position]], ecs.SortedBy(Position, "y")], best: Write[Lead]):
    for pos in ranked:
        best.x = pos.x


@ecs.job
def hurt(hits: ecs.Receive[Hit], healths: Query[ecs.AddTo[Health]], born: ecs.Added[Health]):
    for hit in hits:
        if hit.victim in healths:
            healths[hit.victim].points -= hit.damage * len(born)


@ecs.system
def lead(me: Entity, pos: Read[Position], best: ecs.ArgMax[Lead]):
    if pos.x > best.x:
        best.x, best.who = pos.x, me


@ecs.system
def remember(me: Entity, trail: Write[Trail], likes: ecs.Links[Likes], frozen: ecs.Enabled[Frozen]):
    for other, link in likes.outgoing(me):
        trail.seen.append(other)
        trail.recent[0] = link.strength
    frozen.value = len(likes.incoming(me)) > len(likes.targets(me))


@ecs.system(order="random")
def hop(tile: Write[Tile], board: Board, rng: ecs.Rng):
    if len(board.around(tile.x, tile.y)) > rng.integers(0, 2):
        tile.x, tile.y = board.random_empty(rng)
    for other in board.at(tile.x, tile.y):
        assert_type(other, Tile)


@ecs.system
def cool(cell: ecs.Each[Heat], at: ecs.Index, before: Read[Heat]):
    i, j = at
    cell.value = before.value[i - 1, j] / 2


@ecs.job
def reap(
    living: Query[Entity, Read[Health], Read[Motion] | None, With[Position], Without[Frozen]],
    placed: Query[With[Health], Read[Position]],
    teams: Query[With[Team]],
    commands: ecs.Commands,
):
    for entity, health, motion in living:
        if health.points <= 0 and motion is None:
            commands.relate(commands.spawn(Position(y=1), Health), Likes(0.5), entity)
            commands.set_state(Mode.PAUSED)
    for pos in placed:
        print(pos.x)
    for entity in teams:
        commands.remove(entity, Team)


class Camera:
    """Outside a declared class, a vector and an id are what they were."""

    centre: Vec2 = Vec2()

    def __init__(self, followed: Entity | None = None) -> None:
        self.followed, self.seen = followed, {ecs.NO_ENTITY: Vec2()}

    def pan(self, step: Vec2) -> None:
        self.centre += step
        x, y = self.centre
        self.seen[self.followed or ecs.NO_ENTITY] = Vec2(x, y)


def greet(name: Read[Name]):
    print(name.text.upper())


def build(seed: int = 0) -> ecs.World:
    world = ecs.World(seed=seed)
    hero = world.spawn(Position(x=1.0), Health, Name("Ada"), Team(3), Frozen, Trail([0, 0, 0, 0], []))
    crowd = world.spawn_batch(3, Position(np.arange(3), [1, 2, 3]), Motion(np.ones((3, 2)), hero), Health())
    world.add(crowd, Motion(velocity=(1, 0), target=crowd), Body([(0, 0, 1)] * 3, Quat()), Tile(0, [0, 1, 2]))
    world.add(crowd[0], Motion(Vec2(0, 1), target=crowd[1]), Body((0, 0, 0), (0, 0, 0, 1)))
    world.relate(hero, Likes, crowd)
    world.set_resource(Heat(np.zeros((4, 4), f32)))
    world.get(crowd[0], Motion).target = hero
    assert_type(world.get(crowd[0], Motion).target, Entity)
    assert_type(world.link(hero, Likes, crowd[0]), Likes)
    print(dataclasses.replace(copy.copy(world.get(hero, Position)), y=2), {Team(3): "red"})
    return world


greeting = ecs.system(greet, With[Team], python=True)
schedule = ecs.Schedule(
    ecs.group(move, spin, [slow, aim], during=(Mode.PLAYING,), step=1 / 30),
    ecs.sync,
    ecs.group(hurt, rank, lead, remember, hop, cool, reap, run_if=lambda world: len(world) > 0),
    ecs.system(greet, python=True, name="again", after=greeting),
    greeting,
)


def furthest(seed: int) -> float:
    world = build(seed)
    schedule.run(world, frames=2, until=lambda world: world.state(Mode) is Mode.PAUSED)
    return world.resource(Lead).x


def main():
    world = build()
    before, history = world.snapshot(), world.collect(Lead)
    with ecs.record() as trace:
        schedule.run(world, frames=2)
    print(trace.summary().profiles, trace.spans[0].worker, len(history), before.nbytes)
    print(schedule.plan.stages[0].systems, [step.system for step in schedule.steps(world)], move.name)
    world.restore(before)
    for pos, health in world.query(Position, Read[Health], Without[Frozen]).arrays():
        pos.y += health.points
    print([hit.damage for hit in world.receive(Hit)], world.query(Read[Position] | None, Team(3)).entities())
    fan, idol = ecs.variables("fan idol")
    print(world.solve((fan, ecs.Transitive[Likes], idol), ecs.Not((idol, Frozen)))["fan"])
    worlds = ecs.Worlds(world, np.arange(3))
    worlds[1:].reset([7, 8])
    print(worlds[0].digest(), worlds.column(Lead, "x").max(), worlds.column(Mode))
    try:
        print(max(ecs.sweep(furthest, ecs.parameter_grid(seed=range(1)))) + 1)
    except ecs.EcsError as error:
        print(error.results, error.failures)


if __name__ == "__main__":
    main()
