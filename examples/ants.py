"""Ants lay scent that diffuses, and compete for food. No system runs on one worker.

python examples/ants.py [--ants N] [--frames N] [--seed N] [--workers N] [--picture FILE]
"""

import argparse
import importlib.util
import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import (
    AddTo,
    ArgMin,
    Commands,
    Each,
    Entity,
    Grid,
    Index,
    Query,
    Read,
    Rng,
    With,
    Write,
    f32,
    i64,
)

SIDE, NEST, NEST_RADIUS = 256, 128.0, 6.0
PILES, CRUMBS_AN_ANT = 5, 3
REACH = 1.5
FEELER_LENGTH, FEELER_ANGLE, TURN, WOBBLE = 5.0, 0.6, 0.35, 0.25
DIFFUSION, KEPT = 0.1, 0.97  # in each frame
FAINT = 1e-3  # a weaker scent is gone


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Ant:
    heading: f32
    wants: Entity = ecs.NO_ENTITY  # the crumb that it has claimed in this frame
    laden: bool = False


@ecs.component
class Claim:
    """On a crumb: the nearest of the ants that want it."""

    distance: f32
    ant: Entity


@ecs.resource
class Scent:
    level: Annotated[NDArray[np.float32], 2]


@ecs.resource
class Larder:
    crumbs: i64 = 0


Crumbs = Annotated[Query[Read[Position], With[Claim]], Grid(Position, cell=2 * REACH)]


def smell(scent: Scent, pos: Position, angle: float) -> f32:
    x, y = pos.x + FEELER_LENGTH * math.cos(angle), pos.y + FEELER_LENGTH * math.sin(angle)
    return scent.level[math.floor(x) % SIDE, math.floor(y) % SIDE]


@ecs.system
def walk(ant: Write[Ant], pos: Write[Position], scent: Read[Scent], rng: Rng) -> None:
    """A laden ant heads home. The others turn towards the stronger scent."""
    if ant.laden:
        ant.heading = math.atan2(NEST - pos.y, NEST - pos.x)
    else:
        left, right = (
            smell(scent, pos, ant.heading + FEELER_ANGLE),
            smell(scent, pos, ant.heading - FEELER_ANGLE),
        )
        ant.heading += TURN * (left - right) / (left + right + FAINT)
    ant.heading += rng.uniform(-WOBBLE, WOBBLE)
    pos.x = (pos.x + math.cos(ant.heading)) % SIDE
    pos.y = (pos.y + math.sin(ant.heading)) % SIDE


@ecs.system
def claim(
    me: Entity, ant: Write[Ant], pos: Read[Position], crumbs: Crumbs, claims: Query[ArgMin[Claim]]
) -> None:
    ant.wants = ecs.NO_ENTITY if ant.laden else crumbs.nearest(pos.x, pos.y, REACH)
    if ant.wants != ecs.NO_ENTITY:
        crumb, own = crumbs[ant.wants], claims[ant.wants]
        own.distance, own.ant = math.hypot(crumb.x - pos.x, crumb.y - pos.y), me


@ecs.system
def pick_up(me: Entity, ant: Write[Ant], claims: Query[Read[Claim]], commands: Commands) -> None:
    if ant.wants != ecs.NO_ENTITY and claims[ant.wants].ant == me:
        ant.laden = True
        commands.despawn(ant.wants)


@ecs.system
def carry(ant: Write[Ant], pos: Read[Position], scent: AddTo[Scent], larder: AddTo[Larder]) -> None:
    if not ant.laden:
        return
    if math.hypot(pos.x - NEST, pos.y - NEST) > NEST_RADIUS:
        scent.level[int(pos.x) % SIDE, int(pos.y) % SIDE] += 1.0
    else:
        larder.crumbs += 1
        ant.laden, ant.heading = False, ant.heading + math.pi


@ecs.system
def diffuse(cell: Each[Scent], at: Index, before: Read[Scent]) -> None:
    (i, j), old = at, before.level
    around = old[i - 1, j] + old[(i + 1) % SIDE, j] + old[i, j - 1] + old[i, (j + 1) % SIDE]
    level = KEPT * ((1 - DIFFUSION) * old[i, j] + DIFFUSION * around / 4)
    cell.level = level if level > FAINT else 0.0


schedule = ecs.Schedule(walk, claim, pick_up, carry, diffuse)


def colony(ants: int, seed: int = 0) -> ecs.World:
    world, random = ecs.World(seed=seed), np.random.default_rng(seed)
    world.set_resource(Scent(np.zeros((SIDE, SIDE), np.float32)))
    world.spawn_batch(ants, Position(NEST, NEST), Ant(random.uniform(0, math.tau, ants)))
    angles, distances = random.uniform(0, math.tau, PILES), random.uniform(40, 100, PILES)
    piles = NEST + distances * np.array([np.cos(angles), np.sin(angles)])
    crumbs = ants * CRUMBS_AN_ANT
    places = piles[:, np.arange(crumbs) % PILES] + random.normal(0, 4, (2, crumbs))
    world.spawn_batch(crumbs, Position(*places), Claim)
    return world


def draw(world: ecs.World, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 7), layout="constrained")
    panel = figure.subplots()
    panel.imshow(np.log1p(world.resource(Scent).level.T), "Blues", origin="lower", extent=(0, SIDE, 0, SIDE))
    for kind, name, colour in ((Ant, "Ants", "black"), (Claim, "Food", "tab:orange")):
        found = world.query(Position, kind)
        x, y = (found.column(Position, axis) for axis in "xy")
        panel.scatter(x, y, 0.6, colour, linewidths=0, label=name)
    panel.set(title="Scent, in blue", xticks=[], yticks=[])
    panel.legend(markerscale=8, loc="upper right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ants", type=int, default=10_000)
    parser.add_argument("--frames", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--picture", help="save the last frame as an image")
    options = parser.parse_args()
    if min(options.ants, options.frames, options.seed) < 0 or (options.workers or 1) < 1:
        parser.error("--ants, --frames and --seed are 0 or more, and --workers 1 or more")
    if options.picture and not importlib.util.find_spec("matplotlib"):
        parser.error("--picture needs matplotlib. Run `pip install matplotlib`")

    world = colony(options.ants, options.seed)
    schedule.run(world, frames=options.frames, workers=options.workers)
    carried = int(world.query(Ant).column(Ant, "laden").sum())
    stored, left = world.resource(Larder).crumbs, len(world.query(Claim))
    print(f"After {options.frames:,} frames: {stored:,} crumbs stored, {carried:,} carried, {left:,} left")
    print(f"Digest: {world.digest()}")
    if options.picture:
        draw(world, options.picture)


if __name__ == "__main__":
    main()
