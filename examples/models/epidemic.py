"""An epidemic on a network: each day the sick may infect each contact, and may recover. All act at once."""

import enum

import networkx as nx

import ecsjobs as ecs
from ecsjobs import Entity, Links, Query, Read, Rng, Sum, Write, f64, i32


class State(enum.IntEnum):
    SUSCEPTIBLE = 0
    SICK = 1
    RECOVERED = 2


@ecs.component
class Person:
    state: State = State.SUSCEPTIBLE


@ecs.relation(many=True, symmetric=True)
class Meets: ...


@ecs.resource
class Disease:
    infection: f64 = 0.05
    recovery: f64 = 0.2


@ecs.resource
class Cases:
    sick: i32
    recovered: i32


@ecs.system
def pass_a_day(
    me: Entity,
    person: Write[Person],
    yesterday: Query[Read[Person]],
    meets: Links[Meets],
    disease: Read[Disease],
    rng: Rng,
) -> None:
    if person.state == State.SUSCEPTIBLE:
        exposures = 0
        for other in meets.targets(me):
            exposures += yesterday[other].state == State.SICK
        if rng.binomial(exposures, disease.infection):
            person.state = State.SICK
    elif person.state == State.SICK and rng.random() < disease.recovery:
        person.state = State.RECOVERED


@ecs.system
def count(person: Read[Person], cases: Sum[Cases]) -> None:
    cases.sick += person.state == State.SICK
    cases.recovered += person.state == State.RECOVERED


schedule = ecs.Schedule(pass_a_day, count)


def build(graph: nx.Graph, disease: Disease, seed: int = 0, first_cases: int = 5) -> ecs.World:
    world = ecs.World(seed)
    people = list(world.spawn_graph(graph, Meets, Person).values())
    world.add(people[:first_cases], Person(State.SICK))
    world.set_resource(disease)
    return world


def is_over(world: ecs.World) -> bool:
    return world.resource(Cases).sick == 0


if __name__ == "__main__":
    from matplotlib import pyplot

    world = build(nx.watts_strogatz_graph(20_000, 10, 0.1, seed=0), Disease())
    history = world.collect(Cases)
    schedule.run(world, until=is_over)
    history.to_pandas().plot(x="frame", xlabel="Day", ylabel="People")
    pyplot.savefig("epidemic.png")
    print("Wrote epidemic.png")
