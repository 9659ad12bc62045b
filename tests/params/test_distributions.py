"""`Rng`'s distributions against SciPy's, and its choices and shuffles against counting."""

import collections
import itertools
import math

import numpy as np
import pytest
from kit import *
from scipy import stats

import ecsjobs as ecs
from ecsjobs import *

NAMES = ["exponential", "lognormal", "gamma", "beta", "poisson", "binomial"]


@ecs.component
class Drawn:
    real: f64
    whole: i64


@ecs.resource
class Asked:
    name: i32
    a: f64
    b: f64


@ecs.system
def draw(drawn: Write[Drawn], asked: Read[Asked], rng: Rng):
    if asked.name == 0:
        drawn.real = rng.exponential(scale=asked.a)
    elif asked.name == 1:
        drawn.real = rng.lognormal(asked.a, sigma=asked.b)
    elif asked.name == 2:
        drawn.real = rng.gamma(asked.a, asked.b)
    elif asked.name == 3:
        drawn.real = rng.beta(b=asked.b, a=asked.a)
    elif asked.name == 4:
        drawn.whole = rng.poisson(asked.a)
    else:
        drawn.whole = rng.binomial(asked.a, asked.b)


DRAW = ecs.Schedule(draw)


def sample(count, name, a, b=0.0, **options):
    world = ecs.World(seed=4)
    world.spawn_batch(count, Drawn)
    world.set_resource(Asked(NAMES.index(name), a, b))
    DRAW.run(world, **options)
    return world.query(Drawn).column(Drawn, "whole" if name in NAMES[4:] else "real")


CASES = [
    (("exponential", 2.5), stats.expon(scale=2.5)),
    (("lognormal", -1, 0.5), stats.lognorm(0.5, scale=math.exp(-1))),
    *((("gamma", shape, 3), stats.gamma(shape, scale=3)) for shape in (0.02, 0.7, 1, 4.5)),
    (("gamma", 1e18, 1), stats.norm(1e18, 1e9)),
    *((("beta", a, b), stats.beta(a, b)) for a, b in ((0.5, 0.5), (0.01, 3), (1, 1), (2, 700))),
    *((("poisson", mean), stats.poisson(mean)) for mean in (0.3, 15.9, 16, 100, 1e5)),
    (("poisson", 1e17), stats.norm(1e17, 1e17**0.5)),
    *(
        (("binomial", n, p), stats.binom(n, p))
        for n, p in ((1, 0.3), (31, 0.5), (40, 0.9), (999, 0.45), (10**9, 1e-8))
    ),
    (("binomial", 2**60, 0.75), stats.norm(0.75 * 2**60, (2**60 * 0.1875) ** 0.5)),
]


@pytest.mark.parametrize(("asked", "expected"), CASES, ids=[str(asked) for asked, _ in CASES])
def test_each_distribution_is_scipys_and_the_same_in_python(asked, expected):
    drawn = sample(100_000, *asked)
    levels = expected.cdf(drawn)
    if hasattr(expected.dist, "pmf"):  # spread each count over its step of the distribution function
        levels -= np.random.default_rng(0).random(len(drawn)) * expected.pmf(drawn)
    assert stats.kstest(levels, "uniform").pvalue > 1e-3
    assert sample(100, *asked, compiled=False).tolist() == drawn[:100].tolist()


@pytest.mark.parametrize("compiled", [True, False])
def test_the_ends_of_each_range_and_what_lies_beyond(compiled):
    ends = {("exponential", 0): 0, ("lognormal", 0, 0): 1, ("gamma", 0, 1): 0, ("poisson", 0): 0}
    ends |= {("binomial", 0, 0.5): 0, ("binomial", 99, 0): 0, ("binomial", 99, 1): 99}
    for asked, expected in ends.items():
        assert set(sample(50, *asked, compiled=compiled)) == {expected}
    assert set(sample(50, "beta", 1e-320, 1e-320, compiled=compiled)) == {0, 1}
    beyond = [("exponential", -1), ("lognormal", 0, -1), ("gamma", -1, 1), ("gamma", 1, -1), ("beta", 0, 1)]
    beyond += [
        ("poisson", -1),
        ("poisson", 1e19),
        ("binomial", -1, 0.5),
        ("binomial", 2.5, 0.5),
        ("binomial", 5, 2),
    ]
    for asked in beyond + [(name, math.nan, 1) for name in NAMES]:
        with pytest.raises(SystemFailed, match=rf"ValueError.*rng\.{asked[0]}"):
            sample(1, *asked, compiled=compiled)


@ecs.component
class Picks:
    values: Array[i64, 9]
    bag: Buffer[i32] = (10, 20, 30)


TABLE = np.arange(6).reshape(3, 2)


