"""Systems and traces for the tests of traces and of the report."""

import functools

from kit import Health, Position, Velocity
from schedules import SYSTEMS, random_world

import ecsjobs as ecs
from ecsjobs import Read, Write


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity]):
    pos.x += vel.x


@ecs.system
def heal(health: Write[Health]):
    health.points += 1


def traced(items, world, spans_per_worker=250_000, **options):
    with ecs.record(spans_per_worker) as trace:
        ecs.Schedule(items).run(world, **{"frames": 20, "workers": 1, "fuse": False, **options})
    return trace


@functools.cache
def every_kind():
    """A trace with every kind of system and of job."""
    return traced(SYSTEMS, random_world(0), frames=3, workers=3, fuse=True)
