"""Queries from Python and as parameters, zero-copy arrays, and what a read-only query sees."""

import gc
import itertools
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import *

import ecsjobs as ecs
from ecsjobs import *

KINDS = [Health, Frozen, Burning, Material, Shield, Socket, Prefab]
ROLES = ["read", "optional", "with", "without", "any", None, None, None]


@given(
    population=st.lists(
        st.tuples(st.sets(st.sampled_from(KINDS)), st.booleans(), st.integers(0, 4)), max_size=25
    ),
    roles=st.lists(st.lists(st.sampled_from(ROLES), min_size=7, max_size=7), min_size=5, max_size=5),
)
def test_every_way_of_asking_agrees_with_plain_sets(population, roles):
    world, present, dead = ecs.World(chunk_bytes=64), {}, set()
    for number, (kinds, off, fate) in enumerate(population):
        entity = world.spawn(*(k if k in (Frozen, Prefab) else k(number % 3) for k in KINDS if k in kinds))
        present[entity] = set(kinds)
        if off and Shield in kinds:
            world.disable(entity, Shield)
            present[entity].remove(Shield)
        if fate == 0:
            world.despawn(entity)
            present[entity] &= {Socket}
            dead.add(entity)
    for chosen in roles:
        named = {role: [k for k, its in zip(KINDS, chosen, strict=True) if its == role] for role in ROLES}
        data, needed = named["read"] + named["optional"], {*named["read"], *named["with"]}
        terms = [Entity, *(Read[k] for k in named["read"]), *(Read[k] | None for k in named["optional"])]
        filters = ((With, "with"), (Without, "without"), (AnyOf, "any"))
        query = world.query(*terms, *(word[*named[role]] for word, role in filters if named[role]))
        expected = {
            entity
            for entity, held in present.items()
            if held >= needed
            and held.isdisjoint(named["without"])
            and (not named["any"] or held & set(named["any"]))
            and (Prefab not in held or Prefab not in named[None])
            and (entity not in dead or Socket in needed)
        }
        ids = query.entities().tolist()
        assert (sorted(ids), len(query)) == (sorted(expected), len(expected))
        assert {entity for entity in present if entity in query} == expected
        rows = [(e, *(world.get(e, k) if k in present[e] else None for k in data)) for e in ids]
        assert list(query) == [query[e] for e in ids] == (rows if data else ids)
        runs = [run if data else (run,) for run in query.arrays()]
        assert [entity for run in runs for entity in run[0]] == ids
        for place, kind in enumerate(data, 1):
            held = [run[place] is not None for run in runs for _ in run[0]]
            assert held == [kind in present[entity] for entity in ids]


def test_python_and_compiled_code_match_the_same_rows(world):
    """A grid is built by the compiled matcher, so searching one shows its matches."""
    kinds = [Health, Burning, Shield, Socket, Prefab]
    for held in itertools.product([False, True], repeat=len(kinds)):
        ids = world.spawn_batch(3, Position, *itertools.compress(kinds, held))
        world.despawn(ids[0])
        if held[2]:
            world.disable(ids[1], Shield)
    for words in itertools.product([With, Without, AnyOf, None], repeat=3):
        named = {word: [k for k, w in zip(kinds, words, strict=False) if w is word] for word in words if word}
        terms = [Entity, With[Position], *(word[*classes] for word, classes in named.items())]
        indexed = world.query(*terms, Grid(Position, cell=1))
        assert sorted(indexed.within(0, 0, 1)) == sorted(world.query(*terms).entities())


def test_tables_come_in_the_order_they_were_created_and_rows_in_theirs(world):
    for x, extra in enumerate([Health, Frozen, Health, Velocity, Frozen]):
        world.spawn(Position(x), extra)
    assert [pos.x for pos in world.query(Position)] == xs(world) == [0, 2, 1, 4, 3]


