"""Waves of enemies that chase the player and keep out of each other."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

import ecsjobs as ecs
from ecsjobs import Commands, Entity, Grid, Query, Read, Rng, Sum, Time, Vec2, With, Write

from .data import (
    Bites,
    Body,
    Damage,
    Enemy,
    Focus,
    Health,
    Pose,
    Position,
    Renderer,
    Speed,
    Sprite,
    Velocity,
    Waves,
)


class Breed(NamedTuple):
    sprite: Sprite
    size: float
    radius: float
    speed: float
    health: float
    damage: float
    experience: int


# In the order in which the waves bring them.
BREEDS = (
    Breed(Sprite.ZOMBIE, size=64, radius=12, speed=52, health=10, damage=8, experience=1),
    Breed(Sprite.BAT, size=64, radius=11, speed=95, health=6, damage=5, experience=1),
    Breed(Sprite.SKELETON, size=64, radius=12, speed=70, health=24, damage=12, experience=2),
    Breed(Sprite.DEMON, size=96, radius=16, speed=60, health=70, damage=25, experience=6),
)
LARGEST_RADIUS = 16.0
PLAYER_RADIUS = 12.0
WAVE_SECONDS, WAVES_A_BREED = 4.0, 4
OUT_OF_SIGHT = 760.0
ELBOW_ROOM = 3.0  # an enemy slows down over this last gap to the one in its way
STIFFNESS = 20.0  # the speed, for each pixel of overlap, at which two enemies part
STRIDES = (1, 2, 4, 8)  # frames between an enemy's looks around, by distance: powers of two

Crowd = Annotated[Query[Read[Position], Read[Body], With[Enemy]], Grid(Position, cell=2 * LARGEST_RADIUS)]


def parts(breed: Breed, x: Any, y: Any, toughness: float) -> tuple[Any, ...]:
    """The components of an enemy; or of many, given arrays."""
    return (
        Position(x, y),
        Velocity(),
        Speed(breed.speed),
        Health(breed.health * toughness),
        Damage(breed.damage),
        Body(breed.radius),
        Enemy(breed.experience),
        Renderer(breed.sprite, breed.size),
        Pose(),
    )


def spawn_horde(world: ecs.World, count: int) -> None:
    """Surround the start with `count` enemies, packed like the seeds of a sunflower."""
    seed_number = np.arange(count) + 400  # the first places stay empty, for the player
    distance, angle = 17 * np.sqrt(seed_number), seed_number * math.pi * (3 - math.sqrt(5))
    x, y = distance * np.cos(angle), distance * np.sin(angle)
    in_rows = np.lexsort((x, y // 64))  # neighbours on the field are then neighbours in memory
    breeds = np.random.default_rng(world.seed).choice(len(BREEDS), count, p=[0.45, 0.25, 0.25, 0.05])
    for number, breed in enumerate(BREEDS):
        chosen = in_rows[breeds == number]
        world.spawn_batch(len(chosen), *parts(breed, x[chosen], y[chosen], 1.0))


@ecs.job
def send_wave(
    waves: Write[Waves], focus: Read[Focus], time: Read[Time], rng: Rng, commands: Commands
) -> None:
    waves.next_in -= time.dt
    if waves.next_in > 0:
        return
    waves.next_in += WAVE_SECONDS
    waves.number += 1
    known_breeds = min(1 + waves.number // WAVES_A_BREED, len(BREEDS))
    for _ in range(10 + 3 * waves.number + waves.number**2 // 6):
        breed = BREEDS[min(rng.integers(0, known_breeds), rng.integers(0, known_breeds + 2))]
        angle, distance = rng.uniform(0, math.tau), OUT_OF_SIGHT * rng.uniform(1.0, 1.4)
        x, y = focus.x + distance * math.cos(angle), focus.y + distance * math.sin(angle)
        commands.spawn(*parts(breed, x, y, 1 + (waves.number / 25) ** 2))


@ecs.system(With[Enemy])
def chase(
    entity: Entity,
    vel: Write[Velocity],
    pos: Read[Position],
    body: Read[Body],
    speed: Read[Speed],
    focus: Read[Focus],
    crowd: Crowd,
    time: Read[Time],
) -> None:
    """Walk at the player, but wait behind whoever is in the way: pushing alone would crush a large crowd."""
    to_player = Vec2(focus.x - pos.x, focus.y - pos.y)
    # Looking around is most of a frame's cost. Those out of sight take turns, and move in every frame.
    stride = STRIDES[min(int(to_player.length() / OUT_OF_SIGHT), len(STRIDES) - 1)]
    squad = entity >> 6  # spawned together, so mostly close on the field and in memory
    if (squad + time.frame) & (stride - 1):
        return
    heading, room = to_player.normalized(), ELBOW_ROOM + stride - 1.0
    pace = min((to_player.length() - body.radius - PLAYER_RADIUS) / room + 1, 1.0)
    push, on_this_spot = Vec2(0.0, 0.0), 0
    for other_pos, other_body in crowd.within(pos.x, pos.y, body.radius + LARGEST_RADIUS + room):
        towards = Vec2(other_pos.x - pos.x, other_pos.y - pos.y)
        distance = towards.length()
        if distance == 0:
            on_this_spot += 1
            continue
        gap = distance - body.radius - other_body.radius
        push += towards * (min(gap, 0.0) / distance)
        squarely_ahead = max(towards.dot(heading) / distance, 0.0)
        pace = min(pace, 1 - 1.6 * squarely_ahead * max(1 - gap / room, 0.0))
    if on_this_spot > 1:  # one of them is this enemy
        push += Vec2(math.cos(entity), math.sin(entity))
    velocity = heading * (speed.value * max(pace, 0.0)) + push * (STIFFNESS / stride)
    vel.x, vel.y = velocity.x, velocity.y


@ecs.system(With[Enemy])
def bite(
    pos: Read[Position],
    body: Read[Body],
    damage: Read[Damage],
    focus: Read[Focus],
    time: Read[Time],
    bites: Sum[Bites],
) -> None:
    if Vec2(focus.x - pos.x, focus.y - pos.y).length() < body.radius + PLAYER_RADIUS:
        bites.amount += damage.amount * time.dt
