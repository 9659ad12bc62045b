"""Dwarves fight goblins. Creatures are composed from parts, and choose their targets with `world.solve`.

python examples/dwarves.py [--seed N]
"""

import argparse

import ecsjobs as ecs
from ecsjobs import (
    AddTo,
    Commands,
    Entity,
    Links,
    Not,
    Query,
    Read,
    Rng,
    Transitive,
    With,
    Without,
    World,
    i32,
)


@ecs.component(storage="object")
class Name:
    def __init__(self, text: str) -> None:
        self.text = text


@ecs.component
class Dwarf: ...


@ecs.component
class Goblin: ...


@ecs.component
class Health:
    points: i32


@ecs.component(storage="sparse")  # it comes and goes, and moves no row
class Flying: ...


@ecs.component
class Wings: ...


@ecs.component
class Weapon:
    damage: i32


@ecs.component
class Long:
    """A weapon that reaches what flies."""


@ecs.relation
class Wields: ...


@ecs.relation
class Attacks: ...


@ecs.relation(acyclic=True)
class LocatedIn: ...


@ecs.resource
class Battle:
    fortress: Entity


fighter, foe, weapon, spare, room = ecs.variables("fighter foe weapon spare room")
ROUNDS = 20


def name(world: World, entity: int) -> str:
    return world.get(entity, Name).text


@ecs.job(python=True)
def rearm(world: World) -> None:
    """A dwarf whose foe has flown out of reach takes a long weapon that lies in the room."""
    found = world.solve(
        (fighter, Dwarf),
        (fighter, Attacks, foe),
        (foe, Flying),
        (fighter, Wields, weapon),
        Not((weapon, Long)),
        (fighter, LocatedIn, room),
        (spare, LocatedIn, room),
        (spare, Long),
    )
    if len(found["fighter"]):  # one a round, so that no two take the same weapon
        dwarf, dropped, taken, floor = (found[key][0] for key in ("fighter", "weapon", "spare", "room"))
        world.relate(dropped, LocatedIn, floor)
        world.unrelate(taken, LocatedIn, floor)
        world.relate(dwarf, Wields, taken)  # it has one target, so this replaces the old link
        print(f"{name(world, dwarf)} drops the {name(world, dropped)} for the {name(world, taken)}")


@ecs.job(python=True)
def choose_targets(world: World) -> None:
    """In the fortress, each idle fighter takes the weakest foe in its room that its weapon can reach."""
    for side, enemy in ((Dwarf, Goblin), (Goblin, Dwarf)):
        found = world.solve(
            (fighter, side),
            Not((fighter, Attacks, spare)),  # `spare` is nowhere else, so this says "attacks nobody"
            (fighter, Wields, weapon),
            (fighter, LocatedIn, room),
            (room, Transitive[LocatedIn], world.resource(Battle).fortress),
            (foe, enemy),
            (foe, LocatedIn, room),
            Not((foe, Flying), Not((weapon, Long))),
        )
        for attacker in dict.fromkeys(found["fighter"]):
            foes = found["foe"][found["fighter"] == attacker]
            victim = min(foes, key=lambda entity: world.get(entity, Health).points)
            world.relate(attacker, Attacks, victim)
            print(f"{name(world, attacker)} attacks {name(world, victim)}")


@ecs.system(With[Health])
def strike(
    entity: Entity,
    attacks: Links[Attacks],
    wields: Links[Wields],
    weapons: Query[Read[Weapon]],
    long: Query[With[Long]],
    flying: Query[With[Flying]],
    rng: Rng,
    bodies: Query[AddTo[Health]],
) -> None:
    for victim in attacks.targets(entity):
        for held in wields.targets(entity):
            if victim not in flying or held in long:
                bodies[victim].points -= weapons[held].damage + rng.integers(0, 3)


@ecs.system(With[Wings], Without[Flying], python=True)
def take_off(entity: Entity, own: Read[Name], health: Read[Health], commands: Commands) -> None:
    if 0 < health.points < 15:
        print(f"{own.text} takes to the air")
        commands.add(entity, Flying)


@ecs.system(python=True)
def fall(entity: Entity, own: Read[Name], health: Read[Health], commands: Commands) -> None:
    if health.points <= 0:
        print(f"{own.text} falls")
        commands.despawn(entity)  # which cuts its links, so its attackers are idle again


schedule = ecs.Schedule(rearm, choose_targets, strike, take_off, fall)


def muster(seed: int) -> World:
    world = World(seed)
    fortress, keep, hall, forest = (
        world.spawn(Name(text)) for text in ("fortress", "keep", "hall", "forest")
    )
    world.relate([hall, keep], LocatedIn, [keep, fortress])
    world.set_resource(Battle(fortress))
    world.relate(world.spawn(Name("spear"), Weapon(3), Long), LocatedIn, hall)

    def enlist(called: str, place: Entity, arm: str, damage: int, *parts: object) -> None:
        creature = world.spawn(Name(called), *parts)
        world.relate(creature, LocatedIn, place)
        world.relate(creature, Wields, world.spawn(Name(arm), Weapon(damage)))

    enlist("Brokk", hall, "axe", 4, Dwarf, Health(60))
    enlist("Eitri", hall, "hammer", 3, Dwarf, Health(50))
    enlist("Snag", hall, "knife", 1, Goblin, Health(12))
    enlist("Grub", hall, "club", 2, Goblin, Health(16))
    enlist("Flit", hall, "sling", 1, Goblin, Health(24), Wings)
    enlist("Sindri", forest, "pick", 2, Dwarf, Health(30))  # outside the fortress, these two keep the peace
    enlist("Lurk", forest, "stick", 1, Goblin, Health(10))
    return world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    world = muster(parser.parse_args().seed)
    schedule.run(world, frames=ROUNDS)
    left = (f"{own.text} ({health.points})" for own, health in world.query(Read[Name], Read[Health]))
    print("Standing:", ", ".join(left))


if __name__ == "__main__":
    main()
