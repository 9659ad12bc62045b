"""Two systems that share nothing, for the tests of traces and of the report."""

from kit import Health, Position, Velocity

import ecsjobs as ecs
from ecsjobs import Read, Write


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity]):
    pos.x += vel.x


@ecs.system
def heal(health: Write[Health]):
    health.points += 1