def test_a_bare_class_writes_and_read_does_not(world):
    world.spawn_batch(3, Position, Health(2), Body, Trail)
    for pos, health in world.query(Position, Read[Health]):
        pos.x += health.points
    health, body, trail = next(iter(world.query(Read[Health], Read[Body], Read[Trail])))
    before = world.digest()
    for write in (
        lambda: setattr(health, "points", 1),
        lambda: setattr(body.place, "x", 1),
        lambda: trail.marks.append(1),
    ):
        with pytest.raises(FieldError, match="Ask for `Write"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        body.weights[0] = 1
    assert (xs(world), world.digest()) == ([2, 2, 2], before)


def test_single_and_lookup_raise_without_their_match(world):
    query, stranger = world.query(Health), world.spawn(Position)
    with pytest.raises(ValueError, match="has 0"):
        query.single()
    entity = world.spawn(Health(3))
    assert query.single() == query[entity] == Health(3)
    world.spawn(Health, Frozen)
    with pytest.raises(ValueError, match="has 2"):
        query.single()
    world.despawn(entity)
    world.spawn(Health)
    for absent in (stranger, entity, NO_ENTITY, -1, 2**62):
        assert absent not in query
        with pytest.raises(KeyError):
            query[absent]


def test_a_kept_query_finds_new_matches_whatever_other_worlds_do(world):
    entity, other = world.spawn(Position), ecs.World()
    kept = world.query(Entity, With[Position, Health])
    assert list(kept) == []
    world.add(entity, Health)
    other.spawn_batch(2, Position, Health)
    assert len(other.query(Entity, With[Position, Health])) == 2
    assert list(kept) == list(world.query(Entity, With[Position, Health])) == [entity]


def test_a_column_is_a_copy_in_the_order_of_entities(world):
    ids = world.spawn_batch(6, Position(np.arange(6)), Body(place=np.arange(18).reshape(6, 3)))
    world.add(ids[[4, 1]], Frozen)
    query = world.query(Position)
    order = (query.entities() - ids[0]).tolist()
    column = query.column(Position, "x")
    assert column.tolist() == order != sorted(order)
    assert query.column(Body, "place")[:, 0].tolist() == [3 * n for n in order]
    column[:] = -1
    assert xs(world) == order
    assert world.query(Body, Health).column(Body, "place").shape == (0, 3)
    with pytest.raises(DeclarationError, match=r"With\[Health\]"):
        query.column(Health, "points")


STRUCTURAL_CHANGES = {
    "spawn": lambda world, e: world.spawn(Position),
    "spawn_batch": lambda world, e: world.spawn_batch(500, Position),
    "despawn": lambda world, e: world.despawn(e),
    "despawn many": lambda world, e: world.despawn([e]),
    "add": lambda world, e: world.add(e, Frozen),
    "add sparse": lambda world, e: world.add(e, Burning),
    "remove": lambda world, e: world.remove(e, Position),
    "clone": lambda world, e: world.clone(e),
    "merge": lambda world, e: world.merge(world.copy()),
    "commands": lambda world, e: ecs.Schedule(spawn_one).run(world),
    "a World job": lambda world, e: ecs.Schedule(spawn_directly).run(world),
}


@ecs.job
def spawn_one(commands: Commands):
    commands.spawn(Position)


@ecs.job(python=True)
def spawn_directly(world: World):
    world.spawn(Position)


@pytest.mark.parametrize("change", STRUCTURAL_CHANGES.values(), ids=STRUCTURAL_CHANGES)
@pytest.mark.parametrize("loop", [iter, Query.arrays])
def test_a_structural_change_under_iteration_raises_and_points_to_the_fix(world, loop, change):
    ids = world.spawn_batch(10, Position)
    with pytest.raises(EcsError, match=r"entities\(\).*Commands|Commands.*entities\(\)"):
        for _ in loop(world.query(Position)):
            change(world, ids[0])
    untouched = world.query(Entity, With[Position], Without[Frozen, Burning])
    assert list(untouched) == ids.tolist()
    change(world, ids[0])
    assert list(untouched) != ids.tolist()


def test_loops_nest_and_free_the_world_however_they_end(world):
    world.spawn_batch(4, Health(np.arange(4)))
    query = world.query(Health)
    assert sum(a.points * b.points for a in query for b in query) == 36
    for _ in query:
        break
    for entity in query.entities()[::2]:
        world.despawn(entity)
    assert sorted(health.points for health in query) == [1, 3]


def test_arrays_are_the_worlds_own_memory(world):
    ids = world.spawn_batch(100, Position, Velocity(np.arange(100)), Body)
    world.add(ids[60:], Frozen)
    for entities, pos, vel, body in world.query(Entity, Position, Read[Velocity], Body).arrays():
        pos.x += vel.x
        pos.y = 7
        body.place[:, 2] = vel.x
        assert not (entities.flags.writeable or vel.x.flags.writeable)
        assert pos.x.ctypes.data % 64 == 0 and pos.x.flags.c_contiguous
    assert [world.get(e, Position) for e in ids] == [Position(n, 7) for n in range(100)]
    assert [world.get(e, Body).place.z for e in ids] == list(range(100))
    world.get(ids[60], Position).x = -1
    assert pos.x[0] == -1 and len(pos) == 40


def test_arrays_of_sparse_and_switched_components_write_to_their_own_entities(world):
    ids = world.spawn_batch(30, Position(np.arange(30)), Shield)
    world.add(burning := np.random.default_rng(0).permutation(ids)[:20], Burning(-1))
    world.disable(ids[::4], Shield)
    for pos, fire in world.query(Read[Position], Burning, With[Shield]).arrays():
        fire.heat[:] = pos.x
    expected = [n if n % 4 else -1 for n in burning - ids[0]]
    assert [world.get(e, Burning).heat for e in burning] == expected


@pytest.mark.parametrize("change", STRUCTURAL_CHANGES.values(), ids=STRUCTURAL_CHANGES)
def test_an_array_turns_read_only_at_a_structural_change(world, change):
    ids = world.spawn_batch(10, Position, Body)
    (pos,) = world.query(Position).arrays()
    weights = world.get(ids[1], Body).weights
    change(world, ids[0])
    for array in (pos.x, weights):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_an_array_stays_good_across_frames_that_move_no_rows(world, run):
    @ecs.system
    def double(pos: Write[Position], commands: Commands):
        pos.x *= 2

    entity = world.spawn(Position(1), Shield)
    (pos,) = world.query(Position).arrays()
    run(double, frames=2)
    world.disable(entity, Shield), world.set_resource(Tally(1)), world.digest(), world.copy()
    pos.x += 1
    assert xs(world) == [5]


def test_a_stale_slice_is_safe_to_touch_after_its_world_is_gone():
    world = ecs.World()
    world.spawn_batch(100_000, Position(3))
    stale = next(world.query(Position).arrays()).x[10:]
    world.spawn_batch(400_000, Position(4))
    stale += 1
    assert sum(xs(world)) == 1_900_000
    del world
    gc.collect()
    others = [np.full(400_000, 9, np.float32) for _ in range(4)]
    stale += 1
    assert (stale == 5).all() and all((other == 9).all() for other in others)


@pytest.mark.parametrize("count", [100, 40_000])
def test_zero_copy_arrays_can_be_the_values_of_a_change_that_moves_them(count):
    world = ecs.World()
    ids = world.spawn_batch(
        count, Position(np.arange(count)), Body(weights=np.arange(3 * count).reshape(-1, 3))
    )
    ((pos, body),) = world.query(Position, Body).arrays()
    world.add(ids, Velocity(x=pos.x), Body(weights=body.weights[0]))
    query = world.query(Velocity)
    assert (query.column(Velocity, "x") == query.entities() - ids[0]).all()
    assert (query.column(Body, "weights") == [0, 1, 2]).all()


def test_annotated_adds_terms_that_are_values(world):
    ids = world.spawn_batch(4, Position, Material([1, 2, 1, 3]))
    for query in (world.query(Entity, Material(1)), world.query(Annotated[Query[Entity], Material(id=1)])):
        assert list(query) == [ids[0], ids[2]]
    assert list(world.query(Entity, Material(9))) == []


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (Changed[Health], "only a system's"),
        (Read[Tally], "not a query term"),
        ("Health", "Expected a component"),
    ],
)
def test_a_python_query_refuses_what_is_not_for_it(world, term, message):
    with pytest.raises(DeclarationError, match=message):
        world.query(term)


