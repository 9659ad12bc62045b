"""The components and systems of seven_systems."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from benchmarks.reference.fighters import CHARACTERS, HEIGHT, WIDTH, Role, Status
from ecsjobs import Read, Time, Write, f32, f64, i32, u8, u32


def rotated(word: int, bits: int) -> int:
    word &= 0xFFFFFFFF
    return (word << bits | word >> 32 - bits) & 0xFFFFFFFF


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    vx: f32
    vy: f32


@ecs.component
class Data:
    ticks: i32
    clock: f64
    flag: bool
    drawn: u32
    s0: u32
    s1: u32
    s2: u32
    s3: u32

    def draw(self) -> int:
        """xoshiro128**, as the original has in each entity. `Rng` would be other work than EnTT's."""
        a, b, c, d = self.s0, self.s1, self.s2, self.s3
        self.s0, self.s1, self.s2, self.s3 = a ^ b ^ d, a ^ b ^ c, a ^ c ^ (b << 9), rotated(b ^ d, 11)
        return rotated(b * 5, 7) * 9 & 0xFFFFFFFF


@ecs.component
class Player:
    role: Role


@ecs.component
class Health:
    hp: i32
    most: i32
    status: Status


@ecs.component
class Damage:
    attack: i32
    defence: i32


@ecs.component
class Sprite:
    character: u8


@ecs.resource
class Screen:
    cells: Annotated[NDArray[np.uint8], 2]


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.vx * time.dt
    pos.y += vel.vy * time.dt


@ecs.system
def tick(data: Write[Data], time: Read[Time]) -> None:
    data.ticks = (data.ticks + 1) % 1_000_000
    data.clock += 0.0001 * time.dt
    data.flag = not data.flag
    data.drawn = data.draw()


@ecs.system
def steer(pos: Read[Position], vel: Write[Velocity], data: Write[Data]) -> None:
    if data.ticks % 10 == 0:
        first, second = data.draw(), data.draw()
        if pos.x > pos.y:
            vel.vx, vel.vy = first % 17 - 7, second % 6
        else:
            vel.vx, vel.vy = first % 6, second % 17 - 7


@ecs.system
def revive(health: Write[Health]) -> None:
    if health.hp <= 0 and health.status != Status.DEAD:
        health.hp, health.status = 0, Status.DEAD
    elif health.hp == 0:
        health.hp, health.status = health.most, Status.SPAWNING
    else:
        if health.status != Status.ALIVE:
            health.hp = min(health.hp, health.most)
        health.status = Status.ALIVE


@ecs.system
def hurt(health: Write[Health], damage: Read[Damage]) -> None:
    if health.hp > 0 and damage.attack > damage.defence:
        health.hp = max(health.hp - (damage.attack - damage.defence), 0)


@ecs.system
def dress(sprite: Write[Sprite], player: Read[Player], health: Read[Health]) -> None:
    sprite.character = CHARACTERS[health.status][player.role]


@ecs.system
def render(pos: Read[Position], sprite: Read[Sprite], screen: Write[Screen]) -> None:
    column, row = int(pos.x), int(pos.y)
    if 0 <= column < WIDTH and 0 <= row < HEIGHT:
        screen.cells[row, column] = sprite.character


SYSTEMS = [move, tick, steer, revive, hurt, dress, render]
KINDS = Position, Velocity, Data, Player, Health, Damage, Sprite
