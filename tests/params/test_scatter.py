"""Folds into arrays and into other entities, against NumPy's `ufunc.at`, which also goes in order."""

import math
from typing import Annotated

import numpy as np
import pytest
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *

ALL_WAYS = [{"compiled": False}, *({"workers": workers} for workers in (1, 2, 3, 16, 64))]


@ecs.component
class Gift:
    i: i32
    j: i32
    amount: f32
    to: Entity


@ecs.resource
class Density:
    cells: Annotated[NDArray[np.float32], 2]
    count: i64


@ecs.resource
class Peaks:
    high: NDArray[np.int16]


@ecs.resource
class Troughs:
    low: NDArray[np.float64]


def gifts(count, shape=(1, 1), targets=(NO_ENTITY,)):
    rng = np.random.default_rng(count)
    i, j = (rng.integers(-extent, extent, count) for extent in shape)
    return Gift(i, j, rng.normal(0, 1e3, count).astype(np.float32), rng.choice(targets, count))


@ecs.system
def deposit(gift: Read[Gift], density: Sum[Density], peaks: Max[Peaks], troughs: Min[Troughs]):
    density.cells[gift.i, gift.j] += gift.amount
    density.count += density.cells.shape[1]
    peaks.high[gift.i] = max(peaks.high[gift.i], int(gift.amount))
    troughs.low[gift.j] = gift.amount


@pytest.mark.parametrize("shape", [(3, 2), (300, 500)])
def test_arrays_fold_cell_by_cell_in_the_systems_order_on_any_workers(shape):
    given, schedule = gifts(1500, shape), Schedule(deposit)
    sums, highs = np.zeros(shape, np.float32), np.full(shape[0], -32768, np.int16)
    lows = np.full(shape[1], math.inf)
    np.add.at(sums, (given.i, given.j), given.amount)
    np.maximum.at(highs, given.i, given.amount.astype(np.int16))
    np.minimum.at(lows, given.j, given.amount)
    for options in ALL_WAYS:
        world = World(chunk_bytes=256)
        world.spawn_batch(1500, given)
        for value in (Density(np.ones(shape)), Peaks(np.ones(shape[0])), Troughs(np.ones(shape[1]))):
            world.set_resource(value)
        held = world.resource(Density).cells
        schedule.run(world, frames=2, **options)
        np.testing.assert_array_equal(held, sums)
        np.testing.assert_array_equal(world.resource(Peaks).high, highs)
        np.testing.assert_array_equal(world.resource(Troughs).low, lows)
        assert world.resource(Density).count == 1500 * shape[1]
    assert "one worker" not in schedule.explain()


@ecs.system
def smear(gift: Read[Gift], density: AddTo[Density], old: Read[Density]):
    for step in (0, 1, 0, 2):
        density.cells[gift.i, (gift.j + step) % 90] += gift.amount
    density.count += int(old.cells[gift.i, gift.j] > 0)


def test_add_to_keeps_what_is_there_and_each_call_has_fresh_partials(world, run):
    given, start = gifts(400, (50, 90)), np.full((50, 90), -0.0, np.float32)
    start[::2] = 1
    world.spawn_batch(400, given), world.set_resource(Density(start, 7))
    run(smear)
    total = np.zeros_like(start)
    for i, j, amount in zip(given.i, given.j, given.amount, strict=True):
        total[i, (j + np.arange(3)) % 90] += [amount + amount, amount, amount]
    assert world.resource(Density).cells.tobytes() == np.where(total != 0, start + total, start).tobytes()
    assert world.resource(Density).count == 7 + (given.i % 2 == 0).sum()


def test_a_job_or_a_chunk_touches_any_number_of_cells_in_one_call(world, run):
    @ecs.job
    def fill(peaks: Sum[Peaks]):
        for lap in range(3):
            for place in range(peaks.high.shape[0]):
                peaks.high[place * 7 % 2500] += place + lap

    @ecs.chunk_system
    def count(gift: Read[Gift], peaks: AddTo[Peaks]):
        for place in gift.i:
            peaks.high[place] += 1

    given = gifts(300, (2500, 1))
    world.set_resource(Peaks(np.ones(2500))), world.spawn_batch(300, given)
    run(fill, count, frames=2)
    expected = np.bincount(given.i % 2500, minlength=2500)
    expected[np.arange(2500) * 7 % 2500] += 3 * np.arange(2500) + 3
    np.testing.assert_array_equal(world.resource(Peaks).high, expected)


