"""Declarations that many tests share."""

import enum

import ecsjobs as ecs
from ecsjobs import Array, Buffer, Entity, Vec2, Vec3, f32, i32, i64


class Mood(enum.IntEnum):
    CALM = 0
    ANGRY = 5


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    x: f32 = 0.0
    y: f32 = 0.0


@ecs.component
class Health:
    points: i32 = 10


@ecs.component
class Frozen: ...


@ecs.component
class Target:
    entity: Entity


@ecs.component
class Mind:
    mood: Mood
    awake: bool = True


@ecs.component
class Body:
    place: Vec3
    heading: Vec2
    weights: Array[f32, 3]


@ecs.component
class Trail:
    marks: Buffer[i32]
    friends: Buffer[Entity]


@ecs.component(storage="sparse")
class Burning:
    heat: f32 = 1.0


@ecs.component(storage="shared")
class Material:
    id: i32


@ecs.component(enableable=True)
class Shield:
    power: i32 = 3


@ecs.component(cleanup=True)
class Socket:
    number: i32


@ecs.component(storage="object")
class Name:
    def __init__(self, text="nobody"):
        self.text = text


@ecs.resource
class Tally:
    value: i64


@ecs.resource
class Notes:
    seen: Buffer[i64]


@ecs.event
class Hit:
    amount: i64
    victim: Entity


@ecs.relation(many=True)
class Likes:
    strength: f32 = 1.0


@ecs.relation
class Wields: ...


def xs(world, *filters):
    return world.query(Position, *filters).column(Position, "x").tolist()


def rows(world):
    """The living entities in the order of tables and rows, which no digest shows."""
    return world.query(Entity, ecs.Read[ecs.Prefab] | None).entities().tolist()


def notes(world):
    """What systems have noted since the last call."""
    seen = list(world.resource(Notes).seen)
    world.resource(Notes).seen.clear()
    return seen
