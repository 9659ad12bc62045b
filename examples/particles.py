"""A fountain of a million particles: prints the plan, then the frame time for each worker count.

python examples/particles.py [--entities N] [--frames N]
"""

import argparse
import time

import numpy as np
from joblib.externals.loky import cpu_count

import ecsjobs as ecs
from ecsjobs import Commands, Entity, Max, Read, Rng, Sum, Time, Write, f32, f64


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    x: f32
    y: f32


@ecs.component
class Life:
    seconds: f32


@ecs.resource
class Energy:
    joules: f64


@ecs.resource
class Peak:
    y: f32


@ecs.system
def fall(vel: Write[Velocity], time: Read[Time]) -> None:
    vel.y -= 9.81 * time.dt


@ecs.system
def drag(vel: Write[Velocity], time: Read[Time]) -> None:
    kept = 1.0 - 0.01 * np.sqrt(vel.x * vel.x + vel.y * vel.y) * time.dt
    vel.x *= kept
    vel.y *= kept


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.x * time.dt
    pos.y += vel.y * time.dt


@ecs.system
def bounce(pos: Write[Position], vel: Write[Velocity]) -> None:
    if pos.y < 0.0:
        pos.y = -pos.y
        vel.y *= -0.8


@ecs.system
def age(life: Write[Life], time: Read[Time]) -> None:
    life.seconds -= time.dt


@ecs.system
def renew(entity: Entity, life: Read[Life], rng: Rng, commands: Commands) -> None:
    if life.seconds <= 0.0:
        commands.despawn(entity)
        commands.spawn(Position, Velocity(rng.normal(0.0, 3.0), rng.uniform(5.0, 25.0)), Life(10.0))


@ecs.system
def measure(pos: Read[Position], vel: Read[Velocity], energy: Sum[Energy], peak: Max[Peak]) -> None:
    energy.joules += 0.5 * (vel.x * vel.x + vel.y * vel.y) + 9.81 * pos.y
    peak.y = max(peak.y, pos.y)


schedule = ecs.Schedule(fall, drag, move, bounce, age, renew, ecs.sync, measure)


def fountain(count: int) -> ecs.World:
    rng, world = np.random.default_rng(1), ecs.World(seed=1)
    velocity = Velocity(rng.normal(0, 3, count), rng.uniform(5, 25, count))
    world.spawn_batch(count, Position, velocity, Life(rng.uniform(0, 10, count)))
    return world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=1_000_000)
    parser.add_argument("--frames", type=int, default=200)
    options = parser.parse_args()
    if options.entities < 0 or options.frames < 1:
        parser.error("--entities is at least 0, and --frames at least 1")

    print(schedule.explain())
    print(f"\n{options.entities:,} particles, {options.frames} frames. The digest hashes every bit of state.")
    cpus = cpu_count()
    for workers in sorted({cpus, *(2**power for power in range(cpus.bit_length()))}):
        world = fountain(options.entities)
        schedule.run(world, workers=workers)  # the first frame compiles
        start = time.perf_counter()
        schedule.run(world, frames=options.frames, workers=workers)
        milliseconds = 1000 * (time.perf_counter() - start) / options.frames
        print(f"workers={workers:<3} {milliseconds:7.3f} ms a frame   digest {world.digest()[:16]}")


if __name__ == "__main__":
    main()
