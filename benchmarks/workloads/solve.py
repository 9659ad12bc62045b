"""Which dwarves wield an axe? Half the creatures are dwarves, and a quarter of the weapons axes."""

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours import columns
from benchmarks.peers import sqlite_solve
from benchmarks.reference.armoury import Armoury
from ecsjobs import Commands, Entity, Read


@ecs.component
class Dwarf: ...


@ecs.component
class Weapon: ...


@ecs.component
class Axe: ...


@ecs.component
class Wants:
    weapon: Entity


@ecs.relation
class Wields: ...


@ecs.system
def arm(entity: Entity, wants: Read[Wants], commands: Commands) -> None:
    commands.relate(entity, Wields, wants.weapon)


def side(armoury: Armoury) -> Side:
    world = ecs.World()
    weapons = world.spawn_batch(len(armoury.is_axe), Weapon)
    creatures = world.spawn_batch(len(armoury.is_dwarf), Wants(weapons[armoury.weapon_of]))
    world.add(weapons[armoury.is_axe], Axe)
    world.add(creatures[armoury.is_dwarf], Dwarf)
    ecs.Schedule(arm).run(world)
    dwarf, weapon = ecs.variables("dwarf weapon")

    def solve() -> dict[str, np.ndarray]:
        return world.solve((dwarf, Dwarf), (dwarf, Wields, weapon), (weapon, Axe))

    def check(_frames: int) -> None:
        found = solve()
        armoury.check(columns.places(found["dwarf"], creatures), columns.places(found["weapon"], weapons))

    return Side(OURS, timed(solve), check)


def measure(bench: Bench) -> None:
    links = bench.size(1_000_000, 2_000)
    armoury = Armoury(links)
    race = bench.race(f"{amount(links)} links", side(armoury), sqlite_solve.side(armoury))
    bench.within(race, sqlite_solve.NAME, 1)
