"""Reynolds' flocking: each bird in turn steers towards its neighbours and their heading, to a point."""

import math
from typing import Annotated

import numpy as np

import ecsjobs as ecs
from ecsjobs import Entity, Grid, Query, Read, Write, f64

SIDE, BIRDS, SIGHT, TOO_CLOSE, STEPS = 150.0, 400, 15.0, 1.0, 100
COHESION, SEPARATION, MATCHING = 0.03, 0.015, 0.05


@ecs.component
class Bird:
    x: f64
    y: f64
    dx: f64
    dy: f64


Sky = Annotated[Query[Entity, Read[Bird]], Grid(Bird, cell=SIGHT, wrap=(SIDE, SIDE))]


@ecs.system(order="random")
def fly(me: Entity, bird: Write[Bird], sky: Sky) -> None:
    count, pull_x, pull_y = 0, 0.0, 0.0
    for entity, other in sky.within(bird.x, bird.y, SIGHT):
        if entity != me:
            x, y = sky.offset(other.x - bird.x, other.y - bird.y)
            weight = COHESION - (SEPARATION if x * x + y * y < TOO_CLOSE**2 else 0.0)
            pull_x += weight * x + MATCHING * other.dx
            pull_y += weight * y + MATCHING * other.dy
            count += 1
    dx, dy = bird.dx + pull_x / max(count, 1), bird.dy + pull_y / max(count, 1)
    speed = math.sqrt(dx * dx + dy * dy)
    bird.dx, bird.dy = dx / speed, dy / speed
    bird.x, bird.y = (bird.x + bird.dx) % SIDE, (bird.y + bird.dy) % SIDE


schedule = ecs.Schedule(fly)


def build(seed: int = 0) -> ecs.World:
    world, random = ecs.World(seed), np.random.default_rng(seed)
    (x, y), heading = random.uniform(0, SIDE, (2, BIRDS)), random.uniform(0, math.tau, BIRDS)
    world.spawn_batch(BIRDS, Bird(x, y, np.cos(heading), np.sin(heading)))
    return world


if __name__ == "__main__":
    from matplotlib import pyplot

    schedule.run(world := build(), frames=STEPS)
    pyplot.quiver(*(world.query(Bird).column(Bird, name) for name in ("x", "y", "dx", "dy")))
    pyplot.savefig("flocking.png")
    print("Wrote flocking.png")
