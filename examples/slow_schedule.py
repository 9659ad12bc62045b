"""A schedule with three planted problems, for the profiler to find. `--fixed` follows its advice.

ecsjobs profile -o slow.json examples/slow_schedule.py
ecsjobs profile -o fixed.json examples/slow_schedule.py --fixed
ecsjobs compare slow.json fixed.json
"""

import argparse
import math
import time

import numpy as np

import ecsjobs as ecs
from ecsjobs import Query, Read, Sum, Time, Write, f32, f64


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    x: f32
    y: f32


@ecs.component
class Glow:
    level: f32


@ecs.resource
class Route:
    bearing: f64


@ecs.resource
class Noise:
    loudness: f64


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.x * time.dt
    pos.y += vel.y * time.dt


@ecs.job
def navigate(places: Query[Read[Position]], route: Write[Route]) -> None:
    """Each step needs the one before, so this is rightly one job. Other work could run beside it."""
    for pos in places:
        route.bearing = math.sin(route.bearing + pos.x)


@ecs.system
def shine(glow: Write[Glow], pos: Write[Position]) -> None:  # problem 1: it only reads `pos`
    glow.level = math.sin(pos.x) * math.cos(pos.y) + math.sin(pos.x + pos.y)


@ecs.system
def listen(vel: Read[Velocity], noise: Write[Noise]) -> None:  # problem 2: `Write` takes one worker
    noise.loudness += math.log1p(math.hypot(vel.x, vel.y)) * abs(math.atan2(vel.y, vel.x))


@ecs.job
def hush(noise: Write[Noise]) -> None:
    noise.loudness = 0.0


slow = ecs.Schedule(hush, move, navigate, shine, ecs.sync, listen)  # problem 3: no commands to apply


@ecs.system(name="shine")
def shine_fixed(glow: Write[Glow], pos: Read[Position]) -> None:
    glow.level = math.sin(pos.x) * math.cos(pos.y) + math.sin(pos.x + pos.y)


@ecs.system(name="listen")
def listen_fixed(vel: Read[Velocity], noise: Sum[Noise]) -> None:  # a sum starts from 0, so `hush` goes
    noise.loudness += math.log1p(math.hypot(vel.x, vel.y)) * abs(math.atan2(vel.y, vel.x))


fixed = ecs.Schedule(move, navigate, shine_fixed, listen_fixed)


def swarm(count: int) -> ecs.World:
    rng, world = np.random.default_rng(1), ecs.World(seed=1)
    position, velocity = rng.uniform(-50, 50, (2, count)), rng.normal(0, 2, (2, count))
    world.spawn_batch(count, Position(*position), Velocity(*velocity), Glow)
    return world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixed", action="store_true", help="run the schedule that follows the advice")
    schedule = fixed if parser.parse_args().fixed else slow

    world, frames = swarm(100_000), 100
    schedule.run(world)  # the first frame compiles
    start = time.perf_counter()
    schedule.run(world, frames=frames)
    print(f"{1000 * (time.perf_counter() - start) / frames:.2f} ms a frame")
    print(f"bearing {world.resource(Route).bearing:.6f}, loudness {world.resource(Noise).loudness:.2f}")


if __name__ == "__main__":
    main()
