"""A `Prefab` is a template that queries pass over. `clone` copies it with its children.

Output:
    tanks: 0
    tanks: 3, turrets: 3
    each aims its own turret: True
"""

import ecsjobs as ecs
from ecsjobs import ChildOf, Commands, Entity, Prefab, Read


@ecs.component
class Tank:
    turret: Entity


@ecs.component
class Turret: ...


@ecs.component
class Factory:
    template: Entity


@ecs.system
def build(factory: Read[Factory], commands: Commands) -> None:
    commands.clone(factory.template)


world = ecs.World()
turret = world.spawn(Prefab, Turret)  # the tag hides only its holder, so each part has it
template = world.spawn(Prefab, Tank(turret))
world.relate(turret, ChildOf, template)
tanks = world.query(Entity, Read[Tank])
print("tanks:", len(tanks))

world.clone(template, 2)
world.spawn(Factory(template))
ecs.Schedule(build).run(world)
print(f"tanks: {len(tanks)}, turrets: {len(world.query(Turret))}")
print("each aims its own turret:", all(tank.turret in world.sources(ChildOf, id_) for id_, tank in tanks))
