"""A system clones a prefab with two children, a buffer and a sparse component; or builds the same by hand."""

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours.scene import runner
from ecsjobs import Buffer, ChildOf, Commands, Entity, Prefab, Query, Read, With, f32, i32

BY_HAND = "spawn and relate"


@ecs.component
class Hull:
    strength: f32 = 100.0
    cargo: Buffer[i32]


@ecs.component(storage="sparse")
class Boosted:
    seconds: f32 = 3.0


@ecs.component
class Turret:
    side: f32
    ship: Entity


@ecs.resource
class Yard:
    prefab: Entity
    ships: i32


@ecs.job
def scrap(ships: Query[With[Hull]], commands: Commands) -> None:
    for ship in ships:
        commands.despawn(ship)


@ecs.job
def clone_ships(yard: Read[Yard], commands: Commands) -> None:
    for _ in range(yard.ships):
        commands.clone(yard.prefab)


@ecs.job
def build_ships(yard: Read[Yard], commands: Commands) -> None:
    for _ in range(yard.ships):
        ship = commands.spawn(Hull(100.0, (1, 2, 3)), Boosted)
        for side in (-1.0, 1.0):
            commands.relate(commands.spawn(Turret(side, ship)), ChildOf, ship)


def _side(name: str, count: int, schedule: ecs.Schedule) -> Side:
    world = ecs.World()
    prefab = world.spawn(Prefab, Hull(100.0, [1, 2, 3]), Boosted)
    world.relate(world.spawn_batch(2, Prefab, Turret([-1.0, 1.0], prefab)), ChildOf, prefab)
    world.set_resource(Yard(prefab, count))

    def check(_: int) -> None:
        ships = world.query(Entity, Read[Hull], With[Boosted])
        require(len(ships) == count and len(world) == 3 * count + 3, f"there are {len(world):,} entities")
        for ship, hull in ships:
            turrets = [world.get(child, Turret) for child in world.sources(ChildOf, ship)]
            is_whole = hull.cargo == [1, 2, 3] and turrets == [Turret(-1, ship), Turret(1, ship)]
            require(is_whole, f"{ship} is not like the prefab")

    return Side(name, runner(schedule, world), check)


def measure(bench: Bench) -> None:
    count = bench.size(10_000, 100)
    cloning = _side(OURS, count, ecs.Schedule(scrap, clone_ships))
    race = bench.race(
        f"{amount(count)} ships a frame, despawning included",
        cloning,
        _side(BY_HAND, count, ecs.Schedule(scrap, build_ships)),
    )
    bench.within(race, BY_HAND, 1.5)
