"""`World` from Python: ids, components, handles, resources and the digest."""

import collections
import copy
import dataclasses
import datetime
import pathlib
import pickle
import random
import threading

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits


def test_an_omitted_field_takes_its_default_else_zero(world):
    entity = world.spawn(Position(y=2), Health, Mind, Target, Body, Trail)
    assert world.get(entity, Position) == Position(0, 2)
    assert world.get(entity, Health) == Health(10)
    assert world.get(entity, Mind) == Mind(Mood.CALM, True)
    assert world.get(entity, Target) == Target(NO_ENTITY)
    assert world.get(entity, Body) == Body(Vec3(0, 0, 0), Vec2(0, 0), [0, 0, 0])
    assert world.get(entity, Trail) == Trail([], [])


@pytest.mark.parametrize(
    ("declared", "stored", "read"),
    [
        *((kind, kind, kind) for kind in (f32, f64)),
        *((kind, kind, int) for kind in (i8, i16, i32, i64, u8, u16, u32, u64)),
        (float, np.float64, np.float64),
        (int, np.int64, int),
        (bool, np.bool_, bool),
        (Entity, np.int64, Entity),
        (Mood, np.int32, Mood),
    ],
)
def test_each_field_type_is_stored_and_read_as_documented(world, declared, stored, read):
    @ecs.component
    class Box:
        value: declared

    assert type(world.get(world.spawn(Box), Box).value) is read
    assert world.query(Box).column(Box, "value").dtype == stored


def test_an_entity_is_an_int_that_shows_its_index_and_generation(world):
    world.despawn(world.spawn_batch(3)[-1])
    entity = world.spawn()
    assert isinstance(entity, int)
    assert repr(entity) == "Entity(index=2, generation=2)"
    assert (NO_ENTITY, repr(NO_ENTITY), world.alive(NO_ENTITY)) == (0, "NO_ENTITY", False)
    assert world.spawn_batch(2).dtype == np.int64


def test_a_batch_takes_one_value_for_all_or_one_for_each(world):
    ids = world.spawn_batch(3, Position(x=[1, 2, 3], y=7), Frozen)
    world.add(ids[::-1], Health(np.array([30, 20, 10])), Velocity(y=1))
    assert [world.get(e, Position) for e in ids] == [Position(x, 7) for x in (1, 2, 3)]
    assert [world.get(e, Health).points for e in ids] == [10, 20, 30]
    assert len(world) == len(world.query(Velocity, Frozen)) == 3


def test_empty_batches_do_nothing(world):
    before = world.digest()
    assert world.spawn_batch(0, Position([]), Trail, Name, Material).tolist() == []
    world.add([], Position), world.remove([], Position), world.despawn([]), world.enable([], Shield)
    world.relate([], Likes, [])
    assert world.digest() == before


@pytest.mark.parametrize("in_batches", [False, True])
def test_an_old_id_stays_dead_past_the_last_generation_of_its_slot(world, in_batches):
    def spawn():
        return int(world.spawn_batch(1, Health)[0]) if in_batches else world.spawn(Health)

    seen = [spawn()]
    world.despawn(seen[0])
    world._store.entities.slots[0, 0] = 2 - limits.GENERATIONS  # as after two thousand million uses
    for _ in range(6):
        seen.append(spawn())
        assert [world.alive(e) for e in seen] == [False] * (len(seen) - 1) + [True]
        world.despawn(seen[-1])
        world.check()
    assert len(set(seen)) == len(seen) and min(seen) > 0
    assert [Entity(e).index for e in seen] == [0, 0, 0, 1, 1, 1, 1]
    assert world.copy().spawn() == world.spawn()


def test_despawn_ignores_dead_and_repeated_ids(world):
    first, second, third = world.spawn_batch(3, Health)
    world.despawn([first, first, NO_ENTITY, -5, 2**40, 2**63 - 1])
    successor = world.spawn(Health)
    world.despawn(first), world.despawn([first, second]), world.despawn(2**70)
    assert sorted(world.query(Entity).entities()) == sorted([third, successor])
    assert len(set(world.spawn_batch(2))) == 2


@pytest.mark.parametrize("kind", [Health, Burning, Material, Shield, Socket])
def test_add_overwrites_and_the_last_of_repeated_ids_wins(world, kind):
    entity = world.spawn(kind(1))
    world.add(entity, kind(2))
    assert world.get(entity, kind) == kind(2)
    world.add([entity, entity], kind([3, 4]))
    assert (world.get(entity, kind), len(world.query(kind))) == (kind(4), 1)


@pytest.mark.parametrize("absent", [Velocity, Frozen, Burning, Material, Name])
def test_removing_what_is_absent_does_nothing(world, absent):
    entity = world.spawn(Position(1, 2))
    before = world.digest()
    world.remove(entity, absent), world.remove([entity, entity], absent, absent)
    assert world.digest() == before
    assert list(world.query(Entity, Position)) == [(entity, Position(1, 2))]


def test_an_entity_outlives_its_last_component(world):
    entity = world.spawn(Position)
    world.remove(entity, Position)
    assert (world.alive(entity), len(world), list(world.query(Entity))) == (True, 1, [entity])
    world.add(entity, Health(3))
    assert world.get(entity, Health) == Health(3)


