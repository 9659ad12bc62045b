"""Boltzmann wealth: each agent steps to a neighbouring cell, and gives a coin to someone who is there."""

from typing import Annotated

import numpy as np

import ecsjobs as ecs
from ecsjobs import Cells, Entity, Query, Rng, Write, i32

SIDE, AGENTS, STEPS = 20, 400, 100
MOVES = tuple((dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy)


@ecs.component
class Place:
    x: i32
    y: i32


@ecs.component
class Purse:
    coins: i32 = 1


Market = Annotated[Query[Entity, Write[Purse]], Cells(Place, (SIDE, SIDE))]


@ecs.system(order="random")
def trade(place: Write[Place], purse: Write[Purse], market: Market, rng: Rng) -> None:
    dx, dy = rng.choice(MOVES)
    place.x, place.y = (place.x + dx) % SIDE, (place.y + dy) % SIDE
    # The lattice follows a move from the next agent on, so this one is not among those here.
    if purse.coins > 0 and (others := market.at(place.x, place.y)):
        _, theirs = rng.choice(others)
        theirs.coins += 1
        purse.coins -= 1


schedule = ecs.Schedule(trade)


def build(seed: int = 0) -> ecs.World:
    world = ecs.World(seed)
    world.spawn_batch(AGENTS, Place(*np.random.default_rng(seed).integers(SIDE, size=(2, AGENTS))), Purse)
    return world


def gini(coins: np.ndarray) -> float:
    """0 if all have the same, and near 1 if one has everything."""
    return 1 + (1 - 2 * np.sort(coins).cumsum().sum() / coins.sum()) / len(coins)


if __name__ == "__main__":
    from matplotlib import pyplot

    world = build()
    history = world.collect(world.query(Purse))
    schedule.run(world, frames=STEPS)
    history.to_pandas().groupby("frame")["Purse.coins"].apply(gini).plot(ylabel="Gini coefficient")
    pyplot.savefig("boltzmann.png")
    print("Wrote boltzmann.png")
