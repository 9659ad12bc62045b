"""The automatic weapons, and the wounds that they deal."""

import math
from typing import Annotated

import ecsjobs as ecs
from ecsjobs import Commands, Entity, Grid, Query, Read, Receive, Send, Time, Vec2, With, Write

from .data import (
    Blade,
    Body,
    Bolt,
    Damage,
    Enemy,
    Focus,
    Health,
    Hit,
    Lifetime,
    Pose,
    Position,
    Powers,
    Renderer,
    Sprite,
    Velocity,
    Wand,
    Weapon,
)
from .motion import FLASH_SECONDS

BOLT_SPEED, BOLT_SECONDS, BOLT_DAMAGE, BOLT_SPREAD = 460.0, 1.1, 12.0, 0.16
BLADE_ORBIT, BLADE_SPIN, BLADE_DAMAGE = 125.0, 3.0, 14.0
AURA_DAMAGE = 4.0
WEAPON_RADIUS = 12.0
WAND_RANGE = BOLT_SPEED * BOLT_SECONDS
DIGIT_WIDTH = 9.0

Weapons = Annotated[Query[Entity, Read[Damage], With[Weapon]], Grid(Position, cell=64.0)]


@ecs.job
def fire_wand(
    wand: Write[Wand],
    powers: Read[Powers],
    focus: Read[Focus],
    enemies: Query[Read[Position], With[Enemy]],
    time: Read[Time],
    commands: Commands,
) -> None:
    wand.ready_in -= time.dt
    if wand.ready_in > 0:
        return
    # One scan for each volley is cheaper than a `Grid`, which would be built in every frame.
    nearest = Vec2(WAND_RANGE, 0.0)
    for pos in enemies:
        towards = Vec2(pos.x - focus.x, pos.y - focus.y)
        if towards.dot(towards) < nearest.dot(nearest):
            nearest = towards
    if nearest.x == WAND_RANGE:
        return
    wand.ready_in = powers.reload
    for number in range(powers.bolts):
        side = (number + 1) // 2 * (1 if number % 2 else -1)
        angle = math.atan2(nearest.y, nearest.x) + BOLT_SPREAD * side
        commands.spawn(
            Weapon,
            Bolt(powers.pierce),
            Position(focus.x, focus.y),
            Velocity(BOLT_SPEED * math.cos(angle), BOLT_SPEED * math.sin(angle)),
            Damage(BOLT_DAMAGE),
            Lifetime(BOLT_SECONDS),
            Renderer(Sprite.BOLT),
            Pose(angle=angle),
        )


@ecs.job
def forge_blades(blades: Query[Read[Blade]], powers: Read[Powers], commands: Commands) -> None:
    for slot in range(len(blades), powers.blades):
        commands.spawn(Weapon, Blade(slot), Position, Damage(BLADE_DAMAGE), Renderer(Sprite.BLADE), Pose)


@ecs.system
def whirl(
    blade: Read[Blade],
    pos: Write[Position],
    pose: Write[Pose],
    powers: Read[Powers],
    focus: Read[Focus],
    time: Read[Time],
) -> None:
    pose.angle = BLADE_SPIN * time.elapsed + math.tau * blade.slot / powers.blades
    pos.x = focus.x + BLADE_ORBIT * math.cos(pose.angle)
    pos.y = focus.y + BLADE_ORBIT * math.sin(pose.angle)


def show_number(number: int, x: float, y: float, commands: Commands) -> None:
    while number > 0:
        digit = Pose(frame=number % 10)
        commands.spawn(Position(x, y), Velocity(0, -45), Lifetime(0.45), Renderer(Sprite.DIGIT), digit)
        number, x = number // 10, x - DIGIT_WIDTH


@ecs.system(With[Enemy])
def wound(
    health: Write[Health],
    pos: Read[Position],
    body: Read[Body],
    weapons: Weapons,
    powers: Read[Powers],
    focus: Read[Focus],
    time: Read[Time],
    hits: Send[Hit],
    commands: Commands,
) -> None:
    """Each enemy looks for weapons, and not the reverse: so it writes only itself, and runs in parallel."""
    health.immune_for = max(health.immune_for - time.dt, 0.0)
    distance = Vec2(pos.x - focus.x, pos.y - focus.y).length()
    if health.immune_for > 0 or distance > 2 * WAND_RANGE:
        return
    amount = AURA_DAMAGE if distance < powers.aura else 0.0
    for weapon, damage in weapons.within(pos.x, pos.y, body.radius + WEAPON_RADIUS):
        amount += damage.amount
        hits.send(Hit(weapon))
    if amount > 0:
        health.points -= amount * powers.might
        health.immune_for = FLASH_SECONDS
        show_number(round(amount * powers.might), pos.x + 4, pos.y - 18, commands)


@ecs.job
def spend_bolts(hits: Receive[Hit], bolts: Query[Write[Bolt]], commands: Commands) -> None:
    for hit in hits:
        if hit.weapon in bolts:
            bolt = bolts[hit.weapon]
            bolt.hits_left -= 1
            if bolt.hits_left == 0:
                commands.despawn(hit.weapon)
