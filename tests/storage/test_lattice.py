"""`Cells`, against brute force."""

import collections
import functools
import itertools
from typing import Annotated

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import *
from scipy import stats

import ecsjobs as ecs
from ecsjobs import *


@ecs.component
class Site:
    x: i64
    y: i8
    z: u16


def cell_of(place, shape, wrap):
    place = tuple(int(each) % side if wrap else int(each) for each, side in zip(place, shape, strict=False))
    return place if all(0 <= each < side for each, side in zip(place, shape, strict=True)) else None


def is_around(cell, centre, shape, wrap, radius, diagonal):
    gaps = [abs(a - b) for a, b in zip(cell, centre, strict=False)]
    if wrap:
        gaps = [min(gap % side, -gap % side) for gap, side in zip(gaps, shape, strict=True)]
    return 0 < (max if diagonal else sum)(gaps) <= radius


shapes = st.lists(st.integers(1, 6), min_size=2, max_size=3) | st.just([10**9, 200])
places = st.tuples(st.integers(-3, 8), st.integers(-3, 8), st.integers(0, 7))


@given(shapes, st.booleans(), st.lists(places, max_size=150), places, st.integers(-1, 7), st.booleans())
def test_searches_agree_with_brute_force(shape, wrap, sites, centre, radius, diagonal):
    world, centre = ecs.World(), centre[: len(shape)]
    ids = world.spawn_batch(len(sites), Site(*np.array(sites, int).reshape(-1, 3).T))
    world.add(ids[::3], Frozen)
    world.add(ids[::4], Burning)
    query = world.query(Entity, Without[Burning], Cells(Site, shape, wrap))
    cells = {entity: cell_of(sites[entity % 2**32], shape, wrap) for entity in query.entities().tolist()}
    here = [entity for entity, cell in cells.items() if cell and cell == cell_of(centre, shape, wrap)]
    assert (list(query.at(*centre)), query.count(*centre)) == (here, len(here))
    near = [
        entity
        for entity, cell in cells.items()
        if cell and is_around(cell, centre, shape, wrap, radius, diagonal)
    ]
    assert sorted(query.around(*centre, radius, diagonal=diagonal)) == sorted(near)
    if len(set(cells.values()) - {None}) == np.prod(shape):
        with pytest.raises(ValueError, match="no empty cell"):
            query.random_empty(Rng())
    else:
        empty = query.random_empty(Rng())
        assert empty == cell_of(empty, shape, False) and empty not in cells.values()


@functools.cache
def census(shape, wrap):
    @ecs.system
    def count(
        site: Read[Site],
        health: Write[Health],
        others: Annotated[Query[Read[Health]], Cells(Site, shape, wrap)],
    ):
        near = others.around(site.x, site.y, diagonal=False, radius=2)
        health.points = 1000 * others.count(site.x, y=site.y) + len(near) + (0 if near else -1)
        for other in others.around(site.x, site.y):
            health.points += 1_000_000 * other.points

    return ecs.Schedule(count)


@pytest.mark.parametrize(("shape", "wrap"), [((2, 3), True), ((9, 7), False), ((900, 100), True)])
def test_a_parallel_system_sees_the_lattice_as_it_began(world, run, shape, wrap):
    sites = np.random.default_rng(1).integers(-1, 10, (120, 2))
    world.spawn_batch(120, Site(*sites.T), Health(1))
    run(census(shape, wrap))
    cells = [cell for site in sites if (cell := cell_of(site, shape, wrap))]
    expected = []
    for site in sites.tolist():
        near, next_to = (
            sum(is_around(c, site, shape, wrap, *form) for c in cells) for form in ((2, False), (1, True))
        )
        expected.append(1000 * cells.count(cell_of(site, shape, wrap)) + (near or -1) + 1_000_000 * next_to)
    assert world.query(Health).column(Health, "points").tolist() == expected
    assert "one worker" not in census(shape, wrap).explain()


@ecs.component
class Walker:
    x: i32
    y: i32
    mark: i64
    checks: i64 = 0


