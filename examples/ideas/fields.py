"""Fields that hold several numbers: a vector, an `Array` of fixed length, and a `Buffer` that grows.

Output:
    Vec2(6.0, 8.0)
    [0. 5. 5.]
    [5.0, 10.0]
"""

import ecsjobs as ecs
from ecsjobs import Array, Buffer, Vec2, Write, f32


@ecs.component
class Rover:
    place: Vec2
    goal: Vec2
    last_steps: Array[f32, 3]
    distances: Buffer[f32]


@ecs.system
def drive(rover: Write[Rover]) -> None:
    step = (rover.goal - rover.place).normalized() * 5.0
    rover.place += step
    rover.last_steps[:-1] = rover.last_steps[1:]
    rover.last_steps[-1] = step.length()
    rover.distances.append(rover.place.length())


world = ecs.World()
rover = world.get(world.spawn(Rover), Rover)
rover.goal = Vec2(30, 40)
ecs.Schedule(drive).run(world, frames=2)
print(rover.place)
print(rover.last_steps)
print([float(distance) for distance in rover.distances])
