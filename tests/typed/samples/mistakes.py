"""What a type checker must report. It is never run."""

import numpy as np

import ecsjobs as ecs
from ecsjobs import Entity, Quat, Query, Read, Vec2, With, Write, f32

from .ordinary import Board, Body, Health, Hit, Likes, Mode, Motion, Name, Nearby, Position, Tile, schedule


def fields(world: ecs.World, pos: Write[Position], motion: Write[Motion], health: Read[Health] | None):
    print(pos.z)  # error
    pos.z = 1  # error
    print(motion.velocity.z)  # error
    motion.velocity.z = 1  # error
    motion.velocity = "fast"  # error
    motion.velocity = Quat()  # error
    motion.target = 1.5  # error
    print(health.points)  # error
    print(world.get(1, Position).z)  # error


def constructors():
    Position(z=1)  # error
    Position(1, 2, 3)  # error
    Motion(hops="two")  # error
    Motion(target="hero")  # error
    Body(Vec2(), Quat())  # error
    Name()  # error


def items(nearby: Nearby, board: Board, healths: Query[Read[Health], With[Position]]):
    for health in healths:
        print(health.pionts)  # error
    for _, there in nearby.within(0, 0, 1):
        print(there.z)  # error
    for other in board.around(0, 0):
        print(other.z)  # error
    print(healths.single().pionts)  # error
    print(nearby[1].x)  # error
    _, _, _ = nearby[1]  # error


def calls(world: ecs.World, commands: ecs.Commands, rng: ecs.Rng, hits: ecs.Send[Hit], me: Entity):
    commands.destroy(me)  # error
    commands.remove(me, Position())  # error
    commands.set_state("PAUSED")  # error
    rng.uniform(low=0)  # error
    hits.send(Position())  # error
    world.spawn_batch(Position())  # error
    schedule.run(world, frame=3)  # error
    ecs.group(during=Mode.PLAYING, every="other")  # error
    (Vec2() + Vec2()).lenght()  # error
    Quat().slerp(Vec2(), 0.5)  # error


def links(me: Entity, likes: ecs.Links[Likes]):
    for _, link in likes.outgoing(me):
        print(link.weight)  # error


def options():
    ecs.component(storage="spares")  # error
    ecs.relation(on_despawn="delete")  # error
    ecs.system(order="shuffled")  # error


# These run, but `dataclass_transform` cannot say so.


@ecs.component
class Fuel:
    capacity: f32 = 10
    level: f32  # error without the plugin


@ecs.component
class Tower(Tile):
    height: f32


def limits():
    Tile(x=1)  # error without the plugin
    Tower(height=2)  # error without the plugin
    Hit(damage=2)  # error without the plugin
    Motion(hops=np.arange(3))  # error without the plugin
    Motion(mode=[Mode.PLAYING, Mode.PAUSED])  # error without the plugin
