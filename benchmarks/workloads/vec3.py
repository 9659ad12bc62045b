"""frame8 with one Vec3 field in place of each x, y and z."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours import particles as plain
from benchmarks.ours.particles import Age, Health, Heat, Mass, burn, grow
from benchmarks.ours.scene import Scene
from benchmarks.reference.particles import Particles
from ecsjobs import Read, Time, Vec3, Write


@ecs.component
class Place:
    value: Vec3


@ecs.component
class Motion:
    value: Vec3


@ecs.component
class Push:
    value: Vec3


@ecs.system
def weigh(force: Write[Push]) -> None:
    force.value = Vec3(1.0, -9.8, 0.5)


@ecs.system
def drag(force: Write[Push], vel: Read[Motion]) -> None:
    force.value -= vel.value * 0.1


@ecs.system
def accelerate(vel: Write[Motion], force: Read[Push], mass: Read[Mass], time: Read[Time]) -> None:
    vel.value += force.value * mass.inverse * time.dt


@ecs.system
def move(pos: Write[Place], vel: Read[Motion], time: Read[Time]) -> None:
    pos.value += vel.value * time.dt


@ecs.system
def bounce(pos: Write[Place], vel: Write[Motion]) -> None:
    if pos.value.y < 0.0:
        pos.value = Vec3(pos.value.x, -pos.value.y, pos.value.z)
        vel.value = Vec3(vel.value.x, 10.0, vel.value.z)


@ecs.system
def warm(heat: Write[Heat], vel: Read[Motion]) -> None:
    heat.value = 0.9 * heat.value + 0.001 * vel.value.dot(vel.value)


VECTORS = (Place, Motion, Push)
SCALARS = {kind: plain.LAYOUT[kind] for kind in (Mass, Health, Age, Heat)}


def scene(particles: Particles) -> Scene:
    def populate(world: ecs.World) -> np.ndarray:
        *triples, rest = np.split(particles.start, [3, 6, 9])
        vectors = [kind(rows.T) for kind, rows in zip(VECTORS, triples, strict=True)]
        return world.spawn_batch(rest.shape[1], *vectors, *columns.components(SCALARS, rest))

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        query = world.query(*(Read[kind] for kind in VECTORS))
        rows = columns.places(ids, query.entities())
        triples = [query.column(kind, "value")[rows].T for kind in VECTORS]
        particles.check_exact(np.concatenate([*triples, columns.read(world, SCALARS, ids)]), frames)

    return Scene([weigh, drag, accelerate, move, bounce, warm, burn, grow], populate, check)


def measure(bench: Bench) -> None:
    for count in bench.size([100_000, 1_000_000], [5_000]):
        particles = Particles(count)
        sides = plain.scene(particles).side("floats"), scene(particles).side("Vec3")
        race = bench.race(f"{amount(count)} entities", *sides, pace=FINE_PACE, ratios_only=True)
        bench.at_most(f"{race.title}: time against separate floats", race.ratio("Vec3", "floats"), 1.1)
