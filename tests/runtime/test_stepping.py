"""`Schedule.steps` and `Schedule.watch`."""

import gc

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Changed, ChildOf, Commands, Entity, Read, Receive, Rng, Send, Sum, Time, With, Write


@ecs.system
def jiggle(vel: Write[Velocity], rng: Rng):
    vel.x += rng.normal(0.0, 1.0)


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]):
    pos.x += vel.x * time.dt


@ecs.system
def hurt(health: Write[Health]):
    health.points -= 4


@ecs.system
def reap(entity: Entity, health: Read[Health], commands: Commands, hits: Send[Hit]):
    if health.points <= 0:
        commands.despawn(entity)
        hits.send(Hit(1, entity))


@ecs.job
def replace(hits: Receive[Hit], commands: Commands):
    for hit in hits:
        commands.spawn(Position, Velocity(1.0, 0.0), Health(9), Material(hit.victim % 3))


@ecs.system(Changed[Position])
def total(pos: Read[Position], tally: Sum[Tally]):
    tally.value += int(1000 * pos.x)


@ecs.job(python=True)
def recruit(world: ecs.World):
    world.spawn(Health(world.resource(Tally).value % 20), Name())


@pytest.mark.parametrize("compiled", [True, False])
def test_stepping_gives_the_bits_of_run(world, compiled):
    world.spawn_batch(200, Position, Velocity, Health(np.arange(200) % 17), Material(7))
    twin = world.copy()
    schedule = ecs.Schedule(
        ecs.group(jiggle, move, step=0.01), hurt, reap, replace, ecs.group(total, every=2), recruit
    )
    for _ in range(4):
        schedule.run(twin, frames=3, workers=3, compiled=compiled)
        assert len(list(schedule.steps(world, frames=2, compiled=compiled))) > 10
        schedule.run(world, compiled=compiled)
        assert world.digest() == twin.digest()
        assert np.array_equal(world.query(Health).entities(), twin.query(Health).entities())


def test_a_table_emptied_and_refilled_at_one_sync_point_keeps_its_place(world):
    @ecs.job(python=True)
    def empty(commands: Commands):
        commands.despawn(first)

    @ecs.job(python=True)
    def refill(commands: Commands):
        commands.spawn(Material(1))

    first, _ = world.spawn(Material(1)), world.spawn(Material(2))
    list(ecs.Schedule(empty, refill).steps(world))
    assert world.query(Material).column(Material, "id").tolist() == [1, 2]


def test_each_pause_shows_the_world_after_one_system(world):
    hero = world.spawn(Health(6))
    schedule = ecs.Schedule(hurt, reap, ecs.group(move, every=2))
    seen = [
        (str(step), world.alive(hero) and world.get(hero, Health).points)
        for step in schedule.steps(world, frames=2)
    ]
    assert seen == [
        ("frame 0, hurt", 2),
        ("frame 0, reap", 2),
        ("frame 0, move", 2),
        ("frame 1, hurt", -2),
        ("frame 1, reap", -2),
        ("frame 1, commands of reap at sync 1", False),
    ]


def test_a_pause_allows_writing_fields_but_no_structural_change(world):
    hero, schedule = world.spawn(Health(1)), ecs.Schedule(hurt, reap)
    for _ in schedule.steps(world):
        world.get(hero, Health).points = 5
        for refused in (world.spawn, lambda: schedule.run(world), lambda: next(schedule.steps(world))):
            with pytest.raises(ecs.BusyError):
                refused()
    assert world.alive(hero)


def test_leaving_early_finishes_the_frame_and_no_more(world):
    world.spawn_batch(2, Health([1, 10]))
    for _ in ecs.Schedule(hurt, reap).steps(world, frames=5):
        break
    assert (len(world), world.resource(Time).frame) == (1, 1)


def test_steps_left_to_the_collector_finish_their_frame(world):
    world.spawn_batch(2, Health([1, 10]))
    cycle = [ecs.Schedule(hurt, reap).steps(world)]
    cycle.append(cycle)
    assert [next(cycle[0]).system for _ in range(2)] == ["hurt", "reap"]
    del cycle
    gc.collect()
    assert (len(world), world.resource(Time).frame) == (1, 1)


def test_a_failure_leaves_the_world_usable():
    @ecs.system(With[Health], python=True)
    def freeze(entity: Entity, commands: Commands):
        commands.add(entity, Frozen)

    @ecs.system
    def divide(health: Write[Health]):
        health.points //= health.points

    world = ecs.World(strict=True)
    hero = world.spawn(Health(0))
    with pytest.raises(ecs.SystemFailed, match="divide"):
        list(ecs.Schedule(reap, divide).steps(world))
    assert world.alive(hero)
    with pytest.raises(ecs.DeadEntityError, match="`freeze` gave the command `add`"):
        list(ecs.Schedule(reap, freeze).steps(world))
    world.spawn(Health)
    world.check()


def test_watch_names_the_system_or_whose_command_it_was(world):
    @ecs.system(With[Health], python=True)
    def heal(entity: Entity, commands: Commands):
        commands.add(entity, Health(3))

    hero = world.spawn(Health(7), Position, Velocity(1.0, 0.0))
    schedule = ecs.Schedule(move, heal, ecs.sync, hurt, reap)
    assert str(schedule.watch(world, hero, Health)).splitlines() == [
        "frame 0, commands of heal at sync 1: Health(points=7) => Health(points=3)",
        "frame 0, hurt: Health(points=3) => Health(points=-1)",
        "frame 0, commands of reap at sync 2: Health(points=-1) => absent",
        "frame 0, commands of reap at sync 2: alive => not alive",
    ]
    assert str(schedule.watch(world, hero)) == "No change."


def test_watch_sees_switches_links_objects_and_the_end_of_a_long_buffer(world):
    @ecs.system(python=True)
    def meddle(entity: Entity, name: Write[Name], trail: Write[Trail], commands: Commands):
        name.text, trail.marks[-1] = "Urist", 1
        commands.disable(entity, Shield)
        commands.relate(entity, ChildOf, parent)

    parent, hero = world.spawn(), world.spawn(Name, Shield, Trail([0] * 50), Position(np.nan, 0.0))
    changes = ecs.Schedule(meddle).watch(world, hero, frames=2)
    assert [(change.sync, change.after[:21]) for change in changes] == [
        (None, "Name(text='Urist')"),
        (None, "Trail(marks=[0, 0, 0,"),
        ("sync 1", "Shield(power=3) (off)"),
        ("sync 1", "ChildOf -> Entity(ind"),
    ]


def test_bad_arguments_are_refused_before_anything_runs(world):
    hero, schedule = world.spawn(Health), ecs.Schedule(hurt)
    with pytest.raises(ValueError, match="dt"):
        schedule.steps(world, dt=-1)
    with pytest.raises(ecs.DeclarationError, match="is a resource"):
        schedule.watch(world, hero, Tally)
    with pytest.raises(ecs.DeclarationError, match="entity's id"):
        schedule.watch(world, Health)
    assert world.get(hero, Health).points == 10
