"""`k_nearest` against brute force and SciPy, through a grid's cells and through its tree."""

import math
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import *
from scipy.spatial import KDTree
from test_grid import FAR_SCENES, GRIDS, RADII, SCENES, Point, lattice, triples

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema.terms import as_term
from ecsjobs.storage.grid.tree import Tree

KS = [0, 1, 3, 8, 9, 30, 64, 65, 150, 2**62, 7]


def brute_force(points, ids, place, k, radius=math.inf, exclude=NO_ENTITY, wrap=None):
    with np.errstate(invalid="ignore"):
        gaps = np.abs(points % wrap - np.array(place) % wrap if wrap else points - place)
        squares = ((np.minimum(gaps, wrap - gaps) if wrap else gaps) ** 2).sum(axis=1)
    kept = (squares <= radius * radius) & (radius >= 0) & np.isfinite(squares) & (ids != exclude)
    return ids[kept][np.lexsort((ids[kept], squares[kept]))][:k].tolist()


def tree_of(query):
    return Tree.from_address(query._index().native.tree)


def both_ways(query):
    """As it chooses, which at first is by its cells; and then as if those searches had been dear."""
    yield query
    tree_of(query).wasted = 2**60
    yield query


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_it_finds_what_brute_force_finds(world, grid, scene):
    rng, term = np.random.default_rng(0), as_term(grid)
    points = SCENES[scene](rng)[:, : len(term.axes)]
    world.despawn(rng.permutation(world.spawn_batch(100)))  # so that rows are not in the order of ids
    ids = world.spawn_batch(len(points), term.layout.cls(*points.T))
    world.add(ids[::3], Health), world.spawn_batch(3, term.layout.cls, Frozen)
    places = np.vstack([points[-30:], lattice(rng, 20, -2, 12)[:, : len(term.axes)]]).tolist()
    asked = list(zip(places, KS * 5, RADII * 5, np.resize(ids[-30:], 50).tolist(), strict=False))
    expected = [brute_force(points, ids, *call, term.wrap) for call in asked]
    for query in both_ways(world.query(Entity, Without[Frozen], grid)):
        assert [query.k_nearest(*place, *rest).tolist() for place, *rest in asked] == expected


@settings(max_examples=100)
@given(
    points=st.lists(triples, max_size=80),
    place=triples,
    k=st.integers(0, 80),
    radius=st.integers(0, 250) | st.just(math.inf),
    cell=st.sampled_from([5e-324, 1e-9, 1 / 3, 7, 1e308]),
    wrap=st.none() | st.tuples(*[st.integers(1, 400).map(lambda n: n / 4)] * 3),
    kind=st.sampled_from([Position, Point]),
)
def test_no_cell_size_or_extent_changes_the_answer(points, place, k, radius, cell, wrap, kind):
    world, axes = World(), 2 if kind is Position else 3
    points, wrap = np.reshape(points, (-1, 3))[:, :axes], wrap and wrap[:axes]
    ids = world.spawn_batch(len(points), kind(*points.T))
    expected = brute_force(points, ids, place[:axes], k, radius / 4, wrap=wrap)
    for query in both_ways(world.query(Entity, Grid(kind, cell=cell, wrap=wrap))):
        assert query.k_nearest(*place[:axes], k=k, radius=radius / 4).tolist() == expected


@pytest.mark.parametrize("k", [5, 100])
def test_distances_whose_squares_no_float_holds_keep_their_order(world, k):
    lengths = [0, 5e-324, 2e-323, 1e-200, 2e-200, 1e-140, 1e-130, 1, 1e151, 1e200, 2e200, 1e308]
    ids = world.spawn_batch(len(lengths), Point(y=lengths[::-1]))[::-1].tolist()
    ids += world.spawn_batch(90, Point(x=1.5e308)).tolist()
    for query in both_ways(world.query(Entity, Grid(Point, cell=1.0))):
        assert query.k_nearest(0, 0, 0, k).tolist() == ids[:k]
        for count, radius in enumerate(lengths, 1):
            assert query.k_nearest(0, 0, 0, k, radius).tolist() == ids[: min(count, k)]


@pytest.mark.parametrize("wrap", [None, (1.2, 1.3), (1.0, 0.5)])
def test_the_edge_of_the_radius_is_where_within_has_it(world, wrap):
    points = np.repeat(np.mgrid[:12, :7].reshape(2, -1).T / 10, 9, axis=0)
    world.spawn_batch(len(points), Position(*points.T))
    for query in both_ways(world.query(Entity, Grid(Position, 0.3, wrap))):
        for place, radius in zip(points[::27].tolist(), [0.1, 0.2, 0.3, 0.5, 0] * 6, strict=False):
            for at, kind in [(float, float), (float, np.float64), (np.float64, np.float32)]:
                inside = sorted(query.within(*map(at, place), kind(radius)))
                assert sorted(query.k_nearest(*map(at, place), 1000, kind(radius))) == inside


