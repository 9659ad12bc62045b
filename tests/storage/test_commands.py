"""`Commands`: when they apply, in what order, provisional ids, and commands on the dead."""

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *


@ecs.system
def kill(target: Read[Target], commands: Commands):
    commands.despawn(target.entity)


@ecs.system
def freeze(target: Read[Target], commands: Commands):
    commands.add(target.entity, Frozen)


@ecs.job
def count(living: Query[With[Health]], out: Write[Notes]):
    out.seen.append(len(living))


@ecs.job(python=True)
def count_in_python(world: World):
    world.resource(Notes).seen.append(len(world.query(Health)))


kill_again, count_again = ecs.system(kill, name="kill_again"), ecs.job(count, name="count_again")


def hunted(world):
    victim = world.spawn(Health)
    world.spawn(Target(victim))
    return victim


@pytest.mark.parametrize(
    ("items", "counts"),
    [
        ([kill, count], [1]),
        ([kill, count, sync, count_again], [1, 0]),
        ([kill, count_again, ecs.job(count, after=kill)], [1, 0]),
        ([count, ecs.system(kill, before=count)], [0]),
        ([kill, count_in_python], [0]),
        ([kill, group(count, step=1 / 60)], [0]),
        ([group(kill, count_again, step=1 / 120), count], [1, 0, 0]),
        ([group(kill, every=2), count], [1]),
    ],
    ids=["none", "sync", "after", "before", "World job", "before a step", "after each step", "plain group"],
)
def test_nothing_changes_until_a_sync_point(world, run, items, counts):
    victim = hunted(world)
    run(items)
    assert (notes(world), world.alive(victim)) == (counts, False)


@pytest.mark.parametrize(("systems", "dropped"), [((kill, freeze), 1), ((freeze, kill), 0)])
def test_a_command_on_the_dead_is_dropped_and_touches_no_successor(world, run, systems, dropped):
    victim = hunted(world)
    run(*systems)
    successor = world.spawn()
    assert (world.alive(victim), world.dropped_commands) == (False, dropped)
    assert successor.index == victim.index and not world.has(successor, Frozen)
    run(*systems)
    assert world.alive(successor) and not world.has(successor, Frozen)
    assert world.dropped_commands == dropped + 1


@ecs.job
def give_one(which: Read[Tally], targets: Query[Entity, Read[Target]], commands: Commands):
    living, target = targets.single()
    commands.add(living, Health(1))
    if which.value == 0:
        commands.add(target.entity, Frozen)
    elif which.value == 1:
        commands.remove(target.entity, Health)
    elif which.value == 2:
        commands.enable(target.entity, Shield)
    elif which.value == 3:
        commands.disable(target.entity, Shield)
    elif which.value == 4:
        commands.clone(target.entity)
    elif which.value == 5:
        commands.relate(living, Likes, target.entity)
    else:
        commands.unrelate(target.entity, Likes, living)
    commands.add(living, Health(2))


GIVE_ONE = Schedule(give_one)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("which", "name"), list(enumerate(["add", "remove", "enable", "disable", "clone", "relate", "unrelate"]))
)
def test_each_command_on_the_dead_is_counted_or_with_strict_raises(which, name, compiled):
    lax, strict = World(), World(strict=True)
    for world in (lax, strict):
        victim = world.spawn()
        living = world.spawn(Target(victim))
        world.despawn(victim), world.set_resource(Tally(which))
    GIVE_ONE.run(lax, compiled=compiled)
    assert (lax.dropped_commands, len(lax), lax.get(living, Health).points) == (1, 1, 2)
    with pytest.raises(DeadEntityError) as raised:
        GIVE_ONE.run(strict, compiled=compiled)
    assert all(part in str(raised.value) for part in ("`give_one`", f"`{name}`", repr(victim)))
    strict.check()
    strict.add(living, Target(strict.spawn(Shield)))
    GIVE_ONE.run(strict, compiled=compiled)
    assert (strict.dropped_commands, strict.get(living, Health).points) == (0, 2)


@pytest.mark.parametrize("compiled", [True, False])
def test_strict_names_the_system_that_came_too_late(compiled):
    world = World(strict=True)
    victim = hunted(world)
    with pytest.raises(DeadEntityError) as raised:
        Schedule(kill, kill_again, freeze).run(world, compiled=compiled)
    assert all(part in str(raised.value) for part in ("`freeze`", "`add`", repr(victim)))


