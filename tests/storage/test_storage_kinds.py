"""Shared, cleanup, enableable, sparse and object components, and fields that are more than a number."""

import gc
import weakref
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *


def tables(world, *terms):
    return [ids.tolist() for ids in world.query(Entity, *terms).arrays()]


def test_entities_with_equal_shared_values_share_chunks(world):
    ids = world.spawn_batch(6, Position, Material([1, 2, 1, 2, 3, 1])).tolist()
    world.add(ids[4], Material(2))
    assert tables(world) == [[ids[0], ids[2], ids[5]], [ids[1], ids[3], ids[4]]]
    stored_once = next(world.query(Material).arrays()).id
    assert (stored_once.tolist(), stored_once.strides) == ([1, 1, 1], (0,))


def test_shared_values_are_equal_as_numbers_are(world, run):
    @ecs.component(storage="shared")
    class Tint:
        small: u8
        shade: f32
        toward: Vec2

    @ecs.job
    def paint(commands: Commands):
        commands.spawn(Tint(1, -0.0, Vec2(0.1, -0.0)))
        commands.spawn(Tint(1, -np.nan))

    world.spawn(Tint(1.0, 0, (0.1, 0))), world.spawn_batch(2, Tint(True, [np.nan, -0.0], (0.1, 0)))
    world.spawn(Tint(1, np.nan))
    run(paint)
    assert list(map(len, tables(world))) == [3, 1, 2]
    assert len(world.query(Tint(1, -0.0, (0.1, 0)))) == 3
    assert len({Tint(1, 0.0, (0.1, 0)), Tint(1, -0.0, Vec2(0.1, 0))}) == 1


def test_a_shared_value_cannot_change(world):
    handle = world.get(world.spawn(Material(1)), Material)
    for value in (handle, Material(1), next(world.query(Material).arrays())):
        with pytest.raises(FieldError, match="is shared"):
            value.id = 2
    assert handle == Material(1)


def test_a_shared_value_is_freed_with_its_last_user(world, run):
    @ecs.system
    def repaint(entity: Entity, material: Read[Material], pos: Write[Position], commands: Commands):
        pos.x += material.id
        commands.add(entity, Material(material.id + 1))

    world.spawn_batch(3, Position, Material([0, 0, 1]))
    kept = world.query(Material(101))
    run(repaint, frames=100)
    assert (sorted(xs(world)), len(kept)) == ([4950, 4950, 5050], 1)
    assert len(world._store.tables) == 2 and len(world._store.numbered) < 30


@ecs.component(storage="sparse", cleanup=True)
class Wire:
    number: i32


@ecs.component(storage="object", cleanup=True)
class File:
    def __init__(self, number=0):
        self.number = number


@pytest.mark.parametrize("kind", [Socket, Wire, File])
def test_a_cleanup_component_outlives_despawn_under_the_old_id(world, kind):
    entity, friend = world.spawn(kind(7), Position, Burning), world.spawn(Position)
    world.relate(friend, Likes, entity)
    world.despawn(entity), world.despawn(entity)
    assert (world.alive(entity), len(world), world.targets(friend, Likes).size) == (False, 1, 0)
    assert [world.has(entity, each) for each in (kind, Position, Burning)] == [True, False, False]
    assert world.get(entity, kind).number == 7
    assert list(world.query(Entity, With[kind], Without[Position])) == [entity]
    for terms in ([], [Read[kind] | None], [AnyOf[kind, Position]], [Without[Position]]):
        assert entity not in world.query(Entity, *terms).entities()
    for refused in (
        lambda: world.add(entity, kind),
        lambda: world.remove(entity, Position),
        lambda: world.get(entity, Position),
        lambda: world.clone(entity),
        lambda: world.relate(friend, Likes, entity),
    ):
        with pytest.raises(DeadEntityError):
            refused()
    assert world.spawn().index != entity.index
    world.remove(entity, kind)
    assert not world.has(entity, kind) and world.spawn().index == entity.index