@ecs.component
class Asker:
    k: i32
    near: Buffer[Entity]


@pytest.mark.parametrize("scene", FAR_SCENES)
def test_bodies_on_several_workers_agree_with_scipy(scene):
    world, wrap = World(chunk_bytes=512), as_term(WIDE).wrap
    points, places = FAR_SCENES[scene](np.random.default_rng(2))
    ids = world.spawn_batch(len(points), Point(*points.T), Frozen)
    ks = np.resize([8, 1, 0, 20, 70], len(places))
    world.spawn_batch(len(places), Point(*places.T), Asker(ks))
    Schedule(ask).run(world, frames=2, workers=5)
    numbers = KDTree(points % wrap, boxsize=wrap).query(places % wrap, 70)[1]
    found = [near.tolist() for near in world.query(Asker).column(Asker, "near")]
    assert found == [ids[row[:k]].tolist() for row, k in zip(numbers, ks, strict=True)]


WIDE = Grid(Point, 1.0, wrap=(1500.0, 1e6, 1e6))


@ecs.system
def ask(at: Read[Point], asker: Write[Asker], points: Annotated[Query[With[Frozen]], WIDE]):
    asker.near.clear()
    for other in points.k_nearest(at.x, at.y, at.z, k=asker.k):
        asker.near.append(other)


@ecs.component
class Hop:
    x: f32
    y: f32
    switched: Entity


Live = Annotated[Query[Enabled[Shield], With[Shield]], Grid(Position, cell=1000.0)]


@ecs.system(order="random")
def hop(me: Entity, pos: Write[Position], to: Write[Hop], live: Live, log: Write[Notes]):
    if to.switched in live:
        live[to.switched].value = False
    near = live.k_nearest(pos.x, pos.y, 5, 40.0, me)
    log.seen.append(me)
    log.seen.append(len(near))
    for other in near:
        log.seen.append(other)
    pos.x, pos.y, to.x, to.y = to.x, to.y, pos.x, pos.y


@pytest.mark.parametrize("goal", ["anywhere", "nearby", "one place", "nowhere"])
def test_a_live_grid_and_its_tree_follow_moves_and_switches(world, goal):
    rng, count = np.random.default_rng(3), 400
    points = lattice(rng, count, 0, 100)[:, :2]
    goals = {
        "anywhere": rng.permutation(points),
        "nearby": points + rng.integers(-1, 2, (count, 2)) / 4,
        "one place": np.full((count, 2), 50.0),
        "nowhere": np.where(rng.random((count, 2)) < 0.3, math.nan, points[::-1]),
    }[goal]
    ids = world.spawn_batch(count, Position(*points.T), Shield)
    switched = np.where(rng.random(count) < 0.1, rng.permutation(ids), NO_ENTITY)
    world.add(ids, Hop(*goals.T, switched)), world.add(ids[::3], Health)
    plain, is_on = world.copy(), np.ones(count, bool)
    Schedule(hop).run(world, frames=2), Schedule(hop).run(plain, frames=2, compiled=False)
    assert world.digest() == plain.digest()
    seen = iter(notes(world))
    for me in seen:
        own, found = me - ids[0], [next(seen) for _ in range(next(seen))]
        is_on &= ids != switched[own]
        assert found == brute_force(points[is_on], ids[is_on], points[own], 5, 40, me)
        points[own], goals[own] = goals[own].copy(), points[own].copy()


def test_a_k_that_is_no_count_is_refused(world):
    @ecs.job
    def confused(points: Annotated[Query[Entity], WIDE]):
        points.k_nearest(0, 0, 0, 2.5, 8)

    with pytest.raises(CompileError, match="a float as `k`"):
        Schedule(confused).run(world)
    with pytest.raises(DeclarationError, match=r"integer `k`, not 2\.5"):
        world.query(WIDE).k_nearest(0, 0, 0, 2.5, 8)
    with pytest.raises(DeclarationError, match=r"takes \(x, y, z, k, radius, exclude\)"):
        world.query(WIDE).k_nearest(0, 0, 0)
    with pytest.raises(ValueError, match="`k` of 0 or more"):
        world.query(WIDE).k_nearest(0, 0, 0, -1)
    world.spawn(Point, Asker(-1))
    with pytest.raises(SystemFailed, match="`k` of 0 or more"):
        Schedule(ask).run(world)


def test_the_largest_unsigned_k_asks_for_all(world, run):
    @ecs.job
    def count(points: Annotated[Query[Entity], WIDE], tally: Write[Tally]):
        tally.value = len(points.k_nearest(0, 0, 0, 2**64 - 1))

    world.spawn_batch(3, Point)
    run(count)
    assert world.resource(Tally).value == 3