def test_a_python_body_has_the_whole_query(world):
    @ecs.job(python=True)
    def survey(query: Query[Entity, Write[Position]], out: Write[Notes]):
        out.seen.extend(query.entities())
        for _, pos in query.arrays():
            pos.x += query.column(Position, "x").sum()

    ids = world.spawn_batch(3, Position([1, 2, 3]))
    ecs.Schedule(survey).run(world)
    assert (notes(world), xs(world)) == (ids.tolist(), [7, 8, 9])


def test_a_parameter_query_raises_as_a_python_one_does(world, run):
    @ecs.system
    def peek(target: Read[Target], others: Query[Read[Health]], out: Write[Tally]):
        out.value = others[target.entity].points if target.entity else others.single().points

    def cause():
        with pytest.raises(SystemFailed) as failed:
            run(peek)
        return type(failed.value.__cause__)

    seeker = world.spawn(Target)
    assert cause() is ValueError
    only = world.spawn(Health(4))
    run(peek)
    assert world.resource(Tally).value == 4
    world.spawn(Health)
    assert cause() is ValueError
    world.despawn(only), world.spawn(Health)
    for absent in (seeker, only, -1, 2**62 + 2**31):
        world.add(seeker, Target(absent))
        assert cause() is KeyError


def test_a_read_only_query_sees_each_kind_of_storage_as_its_system_began(world, run):
    @ecs.system
    def pull(
        body: Write[Body],
        fire: Write[Burning],
        switch: Enabled[Shield],
        target: Read[Target],
        others: Query[Read[Body], Read[Burning], Read[Shield] | None, Read[Material]],
    ):
        its_body, its_fire, its_shield, its_material = others[target.entity]
        body.place = its_body.place
        body.weights[2] = its_body.weights[2]
        body.heading.x = its_material.id
        fire.heat = its_fire.heat
        switch.value = its_shield is not None

    for count in (30, 700):  # the tables grow between the runs
        world.despawn(world.query(Entity).entities())
        n = np.arange(count)
        wide = np.repeat(n[:, None], 3, axis=1)
        ids = world.spawn_batch(count, Body(place=wide, weights=wide), Burning(n), Shield, Material(n % 2))
        world.add(ids, Target(np.roll(ids, 1)))
        world.disable(ids[n % 3 == 0], Shield)
        run(pull, frames=2)
        for entity, source, previous in zip(ids, np.roll(n, 2), np.roll(n, 1), strict=True):
            body, fire = world.get(entity, Body), world.get(entity, Burning)
            assert (body.place.y, body.weights[2], fire.heat) == (source,) * 3
            assert (body.heading.x, world.enabled(entity, Shield)) == (previous % 2, source % 3 != 0)