def test_cleanup_components_let_systems_notice_births_and_deaths(world, run):
    @ecs.system(Without[Socket])
    def connect(entity: Entity, health: Read[Health], commands: Commands):
        commands.add(entity, Socket(health.points), Wire)

    @ecs.system(Without[Health])
    def close(entity: Entity, socket: Read[Socket], closed: Write[Notes], commands: Commands):
        closed.seen.append(socket.number)
        commands.remove(entity, Socket)
        commands.add(entity, Frozen)

    ids = world.spawn_batch(40, Health(np.arange(40)))
    schedule = run(connect, close)
    world.despawn(ids[::10])
    run(schedule, frames=2)
    assert (notes(world), world.dropped_commands) == ([0, 10, 20, 30], 4)
    assert (len(world), len(world.query(Socket)), len(world.query(Wire))) == (36, 36, 40)


def test_a_component_switched_off_keeps_its_row_and_counts_as_absent(world):
    ids = world.spawn_batch(4, Shield([1, 2, 3, 4])).tolist()
    for entity in world.query(Entity):
        world.disable(entity if entity in ids[1:3] else [], Shield)
    assert tables(world) == [ids]
    assert [shield and shield.power for shield in world.query(Shield | None)] == [1, None, None, 4]
    assert list(world.query(Entity, Without[Shield])) == ids[1:3]
    assert (world.has(ids[1], Shield), world.enabled(ids[1], Shield)) == (True, False)
    assert world.get(ids[1], Shield) == Shield(2)


def test_a_switch_survives_moves_and_overwrites_but_not_removal(world):
    first, entity = world.spawn_batch(2, Shield)
    world.disable(entity, Shield)
    world.despawn(first), world.add(entity, Frozen, Shield(9))
    assert not world.enabled(entity, Shield)
    world.remove(entity, Shield)
    assert not world.enabled(entity, Shield)
    world.add(entity, Shield)
    assert world.enabled(entity, Shield)


@pytest.mark.parametrize("storage", ["table", "sparse", "shared", "object"])
def test_any_storage_can_be_switched(world, run, storage):
    @ecs.component(storage=storage, enableable=True)
    class Lamp: ...

    @ecs.system(With[Lamp])
    def shine(pos: Write[Position]):
        pos.x += 1

    ids = world.spawn_batch(40, Position, Lamp)
    world.disable(ids[1:], Lamp), world.enable(ids[::2], Lamp), world.add(ids, Frozen)
    run(shine)
    assert xs(world) == [1, 0] * 20


def test_a_sparse_component_comes_and_goes_with_no_row_moved(world):
    ids = world.spawn_batch(50, Position)
    world.add(ids[::-2], Burning(np.arange(25)))
    handle = world.get(ids[1], Burning)
    world.remove(ids[10:40], Burning), world.add(ids[20], Burning(-1))
    assert tables(world) == [ids.tolist()]
    assert [fire.heat for fire in world.query(Burning)] == [24, 23, 22, 21, 20, -1, 4, 3, 2, 1, 0]
    assert handle.heat == 24
    world.despawn(ids[1])
    assert not world.has(world.spawn(), Burning)


@ecs.component(storage="object")
class Animal:
    def __init__(self, legs):
        self.legs = legs

    def noise(self):
        return "..."


class Dog(Animal):
    def __init__(self):
        super().__init__(legs=4)

    def noise(self):
        return "woof"


def test_an_object_keeps_its_identity_constructor_methods_and_subclass(world):
    entity, dog = world.spawn(worm := Animal(0)), world.spawn(Dog)
    world.add(entity, Frozen)
    assert world.get(entity, Animal) is worm and world.has(dog, Animal)
    assert sorted(animal.noise() for animal in world.query(Animal)) == ["...", "woof"]
    assert world.query(Animal).column(Animal, "legs").tolist() == [4, 0]


def test_each_entity_of_a_batch_gets_an_object_of_its_own(world):
    first, second = world.spawn_batch(2, Name(["shared?"]))
    world.get(first, Name).text.append("no")
    assert world.get(second, Name).text == ["shared?"]


@ecs.system(With[Name])
def drop_name(entity: Entity, commands: Commands):
    commands.remove(entity, Name)


