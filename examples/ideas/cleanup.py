"""A cleanup component outlives `despawn`, so that a system can free what the entity held outside the world.

Output:
    playing channel 7
    despawned: alive=False, has Voice=True
    stopping channel 7
    cleaned up: has Voice=False
"""

import ecsjobs as ecs
from ecsjobs import Commands, Entity, Read, Without, i32


@ecs.component
class Siren:
    channel: i32


@ecs.component(cleanup=True)
class Voice:
    channel: i32


@ecs.system(Without[Voice], python=True)  # just born
def start(entity: Entity, siren: Read[Siren], commands: Commands) -> None:
    print("playing channel", siren.channel)
    commands.add(entity, Voice(siren.channel))


@ecs.system(Without[Siren], python=True)  # just died: only its cleanup components are left
def stop(entity: Entity, voice: Read[Voice], commands: Commands) -> None:
    print("stopping channel", voice.channel)
    commands.remove(entity, Voice)


world, schedule = ecs.World(), ecs.Schedule(start, stop)
ambulance = world.spawn(Siren(7))
schedule.run(world, frames=3)

world.despawn(ambulance)
print(f"despawned: alive={world.alive(ambulance)}, has Voice={world.has(ambulance, Voice)}")
schedule.run(world, frames=3)
print(f"cleaned up: has Voice={world.has(ambulance, Voice)}")
