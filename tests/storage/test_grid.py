"""`Grid` against brute force, in two and three dimensions, from Python and in bodies."""

import functools
import math
from fractions import Fraction
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import *
from scipy.spatial import KDTree

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.native.log import Log
from ecsjobs.schema.terms import as_term
from ecsjobs.storage.grid.tree import Tree


@ecs.component
class Point:
    x: f64
    y: f64
    z: f64


@ecs.component
class Probe:
    place: Array[f64, 3]
    radius: f64
    exclude: Entity
    nearest: Entity
    found: Buffer[Entity]


@functools.cache
def searching(grid):
    near = Annotated[Query[Entity, Without[Frozen]], grid]

    @ecs.system
    def search_2d(probe: Write[Probe], points: near):
        x, y, _ = probe.place
        for entity in points.within(x, y, probe.radius):
            probe.found.append(entity)
        probe.nearest = points.nearest(x, y, probe.radius, exclude=probe.exclude)

    @ecs.system
    def search_3d(probe: Write[Probe], points: near):
        x, y, z = probe.place
        for entity in points.within(x, y, z, radius=probe.radius):
            probe.found.append(entity)
        probe.nearest = points.nearest(x, y, z, probe.radius, probe.exclude)

    return Schedule(search_2d if len(as_term(grid).axes) == 2 else search_3d)