def test_the_array_may_change_its_shape_and_a_failure_leaves_nothing_behind(world, run):
    @ecs.system
    def mark(gift: Read[Gift], peaks: Sum[Peaks]):
        peaks.high[0] += 1
        peaks.high[gift.i] += 1

    world.spawn_batch(200, Gift(np.arange(200)))
    schedule = Schedule(mark)
    for size in (5000, 150, 200, 0, 70_000):
        world.set_resource(Peaks(np.full(size, 9)))
        if size < 200:
            with pytest.raises(SystemFailed, match=r"IndexError.*Peaks.high"):
                run(schedule)
            assert (world.resource(Peaks).high == 9).all()
        else:
            run(schedule)
            assert world.resource(Peaks).high.tolist() == [201] + [1] * 199 + [0] * (size - 200)


def whole_row(cells):
    cells[0] += 1


def a_slice(cells):
    cells[0, :] = 1


def a_method(cells):
    cells.fill(1)


def in_place(cells):
    cells += 1


def a_loop(cells):
    for _ in cells:
        pass


@pytest.mark.parametrize("use", [whole_row, a_slice, a_method, in_place, a_loop])
def test_a_folded_array_has_only_its_shape_and_its_cells(world, run, use):
    @ecs.job
    def misuse(density: Sum[Density]):
        use(density.cells)

    world.set_resource(Density(np.ones((2, 2))))
    with pytest.raises(EcsError, match=r"(?s)Density.cells as a whole array.*only `shape`"):
        run(misuse)


@ecs.component
class Purse:
    coins: f32
    gifts: u8
    push: Vec2


@ecs.component
class Claim:
    strength: f32
    by: Entity
    mood: Mood = Mood.ANGRY


@ecs.system
def give(
    me: Entity, gift: Read[Gift], purses: Query[Sum[Purse], Without[Frozen]], claims: Query[ArgMax[Claim]]
):
    if gift.to in purses:
        purse = purses[gift.to]
        purse.coins += gift.amount
        purses[gift.to].gifts += 1
        purse.push.y += 1
    claim = claims[gift.to]
    if gift.amount // 1000 >= claim.strength:
        claim.strength, claim.by, claim.mood = gift.amount // 1000, me, Mood.CALM