def parent_of(world, entity):
    world.relate(entity, ChildOf, parent := world.spawn())
    return parent


@pytest.mark.parametrize(
    "release",
    [
        lambda world, entity: world.remove(entity, Name),
        lambda world, entity: world.remove([entity], Name),
        lambda world, entity: world.despawn(entity),
        lambda world, entity: world.despawn([entity]),
        lambda world, entity: world.add(entity, Name),
        lambda world, entity: world.despawn(parent_of(world, entity)),
        lambda world, entity: Schedule(drop_name).run(world),
        lambda world, entity: Schedule(drop_name).run(world, compiled=False),
    ],
)
def test_an_object_is_released_as_it_leaves_its_entity(world, release):
    entity = world.spawn(Name())
    held = weakref.ref(world.get(entity, Name))
    world.add(entity, Position)
    assert held() is not None
    release(world, entity)
    assert held() is None


@pytest.mark.parametrize("fails", [False, True])
def test_the_object_of_a_command_that_never_applies_is_released(world, fails):
    held = []

    @ecs.job(python=True)
    def give(commands: Commands):
        commands.add(NO_ENTITY, name := Name())
        held.append(weakref.ref(name))
        assert not fails

    try:
        Schedule(give).run(world)
    except SystemFailed:
        assert fails
    gc.collect()
    assert held[0]() is None


def test_a_dropped_world_releases_its_objects_while_its_schedule_lives():
    world, schedule = World(), Schedule(drop_name)
    schedule.run(world)
    world.set_resource(Registry("r"))
    held = [
        weakref.ref(each) for each in (world.get(world.spawn(Name), Name), world.resource(Registry), world)
    ]
    del world
    gc.collect()
    assert [each() for each in held] == [None] * 3


def test_an_objects_finalizer_may_use_the_world(world):
    class Phoenix(Name):
        def __del__(self):
            world.spawn(Health)

    world.despawn(world.spawn_batch(3, Phoenix))
    assert len(world) == len(world.query(Health)) == 3


@ecs.resource(storage="object")
class Registry:
    def __init__(self, title):
        self.title = title


def test_an_object_resource_is_kept_as_given_and_released_when_replaced(world):
    with pytest.raises(DeclarationError, match="set_resource"):
        world.resource(Registry)
    world.set_resource(registry := Registry("first"))
    assert world.resource(Registry) is registry
    held = weakref.ref(registry)
    del registry
    world.set_resource(Registry("second"))
    assert held() is None


def test_a_resource_keeps_its_own_copy_of_an_array_and_takes_one_of_any_size(world, run):
    @ecs.resource
    class Field:
        heat: Annotated[NDArray[np.float32], 2]

    @ecs.job
    def add_up(field: Read[Field], out: Write[Notes]):
        out.seen.append(field.heat.sum())

    schedule = run(add_up)
    world.set_resource(Field(given := np.ones((2, 3), np.float32)))
    given[:] = 9
    run(schedule)
    world.resource(Field).heat[1, 1] = 5
    run(schedule)
    world.resource(Field).heat = np.ones((50, 40))[::2]
    run(schedule)
    with pytest.raises(FieldError, match="2 dimension"):
        world.resource(Field).heat = [1, 2]
    assert notes(world) == [0, 6, 10, 1000]


@ecs.component
class Pairing:
    a: Vec3
    b: Vec3
    mixed: Vec3
    unit: Vec3
    dot: f32
    length: f32


def test_vector_arithmetic_is_float32_arithmetic(world, run):
    @ecs.system
    def compute(p: Write[Pairing]):
        p.mixed = -(p.a + p.b) * p.b / 3 - 0.1 * p.a
        p.unit, p.dot, p.length = p.a.normalized(), p.a.dot(p.b), p.a.length()

    a, b = np.random.default_rng(0).normal(size=(2, 50, 3)).astype(np.float32)
    a[0] = 0
    world.spawn_batch(50, Pairing(a, b))
    run(compute)
    length = np.sqrt(np.cumsum(a * a, axis=1)[:, -1])
    expected = {"mixed": -(a + b) * b / 3 - 0.1 * a, "dot": np.cumsum(a * b, axis=1)[:, -1], "length": length}
    expected["unit"] = a / np.where(length, length, 1)[:, None]
    for field, values in expected.items():
        np.testing.assert_array_equal(world.query(Pairing).column(Pairing, field), values, strict=True)