@ecs.system(order="random")
def check_and_walk(
    me: Write[Walker],
    rng: Rng,
    town: Annotated[Query[Read[Walker]], Without[Burning], Cells(Walker, (13, 11))],
):
    radius, diagonal, found, expected = rng.integers(0, 5), rng.random() < 0.5, 0, 0
    for other in town.around(me.x, me.y, radius, diagonal):
        found += other.mark
    for other in town.at(me.x, me.y):
        found += other.mark
    for other in town:
        across, down = abs(other.x - me.x), abs(other.y - me.y)
        is_near = (max(across, down) if diagonal else across + down) <= radius
        expected += other.mark * (is_near and 0 <= other.x < 13 and 0 <= other.y < 11)
    me.checks += found == expected
    if rng.random() < 0.3:
        me.x = rng.integers(0, 13)
    if rng.random() < 0.3:
        me.y = rng.integers(0, 11) if rng.random() < 0.99 else -1


@pytest.mark.parametrize("count", [12, 60, 400])
@pytest.mark.parametrize("tables", [1, 3])
def test_every_turn_agrees_with_a_loop_over_the_whole_query(world, count, tables):
    x, y, marks = np.random.default_rng(count).integers(0, [[13], [11], [2**40]], (3, count))
    ids = world.spawn_batch(count, Walker(x, y, marks))
    for tag in (Frozen, Burning)[: tables - 1]:
        world.add(ids[:: 3 + (tag is Burning)], tag)
    ecs.Schedule(check_and_walk).run(world, frames=30)
    assert set(world.query(Walker).column(Walker, "checks")) == {30}


@ecs.system
def look_for_room(site: Write[Site], rng: Rng, town: Annotated[Query[With[Frozen]], Cells(Site, (6, 7, 2))]):
    site.x, site.y, site.z = town.random_empty(rng)


@pytest.mark.parametrize("taken", [0, 30, 79, 83])
def test_each_empty_cell_is_as_likely_as_another_however_full_the_lattice(world, taken):
    cells = list(itertools.product(range(6), range(7), range(2)))
    np.random.default_rng(0).shuffle(cells)
    world.spawn_batch(taken, Site(*np.array(cells[:taken], int).reshape(-1, 3).T), Frozen)
    world.spawn_batch(8000, Site)
    ecs.Schedule(look_for_room).run(world)
    counts = collections.Counter(zip(*(world.query(Site).column(Site, axis) for axis in "xyz"), strict=True))
    assert counts.keys() == set(cells[taken:])
    assert taken == 83 or stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_full_lattice_has_no_empty_cell(world, run):
    world.spawn_batch(84, Site(*np.indices((6, 7, 2)).reshape(3, -1)), Frozen)
    with pytest.raises(SystemFailed, match=r"ValueError.*no empty cell"):
        run(look_for_room)


def test_what_is_refused(world):
    for arguments, text in [
        ((Position, (3, 3)), "use a `Grid`"),
        ((Health, (3, 3)), "integer field `x`"),
        ((Site, 3), "two or three"),
        ((Site, (3, 0)), "two or three"),
        ((Site, (3, 2.5)), "two or three"),
        ((Site, (3, 3), (3, 3)), "True or False"),
    ]:
        with pytest.raises(DeclarationError, match=text):
            Cells(*arguments)
    with pytest.raises(LimitError):
        Cells(Site, (2**31, 2**31))
    town = world.query(Cells(Site, (3, 3)))
    for call in (
        lambda: town.at(1.0, 1),
        lambda: town.at(1, 1, 1),
        lambda: town.within(0, 0, 1),
        lambda: world.query().at(1, 1),
    ):
        with pytest.raises(DeclarationError):
            call()

    def by_floats(town: Annotated[Query[Entity], Cells(Site, (3, 3))]):
        town.at(0.5, 1)

    def with_no_index(town: Query[Entity]):
        town.around(0, 0)

    for body, text in ((by_floats, "as an integer"), (with_no_index, "no `Cells`")):
        with pytest.raises(CompileError, match=text):
            ecs.Schedule(ecs.job(body)).run(world)
