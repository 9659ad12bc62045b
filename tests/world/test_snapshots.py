"""`snapshot` and `restore`. The oracle is a `copy` made at the same moment."""

import copy
import pickle
from typing import Annotated

import numpy as np
import pytest
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.native import linker


@ecs.resource
class Land:
    height: Annotated[NDArray[np.float32], 2]
    route: Buffer[i32] = (1, 2)
    wind: Vec2 = (3, 4)


@ecs.resource(storage="object")
class Journal:
    def __init__(self, owner=None):
        self.owner, self.lines = owner, []


@ecs.relation(on_despawn="despawn")
class Feeds: ...


@ecs.system
def split(entity: Entity, health: Read[Health], commands: Commands):
    commands.spawn(Target(entity))


@ecs.job
def list_them(everyone: Query[Entity, With[Health]], out: Write[Notes]):
    for entity in everyone:
        out.seen.append(entity)


@ecs.job
def hear(hits: Receive[Hit], gained: Added[Health], out: Write[Notes]):
    for hit in hits:
        out.seen.append(hit.amount)
    out.seen.extend(gained)


@ecs.system(Changed[Health])
def count_changes(tally: Sum[Tally]):
    tally.value += 1


@ecs.system
def roll(health: Write[Health], rng: Rng):
    health.points = rng.integers(0, 1000)


def test_every_kind_of_storage_comes_back(world):
    ids = world.spawn_batch(50, Position(np.arange(50)), Trail([1, 2]), Shield, Name("old"), Material(1))
    world.add(ids[::3], Burning(2), Socket(7))
    world.relate(ids[1:], ChildOf, ids[:-1])
    world.relate(ids[:5], Likes(0.5), ids[9])
    world.despawn(ids[40])
    world.set_resource(Land(np.ones((2, 3)), [5, 6, 7]))
    before, snapshot = world.digest(), world.snapshot()
    for _ in range(2):
        world.get(ids[0], Trail).marks.extend(range(99))
        world.get(ids[0], Name).text = "new"
        world.disable(ids[:9], Shield)
        world.despawn(ids[20])
        world.relate(world.spawn_batch(500, Burning, Trail([9]), Material(2)), Likes, ids[3])
        world.set_resource(Land(np.zeros((9, 9)), [], (0, 0)))
        world.set_resource(Tally(4))
        world.restore(snapshot)
        world.check()
        assert (world.digest(), world.get(ids[0], Name).text, len(world)) == (before, "old", 40)
    with pytest.raises(CycleError):
        world.relate(ids[0], ChildOf, ids[39])


def test_what_was_unset_is_unset_again(world):
    snapshot, empty = world.snapshot(), world.digest()
    world.set_resource(Land(np.ones((2, 2)), [9], (0, 0)))
    world.resource(Journal).lines.append("x")
    world.restore(snapshot)
    assert world.digest() == empty
    land = world.resource(Land)
    assert (land.height.shape, list(land.route), tuple(land.wind)) == ((0, 0), [1, 2], (3, 4))
    assert world.resource(Journal).lines == []


def test_objects_are_copied_each_way_and_keep_their_ties(world):
    world.set_resource(journal := Journal(world))
    entity = world.spawn(Name(journal.lines))
    snapshot = world.snapshot()
    for _ in range(2):
        world.resource(Journal).lines.append("later")
        world.restore(snapshot)
        assert world.resource(Journal).lines == [] and world.resource(Journal).owner is world
        assert world.get(entity, Name).text is world.resource(Journal).lines


def test_tables_made_since_count_as_never_made(world, run):
    schedule, snapshot, twin = ecs.Schedule(list_them, split), world.snapshot(), world.copy()
    near = world.query(Entity, Grid(Position, cell=1.0))
    for extra in (Frozen, Shield, Mind):
        world.spawn(Health, Position, extra)
    run(schedule)
    near.nearest(0, 0, 1)
    world.restore(snapshot)
    for each in (world, twin):
        for extra in (Mind, Frozen, Shield):
            each.spawn(Health, Position, extra)
        schedule.run(each, compiled=run.compiled)
    assert (notes(world), rows(world), world.digest()) == (notes(twin), rows(twin), twin.digest())
    assert list(near.within(0, 0, 1)) == list(twin.query(Entity, Grid(Position, cell=1.0)).within(0, 0, 1))


def test_relations_made_since_count_as_never_made(world):
    root, child, eater = world.spawn_batch(3, Health)
    snapshot, twin = world.snapshot(), world.copy()
    world.relate(child, ChildOf, root)
    world.relate(eater, Feeds, root)
    world.restore(snapshot)
    for each in (world, twin):
        each.relate(eater, Feeds, root)
        each.relate(child, ChildOf, root)
        each.despawn(root)
    assert world.spawn_batch(3, Health).tolist() == twin.spawn_batch(3, Health).tolist()


