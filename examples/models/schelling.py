"""Schelling's segregation: whoever has too few neighbours of their own group moves to an empty cell."""

from typing import Annotated

import numpy as np

import ecsjobs as ecs
from ecsjobs import Cells, Query, Read, Rng, Write, i32

SIDE, AGENTS, RADIUS, WANTED, STEPS = 100, 8000, 2, 8, 20


@ecs.component
class Resident:
    x: i32
    y: i32
    group: i32


Town = Annotated[Query[Read[Resident]], Cells(Resident, (SIDE, SIDE))]


@ecs.system(order="random")
def settle(me: Write[Resident], town: Town, rng: Rng) -> None:
    alike = 0
    for other in town.around(me.x, me.y, RADIUS):
        alike += other.group == me.group
    if alike < WANTED:
        me.x, me.y = town.random_empty(rng)


schedule = ecs.Schedule(settle)


def build(seed: int = 0) -> ecs.World:
    world, cells = ecs.World(seed), np.random.default_rng(seed).permutation(SIDE * SIDE)[:AGENTS]
    world.spawn_batch(AGENTS, Resident(cells % SIDE, cells // SIDE, np.arange(AGENTS) % 2))
    return world


if __name__ == "__main__":
    from matplotlib import pyplot

    schedule.run(world := build(), frames=STEPS)
    town = world.query(Resident).to_pandas()
    town.plot.scatter(
        "Resident.x", "Resident.y", s=9, marker="s", c=[f"C{n}" for n in town["Resident.group"]]
    )
    pyplot.savefig("schelling.png")
    print("Wrote schelling.png")
