"""An enableable component is switched off and on with no row moved. Queries count it as absent while off.

Output:
    fuel [1, 2, 3], running [True, True, True]
    fuel [0, 1, 2], running [False, True, True]
    fuel [0, 0, 1], running [False, False, True]
    all 3 have an Engine, and a query finds 1
"""

import ecsjobs as ecs
from ecsjobs import Enabled, Read, With, Write, i32


@ecs.component
class Tank:
    fuel: i32


@ecs.component(enableable=True)
class Engine: ...


@ecs.system(With[Engine])  # only where it is on
def burn(tank: Write[Tank]) -> None:
    tank.fuel -= 1


@ecs.system
def stall(tank: Read[Tank], running: Enabled[Engine]) -> None:  # on and off alike
    running.value = tank.fuel > 0


world, schedule = ecs.World(), ecs.Schedule(burn, stall)
cars = world.spawn_batch(3, Tank([2, 3, 4]), Engine)
for _ in range(3):
    schedule.run(world)
    fuel = [world.get(car, Tank).fuel for car in cars]
    print(f"fuel {fuel}, running {[world.enabled(car, Engine) for car in cars]}")

owners = sum(world.has(car, Engine) for car in cars)
print(f"all {owners} have an Engine, and a query finds {len(world.query(Engine))}")
