"""`Changed` skips the chunks that nobody has written since the system last ran.

Output:
    first run: visited 10000
    nothing written: visited 0
    one entity written: visited 1024
"""

import ecsjobs as ecs
from ecsjobs import Changed, Read, Sum, Write, f32


@ecs.component
class Radius:
    value: f32 = 1.0


@ecs.component
class Area:
    value: f32


@ecs.resource
class Visits:
    count: int


@ecs.system(Changed[Radius])
def measure(radius: Read[Radius], area: Write[Area], visits: Sum[Visits]) -> None:
    area.value = 3.14159 * radius.value**2
    visits.count += 1


def frame(title: str) -> None:
    schedule.run(world)
    print(f"{title}: visited {world.resource(Visits).count}")


world, schedule = ecs.World(), ecs.Schedule(measure)
circles = world.spawn_batch(10_000, Radius, Area)
frame("first run")
frame("nothing written")
world.get(circles[0], Radius).value = 2.0
frame("one entity written")  # the rest of its chunk comes with it
