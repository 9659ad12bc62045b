"""`merge` brings a level that was built in one world into another, under new ids.

Output:
    entities: 5
    the lever opens its own door: True
    the second copy has another door: True
"""

import ecsjobs as ecs
from ecsjobs import Entity


@ecs.component
class Player: ...


@ecs.component
class Door: ...


@ecs.component
class Lever:
    opens: Entity


level = ecs.World()
door = level.spawn(Door)
lever = level.spawn(Lever(door))

game = ecs.World()
game.spawn(Player)
first, second = game.merge(level), game.merge(level)  # each maps the level's ids to the game's
print("entities:", len(game))
print("the lever opens its own door:", game.get(first[lever], Lever).opens == first[door])
print("the second copy has another door:", game.get(second[lever], Lever).opens != first[door])