def test_a_batch_of_vectors_is_given_by_rows_or_by_parts(world):
    world.spawn_batch(2, Body(place=[[1, 2, 3], [4, 5, 6]], heading=Vec2(x=np.array([7, 8]), y=9)))
    assert list(world.query(Body)) == [Body((1, 2, 3), (7, 9)), Body((4, 5, 6), (8, 9))]


def test_a_vector_is_a_value_but_a_part_set_on_a_handle_reaches_the_world(world):
    body = world.get(world.spawn(Body(place=(1, 2, 3))), Body)
    before = body.place
    body.place.y = 7
    body.place += Vec3(1, 1, 1)
    assert (before, body.place) == (Vec3(1, 2, 3), Vec3(2, 8, 4))


def test_instances_share_no_default():
    first = Trail(), Body()
    first[0].marks.append(1)
    first[1].weights[0] = first[1].place.x = 1
    assert (Trail().marks, Body().weights.tolist(), Body().place) == ([], [0, 0, 0], Vec3())


items, places = st.integers(-9, 9), st.integers(-6, 6)
slices = st.builds(slice, st.none() | places, st.none() | places, st.sampled_from([None, 2, -1]))
list_calls = st.one_of(
    st.tuples(st.sampled_from(["append", "remove", "count", "index", "__contains__"]), items),
    st.tuples(st.sampled_from(["insert", "__setitem__"]), places, items),
    st.tuples(st.just("pop"), places),
    st.tuples(st.sampled_from(["__getitem__", "__delitem__"]), places | slices),
    st.tuples(st.just("__setitem__"), slices, st.lists(items, max_size=3)),
    st.tuples(st.just("extend"), st.lists(items, max_size=20)),
    st.tuples(st.sampled_from(["pop", "clear", "reverse", "sort", "copy", "__len__"])),
)


@given(st.lists(list_calls, min_size=10, max_size=30))
def test_a_buffer_behaves_as_a_list_while_its_row_moves(calls):
    def outcome(target, name, *arguments):
        try:
            return getattr(target, name)(*arguments)
        except (IndexError, ValueError) as error:
            return type(error)

    world, plain = World(), [3, 1, 2]
    entity, neighbour = world.spawn_batch(2, Trail(plain))
    buffer = world.get(entity, Trail).marks
    for number, call in enumerate(calls):
        (world.remove if number % 2 else world.add)(entity, Frozen)
        assert (outcome(buffer, *call), buffer) == (outcome(plain, *call), plain)
    assert world.get(neighbour, Trail).marks == [3, 1, 2]


def test_a_batch_takes_a_list_for_each_entity_and_a_reused_row_starts_empty(world):
    ids = world.spawn_batch(3, Trail([[1], [], range(1000)]))
    world.despawn(ids[0]), world.spawn(Trail)
    assert [list(trail.marks) for trail in world.query(Trail)] == [list(range(1000)), [], []]


def test_an_index_out_of_range_raises(world, run):
    @ecs.system
    def reach(health: Write[Health], trail: Read[Trail] | None, body: Read[Body] | None):
        if trail is not None:
            health.points = trail.marks[health.points]
        if body is not None:
            health.points = body.weights[health.points]

    schedule = Schedule(reach)
    for value in (Trail([1, 2, 3]), Body(weights=[1, 2, 3])):
        entity = world.spawn(value, Health(-3))
        run(schedule, frames=2)
        assert world.get(entity, Health).points == 2
        for index in (3, -4):
            world.add(entity, Health(index))
            with pytest.raises(SystemFailed) as failed:
                run(schedule)
            assert (type(failed.value.__cause__), failed.value.entity) == (IndexError, entity)
        world.despawn(entity)
