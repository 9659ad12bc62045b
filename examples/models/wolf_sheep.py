"""Wolves and sheep: each wanders, eats, and starves or breeds. Sheep act first, and grass grows back."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import Cells, Commands, Enabled, Entity, Query, Read, Rng, Time, With, Write, f64, i32

SIDE, SHEEP, WOLVES, REGROWTH, STEPS = 100, 1000, 500, 10, 100
GRASS_MEAL, SHEEP_MEAL, SHEEP_FERTILITY, WOLF_FERTILITY = 5, 13, 0.4, 0.2
MOVES = tuple((dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)


@ecs.component
class Animal:
    x: i32
    y: i32
    energy: f64


@ecs.component(enableable=True)
class Sheep: ...


@ecs.component
class Wolf: ...


@ecs.resource
class Grass:
    grown_at: Annotated[NDArray[np.int32], 2]


Flock = Annotated[Query[Entity, Enabled[Sheep], With[Sheep]], Cells(Animal, (SIDE, SIDE))]


def wander(animal: Animal, rng: Rng) -> None:
    dx, dy = rng.choice(MOVES)
    animal.x, animal.y, animal.energy = (animal.x + dx) % SIDE, (animal.y + dy) % SIDE, animal.energy - 1


def starve_or_breed(me: Entity, animal: Animal, fertility: float, rng: Rng, commands: Commands) -> None:
    if animal.energy < 0:
        commands.despawn(me)
    elif rng.random() < fertility:
        animal.energy /= 2
        commands.clone(me)


@ecs.system(With[Sheep], order="random")
def graze(
    me: Entity, sheep: Write[Animal], grass: Write[Grass], now: Read[Time], rng: Rng, do: Commands
) -> None:
    wander(sheep, rng)
    if grass.grown_at[sheep.x, sheep.y] <= now.frame:
        grass.grown_at[sheep.x, sheep.y] = now.frame + REGROWTH
        sheep.energy += GRASS_MEAL
    starve_or_breed(me, sheep, SHEEP_FERTILITY, rng, do)


@ecs.system(With[Wolf], order="random")
def hunt(me: Entity, wolf: Write[Animal], flock: Flock, rng: Rng, do: Commands) -> None:
    wander(wolf, rng)
    if prey := flock.at(wolf.x, wolf.y):
        sheep, alive = rng.choice(prey)
        alive.value = False  # at once, so that no other wolf eats it too
        do.despawn(sheep)
        wolf.energy += SHEEP_MEAL
    starve_or_breed(me, wolf, WOLF_FERTILITY, rng, do)


schedule = ecs.Schedule(graze, ecs.sync, hunt)


def build(seed: int = 0) -> ecs.World:
    world, random = ecs.World(seed), np.random.default_rng(seed)
    world.set_resource(
        Grass(random.integers(1, REGROWTH + 1, (SIDE, SIDE)) * random.integers(2, size=(SIDE, SIDE)))
    )
    for kind, count, meal in ((Sheep, SHEEP, GRASS_MEAL), (Wolf, WOLVES, SHEEP_MEAL)):
        x, y = random.integers(SIDE, size=(2, count))
        world.spawn_batch(count, kind, Animal(x, y, random.uniform(1, 2 * meal, count)))
    return world


if __name__ == "__main__":
    from matplotlib import pyplot

    world = build()
    histories = {kind.__name__: world.collect(world.query(kind)) for kind in (Sheep, Wolf)}
    schedule.run(world, frames=STEPS)
    for name, history in histories.items():
        history.to_pandas().groupby("frame").size().plot(label=name, legend=True)
    pyplot.savefig("wolf_sheep.png")
    print("Wrote wolf_sheep.png")