def test_a_tag_can_be_an_entitys_only_component(world):
    entity = world.spawn(Frozen)
    world.spawn_batch(40, Frozen)
    assert (len(world), len(world.query(Frozen)), world.has(entity, Frozen)) == (41, 41, True)
    assert list(world.query(Frozen)) == [Frozen()] * 41
    assert [len(tags) for tags in world.query(Frozen).arrays()] == [41]
    assert len(world.copy().query(With[Frozen])) == 41


def test_a_handle_writes_to_the_world_and_follows_its_entity(world):
    first, entity = world.spawn_batch(2, Position([1, 2]))
    handle = world.get(entity, Position)
    moves = [
        lambda: world.despawn(first),
        lambda: world.add(entity, Frozen),
        lambda: world.spawn_batch(5000, Position(-1), Frozen),
        lambda: world.remove(entity, Frozen),
    ]
    for expected, move in enumerate(moves, 3):
        move()
        handle.x += 1
        assert world.query(Position)[entity].x == expected
    assert sorted(xs(world)) == [-1] * 5000 + [6]


def test_a_handle_follows_rows_that_a_frame_moves(world, run):
    @ecs.system
    def freeze(entity: Entity, pos: Write[Position], commands: Commands):
        pos.x += 1
        commands.add(entity, Frozen)

    handle = world.get(world.spawn_batch(50, Position(np.arange(50)))[7], Position)
    run(freeze)
    handle.x *= 100
    assert xs(world)[6:9] == [7, 800, 9]


def test_a_handle_to_what_is_gone_raises_and_touches_no_successor(world):
    entity = world.spawn(Position(1), Health)
    position, health = world.get(entity, Position), world.get(entity, Health)
    world.remove(entity, Health)
    with pytest.raises(MissingComponentError, match="no Health"):
        health.points = 1
    world.despawn(entity)
    world.spawn(Position(5))
    with pytest.raises(DeadEntityError):
        position.x = 9
    assert xs(world) == [5]


@pytest.mark.parametrize(
    "detach",
    [copy.copy, copy.deepcopy, lambda handle: pickle.loads(pickle.dumps(handle))],
)
@pytest.mark.parametrize("value", [Position(0.1, 2), Body((1, 2, 3), (4, 5), (6, 7, 8)), Trail([1, 2], [0])])
def test_a_handle_equals_an_instance_and_a_copy_of_it_is_one(world, value, detach):
    kind, entity = type(value), world.spawn(value)
    handle = world.get(entity, kind)
    assert handle == value and value == handle and handle != kind() and isinstance(handle, kind)
    kept = detach(handle)
    world.add(entity, kind)
    assert (type(kept), kept, handle) == (kind, value, kind())


def test_a_handle_is_a_dataclass(world):
    handle = world.get(world.spawn(Position(1, 2)), Position)
    assert dataclasses.asdict(handle) == {"x": 1, "y": 2}
    assert (dataclasses.replace(handle, y=5), handle) == (Position(1, 5), Position(1, 2))


def test_a_handle_is_a_value_for_other_entities(world):
    handle = world.get(world.spawn(Body(weights=[1, 2, 3])), Body)
    others = [world.spawn(handle), *world.spawn_batch(100, handle)]
    handle.weights[0] = 9
    assert all(world.get(e, Body) == Body(weights=[1, 2, 3]) for e in others)


def test_a_resource_has_its_defaults_until_set_and_its_handle_is_live(world):
    handle = world.resource(Tally)
    assert (handle, world.resource(Time)) == (Tally(0), Time(0, 0, 0))
    world.set_resource(given := Tally(4))
    given.value = 99
    handle.value += 1
    assert world.resource(Tally) == Tally(5)
    world.set_resource(Tally)
    assert handle.value == 0


def test_worlds_share_nothing(world):
    other = ecs.World()
    mine, theirs = world.spawn(Position(1), Burning), other.spawn(Health)
    world.resource(Tally).value = 3
    world.send(Hit(1))
    assert mine == theirs
    assert not (other.has(theirs, Position) or other.has(theirs, Burning) or world.has(mine, Health))
    assert (other.resource(Tally), other.receive(Hit)) == (Tally(0), [])


def furnished():
    world = ecs.World()
    world.spawn_batch(2, Position, Shield, Burning, Material(1), Trail([1]), Name("a"), Body, Socket)
    first, second = world.query(Entity).entities()
    world.relate(first, Likes, second)
    return world, first, second


