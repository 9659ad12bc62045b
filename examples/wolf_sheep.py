"""Wolves, sheep and grass, swept over how much a sheep feeds a wolf. Plots the populations.

python examples/wolf_sheep.py [--gains N ...] [--seeds N] [--frames N] [--plot FILE] [--dask ADDRESS]
"""

import argparse
import importlib.util
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import (
    AddTo,
    ArgMax,
    Buffer,
    Commands,
    Entity,
    Grid,
    Query,
    Read,
    Rng,
    Time,
    With,
    Write,
    f32,
    i32,
)

SIDE, REACH = 100, 0.55
REGROWTH_FRAMES, GRASS_GAIN = 30, 4.0
SHEEP_FERTILITY, WOLF_FERTILITY = 0.04, 0.05


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Animal:
    energy: f32
    fertility: f32


@ecs.component
class Sheep: ...


@ecs.component
class Claim:
    """The strongest bid for a sheep in this frame."""

    strength: f32
    wolf: Entity
    gain: f32


@ecs.component
class Wolf:
    gain: f32


@ecs.resource
class Meadow:
    ripe_at: Annotated[NDArray[np.int32], 2]  # by square, the frame from which it has grass


@ecs.resource
class Census:
    sheep: Buffer[i32]
    wolves: Buffer[i32]


Flock = Annotated[Query[Read[Position], With[Sheep]], Grid(Position, cell=2.0, wrap=(SIDE, SIDE))]


@ecs.system
def wander(pos: Write[Position], animal: Write[Animal], rng: Rng) -> None:
    pos.x = (pos.x + rng.uniform(-1.5, 1.5)) % SIDE
    pos.y = (pos.y + rng.uniform(-1.5, 1.5)) % SIDE
    animal.energy -= 1.0


@ecs.system(With[Sheep])
def graze(pos: Read[Position], animal: Write[Animal], meadow: Write[Meadow], time: Read[Time]) -> None:
    square = int(pos.x) % SIDE, int(pos.y) % SIDE
    if meadow.ripe_at[square] <= time.frame:
        meadow.ripe_at[square] = time.frame + REGROWTH_FRAMES
        animal.energy += GRASS_GAIN


@ecs.system
def hunt(
    wolf: Entity,
    own: Read[Wolf],
    pos: Read[Position],
    animal: Read[Animal],
    flock: Flock,
    bids: Query[ArgMax[Claim]],
) -> None:
    # Two wolves may pick one sheep. Each only bids for it, so they all hunt in parallel.
    sheep = flock.nearest(pos.x, pos.y, REACH)
    if sheep != ecs.NO_ENTITY:
        bid = bids[sheep]
        bid.strength, bid.wolf, bid.gain = animal.energy, wolf, own.gain


@ecs.system
def devour(entity: Entity, claim: Read[Claim], pack: Query[AddTo[Animal]], commands: Commands) -> None:
    if claim.wolf != ecs.NO_ENTITY:
        pack[claim.wolf].energy += claim.gain
        commands.despawn(entity)


@ecs.system
def starve_or_breed(entity: Entity, animal: Write[Animal], rng: Rng, commands: Commands) -> None:
    if animal.energy < 0.0:
        commands.despawn(entity)
    elif rng.random() < animal.fertility:
        animal.energy /= 2
        commands.clone(entity)


@ecs.job
def count(flock: Query[Entity, With[Sheep]], pack: Query[Read[Wolf]], census: Write[Census]) -> None:
    census.sheep.append(len(flock))
    census.wolves.append(len(pack))


schedule = ecs.Schedule(wander, graze, hunt, devour, ecs.sync, starve_or_breed, ecs.sync, count)


def new_world(seed: int, gain: float) -> ecs.World:
    world, random = ecs.World(seed=seed), np.random.default_rng(seed)
    world.set_resource(
        Meadow(random.integers(-REGROWTH_FRAMES, REGROWTH_FRAMES, (SIDE, SIDE)).astype(np.int32))
    )
    for kinds, number, meal, fertility in (
        ((Sheep, Claim), 1000, GRASS_GAIN, SHEEP_FERTILITY),
        ((Wolf(gain),), 200, gain, WOLF_FERTILITY),
    ):
        position = Position(*random.uniform(0, SIDE, (2, number)))
        world.spawn_batch(number, *kinds, position, Animal(random.uniform(0, 2 * meal, number), fertility))
    return world


def simulate(seed: int, gain: float, frames: int) -> np.ndarray:
    """The sheep and the wolves after each frame."""
    world = new_world(seed, gain)
    schedule.run(world, frames=frames)
    census = world.resource(Census)
    return np.array([list(census.sheep), list(census.wolves)])


def plot(gains: list[float], populations: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 * len(gains), 3.4), layout="constrained")
    panels = figure.subplots(1, len(gains), sharey=True, squeeze=False)[0]
    for panel, gain, runs in zip(panels, gains, populations, strict=True):
        panel.plot(runs[:, 0].T, color="tab:blue", alpha=0.6, linewidth=1)
        panel.plot(runs[:, 1].T, color="tab:orange", alpha=0.6, linewidth=1)
        panel.set(title=f"A sheep feeds a wolf for {gain:g} frames", xlabel="Frame")
    panels[0].set_ylabel("Animals (a line for each seed)")
    lines = panels[0].lines
    panels[0].legend([lines[0], lines[-1]], ["Sheep", "Wolves"])
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gains", type=float, nargs="+", default=[20, 30, 50])
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--plot", default="wolf_sheep.png", help="default: %(default)s")
    parser.add_argument("--dask", help="the address of a Dask scheduler; default: local processes")
    options = parser.parse_args()
    if min(options.seeds, options.frames) < 1 or not all(0 <= gain <= 1e6 for gain in options.gains):
        parser.error("--seeds and --frames are 1 or more, and --gains from 0 to a million")
    for library in ("matplotlib", *["distributed"] * bool(options.dask)):
        if not importlib.util.find_spec(library):
            parser.error(f"it needs {library}. Run `pip install {library}`")

    seeds = range(options.seeds)
    runs = [
        {"seed": seed, "gain": gain, "frames": options.frames} for gain in options.gains for seed in seeds
    ]
    if options.dask:
        from distributed import Client

        with Client(options.dask) as client:
            results = ecs.sweep(simulate, runs, client)
    else:
        results = ecs.sweep(simulate, runs)
    populations = np.reshape(results, (len(options.gains), options.seeds, 2, options.frames))

    print("gain  mean sheep  mean wolves  runs in which both last")
    for gain, own in zip(options.gains, populations, strict=True):
        sheep, wolves = own.mean(axis=(0, 2))
        print(
            f"{gain:4g}  {sheep:10.0f}  {wolves:11.0f}  {own[:, :, -1].all(axis=1).sum()} of {options.seeds}"
        )
    plot(options.gains, populations, options.plot)
    print(f"Wrote {options.plot}")


if __name__ == "__main__":
    main()