def test_a_read_only_query_sees_earlier_systems_but_not_a_writing_query_beside_it(world, run):
    @ecs.system
    def heal(health: Write[Health]):
        health.points += 1

    @ecs.job
    def share(before: Query[Read[Health]], live: Query[Write[Health]]):
        for health in live:
            for other in before:
                health.points += other.points

    world.spawn_batch(3, Health([0, 1, 2]))
    run(heal, share)
    assert [health.points for health in world.query(Health)] == [7, 8, 9]


def test_a_chunk_system_reads_other_chunks_as_it_began(world, run):
    @ecs.chunk_system
    def mirror(pos: Write[Position], target: Read[Target], others: Query[Read[Position]]):
        for row in range(len(pos.x)):
            pos.x[row] = others[target.entity[row]].x

    ids = world.spawn_batch(200, Position(np.arange(200)))
    world.add(ids, Target(ids[::-1]))
    run(mirror)
    assert xs(world) == list(range(199, -1, -1))


def test_a_system_takes_a_column_only_of_what_it_declares(world):
    @ecs.job(python=True)
    def peek(query: Query[Entity, With[Position]]):
        query.column(Position, "x")

    world.spawn(Position(3.0))
    with pytest.raises(SystemFailed, match=r"Add `Read\[Position\]` to the query"):
        Schedule(peek).run(world)
    assert world.query(Entity, With[Position]).column(Position, "x").tolist() == [3.0]
