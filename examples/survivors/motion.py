"""Systems that move, animate and expire things."""

import math

import ecsjobs as ecs
from ecsjobs import AnyOf, Commands, Entity, Query, Read, Time, Vec2, With, Write

from .data import Controls, Enemy, Focus, Health, Lifetime, Player, Pose, Position, Powers, Speed, Velocity

STEPS_A_SECOND = 5.0
FLASH_SECONDS = 0.3


@ecs.system(With[Player])
def steer(vel: Write[Velocity], speed: Read[Speed], controls: Read[Controls], powers: Read[Powers]) -> None:
    heading = Vec2(controls.x, controls.y).normalized() * speed.value * powers.haste
    vel.x, vel.y = heading.x, heading.y


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.x * time.dt
    pos.y += vel.y * time.dt


@ecs.job
def follow_player(player: Query[Read[Position], With[Player]], focus: Write[Focus]) -> None:
    pos = player.single()
    focus.x, focus.y = pos.x, pos.y


@ecs.system(AnyOf[Player, Enemy])
def animate(entity: Entity, pose: Write[Pose], health: Read[Health], time: Read[Time]) -> None:
    out_of_step = (entity & 7) / 4
    pose.frame = math.floor(time.elapsed * STEPS_A_SECOND + out_of_step) & 1
    pose.flash = (health.immune_for / FLASH_SECONDS) ** 2


@ecs.system(With[Player])
def face_forward(pose: Write[Pose], vel: Read[Velocity]) -> None:
    if vel.x != 0:
        pose.facing = math.copysign(1.0, vel.x)
    elif vel.y == 0:
        pose.frame = 0


@ecs.system(With[Enemy])
def face_player(pose: Write[Pose], pos: Read[Position], focus: Read[Focus]) -> None:
    pose.facing = math.copysign(1.0, focus.x - pos.x)


@ecs.system
def expire(entity: Entity, life: Write[Lifetime], time: Read[Time], commands: Commands) -> None:
    life.seconds -= time.dt
    if life.seconds <= 0:
        commands.despawn(entity)