def test_pending_events_come_back_and_a_later_reader_starts_afresh(world, run):
    first = world.spawn(Health)
    world.send(Hit(1))
    unread, schedule = world.snapshot(), ecs.Schedule(hear)
    run(schedule)
    assert notes(world) == [1, first]
    world.send(Hit(2))
    second, pending = world.spawn(Health), world.snapshot()
    for snapshot, expected in [(pending, [2, second]), (unread, [1, first])] * 2:
        world.restore(snapshot)
        run(schedule)
        assert notes(world) == expected
        world.forget("hear")


def test_systems_and_groups_remember_what_they_did_then(world, run):
    world.spawn_batch(200, Health)
    schedule = ecs.Schedule(ecs.group(roll, every=3), count_changes)
    run(schedule, frames=2)
    snapshot, seen = world.snapshot(), []
    for _ in range(2):
        for _ in range(5):
            run(schedule)
            seen.append((world.resource(Tally).value, world.digest()))
        world.restore(snapshot)
    assert seen[:5] == seen[5:] and [count for count, _ in seen[:5]] == [0, 200, 0, 0, 200]


def test_handles_queries_and_schedules_stay_good_and_nothing_is_compiled(world):
    entity, schedule = world.spawn(Health(1)), ecs.Schedule(roll, split)
    health, query, tally = world.get(entity, Health), world.query(Health), world.resource(Tally)
    snapshot, compiled = world.snapshot(), []
    for _ in range(2):
        schedule.run(world, frames=3)
        world.restore(snapshot)
    linker.observers.append(note := lambda *what: compiled.append(what))
    try:
        schedule.run(world, frames=3)
        later, tally.value = world.get(world.spawn(Health), Health), 5
        (borrowed,) = query.arrays()
        world.restore(snapshot)
    finally:
        linker.observers.remove(note)
    assert (health.points, len(query), tally.value, compiled) == (1, 1, 0, [])
    assert not borrowed.points.flags.writeable
    with pytest.raises(DeadEntityError):
        later.points  # noqa: B018


def test_an_old_snapshot_outlives_any_number_of_shared_values(world):
    ids = world.spawn_batch(6, Material(np.arange(6)), Health)
    old, twin, newest = world.snapshot(), world.copy(), None
    for number in range(6, 600, 6):
        world.add(ids, Material(np.arange(6) + number))
        newest = world.snapshot(into=newest)
    late = world.copy()
    for snapshot, expected in [(old, twin), (newest, late)] * 2:
        world.restore(snapshot)
        world.check()
        assert (world.digest(), rows(world)) == (expected.digest(), rows(expected))
    assert len(world._store.listed) < 60 and len(newest._catalogue.keys) < 250


def test_rolling_back_ever_new_shared_values_takes_no_more_memory(world):
    snapshot = world.snapshot()
    for number in range(300):
        world.spawn(Material(number))
        world.restore(snapshot)
    assert len(world._store.listed) < 40 and len(snapshot._catalogue.keys) < 5


@ecs.component(storage="sparse", cleanup=True)
class Plug: ...


def test_having_met_a_sparse_cleanup_component_decides_nothing(world):
    ids = world.spawn_batch(3, Health)
    snapshot, twin = world.snapshot(), world.copy()
    world.add(ids[0], Plug)
    world.restore(snapshot)
    for each in (world, twin):
        each.despawn(ids[0])
        each.add(ids[1:], Plug)
        each.add(ids[1], Socket)
        each.despawn(ids[1:])
        assert each.query(With[Plug]).entities().tolist() == ids[1:].tolist()


def test_into_gives_the_same_snapshot_back_with_the_new_state(world):
    snapshot = world.snapshot()
    world.spawn_batch(1000, Position)
    assert world.snapshot(into=snapshot) is snapshot and 28_000 < snapshot.nbytes < 29_000
    world.despawn(world.query(Position).entities())
    world.restore(snapshot)
    assert len(world) == 1000


def test_what_is_refused(world):
    world.spawn_batch(2, Health)
    snapshot = world.snapshot()
    for call in (world.copy().restore, ecs.World().snapshot):
        with pytest.raises(EcsError, match="another world"):
            call(snapshot)
    with pytest.raises(DeclarationError, match="snapshot"):
        world.restore(world.copy())
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(TypeError, match=r"world\.copy"):
            duplicate(snapshot)
    for _ in world.query(Health):
        with pytest.raises(BusyError, match="iterated"):
            world.restore(snapshot)

    @ecs.job(python=True)
    def rewind(world: World):
        world.restore(snapshot)

    with pytest.raises(SystemFailed, match="between runs"):
        ecs.Schedule(rewind).run(world)


def test_a_copy_with_a_seed_differs_only_in_its_seed():
    schedule, first, second = ecs.Schedule(roll), ecs.World(seed=1), ecs.World(seed=2)
    for world in (first, second):
        world.spawn_batch(9, Health)
        schedule.run(world, frames=2)
    twin = first.copy(seed=2)
    assert (twin.seed, twin.digest(), first.seed) == (2, first.digest(), 1)
    for world in (first, second, twin):
        schedule.run(world)
    assert twin.digest() == second.digest() != first.digest()