def test_a_second_despawn_is_neither_an_error_nor_counted(world, run):
    @ecs.job
    def mourn(lost: Removed[Health], out: Write[Notes]):
        out.seen.extend(lost)

    victim, _ = hunted(world), world.spawn()
    run(kill, kill_again, mourn, frames=3)
    assert (len(world), world.dropped_commands, notes(world)) == (2, 0, [victim])
    assert len({world.spawn(), world.spawn(), victim}) == 3


def test_commands_give_the_result_of_one_at_a_time(world, run):
    @ecs.job
    def shuffle(has_health: Query[With[Health]], bare: Query[Without[Health]], commands: Commands):
        for entity in has_health:
            commands.add(entity, Position(1, 2))
            commands.remove(entity, Health)
            commands.add(entity, Shield(1))
            commands.disable(entity, Shield)
            commands.remove(entity, Shield)
            commands.add(entity, Shield(2))
        for entity in bare:
            commands.add(entity, Health)
            commands.remove(entity, Health, Velocity)

    full, bare = world.spawn(Health), world.spawn()
    run(shuffle)
    assert list(world.query(Entity, Position | None, Shield | None, Without[Health])) == [
        (bare, None, None),
        (full, Position(1, 2), Shield(2)),
    ]


def test_commands_apply_by_system_then_entity_then_call(world, run):
    @ecs.system
    def first(health: Read[Health], commands: Commands):
        commands.spawn(Position(health.points, 0))
        commands.spawn(Position(health.points, 1))

    @ecs.chunk_system
    def second(health: Read[Health], commands: Commands):
        for points in health.points:
            commands.spawn(Position(points, 2))

    world.spawn_batch(300, Health(np.arange(300)))
    world.spawn_batch(200, Health(np.arange(300, 500)), Frozen)
    run(first, second)
    spawned = sorted((entity, pos.x, pos.y) for entity, pos in world.query(Entity, Position))
    expected = [(n, call) for n in range(500) for call in (0, 1)] + [(n, 2) for n in range(500)]
    assert [row[1:] for row in spawned] == expected


def test_values_are_copied_at_the_call(world, run):
    @ecs.system
    def shed(pos: Write[Position], trail: Write[Trail], body: Write[Body], commands: Commands):
        commands.spawn(pos, trail, body, Frozen)
        pos.x, body.weights[0], trail.marks[0] = -1, -1, -1
        trail.marks.append(-1)

    values = Position(1, 2), Trail([3, 4]), Body(weights=(5, 6, 7))
    world.spawn(*values)
    run(shed)
    assert world.query(Position, Trail, Body, With[Frozen]).single() == values


@ecs.component
class Pals:
    pair: Array[Entity, 2]


@ecs.component(storage="shared")
class Squad:
    leader: Entity


@ecs.relation
class Owes:
    witness: Entity


def test_a_provisional_id_is_good_in_the_calls_other_commands_and_values(world, run):
    @ecs.system
    def found(entity: Entity, health: Read[Health], commands: Commands):
        home = commands.spawn(Position(health.points), Shield)
        twin = commands.clone(home)
        commands.disable(twin, Shield)
        commands.despawn(commands.spawn(Position(-1)))
        commands.add(entity, Target(home), Trail(friends=[twin, home]), Pals((home, twin)), Squad(twin))
        commands.relate(twin, Owes(home), entity)

    ids = world.spawn_batch(70, Health(np.arange(70)))
    run(found)
    for number, entity in enumerate(ids):
        home, twin = world.get(entity, Pals).pair
        assert world.get(home, Position) == world.get(twin, Position) == Position(number)
        assert (world.enabled(home, Shield), world.enabled(twin, Shield)) == (True, False)
        assert (world.get(entity, Target), world.get(entity, Squad)) == (Target(home), Squad(twin))
        assert world.get(entity, Trail).friends == [twin, home]
        assert world.link(twin, Owes, entity) == Owes(home)
    assert (len(world), world.dropped_commands) == (210, 0)


def test_a_provisional_id_kept_anywhere_else_is_never_alive(world, run):
    @ecs.system
    def smuggle(target: Write[Target], kept: Write[Tally], hits: Send[Hit], commands: Commands):
        made = commands.spawn(Health)
        commands.add(kept.value, Frozen)  # the previous call's
        target.entity = kept.value = made
        hits.send(Hit(0, made))

    world.spawn_batch(5, Target)
    run(smuggle, frames=2)
    smuggled = [*world.query(Target).column(Target, "entity"), *(hit.victim for hit in world.receive(Hit))]
    world.despawn(smuggled)
    assert len(smuggled) == 10 and not any(map(world.alive, smuggled))
    assert (len(world.query(Health)), len(world.query(Frozen)), world.dropped_commands) == (10, 0, 10)


