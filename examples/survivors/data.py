"""The game's components, resources and events. Lengths are in pixels and times in seconds."""

import enum

import ecsjobs as ecs
from ecsjobs import Buffer, Entity, f32, i32, i64


class Mode(enum.IntEnum):
    """The game's state."""

    MENU = 0
    PLAYING = 1
    PAUSED = 2
    LEVEL_UP = 3
    OVER = 4


class Sprite(enum.IntEnum):
    """A row of the atlas."""

    GEM = 0
    ZOMBIE = 1
    SKELETON = 2
    DEMON = 3
    BAT = 4
    PLAYER = 5
    SPARK = 6
    BLADE = 7
    BOLT = 8
    DIGIT = 9


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    x: f32 = 0.0
    y: f32 = 0.0


@ecs.component
class Speed:
    value: f32


@ecs.component
class Damage:
    """A weapon's for each hit; an enemy's for each second of contact."""

    amount: f32


@ecs.component
class Health:
    points: f32
    immune_for: f32 = 0.0


@ecs.component
class Body:
    radius: f32


@ecs.component(storage="shared")
class Renderer:
    """Entities with equal renderers share a table, which holds the value once."""

    sprite: Sprite
    size: f32 = 64.0


@ecs.component
class Pose:
    """What differs between entities of one `Renderer`."""

    frame: f32 = 0.0
    facing: f32 = 1.0
    angle: f32 = 0.0
    flash: f32 = 0.0


@ecs.component
class Lifetime:
    seconds: f32


@ecs.component
class Player: ...


@ecs.component
class Enemy:
    experience: i32


@ecs.component
class Weapon: ...


@ecs.component
class Bolt:
    hits_left: i32


@ecs.component
class Blade:
    slot: i32


@ecs.component
class Gem:
    experience: i32


@ecs.resource
class Controls:
    x: f32 = 0.0
    y: f32 = 0.0


@ecs.resource
class Focus:
    """Where the player is, so that other systems need no query to find out."""

    x: f32 = 0.0
    y: f32 = 0.0


@ecs.resource
class Powers:
    """What level-ups improve."""

    bolts: i32 = 1
    pierce: i32 = 1
    reload: f32 = 0.7
    blades: i32 = 0
    aura: f32 = 0.0
    might: f32 = 1.0
    magnet: f32 = 90.0
    haste: f32 = 1.0
    most_health: f32 = 100.0
    recovery: f32 = 0.5


@ecs.resource
class Wand:
    ready_in: f32 = 0.0


@ecs.resource
class Waves:
    number: i32 = 0
    next_in: f32 = 0.0


@ecs.resource
class Score:
    kills: i64 = 0
    experience: i64 = 0
    level: i32 = 1


@ecs.resource
class Offers:
    """The upgrades to choose from, as places in `UPGRADES`."""

    numbers: Buffer[i32]


@ecs.resource
class Bites:
    """This frame's damage to the player."""

    amount: f32 = 0.0


@ecs.event
class Hit:
    weapon: Entity
