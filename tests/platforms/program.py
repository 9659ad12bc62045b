"""What each platform runs: it prints the digest of each case, as a line of JSON.

python -m tests.platforms.program CASE,... SAVE_TO [LOAD ...]

Starting worlds are files, since NumPy's own functions and draws may differ between platforms and versions.
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

import ecsjobs as ecs
from ecsjobs import Array, Read, Rng, Write, f32, f64
from ecsjobs.runtime import sync_points
from ecsjobs.schema.layout import find_layout
from examples import ants, boids, wolf_sheep
from examples.survivors import data, game
from tests import schedules

STARTS = Path(__file__).parent / "starts"


@ecs.component
class Arguments:
    x: f64
    y: f64


@ecs.component
class Values:
    singles: Array[f32, 32]
    doubles: Array[f64, 32]
    drawn: f64


@ecs.component
class Columns:
    single: f32
    double: f64


def every_function(x, y):
    circular = (
        math.sin(x),
        math.cos(x),
        math.tan(x),
        math.asin(x),
        math.acos(x),
        math.atan(x),
        math.atan2(x, y),
    )
    hyperbolic = math.sinh(x), math.cosh(x), math.tanh(x), math.asinh(x), math.acosh(x), math.atanh(x)
    powers = math.exp(x), math.exp2(x), math.expm1(x), math.pow(x, y), math.cbrt(x), math.hypot(x, y), x**3
    logarithms = math.log(x), math.log2(x), math.log10(x), math.log1p(x), math.log(x, y)
    special = math.erf(x), math.erfc(x), math.gamma(x), math.lgamma(x)
    return (
        circular
        + hyperbolic
        + powers
        + logarithms
        + special
        + (x % y, x // y, math.copysign(y, math.sqrt(x)))
    )


@ecs.system
def choose(own: Write[Arguments], rng: Rng):
    span = 1100 if rng.random() < 0.2 else 6
    own.x, own.y = math.ldexp(rng.uniform(-1, 1), rng.integers(-span, span)), rng.normal(0, 4)


@ecs.system
def one_by_one(own: Read[Arguments], values: Write[Values], rng: Rng):
    values.singles, values.doubles = (
        every_function(np.float32(own.x), np.float32(own.y)),
        every_function(own.x, own.y),
    )
    values.drawn = rng.normal()


@ecs.system
def in_vectors(own: Read[Arguments], columns: Write[Columns]):
    x = np.float32(own.x)
    columns.single = math.sin(x) * math.exp(-abs(x)) + math.log(abs(x)) + math.cos(x) * math.tanh(x)
    columns.double = math.atan2(math.sin(own.x), math.log(abs(own.x))) * abs(own.y) ** own.y


@ecs.chunk_system
def in_arrays(own: Read[Arguments], columns: Write[Columns]):
    columns.double += np.cos(own.x) + own.x.astype(np.int32)


def functions_world():
    world = ecs.World(seed=5)
    world.spawn_batch(20_000, Arguments, Values, Columns)
    return world


def features_world():
    world = schedules.random_world(3)
    world.remove(world.query(schedules.Diary).entities(), schedules.Diary)  # an object needs a pickle
    return world


def survivors_world():
    played = game.Game(seed=1, horde=400)
    played.powers.blades, played.powers.bolts, played.powers.aura = 3, 3, 64
    played.score.level = played.health.points = played.powers.most_health = 10_000  # so that it stays in play
    played.world.set_resource(data.Controls(0.6, -0.3))
    return played.world


def classes_of(module):
    return [value for value in vars(module).values() if isinstance(value, type) and find_layout(value)]


COMPILED = [system for system in schedules.SYSTEMS if not system.python]
FEATURES = ecs.Schedule(COMPILED[:20], ecs.sync, ecs.group(COMPILED[20:], every=2))
# For each: the schedule, what makes its starting world, its classes, and the frames.
CASES = {
    "functions": (ecs.Schedule(choose, one_by_one, in_vectors, in_arrays), functions_world, None, 2),
    "features": (FEATURES, features_world, schedules.TYPES, 8),
    "survivors": (game.schedule, survivors_world, [*classes_of(data), data.Mode], 600),
    "boids": (boids.schedule, lambda: boids.new_world(500), classes_of(boids), 200),
    "wolf-sheep": (wolf_sheep.schedule, lambda: wolf_sheep.new_world(0, 30), classes_of(wolf_sheep), 200),
    "ants": (ants.schedule, lambda: ants.colony(300), classes_of(ants), 200),
}


def write_starts():
    STARTS.mkdir(exist_ok=True)
    for name, (_, make, classes, _) in CASES.items():
        if classes:
            make().save(STARTS / f"{name}.ecs")


def digests(cases, save_to, others):
    """`others` are files that other platforms saved. Each is run on, as this platform's own world is."""
    found = {}
    for name in cases:
        schedule, make, classes, frames = CASES[name]
        world = ecs.World.load(STARTS / f"{name}.ecs", classes) if classes else make()
        schedule.run(world, frames=frames, workers=3)
        found[name] = world.digest()
        if name == "features":
            world.save(save_to)
            worlds = [world, *(ecs.World.load(path, classes) for path in others)]
            for each in worlds:
                schedule.run(each, frames=4, workers=3)
            found["saved and run on"] = " ".join(dict.fromkeys(each.digest() for each in worlds))
    return found


if __name__ == "__main__":
    sync_points.SHARED_BYTES, sync_points.PIECE_BYTES, sync_points.MOST_SKIPPED = 1, 1, 0
    print(json.dumps(digests(sys.argv[1].split(","), sys.argv[2], sys.argv[3:])))