def test_a_dropped_clone_drops_the_commands_on_its_id_alone(world, run):
    @ecs.system
    def revive(target: Read[Target], commands: Commands):
        twin = commands.clone(target.entity)
        other = commands.spawn(Position)
        commands.add(twin, Frozen)
        commands.add(other, Health(1))

    world.despawn(hunted(world))
    run(revive)
    assert world.query(Position, Health, Without[Frozen]).single() == (Position(), Health(1))
    assert (len(world), world.dropped_commands) == (2, 2)


@ecs.system(Without[Frozen])
def tag(entity: Entity, commands: Commands):
    commands.add(entity, Frozen)


@pytest.mark.parametrize("size", [15_000, 150_000])
def test_playback_is_right_at_size(size):
    world = World()
    ids = world.spawn_batch(size, Health(np.arange(size)))
    Schedule(tag).run(world, workers=3)
    world.check()
    tagged = world.query(Health, Frozen)
    assert np.array_equal(tagged.entities(), ids)
    assert np.array_equal(tagged.column(Health, "points"), np.arange(size))


def test_a_tag_added_by_command_can_be_the_only_component(world, run):
    ids = world.spawn_batch(40)
    run(tag)
    assert world.query(Frozen).entities().tolist() == ids.tolist()


def test_a_failed_frame_drops_its_unapplied_commands_for_good(world, run):
    @ecs.system(after=tag)
    def divide(health: Read[Health], commands: Commands):
        commands.spawn(Position(100 // health.points))

    ids = world.spawn_batch(200, Health([1] * 199 + [0]))
    schedule = Schedule(tag, divide)
    with pytest.raises(SystemFailed):
        run(schedule)
    assert (len(world), len(world.query(Frozen))) == (200, 200)
    world.despawn(ids[-1])
    run(schedule)
    assert xs(world) == [100] * 199


def test_a_run_refused_inside_a_loop_changes_nothing(world):
    @ecs.job(python=True)
    def breed(commands: Commands):
        commands.spawn(Position)

    schedule = Schedule(breed)
    schedule.run(world, dt=0.5)
    before = world.digest()
    for _ in world.query(Position):
        with pytest.raises(BusyError, match="being iterated"):
            schedule.run(world, dt=2.0)
    assert world.resource(ecs.Time).dt == 0.5 and world.digest() == before


def test_commands_kept_past_their_call_are_refused(world):
    kept = []

    @ecs.job(python=True)
    def keep(commands: Commands):
        kept.append(commands)

    Schedule(keep).run(world)
    with pytest.raises(BusyError, match="has ended"):
        kept[0].spawn(Position)


def test_a_python_body_cannot_change_its_world_behind_the_schedules_back(world):
    @ecs.system(python=True)
    def cheat(entity: Entity):
        world.despawn(entity)

    world.spawn()
    with pytest.raises(SystemFailed, match="use a `Commands` parameter"):
        Schedule(cheat).run(world)
    assert len(world) == 1


def test_a_world_job_changes_the_world_at_once_and_its_commands_follow(world, run):
    @ecs.job(python=True)
    def populate(world: World, commands: Commands):
        ids = world.spawn_batch(100, Health)
        commands.despawn(ids[0])
        world.resource(Notes).seen.append(len(world))

    run(populate, count, frames=2)
    assert notes(world) == [100, 99, 199, 198]


def test_removing_nothing_removes_nothing(world, run):
    @ecs.system(ecs.With[Position])
    def idle(entity: ecs.Entity, commands: ecs.Commands):
        commands.remove(entity)

    entity = world.spawn(Position, Burning(3))
    world.remove(entity)
    world.remove(np.array([entity]))
    run(idle)
    assert world.get(entity, Burning).heat == 3


def test_ctrl_c_as_a_world_first_meets_a_sparse_component_leaves_despawning_whole(world, monkeypatch):
    def interrupted(_listed):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("ecsjobs.storage.store.pointers_to", interrupted)
    with pytest.raises(KeyboardInterrupt):
        world.spawn(Position, Burning(1))
    assert world._store.playback.native.sparse_count == 1
    world.despawn(world.spawn(Position, Burning(2)))
    assert len(world.query(Burning)) == 0
