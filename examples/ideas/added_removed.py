"""`Added` and `Removed` list exactly the entities that gained or lost a component.

Output:
    Alarm(lit=2, out=0)
    Alarm(lit=0, out=0)
    Alarm(lit=1, out=3)
"""

import ecsjobs as ecs
from ecsjobs import Added, Removed, Write


@ecs.component
class Burning: ...


@ecs.resource
class Alarm:
    lit: int
    out: int


@ecs.job
def notice(lit: Added[Burning], out: Removed[Burning], alarm: Write[Alarm]) -> None:
    alarm.lit, alarm.out = len(lit), len(out)  # each also iterates over its ids


def frame() -> None:
    schedule.run(world)
    print(world.resource(Alarm))


world, schedule = ecs.World(), ecs.Schedule(notice)
barn, mill, well = world.spawn(Burning), world.spawn(Burning), world.spawn()
frame()  # at first, every holder counts as added
frame()

world.remove(barn, Burning)
world.despawn(mill)  # a despawn is a removal
world.add(well, Burning)
world.remove(well, Burning)  # undone, and still reported both ways
frame()
