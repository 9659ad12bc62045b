"""A shared component is stored once for each value, and keeps the entities with that value together.

Output:
    texture 1: a batch of 300
    texture 2: a batch of 200
    swayed: 200
    texture 1: a batch of 250
    texture 2: a batch of 250
"""

import ecsjobs as ecs
from ecsjobs import Read, Write, f32, i32


@ecs.component
class Position:
    x: f32


@ecs.component(storage="shared")
class Sprite:
    texture: i32


ROCK, GRASS = Sprite(1), Sprite(2)


@ecs.system(GRASS)  # a value is a filter
def sway(pos: Write[Position]) -> None:
    pos.x += 1.0


def draw() -> None:
    for sprite, pos in world.query(Read[Sprite], Read[Position]).arrays():
        print(f"texture {sprite.texture[0]}: a batch of {len(pos.x)}")


world = ecs.World()
rocks = world.spawn_batch(300, Position, ROCK)
world.spawn_batch(200, Position, GRASS)
draw()

ecs.Schedule(sway).run(world)
print("swayed:", sum(pos.x > 0 for pos in world.query(Position)))

world.add(rocks[:50], GRASS)  # a value is immutable, so an entity is given another
draw()
