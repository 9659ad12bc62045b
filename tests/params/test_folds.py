"""Folds of a resource: a partial result for each chunk, combined in order."""

import math

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *


@ecs.resource
class Total:
    x: f32 = 1000.0


@ecs.system
def add_up(pos: Read[Position], total: Sum[Total]):
    total.x += pos.x


@ecs.system
def double(pos: Write[Position]):
    pos.x *= 2


ADD_UP = Schedule(double, add_up)


@pytest.mark.parametrize(("chunk_bytes", "rows"), [(1, 1), (256, 16), (1000, 32), (16384, 1024)])
def test_a_float_sum_is_grouped_by_chunks_and_by_nothing_else(chunk_bytes, rows):
    tables = [np.random.default_rng(n).normal(0, 1e4, n).astype(np.float32) for n in (2500, 1, 777)]
    partials = [np.cumsum(2 * x[at : at + rows])[-1] for x in tables for at in range(0, len(x), rows)]
    original = World(chunk_bytes=chunk_bytes)
    for x, tags in zip(tables, ([], [Frozen], [Material]), strict=True):
        original.spawn_batch(len(x), Position(x), *tags)
    for options in ({"workers": 1}, {"workers": 16}, {"workers": 2, "fuse": False}, {"compiled": False}):
        ADD_UP.run(world := original.copy(), **options)
        assert world.resource(Total).x == np.cumsum(partials)[-1], options


def every_type():
    kinds = {kind.__name__: kind for kind in (f32, f64, i8, i16, i32, i64, u8, u16, u32, u64)}
    return {**kinds, "flag": bool, "place": Vec2, "counts": Array[i16, 2]}


Sums, Lows, Highs = (
    ecs.resource(type(name, (), {"__annotations__": every_type()})) for name in ("Sums", "Lows", "Highs")
)


@ecs.system
def measure(health: Read[Health], sums: Sum[Sums], lows: Min[Lows], highs: Max[Highs]):
    points = health.points
    sums.int8 += points
    sums.uint64 += 2**62
    sums.flag |= points == 7
    sums.place += Vec2(points, 1)
    lows.int16, highs.int16 = min(lows.int16, points), max(highs.int16, points)
    lows.uint64 = min(lows.uint64, points + 200)
    lows.flag, highs.flag = lows.flag and points != 7, highs.flag or points == 7
    highs.counts[points % 2] = max(highs.counts[points % 2], points)


def test_with_no_entities_each_field_is_zero_or_its_types_highest_or_lowest(world, run):
    world.set_resource(Sums(int8=5))
    run(measure)
    integers = [np.iinfo(kind) for kind in (i8, i16, i32, i64, u8, u16, u32, u64)]
    assert world.resource(Sums) == Sums()
    assert world.resource(Lows) == Lows(math.inf, math.inf, *(i.max for i in integers), True, math.inf, 32767)
    assert world.resource(Highs) == Highs(
        -math.inf, -math.inf, *(i.min for i in integers), False, -math.inf, -32768
    )


def test_each_type_folds_in_its_own_arithmetic(world, run):
    points = np.random.default_rng(0).permutation(np.arange(-100, 201))
    world.spawn_batch(301, Health(points))
    run(measure, frames=2)
    sums, lows, highs = map(world.resource, (Sums, Lows, Highs))
    assert (sums.int8, sums.uint64) == (points.sum().astype(np.int8), 301 * 2**62 % 2**64)
    assert sums.place == Vec2(points.sum(), 301)
    assert (sums.flag, lows.flag, highs.flag) == (True, False, True)
    assert (lows.int16, highs.int16, lows.uint64, highs.counts.tolist()) == (-100, 200, 100, [200, 199])


def test_a_body_sees_only_its_chunks_partial_result(world, run):
    @ecs.system
    def number(pos: Write[Position], tally: Sum[Tally]):
        pos.x = tally.value
        tally.value += 1

    world.spawn_batch(100, Position)
    world.set_resource(Tally(500))
    schedule = run(number)
    assert (xs(world), world.resource(Tally).value) == ([n % 16 for n in range(100)], 100)
    assert "one worker" not in schedule.explain()


def test_later_systems_read_the_whole_and_earlier_ones_the_last_frames(world, run):
    @ecs.system
    def note_before(vel: Write[Velocity], total: Read[Total]):
        vel.x = total.x

    @ecs.system
    def note_after(vel: Write[Velocity], total: Read[Total]):
        vel.y = total.x

    world.spawn_batch(300, Position(1), Velocity)
    run(note_before, double, add_up, note_after, frames=2)
    assert list(world.query(Velocity)) == [Velocity(600, 1200)] * 300


def test_the_last_fold_replaces_the_resource_and_one_held_off_leaves_it(world, run):
    world.spawn_batch(5, Position(1)), world.spawn_batch(2, Position(1), Frozen)
    run(add_up, ecs.system(add_up, With[Frozen], name="add_up_frozen"))
    assert world.resource(Total).x == 2
    run(group(add_up, run_if=lambda world: False))
    assert world.resource(Total).x == 2


