"""Flocking as one parallel system that reads its neighbours through a `Grid`."""

from typing import Annotated

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.ours.scene import DEFAULT_WORKERS, runner
from benchmarks.peers import mesa_boids, prange, prange_boids
from benchmarks.reference.flock import (
    CROWDED_SQUARED,
    RADIUS,
    Flock,
    at_cruising_speed,
    restarting,
    steer,
    wrapped,
)
from ecsjobs import Grid, Query, Read, Write, f32

ZERO = np.float32(0)


@ecs.component
class Spot:
    x: f32
    y: f32


@ecs.component
class Heading:
    x: f32
    y: f32


LAYOUT = {Spot: ["x", "y"], Heading: ["x", "y"]}


def _flying(width: np.float32):
    grid = Grid(Spot, cell=RADIUS, wrap=(float(width), float(width)))

    @ecs.system
    def fly(
        pos: Write[Spot], vel: Write[Heading], others: Annotated[Query[Read[Spot], Read[Heading]], grid]
    ) -> None:
        count = offset_x = offset_y = velocity_x = velocity_y = crowd_x = crowd_y = ZERO
        for other_pos, other_vel in others.within(pos.x, pos.y, RADIUS):
            dx, dy = others.offset(other_pos.x - pos.x, other_pos.y - pos.y)
            count += 1.0
            offset_x += dx
            offset_y += dy
            velocity_x += other_vel.x
            velocity_y += other_vel.y
            if dx * dx + dy * dy < CROWDED_SQUARED:
                crowd_x += dx
                crowd_y += dy
        vel.x, vel.y = at_cruising_speed(
            steer(vel.x, offset_x, velocity_x, crowd_x, count),
            steer(vel.y, offset_y, velocity_y, crowd_y, count),
        )
        pos.x, pos.y = wrapped(pos.x + vel.x, width), wrapped(pos.y + vel.y, width)

    return fly


def side(flock: Flock) -> Side:
    world = ecs.World()
    ids = columns.spawn(world, LAYOUT, flock.start)
    run = restarting(
        runner(ecs.Schedule(_flying(flock.width)), world),
        lambda: world.add(ids, *columns.components(LAYOUT, flock.start)),
    )
    return Side(
        OURS, run, lambda frames: flock.check(columns.read(world, LAYOUT, ids), frames), DEFAULT_WORKERS
    )


def measure(bench: Bench) -> None:
    many, few = bench.size((100_000, 2_000), (300, 300))
    large, small = Flock(many), Flock(few)
    race = bench.race(f"{amount(many)} boids", side(large), prange_boids.side(large))
    bench.within(race, prange.NAME, 1.15)
    race = bench.race(f"{amount(few)} boids", side(small), bench.peer(mesa_boids.side, small))
    bench.faster_than(race, mesa_boids.NAME, 100)