DIFFERENCES = {
    "an entity": lambda w, a, b: w.spawn(),
    "a death": lambda w, a, b: w.despawn(b),
    "a field": lambda w, a, b: w.add(a, Position(y=1e-30)),
    "another entity's field": lambda w, a, b: w.add(b, Position(y=1e-30)),
    "a tag": lambda w, a, b: w.add(a, Frozen),
    "a switch": lambda w, a, b: w.disable(a, Shield),
    "a sparse field": lambda w, a, b: w.add(a, Burning(2)),
    "a shared value": lambda w, a, b: w.add(a, Material(2)),
    "a buffer": lambda w, a, b: w.add(a, Trail([1, 0])),
    "an item in another buffer": lambda w, a, b: (w.add(a, Trail([1, 1])), w.add(b, Trail())),
    "an array": lambda w, a, b: w.add(a, Body(weights=[0, 0, 1])),
    "an object": lambda w, a, b: w.add(a, Name("b")),
    "a link": lambda w, a, b: w.relate(b, Likes, a),
    "a link's data": lambda w, a, b: w.relate(a, Likes(2), b),
    "a resource": lambda w, a, b: w.set_resource(Tally(1)),
    "nothing": lambda w, a, b: None,
}


def test_the_digest_tells_apart_worlds_that_differ_in_anything():
    digests = {}
    for name, change in DIFFERENCES.items():
        world, first, second = furnished()
        change(world, first, second)
        assert digests.setdefault(world.digest(), name) == name


def test_the_digest_ignores_the_order_of_rows_and_what_was_only_looked_at():
    world, first, _ = furnished()
    world.add(first, Frozen), world.remove(first, Frozen)
    world.resource(Tally), world.query(Health), world.targets(first, Wields), world.receive(Hit)
    assert world.query(Entity).entities()[0] != first
    assert world.digest() == furnished()[0].digest()


class Callback:
    def __init__(self, state):
        self.state = state

    def __call__(self): ...


def chain(length):
    link = None
    for _ in range(length):
        link = [link]
    return link


@pytest.mark.parametrize(
    "make",
    [
        lambda n: {"key": [n, {n, "text"}]},
        lambda n: np.arange(n),
        lambda n: chain(3000 + n),
        lambda n: datetime.date(2020, 1, n),
        lambda n: pathlib.Path(f"level{n}"),
        lambda n: collections.deque([n]),
        lambda n: {frozenset({n, 9}): Vec2(1, 2), Callback(0): 1, Callback(5): 2},
        np.random.default_rng,
        random.Random,
        Callback,
    ],
)
def test_the_digest_goes_by_an_objects_value(make):
    def digest(value):
        world = ecs.World()
        world.spawn(name := Name(value))
        name.itself, name.world, name.lock = name, world, threading.Lock()
        return world.digest()

    looked_at = make(1)
    isinstance(looked_at, pathlib.Path) and hash(looked_at)
    assert digest(make(1)) == digest(looked_at) != digest(make(2))


def test_objects_that_all_know_each_other_have_one_digest_in_every_copy(world):
    names = [Name(np.random.default_rng(n)) for n in range(60)]
    for name in names:
        name.friends = set(names)
        world.spawn(name)
    before = world.digest()
    assert {world.copy().digest(), pickle.loads(pickle.dumps(world)).digest()} == {before}
    names[3].friends.remove(names[4])
    assert world.digest() != before


@pytest.mark.parametrize(
    "damage",
    [
        lambda store: store.entities.slots.__setitem__((0, 2), 1),
        lambda store: store.state.link(alive=3),
        lambda store: next(iter(store.sparse.values())).positions.__setitem__(0, 0),
        lambda store: next(iter(store.relations.values())).heads.fill(0),
        lambda store: store.objects.clear(),
    ],
)
def test_check_finds_a_broken_invariant(damage):
    world, _, _ = furnished()
    world.check()
    damage(world._store)
    with pytest.raises(EcsError, match="The world is broken"):
        world.check()


def test_every_error_derives_from_ecs_error():
    errors = [
        value for value in vars(ecs).values() if isinstance(value, type) and issubclass(value, Exception)
    ]
    assert len(errors) > 8 and all(issubclass(error, EcsError) for error in errors)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_that_overwrites_equals_one_call_for_each_entity(seed):
    dice, worlds = np.random.default_rng(seed), [World(chunk_bytes=256), World(chunk_bytes=256)]
    for world in worlds:
        ids = [world.spawn_batch(20, Position, Body, Shield, *more) for more in ([], [Frozen], [Material(1)])]
        world.disable(ids[0], Shield)
    chosen = dice.choice(np.concatenate(ids), 50)  # with repeats, of which the last counts
    x, places = dice.random(50, np.float32)[::-1], dice.random((50, 3), np.float32)

    worlds[0].add(chosen, Position(x, 2), Body(places, Vec2(1, 2), [3, 4, 5]), Shield(np.arange(50)))
    for n, entity in enumerate(chosen):
        worlds[1].add(entity, Position(x[n], 2), Body(Vec3(*places[n]), Vec2(1, 2), [3, 4, 5]), Shield(n))

    worlds[0].check()
    assert worlds[0].digest() == worlds[1].digest()


def test_a_batch_can_swap_two_fields_through_their_own_arrays(world):
    ids = world.spawn_batch(3, Position([1, 2, 3], [4, 5, 6]))
    (pos,) = world.query(Write[Position]).arrays()
    world.add(ids[::-1], Position(pos.y, pos.x))
    assert [world.get(entity, Position) for entity in ids] == [Position(6, 3), Position(5, 2), Position(4, 1)]
