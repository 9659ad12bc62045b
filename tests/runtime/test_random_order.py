"""`order="random"`: the order, and the live queries and indexes that each entity meets in its turn."""

import collections
import functools
from typing import Annotated

import numpy as np
import pytest
from kit import *
from scipy import stats

import ecsjobs as ecs
from ecsjobs import *


@ecs.system(With[Health], order="random")
def queue_up(entity: Entity, out: Write[Notes], hits: Send[Hit], commands: Commands):
    out.seen.append(entity)
    hits.send(Hit(0, entity))
    commands.spawn(Target(entity))


QUEUE_UP = ecs.Schedule(queue_up)


def test_every_order_is_as_likely_as_another_across_tables():
    world = ecs.World()
    world.add(world.spawn_batch(4, Health)[:2], Frozen)
    QUEUE_UP.run(world, frames=6000)
    counts = collections.Counter(map(tuple, np.reshape(notes(world), (-1, 4)).tolist()))
    assert len(counts) == 24 and stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_commands_and_events_follow_the_visits_which_the_seed_name_and_run_fix(world, run):
    world.add(world.spawn_batch(300, Health)[::3], Frozen)
    twins = [world.copy(), world.copy(seed=2), world.copy()]
    run(QUEUE_UP)
    order = notes(world)
    assert (
        world.query(Target).column(Target, "entity").tolist()
        == order
        == [hit.victim for hit in world.receive(Hit)]
    )
    renamed = ecs.Schedule(ecs.system(With[Health], order="random", name="other")(queue_up))
    for twin, schedule in zip(twins, (QUEUE_UP, QUEUE_UP, renamed), strict=True):
        schedule.run(twin, workers=1)
    run(QUEUE_UP)
    others = [notes(each) for each in (*twins, world)]
    assert [each == order for each in others] == [True, False, False, False]
    assert all(sorted(each) == sorted(order) for each in others)
    assert 'queue_up runs on one worker: it has `order="random"`' in QUEUE_UP.explain()


@ecs.system(order="random")
def outbid(health: Write[Health], everyone: Query[Read[Health]], best: ArgMax[Tally]):
    health.points = -1
    health.points = max([other.points for other in everyone]) + 1
    best.value = health.points


def test_each_sees_what_those_before_it_did(world, run):
    world.spawn_batch(40, Health(0))
    run(outbid)
    assert sorted(world.query(Health).column(Health, "points")) == list(range(1, 41))
    assert world.resource(Tally).value == 40


@ecs.system(With[Shield], order="random")
def duel(entity: Entity, target: Read[Target], rivals: Query[Enabled[Shield]], tally: Sum[Tally]):
    rivals[target.entity].value = not rivals[target.entity].value
    tally.value += 1


def test_one_switched_off_loses_its_turn_and_one_switched_on_gets_none(world, run):
    ids = world.spawn_batch(100, Shield)
    world.add(ids, Target(ids[np.arange(100) ^ 1]))
    world.disable(ids[:20:2], Shield)
    run(duel)
    on = np.array([world.enabled(entity, Shield) for entity in ids]).reshape(-1, 2).sum(axis=1)
    assert (world.resource(Tally).value, on.tolist()) == (50, [2] * 10 + [1] * 40)


@ecs.job
def thin_out(
    standing: Query[Read[Target], Enabled[Shield], With[Shield]],
    anyone: Query[Enabled[Shield]],
    out: Write[Notes],
):
    for target, _ in standing:
        anyone[target.entity].value = False
    out.seen.extend((len(standing), len(anyone)))


def test_enabled_in_a_query_matches_on_and_off_alike_unless_it_has_with(world, run):
    ids = world.spawn_batch(6, Shield)
    world.add(ids, Target(np.roll(ids, -1)))
    assert "runs on one worker" in run(thin_out).explain() and notes(world) == [3, 6]
    switches = list(world.query(Enabled[Shield]))
    assert [switch.value for switch in switches] == [True, False] * 3
    world.despawn(ids[0])
    switches[-1].value = True
    assert world.enabled(ids[-1], Shield) and len(world.query(Enabled[Shield], With[Shield])) == 3


@ecs.component
class Site:
    x: i32
    y: i32


@ecs.component(storage="sparse")
class Spot:
    x: f32
    y: f32


def require(holds):
    """pytest rewrites `assert` into what does not compile."""
    if not holds:
        raise AssertionError


def mixed(so_far, entity):
    return (so_far * 31 + entity % 2**32) % 1_000_003


