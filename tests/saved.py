"""A small world with every kind of data, and ways to take its file apart."""

import io
import json
import zipfile
from typing import Annotated

import numpy as np
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.storage.files.archive import MANIFEST, Writer


@ecs.component
class Extremes:
    tiny: i8 = -128
    wide: u64 = 2**64 - 1
    größe: f64 = -0.0
    odd: f32 = float("inf")


@ecs.resource
class Terrain:
    heights: Annotated[NDArray[np.float32], 2]
    wind: Vec2
    mood: Mood


@ecs.event
class Bell: ...


TYPES = [Position, Velocity, Health, Frozen, Target, Mind, Body, Trail, Burning, Material, Shield, Socket]
TYPES += [Extremes, Tally, Notes, Terrain, Hit, Bell, Likes, Wields]


@ecs.system(Changed[Position], python=True)
def count_moves(tally: Write[Tally], rng: Rng):
    tally.value += 1000 + rng.integers(0, 1000)


@ecs.job(python=True)
def take_notes(
    hits: Receive[Hit], bells: Receive[Bell], lit: Added[Burning], gone: Removed[Health], notes: Write[Notes]
):
    for value in (*(hit.amount for hit in hits), *(-1 for _ in bells), *lit, *gone):
        notes.seen.append(value)


SCHEDULE = ecs.Schedule(ecs.group(count_moves, step=0.025), ecs.group(take_notes, every=3))


def full_world():
    world = ecs.World(seed=5, chunk_bytes=64)
    crowd = world.spawn_batch(12, Position(np.arange(12), 0.5), Health(np.arange(12)))
    hero = world.spawn(
        Mind(Mood.ANGRY, False), Body(Vec3(1, 2, 3), Vec2(4, 5), [6, 7, 8]), Extremes, Target(crowd[3])
    )
    world.spawn(Frozen)
    world.spawn()
    world.spawn(Prefab, Velocity(1, 2))
    world.add(crowd[:2], Trail([[1, 2, 3], []], [[hero], [hero, crowd[0]]]))
    world.add(crowd[2:5], Material([7, 7, 9]), Shield)
    world.disable(crowd[3], Shield)
    world.add(crowd[5], Socket(80))
    world.relate(crowd[6:9], ChildOf, hero)
    world.relate(hero, Likes([0.5, 0.25, 0.125]), crowd[[10, 9, 0]])
    world.relate(hero, Wields, crowd[11])
    world.set_resource(Terrain(np.arange(6).reshape(2, 3), Vec2(1, -1), Mood.ANGRY))
    SCHEDULE.run(world, frames=2)
    world.despawn(crowd[[5, 7, 9]])
    world.add(crowd[4], Burning(2.5))
    world.get(crowd[11], Position).x = 100
    world.send(Hit(41, hero))
    world.send(Bell())
    return world


@ecs.resource(storage="object")
class Roster:
    def __init__(self, names=()):
        self.names = list(names)


def world_with_objects():
    """`full_world`, and what only a pickle holds: an object that is a component and also in a resource."""
    world, name = full_world(), Name("hero")
    world.add(world.query(Entity, With[Mind]).single(), name)
    world.set_resource(Roster([name]))
    return world


@ecs.component
class Pose:
    turn: Quat


@ecs.relation(many=True, symmetric=True)
class Touches: ...


@ecs.job(python=True)
def calm_down(commands: Commands, notes: Write[Notes]):
    notes.seen.append(-7)
    commands.set_state(Mood.CALM)


@ecs.job(python=True)
def listen(hits: Receive[Hit], notes: Write[Notes]):
    notes.seen.extend(hit.amount for hit in hits)


MOODS = ecs.Schedule(ecs.group(calm_down, on_enter=Mood.ANGRY), ecs.group(listen, during=Mood.ANGRY))
TYPES_OF_FORMAT_2 = [*TYPES, Pose, Touches, Mood]


def format_2_world():
    """`full_world`, and all that format 2 added."""
    world = full_world()
    first, second = world.spawn_batch(2, Pose([[0, 0, 0, 1], [0, 0.6, 0, 0.8]]))
    world.relate(first, Touches, second)
    world.set_state(Mood.ANGRY)
    MOODS.run(world)
    return world


def members_of(path):
    """A file's members by name: the manifest as a dict, the rest as arrays."""
    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        return {
            name: json.loads(archive.read(name)) if name == MANIFEST else arrays[name]
            for name in archive.namelist()
        }


def content_of(member):
    if isinstance(member, np.ndarray):
        np.save(content := io.BytesIO(), member)
        return content.getvalue()
    return member if isinstance(member, bytes) else json.dumps(member).encode()


def write_members(path, members):
    """A file with all its checksums right, whatever it says."""
    with open(path, "w+b") as file, Writer(file) as archive:
        for name, member in members.items():
            archive.content(name, content_of(member))