def brute_force(points, ids, place, radius, wrap, exclude=NO_ENTITY):
    """The ids within the radius, and the nearest. Coordinates are such that float64 is exact on any tie."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs(points % wrap - np.array(place) % wrap if wrap else points - place)
        squares = ((np.minimum(gaps, wrap - gaps) if wrap else gaps) ** 2).sum(axis=1)
    inside = (squares <= radius * radius) & (radius >= 0) & np.isfinite(points).all(axis=1)
    inside &= np.isfinite(place).all()
    candidates = [(square, e) for square, e in zip(squares[inside], ids[inside], strict=True) if e != exclude]
    return sorted(ids[inside]), min(candidates, default=(0, NO_ENTITY))[1]


def lattice(rng, count, low, high):
    return rng.integers(4 * low, 4 * high, (count, 3)) / 4


SCENES = {
    "scattered": lambda rng: lattice(rng, 300, 0, 10),
    "on the seams": lambda rng: rng.choice(
        [-0.25, -0.0, 0, 0.25, 6.75, 7, 9.75, 10, 10.25, 20, -1e-30], (200, 3)
    ),
    "outside the field": lambda rng: lattice(rng, 200, -35, 35),
    "far outliers": lambda rng: np.vstack(
        [lattice(rng, 100, 0, 10), rng.choice([2.0**100, -(2.0**60), 3], (30, 3))]
    ),
    "not numbers": lambda rng: rng.choice([1, 2.5, 3, 9.5, math.nan, math.inf, -math.inf], (200, 3)),
    "only NaN": lambda rng: np.full((5, 3), math.nan),
    "one point": lambda rng: np.full((300, 3), 2.5),
    "one line": lambda rng: lattice(rng, 200, -50, 50) * [0, 1, 0],
    "alone": lambda rng: lattice(rng, 1, 0, 10),
    "empty": lambda rng: np.zeros((0, 3)),
}
RADII = [0, 0.25, 1.25, 2.5, 5, 30, 2.0**110, math.inf, -1, math.nan]
GRIDS = [
    Grid(Position, cell=1.0),
    Grid(Position, cell=1.5, wrap=(10.0, 7.0)),
    Grid(Point, cell=2.0),
    Grid(Point, cell=0.75, wrap=(10.0, 7.0, 4.0)),
]


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_bodies_and_python_find_what_brute_force_finds(grid, scene):
    rng, world, term = np.random.default_rng(0), World(chunk_bytes=512), as_term(grid)
    axes, kind = len(term.axes), term.layout.cls
    points = SCENES[scene](rng)
    world.despawn(rng.permutation(world.spawn_batch(100)))  # so that rows are not in the order of ids
    ids = world.spawn_batch(len(points), kind(*points.T[:axes]))
    world.add(ids[::3], Health), world.spawn_batch(3, kind(*[2.5] * axes), Frozen)
    places = np.vstack([points[-30:], lattice(rng, 20, -2, 12)])
    radii, excluded = np.resize(RADII, len(places)), np.resize(ids[-30:], len(places))
    world.spawn_batch(len(places), Probe(places, radii, excluded))
    plain, query = world.copy(), world.query(Entity, Without[Frozen], grid)
    searching(grid).run(world, workers=3), searching(grid).run(plain, compiled=False)
    assert world.digest() == plain.digest()
    for probe in world.query(Probe):
        place = probe.place[:axes]
        expected = brute_force(points[:, :axes], ids, place, probe.radius, term.wrap, probe.exclude)
        assert (sorted(probe.found), probe.nearest) == expected, probe
        assert list(query.within(*place, probe.radius)) == probe.found
        assert query.nearest(*place, probe.radius, exclude=probe.exclude) == probe.nearest


quarters = st.integers(-200, 200).map(lambda n: n / 4)
triples = st.tuples(quarters, quarters, quarters)


@settings(max_examples=150)
@given(
    points=st.lists(triples, max_size=40),
    probes=st.lists(st.tuples(triples, st.integers(0, 250)), min_size=5, max_size=5),
    cell=st.sampled_from([5e-324, 1e-300, 1e-9, 0.1, 1 / 3, 1, 7, 1e9, 1e308]),
    wrap=st.none() | st.tuples(*[st.integers(1, 400).map(lambda n: n / 4)] * 3),
    kind=st.sampled_from([Position, Point]),
)
def test_no_cell_size_or_extent_changes_the_answer(points, probes, cell, wrap, kind):
    world, axes = World(), 2 if kind is Position else 3
    points, wrap = np.reshape(points, (-1, 3))[:, :axes], wrap and wrap[:axes]
    ids = world.spawn_batch(len(points), kind(*points.T))
    query = world.query(Entity, Grid(kind, cell=cell, wrap=wrap))
    for place, radius in probes:
        call = (*place[:axes], radius / 4)
        expected = brute_force(points, ids, call[:-1], call[-1], wrap)
        assert (sorted(query.within(*call)), query.nearest(*call)) == expected


@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**-600, 1.0, 2.0**600, 2.0**1018])
def test_distances_whose_squares_no_float_holds(world, unit):
    points = np.array([[12, 0, 5], [0, 6, 8], [3, 4, 0], [-40, 0, 0]]) * unit
    far, middle, near, _ = world.spawn_batch(4, Point(*points.T))
    query = world.query(Entity, Grid(Point, cell=1.0))
    assert [sorted(query.within(0, 0, 0, r * unit)) for r in (0, 4, 5, 12, 13)] == [
        [],
        [],
        [near],
        [middle, near],
        [far, middle, near],
    ]
    assert [query.nearest(0, 0, 0, radius) for radius in (50 * unit, math.inf)] == [near, near]


@pytest.mark.parametrize("kind", [i8, u8, i16, u16, i32, u32, i64, u64])
def test_coordinates_may_be_integers(world, kind):
    Tile = ecs.component(type("Tile", (), {"__annotations__": {"y": kind, "x": kind}}))
    ends = np.iinfo(kind).min, np.iinfo(kind).max
    ids = world.spawn_batch(2, Tile(x=ends, y=5))
    query = world.query(Entity, Grid(Tile, cell=1))
    assert [list(query.within(end, 6, 1)) for end in ends] == [[ids[0]], [ids[1]]]


@pytest.mark.parametrize("storage", ["table", "sparse", "shared"])
def test_one_vector_field_of_any_storage_is_a_place(world, run, storage):
    @ecs.component(storage=storage, enableable=True)
    class Spot:
        mass: f32
        at: Vec3

    @ecs.job
    def weigh(spots: Annotated[Query[Read[Spot]], Grid(Spot, cell=1)], out: Write[Tally]):
        for spot in spots.within(1, 2, 3, 1.5):
            out.value += int(spot.mass)

    ids = world.spawn_batch(4, Spot([1, 10, 100, 1000], [(1, 2, 3), (1, 2, 5), (2, 2, 4), (1, 2, 3)]))
    world.disable(ids[0], Spot)
    run(weigh)
    assert world.resource(Tally).value == 1100


def test_field_names_one_of_several_vectors(world):
    first, second = world.spawn_batch(2, Body(place=[(0, 0, 0), (5, 5, 5)], heading=[(5, 5), (0, 0)]))
    assert list(world.query(Grid(Body, 1.0, field="place")).within(0, 0, 0, 1)) == [first]
    assert list(world.query(Grid(Body, 1.0, wrap=(9, 9), field="heading")).within(9, 0, 1)) == [second]


def test_the_index_is_of_the_world_as_its_system_began(world, run):
    @ecs.system
    def step(pos: Write[Position]):
        pos.y += 10

    @ecs.system
    def leap(
        pos: Write[Position],
        health: Write[Health],
        near: Annotated[Query[Read[Position]], Grid(Position, cell=1)],
    ):
        health.points = 0
        for other in near.within(pos.x, pos.y, 1):
            for _ in near.within(other.x, other.y, 1):
                health.points += 1
        pos.x = 1000 - pos.x

    world.spawn_batch(100, Position(np.arange(100)), Health)
    run(step, leap, frames=3)
    assert world.query(Health).column(Health, "points").tolist() == [5, 8, *[9] * 96, 8, 5]


def test_a_query_that_writes_reaches_what_it_finds(world, run):
    @ecs.system(With[Frozen])
    def chill(pos: Read[Position], near: Annotated[Query[Write[Health]], Grid(Position, cell=2)]):
        for health in near.within(pos.x, pos.y, 1):
            health.points -= 1

    world.spawn_batch(5, Position(np.arange(5)), Health), world.spawn_batch(2, Position([1, 2]), Frozen)
    run(chill)
    assert world.query(Health).column(Health, "points").tolist() == [9, 8, 8, 9, 10]


@pytest.mark.parametrize("wrap", [None, (10.0, 4.0)])
def test_offset_is_the_shortest_form_of_a_displacement(world, run, wrap):
    @ecs.system
    def shorten(vel: Write[Velocity], near: Annotated[Query[Entity], Grid(Position, cell=1, wrap=wrap)]):
        vel.x, vel.y = near.offset(vel.x, vel.y)

    given = np.arange(-160, 161) / 4
    world.spawn_batch(len(given), Velocity(given, given))
    run(shorten)
    for field, extent in zip("xy", wrap or (None, None), strict=True):
        for before, after in zip(given, world.query(Velocity).column(Velocity, field).tolist(), strict=True):
            if extent:
                assert abs(after) <= extent / 2 and Fraction(before - after) % Fraction(extent) == 0
            else:
                assert after == before


def test_a_kept_query_is_indexed_again_after_a_change_a_frame_or_a_switch(world):
    entity = world.spawn(Position(0, 0), Shield)
    query = world.query(Entity, With[Shield], Grid(Position, cell=1))

    def found_at(x):
        return list(query.within(x, 0, 0.5)), query.nearest(x, 0, 0.5)

    assert found_at(0) == ([entity], entity)
    world.add(entity, Position(10))
    assert found_at(10) == ([entity], entity)
    world.get(entity, Position).x = 20
    Schedule().run(world)
    assert found_at(20) == ([entity], entity)
    world.disable(entity, Shield)
    assert found_at(20) == ([], NO_ENTITY)


def test_a_search_not_yet_iterated_gives_no_dead_entity(world):
    first, second = world.spawn_batch(2, Position)
    search = world.query(Entity, Grid(Position, cell=1)).within(0, 0, 1)
    world.despawn(first)
    assert list(search) == [second]


def test_memory_follows_the_entities_and_not_the_extent(world):
    ids = world.spawn_batch(1000, Point(*np.random.default_rng(0).uniform(-1e15, 1e15, (3, 1000))))
    query = world.query(Entity, Grid(Point, cell=1e-3))
    assert sorted(query.within(0, 0, 0, 1e16)) == ids.tolist()
    assert Log.from_address(query._index().native.raw("starts")).capacity < 64 * len(ids)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda query: Grid(Position, cell=0), "positive and finite"),
        (lambda query: Grid(Position, cell=math.nan), "positive and finite"),
        (lambda query: Grid(Position, cell=1, wrap=(1, -1)), "positive and finite"),
        (lambda query: Grid(Position, cell=1, wrap=10), "2 axes"),
        (lambda query: Grid(Health, cell=1), "fields x and y, or one vector"),
        (lambda query: Grid(Body, cell=1), 'name one: `field="place"` or `field="heading"`'),
        (lambda query: Grid(Body, cell=1, field="weights"), "Choose from 'place', 'heading'"),
        (lambda query: Grid(Position, cell=1, field="x"), "leave it out"),
        (lambda query: query.within(1, 2), r"takes \(x, y, radius\)"),
        (lambda query: query.nearest(1, 2, 3, 4, 5), r"takes \(x, y, radius, exclude\)"),
        (lambda query: query.within("1", 2, 3), "takes numbers, not '1'"),
        (lambda query: query.nearest(1, 2, None), "takes numbers, not None"),
        (lambda query: query.offset(1, np.zeros(2)), "each coordinate by itself"),
        (lambda query: World().query(Position).within(0, 0, 1), "no index"),
    ],
)
def test_a_mistake_is_named(world, mistake, message):
    with pytest.raises(DeclarationError, match=message):
        mistake(world.query(Entity, Grid(Position, cell=1, wrap=(5, 5))))


@ecs.component
class Gathered:
    visits: ecs.i64
    points: ecs.i64
    ids: ecs.i64
    height: ecs.f64


Crowd = Annotated[
    Query[Entity, Read[Mind], Read[Health], Read[Body], ecs.With[Position], ecs.Without[Frozen]],
    Grid(Position, cell=1.5),
]


@ecs.system
def gather(pos: Read[Position], own: Write[Gathered], crowd: Crowd):
    own.visits += 1
    for other, mind, health, body in crowd.within(pos.x, pos.y, 2.0):
        if mind.awake:
            own.points += health.points
            own.ids += other
            own.height += body.place.z


def test_rows_visited_cell_by_cell_are_each_visited_once_with_their_neighbours_values(world, run):
    random, count = np.random.default_rng(5), 400
    x, y = random.uniform(-12, 12, (2, count)).astype(np.float32)
    x[::37], y[::53] = np.nan, np.inf
    awake, points = random.random(count) < 0.7, random.integers(0, 1000, count)
    place = np.repeat(np.arange(count), 3).reshape(-1, 3)
    ids = world.spawn_batch(count, Position(x, y), Mind(awake=awake), Health(points), Body(place), Gathered)
    world.add(ids[::3], Velocity)
    world.add(ids[::5], Frozen)  # these search, but are not in the grid
    run(gather, frames=2)

    with np.errstate(invalid="ignore"):
        near = np.hypot(x[:, None] - x.astype(float), y[:, None] - y.astype(float)) <= 2.0
    near &= awake & (np.arange(count) % 5 > 0)
    expected = np.stack(
        [np.full(count, 2), *(2 * near @ each for each in (points, ids, np.arange(count)))], 1
    )
    found = [world.get(entity, Gathered) for entity in ids]
    assert [[own.visits, own.points, own.ids, own.height] for own in found] == expected.tolist()


@ecs.component
class Census:
    wide: f64
    found: Array[i32, 3]
    counted: Array[i32, 3]


@pytest.mark.parametrize("wrap", [None, (1.2, 1.3)])
def test_a_search_finds_what_the_bodys_own_arithmetic_finds(world, run, wrap):
    @ecs.system
    def count(
        pos: Read[Position],
        out: Write[Census],
        near: Annotated[Query[Read[Position]], Grid(Position, 0.3, wrap)],
    ):
        narrow = np.float32(out.wide)
        for _ in near.within(pos.x, pos.y, 0.3):
            out.found[0] += 1
        for _ in near.within(pos.x, pos.y, narrow):
            out.found[1] += 1
        for _ in near.within(pos.x, pos.y, out.wide):
            out.found[2] += 1
        for other in near:
            dx, dy = near.offset(other.x - pos.x, other.y - pos.y)
            out.counted[0] += dx * dx + dy * dy <= 0.3 * 0.3
            out.counted[1] += dx * dx + dy * dy <= narrow * narrow
            out.counted[2] += dx * dx + dy * dy <= out.wide * out.wide

    x, y = np.mgrid[:12, :7].reshape(2, -1) / 10
    world.spawn_batch(len(x), Position(x, y), Census(np.resize([0.1, 0.2, 0.3, 0.5, 0.4], len(x))))
    run(count)
    query = world.query(Census)
    assert query.column(Census, "found").tolist() == query.column(Census, "counted").tolist()


def test_python_numbers_meet_float32_points_as_float32(world):
    origin, other = world.spawn_batch(2, Position([0, 0.3]))
    query = world.query(Entity, Grid(Position, cell=1.0))
    assert query.nearest(0, 0, 0.3, exclude=origin) == query.nearest(0.3, 0, 0) == other
    assert list(query.within(0, 0, 0.2999999)) == [origin]


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_a_build_of_many_blocks_and_strips_keeps_the_querys_order_in_each_cell(grid):
    rng, world, term = np.random.default_rng(1), World(), as_term(grid)
    points = lattice(rng, 20_000, -20, 20)[:, : len(term.axes)]
    points[::97, 0] = math.nan
    ids = world.spawn_batch(len(points), term.layout.cls(*points.T))
    world.add(ids[::3], Health), world.add(ids[:50], Velocity), world.add(ids[::7], Frozen)
    places = lattice(rng, 60, -20, 20)
    probes = world.spawn_batch(60, Probe(places, 1.5))
    searching(grid).run(world, workers=5)
    rank = {entity: n for n, entity in enumerate(world.query(Entity).entities().tolist())}
    is_shown = np.arange(len(ids)) % 7 != 0
    for probe, place in zip(probes, places[:, : len(term.axes)], strict=True):
        found = list(world.get(probe, Probe).found)
        expected = brute_force(points[is_shown], ids[is_shown], place, 1.5, term.wrap)
        assert (sorted(found), world.get(probe, Probe).nearest) == expected
        last = {}
        for entity in found:
            spot = tuple(points[entity - ids[0]])
            assert rank[entity] > last.get(spot, -1)
            last[spot] = rank[entity]


FAR_SCENES = {
    "two armies": lambda rng: (rng.normal(0, 30, (3000, 3)), rng.normal(900, 30, (1500, 3))),
    "thinly spread": lambda rng: np.split(rng.uniform(0, 1e6, (4500, 3)), [3000]),
    "all in one cell": lambda rng: np.split(rng.uniform(0.2, 0.3, (4500, 3)), [3000]),
}


@pytest.mark.parametrize("scene", FAR_SCENES)
@pytest.mark.parametrize("grid", [GRIDS[0], GRIDS[2], Grid(Point, 1.0, wrap=(1500.0, 1e6, 1e6))], ids=str)
def test_the_nearest_point_at_any_radius_agrees_with_scipy(grid, scene):
    rng, world, term = np.random.default_rng(2), World(chunk_bytes=512), as_term(grid)
    axes = len(term.axes)
    points, places = (each.astype(np.float32).astype(float) for each in FAR_SCENES[scene](rng))
    places[::5] = points[: len(places) // 5]
    ids = world.spawn_batch(len(points), term.layout.cls(*points.T[:axes]))
    excluded = np.full(len(places), NO_ENTITY)
    excluded[::5] = ids[: len(places) // 5]
    wrapped = (each[:, :axes] % term.wrap if term.wrap else each[:, :axes] for each in (points, places))
    distances, numbers = KDTree(next(wrapped), boxsize=term.wrap).query(next(wrapped), 2)
    own = (np.arange(len(places)), (excluded != NO_ENTITY).astype(int))
    radii = np.resize([math.inf, 1e9, 1.01, 0.99], len(places)) * distances[own]
    world.spawn_batch(len(places), Probe(places, radii, excluded))

    @ecs.system
    def seek(probe: Write[Probe], near: Annotated[Query[Entity], grid]):
        x, y, z = probe.place
        if axes == 2:
            probe.nearest = near.nearest(x, y, probe.radius, probe.exclude)
        else:
            probe.nearest = near.nearest(x, y, z, probe.radius, probe.exclude)

    expected = np.where(radii > distances[own], ids[numbers[own]], NO_ENTITY)
    Schedule(seek).run(world, frames=2, workers=5)
    np.testing.assert_array_equal(world.query(Probe).column(Probe, "nearest"), expected)
    query = world.query(Entity, grid)
    asked = zip(places[:, :axes].tolist(), radii, excluded, strict=True)
    assert [query.nearest(*place, radius, exclude=e) for place, radius, e in asked] == expected.tolist()
    assert Tree.from_address(query._index().native.tree).raw("done"), "so many far searches build the tree"
