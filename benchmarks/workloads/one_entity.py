"""One entity's whole life from Python, in a world that holds a thousand others."""

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.ours.particles import Heat, Position, Velocity, scene
from benchmarks.peers import esper_sides
from benchmarks.reference.particles import Particles

PACE = Pace(round_frames=10_000)


def side(residents: Particles) -> Side:
    world, others = ecs.World(), scene(residents)
    ids = others.populate(world)

    def cycle() -> None:
        entity = world.spawn(Position(1.0, 2.0, 3.0), Velocity(4.0, 5.0, 6.0))
        world.get(entity, Position).x = 7.0
        world.add(entity, Heat(8.0))
        world.remove(entity, Heat)
        world.despawn(entity)

    def check(_cycles: int) -> None:
        _check_each_step(world)
        require(len(world) == len(ids), "an entity outlived its cycle")
        others.check(world, ids, 0)

    return Side(OURS, timed(cycle), check)


def measure(bench: Bench) -> None:
    residents = Particles(1_000)
    race = bench.race("The cycle", side(residents), bench.peer(esper_sides.one_entity, residents), pace=PACE)
    bench.within(race, esper_sides.NAME, 5)


def _check_each_step(world: ecs.World) -> None:
    """A whole cycle leaves no trace, so go through one more and look on the way."""
    entity = world.spawn(Position(1.0, 2.0, 3.0), Velocity(4.0, 5.0, 6.0))
    world.get(entity, Position).x = 7.0
    world.add(entity, Heat(8.0))
    require(world.get(entity, Heat) == Heat(8.0), "add lost its value")
    world.remove(entity, Heat)
    require(not world.has(entity, Heat), "remove left the component")
    require(world.get(entity, Position) == Position(7.0, 2.0, 3.0), "the write was lost")
    world.despawn(entity)
    require(not world.alive(entity), "despawn left the entity alive")
