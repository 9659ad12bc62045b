"""`SortedBy` against Python's `sorted`, from Python and in bodies."""

import math
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import *

import ecsjobs as ecs
from ecsjobs import *


def in_order(values, ids, descending=False):
    keys = [(1, 0) if value != value else (0, -value if descending else value) for value in values]
    return [entity for _, entity in sorted(zip(keys, np.asarray(ids).tolist(), strict=True))]


def scramble(world, count=100):
    """So that rows are not in the order of ids."""
    world.despawn(np.random.default_rng(0).permutation(world.spawn_batch(count))[: count * 3 // 4])


KINDS = {kind.__name__: kind for kind in (i8, u8, i16, u16, i32, u32, i64, u64, f32, f64, bool, Mood)}
Numbers = ecs.component(type("Numbers", (), {"__annotations__": {f"a_{n}": k for n, k in KINDS.items()}}))


def values_of(kind):
    if kind in (bool, Mood):
        return st.booleans() if kind is bool else st.sampled_from(Mood)
    if kind in (f32, f64):
        return st.floats(width=8 * kind().itemsize) | st.sampled_from([0.0, -0.0, -math.nan, math.inf])
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    return st.integers(low, high) | st.sampled_from([low, low + 1, 0, high // 2, high - 1, high])


@pytest.mark.parametrize("name", KINDS)
@settings(max_examples=15)
@given(data=st.data(), descending=st.booleans())
def test_every_kind_of_number_sorts_exactly(name, data, descending):
    world, field = World(), f"a_{name}"
    values = data.draw(st.lists(values_of(KINDS[name]), min_size=1, max_size=40)) * 2
    scramble(world)
    ids = world.spawn_batch(len(values), Numbers(**{field: values}))
    query = world.query(SortedBy(Numbers, field, descending))
    assert query.entities().tolist() == list(query) == in_order(values, ids, descending)


@ecs.job
def list_by_x(things: Annotated[Query[Entity, Without[Burning]], SortedBy(Position, "x")], out: Write[Notes]):
    for entity in things:
        out.seen.append(entity)


LIST_BY_X = Schedule(list_by_x)


def by_x(world):
    query = world.query(Position, Without[Burning])
    return in_order(query.column(Position, "x").tolist(), query.entities())


SPREADS = {
    "normal": lambda rng, count: rng.normal(size=count),
    "equal": lambda rng, count: np.zeros(count),
    "few values": lambda rng, count: rng.choice([-1, 0, 1e-40, math.inf, math.nan], count),
    "every size": lambda rng, count: 2.0 ** rng.integers(-140, 120, count) * rng.choice([-1, 1], count),
    "falling": lambda rng, count: -np.arange(count),
}


@pytest.mark.parametrize("spread", SPREADS)
def test_many_blocks_and_strips_on_several_workers(world, spread):
    scramble(world, 9000)
    ids = world.spawn_batch(20_000, Position(SPREADS[spread](np.random.default_rng(1), 20_000)))
    world.add(ids[::3], Health), world.add(ids[:50], Velocity), world.add(ids[5000:14000:2], Burning)
    LIST_BY_X.run(world, workers=4)
    assert notes(world) == by_x(world)


def test_no_change_leaves_a_stale_order(world):
    ids = world.spawn_batch(50, Position(np.arange(50)))
    earlier, kept = world.snapshot(), world.query(Without[Burning], SortedBy(Position, "x"))
    (columns,) = world.query(Position).arrays()
    borrowed = columns.x
    changes = [
        lambda: None,
        lambda: borrowed.put(3, 99),
        lambda: borrowed.put(4, 98),
        lambda: setattr(world.get(ids[7], Position), "x", -1),
        lambda: world.add(ids[49], Burning),
        lambda: world.remove(ids[49], Burning),
        lambda: (world.despawn(ids[49]), world.spawn(Position(49))),
        lambda: world.add(ids[::2], Material(1)),
        lambda: world.restore(earlier),
        lambda: world.despawn(ids),
        lambda: world.restore(earlier),
    ]
    for change in changes:
        change()
        LIST_BY_X.run(world)
        assert notes(world) == kept.entities().tolist() == by_x(world)


def test_it_sorts_again_only_when_a_key_or_a_match_has_changed(world):
    first, second = world.spawn_batch(2, Position([2, 1]))
    query = world.query(SortedBy(Position, "x"))
    assert list(query) == [second, first]
    query._sorted_ids.__self__._order.size = 0  # which only a sort would mend
    world.get(first, Position).y = 5
    world.spawn(Health)
    assert list(query) == []
    world.get(first, Position).x = 0
    assert list(query) == [first, second]


def test_each_of_many_worlds_has_its_own_order_and_no_digest_changes(world):
    world.spawn_batch(30, Position)
    worlds = Worlds(world, range(4))
    for seed in range(4):
        worlds[seed].add(rows(world), Position(np.random.default_rng(seed).permutation(30)))
    LIST_BY_X.run(worlds, workers=1)
    assert [notes(each) for each in worlds] == [by_x(each) for each in worlds]
    digest = world.digest()
    list(world.query(Position, SortedBy(Position, "x")))
    assert world.digest() == digest


def test_columns_exports_and_histories_follow_the_order(world):
    scramble(world)
    depths = [3, math.nan, -0.0, 0.0, 7, 3, -2, 1]
    ids = world.spawn_batch(8, Body(place=[(0, y, 0) for y in depths]), Trail([[n] for n in range(8)]))
    world.add(ids[::3], Health([1, 2, 3])), world.add(ids[::2], Name("even"))
    terms = Entity, Read[Trail], Read[Health] | None
    query, plain = world.query(*terms, SortedBy(Body, "place.y", descending=True)), world.query(*terms)
    expected = in_order(depths, ids, descending=True)
    assert [entity for entity, _, _ in query] == expected
    assert [marks[0] for marks in query.column(Trail, "marks")] == [list(ids).index(e) for e in expected]
    np.testing.assert_array_equal(query.column(Body, "place")[:, 1], [7, 3, 3, 1, 0, 0, -2, math.nan])
    rows = {row["entity"]: row for row in plain.to_arrow().to_pylist()}
    assert query.to_arrow().to_pylist() == [rows[entity] for entity in expected]
    assert query.to_pandas()["entity"].tolist() == expected

    history, recorded = world.collect(query), []
    for frame in range(2):
        recorded += [{"frame": frame} | row for row in query.to_arrow().to_pylist()]
        Schedule().run(world)
        world.get(ids[6], Body).place.y, _ = 50, world.despawn(ids[frame])
    assert history.to_arrow().to_pylist() == recorded


@pytest.mark.parametrize(("kind", "field"), [(Burning, "heat"), (Material, "id"), (Shield, "power")])
def test_a_sparse_shared_or_enableable_component_is_needed_as_by_with(world, kind, field):
    ids = world.spawn_batch(6, Position).tolist()
    for entity, value in zip(ids[::-1], [2, 1, 2, 0], strict=False):
        world.add(entity, kind(value))
    query = world.query(SortedBy(kind, field))
    assert list(query) == [ids[2], ids[4], ids[3], ids[5]]
    if kind is Shield:
        world.disable(ids[4], Shield)
        assert list(query) == [ids[2], ids[3], ids[5]]
        assert len(world.query(Enabled[Shield], SortedBy(kind, field)).entities()) == 4


def test_a_loop_that_writes_the_field_keeps_the_order_of_its_systems_start(world, run):
    @ecs.job
    def invert(ranked: Annotated[Query[Write[Health]], SortedBy(Health, "points")], out: Write[Notes]):
        for _ in range(2):
            for health in ranked:
                out.seen.append(health.points)
                health.points = -health.points - 1
                if len(out.seen) % 5 == 0:
                    break

    world.spawn_batch(3, Health([2, 0, 1]))
    run(invert, frames=2)
    assert notes(world) == [0, 1, 2, -1, -2, -3, 0, 1, 2, -1]


def test_a_loop_that_stops_early_changes_only_the_chunks_that_it_reached(world, run):
    @ecs.job
    def heal(ranked: Annotated[Query[Write[Health]], SortedBy(Health, "points")]):
        for health in ranked:
            health.points += 1
            break

    @ecs.job(python=True)
    def count(changed: Query[Changed[Health]], out: Write[Tally]):
        out.value = len(changed)

    world.spawn_batch(64, Health(np.arange(64)))  # four chunks
    run(heal, count, frames=2)
    assert world.resource(Tally).value == 16


def test_turns_in_random_order_see_each_switch_at_once(world, run):
    @ecs.system(With[Frozen], order="random")
    def take_best(
        best: Annotated[Query[Entity, With[Shield]], SortedBy(Health, "points", descending=True)],
        every: Query[Enabled[Shield]],
        out: Write[Notes],
    ):
        for entity in best:
            out.seen.append(entity)
            every[entity].value, every[entity + 1].value = False, True
            break

    ids = world.spawn_batch(5, Health([9, 8, 7, 6, 5]), Shield)
    world.disable(ids[1:], Shield), world.spawn_batch(3, Frozen)
    run(take_best)
    assert notes(world) == ids[:3].tolist()


def test_a_job_that_has_the_world_sees_its_own_changes(world):
    @ecs.job(python=True)
    def grow(own: World, ranked: Annotated[Query[Read[Health]], SortedBy(Health, "points")]):
        own.spawn(Health(1), Frozen)
        own.resource(Notes).seen.extend(ranked.column(Health, "points"))

    world.spawn_batch(2, Health([2, 0]))
    Schedule(grow).run(world)
    assert notes(world) == [0, 1, 2]


def test_it_counts_as_reading_the_component():
    @ecs.system
    def move(pos: Write[Position]):
        pos.x += 1

    assert len(Schedule(move, list_by_x).plan.stages) == 2


BY_X = SortedBy(Position, "x")


def taking(annotation, *filters, **options):
    def body(pos: Write[Position], given: annotation): ...

    return ecs.system(*filters, **options)(body)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: SortedBy(Body, "place"), "not 'place'. Choose from 'place.x', 'place.y', 'place.z', 'head"),
        (lambda: SortedBy(Body, "heading.z"), "Choose from"),
        (lambda: SortedBy(Position, ["x"]), "Choose from 'x', 'y'"),
        (lambda: SortedBy(Trail, "marks"), "It has none"),
        (lambda: SortedBy(Name, "text"), "It has none"),
        (lambda: SortedBy(Tally, "value"), "resource"),
        (lambda: SortedBy(Position, "x", "y"), "True or False"),
        (lambda: World().query(Position, BY_X).arrays(), "Use `column`"),
        (lambda: World().query(BY_X, SortedBy(Position, "y")), "or one SortedBy"),
        (lambda: World().query(BY_X, Grid(Position, 1.0)), "or one SortedBy"),
        (lambda: World().query(Read[Position] | None, BY_X), "no place for an entity without Position"),
        (lambda: taking(Entity, BY_X), "never a system's own entities"),
        (lambda: taking(BY_X), "never a system's own entities"),
        (lambda: taking(Annotated[Read[Health], BY_X]), "never a system's own entities"),
        (lambda: taking(Annotated[Query[Sum[Health]], BY_X]), "only folds and filters"),
        (lambda: taking(Annotated[Query[Entity], BY_X], order="random"), "sorts once"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(DeclarationError, match=message):
        mistake()