@functools.cache
def on_a_lattice(side, wrap):
    """Each turn holds the index against a loop over the whole query, and then moves and switches some."""
    Town = Annotated[Query[Entity, Read[Site], With[Shield]], Cells(Site, (side, side), wrap)]

    def gap(a, b):
        return min((a - b) % side, (b - a) % side) if wrap else abs(a - b)

    @ecs.system(order="random")
    def stir(
        site: Write[Site],
        target: Read[Target],
        town: Town,
        others: Query[Write[Site], Enabled[Shield]],
        rng: Rng,
        tally: Write[Tally],
    ):
        theirs, switch = others[target.entity]
        switch.value = rng.random() < 0.7
        here = found = count = near = 0
        free = town.random_empty(rng) if side > 3 else (-1, -1)
        for entity, other in town:
            if wrap or (0 <= other.x < side and 0 <= other.y < side):
                distance = max(gap(other.x, site.x), gap(other.y, site.y))
                here, count = (mixed(here, entity), count + 1) if distance == 0 else (here, count)
                near += entity if distance == 1 else 0
                require((other.x % side, other.y % side) != free)
        for entity, _ in town.at(site.x, site.y):
            found = mixed(found, entity)
        for entity, _ in town.around(site.x, site.y):
            near -= entity
            tally.value = mixed(tally.value, entity + free[0])
        require(found == here and near == 0 and town.count(site.x, site.y) == count)
        site.x, theirs.y = rng.integers(-1, min(side, 12) + 1), rng.integers(-1, min(side, 12) + 1)
        if rng.random() < 0.02:  # more than there is room to note
            for _ in range(40):
                for other, _ in others:
                    other.x = (other.x + 1) % min(side, 12)

    return ecs.Schedule(stir)


@functools.cache
def in_a_plane(wrap):
    Plane = Annotated[Query[Entity, Read[Spot], With[Shield]], Grid(Spot, cell=1.0, wrap=wrap)]

    @ecs.system(order="random")
    def stir(
        me: Entity,
        spot: Write[Spot],
        target: Read[Target],
        plane: Plane,
        others: Query[Write[Spot], Enabled[Shield]],
        rng: Rng,
        tally: Write[Tally],
    ):
        near, best, least, radius = 0, NO_ENTITY, 1e9, rng.uniform(0, 4)
        if target.entity in others:
            others[target.entity][1].value = rng.random() < 0.7
        for entity, other in plane:
            x, y = plane.offset(other.x - spot.x, other.y - spot.y)
            if (square := x * x + y * y) <= radius * radius:
                near += entity
                if entity != me and (square < least or (square == least and entity < best)):
                    best, least = entity, square
        for entity, _ in plane.within(spot.x, spot.y, radius):
            near -= entity
            tally.value = mixed(tally.value, entity)
        require(near == 0 and plane.nearest(spot.x, spot.y, radius, exclude=me) == best)
        luck = rng.random()
        spot.x = np.nan if luck < 0.03 else 3.0 if luck < 0.3 else rng.integers(-8, 48) / 4
        if target.entity in others:
            others[target.entity][0].y = 3.0 if luck < 0.5 else rng.integers(-8, 48) / 4

    return ecs.Schedule(stir)


def stirred(schedule, count, frames, **options):
    world, random = ecs.World(chunk_bytes=256), np.random.default_rng(count)
    ids = world.spawn_batch(count, Site(*random.integers(0, 3, (2, count))), Shield)
    world.add(ids, Target(random.choice(ids, count)))
    world.add(ids[1:], Spot(*random.integers(0, 8, (2, count - 1))))
    world.add(ids[::3], Frozen)
    schedule.run(world, frames=frames, **options)
    assert world.resource(Tally).value
    return world.digest()


@pytest.mark.parametrize(
    ("make", "arguments", "count"),
    [
        (on_a_lattice, (2, True), 400),
        (on_a_lattice, (12, False), 130),
        (on_a_lattice, (10**6, True), 60),
        (in_a_plane, (None,), 400),
        (in_a_plane, ((10.0, 5.0),), 400),
    ],
)
def test_a_live_index_agrees_with_brute_force_at_every_turn(make, arguments, count):
    schedule = make(*arguments)
    stirred(schedule, count, frames=15)
    assert stirred(schedule, 14, frames=3) == stirred(schedule, 14, frames=3, compiled=False)


@ecs.system(order="random")
def take_a_seat(site: Write[Site], hall: Annotated[Query[Entity], Cells(Site, (50, 40))], rng: Rng):
    site.x, site.y = hall.random_empty(rng)


def test_a_crowd_leaves_one_cell_and_fills_the_lattice_but_for_one(world):
    world.spawn_batch(1999, Site)
    ecs.Schedule(take_a_seat).run(world, frames=3)
    sites = world.query(Site)
    assert len(set(zip(sites.column(Site, "x"), sites.column(Site, "y"), strict=True))) == 1999


def test_what_is_refused():
    def of_children(parent: Parent[Health]): ...

    def with_changed(health: Read[Health], moved: Annotated[Query[Changed[Site]], Cells(Site, (2, 2))]): ...

    for decorator, body, text in [
        (ecs.system(order="shuffled"), outbid, '"rows" or "random"'),
        (ecs.chunk_system(order="random"), queue_up, "is for a `@system`"),
        (ecs.job(order="random"), thin_out, "is for a `@system`"),
        (ecs.system(order="random"), of_children, "is for a `@system`"),
        (ecs.system(order="random"), with_changed, "goes by chunks"),
    ]:
        with pytest.raises(DeclarationError, match=text):
            decorator(body)