@ecs.system
def pick(picks: Write[Picks], rng: Rng):
    values = picks.values
    values[0] = rng.choice((5, 6, 7))
    values[1] = rng.choice([5, 6, 7], p=(0.1, 0, 0.9))
    values[2] = rng.choice(picks.bag, None)
    values[3] = rng.choice(p=np.array([0.5, 0.25, 0.25], np.float32), items=TABLE)[1]
    values[4] = rng.choice(3) + 10 * rng.choice(range(8, 2, -3))
    order, rows, listed = rng.permutation(3), TABLE.copy(), [0, 1, 2]
    rng.shuffle(rows)
    rng.shuffle(listed)
    rng.shuffle(picks.bag)
    values[5] = order[0] * 100 + order[1] * 10 + order[2]
    values[6] = rows[0, 0] * 50 + rows[1, 0] * 5 + rows[2, 1] // 2
    values[7] = listed[0] * 100 + listed[1] * 10 + listed[2]
    values[8] = picks.bag[0] * 10 + picks.bag[1] + picks.bag[2] // 10 - 111


def test_choices_and_shuffles_are_even_and_the_same_in_python():
    def picked(count, **options):
        world = ecs.World()
        world.spawn_batch(count, Picks)
        schedule.run(world, **options)
        return world.query(Picks).column(Picks, "values")

    schedule = ecs.Schedule(pick)
    orders = {int("".join(each)): 1 for each in itertools.permutations("012")}
    weights = [{5: 1, 6: 1, 7: 1}, {5: 1, 7: 9}, {10: 1, 20: 1, 30: 1}, {1: 2, 3: 1, 5: 1}]
    weights += [dict.fromkeys([50, 51, 52, 80, 81, 82], 1), *[orders] * 4]
    drawn = picked(30_000)
    for column, expected in zip(drawn.T, weights, strict=True):
        counts, total = collections.Counter(column.tolist()), sum(expected.values())
        assert counts.keys() == expected.keys()
        shares = [len(column) * weight / total for weight in expected.values()]
        assert stats.chisquare([counts[key] for key in expected], shares).pvalue > 1e-3
    assert (picked(60, compiled=False) == drawn[:60]).all()


@ecs.job
def misuse(asked: Read[Asked], out: Write[Notes], rng: Rng):
    if asked.name == 0:
        rng.choice(out.seen)
    elif asked.name == 1:
        rng.choice((1, 2), p=(asked.a, asked.b))
    elif asked.name == 2:
        rng.choice((1, 2), p=(1.0,))
    else:
        rng.permutation(-1)


def test_bad_choices_are_value_errors(world, run):
    schedule = ecs.Schedule(misuse)
    for asked in (
        Asked(0),
        Asked(1, 0.5, 0.6),
        Asked(1, -0.5, 1.5),
        Asked(1, math.nan, 1),
        Asked(2),
        Asked(3),
    ):
        world.set_resource(asked)
        with pytest.raises(SystemFailed, match=r"ValueError.*rng\.(choice|permutation)"):
            run(schedule)


def test_what_does_not_compile_says_why(world):
    def of_a_query(everyone: Query[Entity], rng: Rng):
        rng.choice(everyone)

    def of_a_tuple(rng: Rng):
        rng.shuffle((1, 2))

    def with_a_size(rng: Rng):
        rng.poisson(1.0, size=3)

    def of_an_array(rng: Rng):
        rng.poisson(np.ones(3))

    cases = {
        of_a_query: "tuple, list",
        of_a_tuple: "cannot change",
        with_a_size: "size",
        of_an_array: "one draw",
    }
    for body, text in cases.items():
        with pytest.raises(CompileError, match=text):
            ecs.Schedule(ecs.job(body)).run(world)


@ecs.component
class Chosen:
    whole: i64
    real: f64


@ecs.system
def choose_from_tuples(chosen: Write[Chosen], rng: Rng):
    (step, weight), narrow = rng.choice(((1, 0.1), (-2, 0.7))), rng.choice((f32(0.1), f32(0.3)))
    chosen.whole = (
        step + 10 * rng.choice((chosen.whole, 2**40)) + rng.choice((7,)) + rng.choice((True, False))
    )
    chosen.real = weight + narrow * rng.choice((0.1, 0.2, 0.3)) + rng.choice(items=(1, 2.5))


def test_a_choice_from_any_tuple_of_numbers_is_plain_pythons():
    def digest(compiled):
        world = ecs.World(seed=3)
        world.spawn_batch(50, Chosen(whole=np.arange(50)))
        ecs.Schedule(choose_from_tuples).run(world, compiled=compiled)
        return world.digest()

    assert digest(True) == digest(False)


DECK = np.array([(number,) for number in range(20)], [("number", np.int64)])


def test_a_shuffle_keeps_every_record(world, run):
    @ecs.job
    def deal(rng: ecs.Rng, notes: ecs.Write[Notes]):
        cards = DECK.copy()
        rng.shuffle(cards)
        for card in cards:
            notes.seen.append(card["number"])

    run(deal)
    seen = list(world.resource(Notes).seen)
    assert sorted(seen) == list(range(20)) != seen
