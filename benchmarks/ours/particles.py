"""The components and systems of frame8 and mixed8."""

import numpy as np

import ecsjobs as ecs
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from benchmarks.reference.particles import COMPONENTS, Particles
from ecsjobs import Read, Time, Write, f32


@ecs.component
class Position:
    x: f32
    y: f32
    z: f32


@ecs.component
class Velocity:
    x: f32
    y: f32
    z: f32


@ecs.component
class Force:
    x: f32
    y: f32
    z: f32


@ecs.component
class Mass:
    inverse: f32


@ecs.component
class Health:
    hp: f32
    regen: f32


@ecs.component
class Age:
    seconds: f32


@ecs.component
class Heat:
    value: f32


@ecs.system
def weigh(force: Write[Force]) -> None:
    force.x, force.y, force.z = 1.0, -9.8, 0.5


@ecs.system
def drag(force: Write[Force], vel: Read[Velocity]) -> None:
    force.x -= 0.1 * vel.x
    force.y -= 0.1 * vel.y
    force.z -= 0.1 * vel.z


@ecs.system
def accelerate(vel: Write[Velocity], force: Read[Force], mass: Read[Mass], time: Read[Time]) -> None:
    vel.x += force.x * mass.inverse * time.dt
    vel.y += force.y * mass.inverse * time.dt
    vel.z += force.z * mass.inverse * time.dt


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]) -> None:
    pos.x += vel.x * time.dt
    pos.y += vel.y * time.dt
    pos.z += vel.z * time.dt


@ecs.system
def bounce(pos: Write[Position], vel: Write[Velocity]) -> None:
    if pos.y < 0.0:
        pos.y = -pos.y
        vel.y = 10.0


@ecs.system
def warm(heat: Write[Heat], vel: Read[Velocity]) -> None:
    heat.value = 0.9 * heat.value + 0.001 * (vel.x * vel.x + vel.y * vel.y + vel.z * vel.z)


@ecs.system
def burn(health: Write[Health], heat: Read[Heat], time: Read[Time]) -> None:
    health.hp = min(max(health.hp + (health.regen - heat.value) * time.dt, 0.0), 100.0)


@ecs.system
def grow(age: Write[Age], time: Read[Time]) -> None:
    age.seconds += time.dt


SYSTEMS = [weigh, drag, accelerate, move, bounce, warm, burn, grow]
LAYOUT = {kind: COMPONENTS[kind.__name__] for kind in (Position, Velocity, Force, Mass, Health, Age, Heat)}
MOTION = {kind: LAYOUT[kind] for kind in (Position, Velocity)}


def scene(particles: Particles) -> Scene:
    def populate(world: ecs.World) -> np.ndarray:
        ids = []
        for present, span in particles.archetypes:
            parts = columns.components(LAYOUT, particles.start[:, span])
            kept = [part for name, part in zip(COMPONENTS, parts, strict=True) if name in present]
            ids.append(world.spawn_batch(span.stop - span.start, *kept))
        return np.concatenate(ids)

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        particles.check_exact(columns.read(world, LAYOUT, ids), frames)

    return Scene(SYSTEMS, populate, check)
