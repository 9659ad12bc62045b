"""Deaths, the gems that they drop, the score and the player's health."""

import ecsjobs as ecs
from ecsjobs import AddTo, Commands, Entity, Read, Rng, Time, Vec2, With, Write

from .data import (
    Bites,
    Enemy,
    Focus,
    Gem,
    Health,
    Lifetime,
    Player,
    Pose,
    Position,
    Powers,
    Renderer,
    Score,
    Sprite,
    Velocity,
)
from .motion import FLASH_SECONDS

GEM_SECONDS, GEM_SPEED, PICKUP_RADIUS = 60.0, 420.0, 16.0
SPARKS = 5


@ecs.system
def die(
    entity: Entity,
    enemy: Read[Enemy],
    health: Read[Health],
    pos: Read[Position],
    rng: Rng,
    score: AddTo[Score],
    commands: Commands,
) -> None:
    if health.points > 0:
        return
    commands.despawn(entity)
    score.kills += 1
    colour = Pose(frame=min(enemy.experience - 1, 2))
    commands.spawn(Gem(enemy.experience), pos, Velocity, Lifetime(GEM_SECONDS), Renderer(Sprite.GEM), colour)
    for _ in range(SPARKS):
        flight = Velocity(rng.normal(0, 90), rng.normal(0, 90))
        commands.spawn(pos, flight, Lifetime(rng.uniform(0.15, 0.4)), Renderer(Sprite.SPARK, 16), Pose)


@ecs.system
def collect(
    entity: Entity,
    gem: Read[Gem],
    pos: Read[Position],
    vel: Write[Velocity],
    focus: Read[Focus],
    powers: Read[Powers],
    score: AddTo[Score],
    commands: Commands,
) -> None:
    towards = Vec2(focus.x - pos.x, focus.y - pos.y)
    pull = towards.normalized() * (GEM_SPEED if towards.length() < powers.magnet else 0.0)
    vel.x, vel.y = pull.x, pull.y
    if towards.length() < PICKUP_RADIUS:
        score.experience += gem.experience
        commands.despawn(entity)


@ecs.system(With[Player])
def bleed(health: Write[Health], bites: Read[Bites], powers: Read[Powers], time: Read[Time]) -> None:
    health.points = min(health.points + powers.recovery * time.dt, powers.most_health) - bites.amount
    health.immune_for = max(health.immune_for - time.dt, 0.0)
    if bites.amount > 0 and health.immune_for == 0:
        health.immune_for = FLASH_SECONDS  # the player only flashes: bites go on