def test_chunk_systems_and_jobs_fold_too(world, run):
    @ecs.chunk_system
    def lowest(pos: Read[Position], low: Min[Total]):
        low.x = min(low.x, pos.x.min())

    @ecs.job
    def count(query: Query[Entity], tally: Sum[Tally]):
        tally.value += len(query)

    world.spawn_batch(100, Position(np.abs(np.arange(100) - 60) + 2000))
    run(lowest, count, frames=2)
    assert (world.resource(Total).x, world.resource(Tally).value) == (2000, 100)


def test_a_fold_covers_just_the_rows_that_its_system_visits(world, run):
    world.spawn_batch(5, Position(1000))
    ids = world.spawn_batch(100, Position(np.arange(100)), Shield)
    world.add(ids[::3], Burning), world.disable(ids[::2], Shield)
    run(ecs.system(add_up, With[Burning, Shield]))
    assert world.resource(Total).x == sum(range(3, 100, 6))
    changed = run(ecs.system(add_up, Changed[Position], name="add_up_changed"))
    world.get(ids[20], Position).y = 1
    run(changed)
    assert world.resource(Total).x == sum(range(16, 24))


def test_nan_spoils_a_sum_and_is_passed_over_by_min_and_max(world, run):
    @ecs.system
    def extremes(pos: Read[Position], sums: Sum[Sums], lows: Min[Lows], highs: Max[Highs]):
        sums.float32 += pos.x
        lows.float32, highs.float32 = min(lows.float32, pos.x), max(highs.float32, pos.x)

    world.spawn_batch(50, Position([math.nan] * 17 + [3, -2] + [math.nan] * 31))
    run(extremes)
    assert math.isnan(world.resource(Sums).float32)
    assert (world.resource(Lows).float32, world.resource(Highs).float32) == (-2, 3)


@pytest.mark.parametrize("field", [Buffer[i32], Mood])
def test_what_cannot_be_folded_is_refused(field):
    @ecs.resource
    class Odd:
        value: field

    with pytest.raises(DeclarationError, match=r"Odd\.value"):
        Sum[Odd]


def test_a_system_cannot_both_fold_and_read_a_resource():
    with pytest.raises(DeclarationError, match="Keep one"):

        @ecs.system
        def both(entity: Entity, total: Sum[Total], last: Read[Total]): ...


def test_add_to_adds_to_what_is_there_so_that_several_systems_contribute(world, run):
    @ecs.system
    def add_on(pos: Read[Position], total: AddTo[Total]):
        total.x += pos.x

    world.spawn_batch(100, Position(2))
    run(add_on, ecs.system(add_on, name="again"), frames=2)
    assert world.resource(Total).x == 1800


@ecs.resource
class Winner:
    score: f32
    who: Entity
    mood: Mood = Mood.ANGRY
    place: Vec2 = (1, 2)


@ecs.resource
class Loser:
    score: u8
    history: Array[i64, 50] = 7


@ecs.system
def compete(me: Entity, pos: Read[Position], best: ArgMax[Winner], worst: ArgMin[Loser]):
    if not pos.x < best.score:  # lets ties and NaN through, which must change nothing
        best.score, best.who, best.place = pos.x, me, (pos.x, pos.y)
    worst.score, worst.history[0] = pos.y, me


def test_arg_min_and_max_keep_the_earliest_best_value_whole(world, run):
    x, y = np.random.default_rng(0).integers(3, 30, (2, 500)).astype(np.float32)
    x[::7] = math.nan
    ids = world.spawn_batch(500, Position(x, y))
    run(compete, frames=2)
    first = np.nanargmax(x)
    assert world.resource(Winner) == Winner(29, ids[first], Mood.ANGRY, Vec2(29, y[first]))
    assert world.resource(Loser) == Loser(3, [ids[np.argmin(y)], *[7] * 49])


def test_with_no_candidate_the_first_field_is_the_extreme_and_the_others_have_their_defaults(world, run):
    world.set_resource(Winner(5, world.spawn(), Mood.CALM))
    run(compete)
    assert (world.resource(Winner), world.resource(Loser)) == (Winner(-math.inf), Loser(255))


def test_the_largest_array_field_folds(world):
    @ecs.resource
    class Histogram:
        counts: Array[f32, 65536]

    @ecs.system
    def count(health: Read[Health], histogram: Sum[Histogram]):
        histogram.counts[health.points] += 1

    points = np.random.default_rng(0).integers(0, 65536, 100)
    world.spawn_batch(100, Health(points))
    Schedule(count).run(world, workers=2)
    np.testing.assert_array_equal(world.resource(Histogram).counts, np.bincount(points, minlength=65536))