@pytest.mark.parametrize("count", [12, 3000])
def test_entities_get_the_fold_of_what_was_given_to_them_on_any_workers(count):
    original, schedule = World(chunk_bytes=256), Schedule(give)
    ids = original.spawn_batch(count, Purse(5, 5), Claim(99))
    original.add(ids[::3], Frozen), original.add(ids[::4], Material(1))
    givers = original.spawn_batch(1000, given := gifts(1000, targets=ids[2:]))
    places, coins = np.searchsorted(ids, given.to), np.zeros(count, np.float32)
    np.add.at(coins, places, given.amount)
    expected = [
        Purse(5, 5) if n % 3 == 0 else Purse(coins[n], number % 256, Vec2(0, number))
        for n, number in enumerate(np.bincount(places, minlength=count))
    ]
    claims = [Claim(-math.inf)] * count
    for me, place, strength in zip(givers, places, given.amount // 1000, strict=True):
        if strength > claims[place].strength:
            claims[place] = Claim(strength, me, Mood.CALM)
    for options in ALL_WAYS:
        schedule.run(world := original.copy(), frames=2, **options)
        assert [world.get(e, Purse) for e in ids] == expected, options
        assert [world.get(e, Claim) for e in ids] == claims, options
    assert "one worker" not in schedule.explain()


def test_sparse_and_switched_targets_and_several_folds_in_one_query(world, run):
    @ecs.system
    def strike(gift: Read[Gift], struck: Query[AddTo[Burning], Max[Shield]], own: Enabled[Shield]):
        own.value = False  # which entities match was settled as the system began
        if gift.to in struck:
            burning, shield = struck[gift.to]
            burning.heat += 1
            shield.power = gift.i

    ids = world.spawn_batch(1200, Shield)
    world.add(ids[::-2], Burning(0.5)), world.disable(ids[::3], Shield)
    world.add(ids, Gift(np.arange(1200), to=ids[np.arange(1200) // 4]))
    run(strike)
    for n, entity in enumerate(ids):
        is_target, is_given = n % 2 and n % 3, n < 300
        assert world.get(entity, Shield).power == (
            3 if not is_target else 4 * n + 3 if is_given else -(2**31)
        )
        assert n % 2 == 0 or world.get(entity, Burning).heat == (4.5 if is_target and is_given else 0.5)


def test_a_system_reads_the_old_values_of_what_it_folds_into(world, run):
    @ecs.system
    def pass_on(target: Read[Target], own: Read[Health], all_: Query[Read[Health]], to: Query[AddTo[Health]]):
        to[target.entity].points += own.points + all_[target.entity].points

    ids = world.spawn_batch(100, Health(np.arange(100)))
    world.add(ids, Target(np.roll(ids, -1)))
    run(pass_on)
    assert world.query(Health).column(Health, "points").tolist() == [99, *(3 * n - 1 for n in range(1, 100))]


def test_partials_stay_apart_however_many_a_call_holds_and_however_large(world, run):
    @ecs.component
    class Bins:
        counts: Array[i32, 100]

    @ecs.system
    def tally(me: Entity, trail: Read[Trail], bins: Query[Sum[Bins]]):
        first = bins[trail.friends[0]]
        for friend in trail.friends:
            bins[friend].counts[me % 100] += 1
        first.counts[99] += 1000

    ids = world.spawn_batch(200, Bins(7))
    givers = world.spawn_batch(20, Trail(friends=[*ids, *ids[:5]]))
    run(tally, frames=2)
    expected = np.zeros((200, 100), int)
    expected[:, givers % 100] = 1
    expected[:5] *= 2
    expected[0, 99] += 20_000
    np.testing.assert_array_equal(world.query(Bins).column(Bins, "counts"), expected)


def test_targets_come_and_go_between_frames_and_a_stranger_is_a_key_error(world, run):
    @ecs.system
    def hit(target: Read[Target], damage: Query[Sum[Health]]):
        damage[target.entity].points += 1

    schedule, attacker = run(hit), world.spawn(Target)
    for number in range(40):
        victim = world.spawn(Health, Material(number))
        world.add(attacker, Target(victim))
        run(schedule)
        assert [h.points for h in world.query(Health)] == [0] * (number // 2) + [1]
        if number % 2 == 0:
            world.despawn(victim)
    for stranger in (attacker, NO_ENTITY, Entity(victim + 2**32), Entity(2**32 + 10**6), Entity(-5)):
        world.add(attacker, Target(stranger))
        with pytest.raises(SystemFailed, match="KeyError"):
            run(schedule)


def test_changed_sees_every_match_of_a_sum_and_what_add_to_gave_something(world, run):
    @ecs.job
    def heal(target: Query[Read[Target]], health: Query[AddTo[Health]]):
        health[target.single().entity].points += 1

    @ecs.job
    def reset(health: Query[Sum[Health], Without[Frozen]]): ...

    @ecs.job
    def count(changed: Query[Changed[Health]], tally: Write[Tally]):
        tally.value = len(changed)

    ids = world.spawn_batch(160, Health)
    world.spawn_batch(7, Health, Frozen), world.spawn(Target(ids[20]))
    for system, changed in ((heal, 16), (reset, 160)):
        run(system, count, frames=2)
        assert world.resource(Tally).value == changed


def test_a_query_of_folds_does_not_iterate(world, run):
    @ecs.job
    def loop(damage: Query[Sum[Health]]):
        for health in damage:
            health.points += 1

    with pytest.raises(EcsError, match="second Query parameter"):
        run(loop)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Query[Sum[Health], Read[Position]], "second Query"),
        (lambda: Query[Entity, Sum[Health]], "second Query"),
        (lambda: ecs.schema.terms.as_term(Annotated[Query[Sum[Health]], Grid(Position, 1)]), "second Query"),
        (lambda: Query[Sum[Health], Max[Health]], "twice"),
        (lambda: Query[Sum[Health], Without[Health]], "nothing would match"),
        (lambda: Query[Sum[Tally]], "not a query term"),
        (lambda: Sum[Material], "shared"),
        (lambda: Sum[Name], "object"),
        (lambda: Sum[Frozen], "no field"),
        (lambda: Sum[Trail], "Trail.marks"),
        (lambda: ArgMax[Body], "Put the number to compare first"),
        (lambda: ArgMin[Density], "Put the number to compare first"),
        (lambda: World().query(Sum[Health]), "Only a system's parameter"),
    ],
)
def test_what_cannot_be_folded(declare, message):
    with pytest.raises(DeclarationError, match=message):
        declare()


def test_a_fold_of_a_component_belongs_in_a_query():
    with pytest.raises(DeclarationError, match=r"Write `Query\[Sum\[Health\]\]`"):

        @ecs.system
        def own(health: Sum[Health]): ...
