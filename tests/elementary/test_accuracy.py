"""Each function against mpmath, against C99's special cases, and against itself at every vector width."""

import itertools
import math

import numpy as np
import pytest
from scipy import special

import ecsjobs as ecs
from ecsjobs import Read, Write
from tests.elementary import derive
from tests.elementary.bodies import *
from tests.elementary.every_float32 import TWINS, worst_error

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in")
each_float = pytest.mark.parametrize("dtype", FLOATS)


def same_bits(first, second):
    return (
        (first == second) & (np.signbit(first) == np.signbit(second)) | np.isnan(first) & np.isnan(second)
    ).all()


def is_near_a_zero_of_lgamma(name, x, exact):
    return name == "lgamma" and x < -2 and abs(exact) < 0.5


def exponents_for(x, dice):
    """Half take x**y anywhere in the range of floats, and some are whole."""
    y = dice.uniform(-1.05, 1.05, len(x)) * np.log(np.finfo(x.dtype).max) / np.log(abs(x.astype(float)))
    y[::2] = dice.choice([-3, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4, 7], len(y[::2]))
    y[1::6] = np.rint(y[1::6])
    return np.nan_to_num(y, posinf=1, neginf=1).astype(x.dtype)


@each_float
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_within_two_ulp_of_mpmath_and_the_same_in_vectors_as_one_by_one(name, dtype):
    dice, x = np.random.default_rng(0), samples(dtype, 60)
    y = exponents_for(x, dice) if name == "pow" else dice.permutation(x)
    found = evaluate(schedule_for(name, dtype), x, y)
    checked = 0
    for *given, result in zip(*(x, y)[: 1 + (name in BINARY)], found, strict=True):
        if (exact := exactly(name, *given)) is not None:
            checked += 1
            if is_near_a_zero_of_lgamma(name, given[0], exact):
                assert abs(result - exact) <= np.finfo(dtype).eps
            else:
                assert ulps(result, exact) <= 2, given
    assert checked > 100
    alone = [evaluate(schedule_for(name, dtype), x[n : n + 1], y[n : n + 1])[0] for n in range(0, len(x), 23)]
    assert same_bits(found[::23], np.array(alone))


@pytest.mark.parametrize("name", UNARY)
def test_a_sweep_of_all_exponents_of_float32_against_the_wider_type(name):
    assert worst_error(name, np.arange(0, 2**32, 16411, np.uint32))[0] <= 2


@each_float
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_zeros_infinities_nan_and_subnormals_are_as_in_c99(name, dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.5,
        1,
        2,
        3,
        4,
        1e10,
        2.0**23 + 1,
        info.max,
        math.inf,
        math.nan,
    ]
    edges = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    x, y = np.array(list(itertools.product(edges, repeat=2))).T
    found = evaluate(schedule_for(name, dtype), x, y)
    expected = TWINS[name](*(each.astype(np.float64) for each in (x, y)[: 1 + (name in BINARY)]))
    if name == "gamma":  # SciPy's differ from C's at the poles, and at -inf
        expected = np.where((x < 0) & (x == np.floor(x)), math.nan, np.where(x == 0, 1 / x, expected))
    elif name == "lgamma":
        expected = np.where(abs(x) < 1e-300, -np.log(abs(x)), np.where(np.isinf(x), math.inf, expected))
    expected = expected.astype(dtype)
    is_special = ~np.isfinite(expected) | (expected == 0)
    assert same_bits(found[is_special], expected[is_special])
    np.testing.assert_allclose(found, expected, rtol=8 * info.eps, atol=info.smallest_subnormal)


@each_float
def test_what_should_be_exact_is(dtype):
    def check(name, x, expected, y=0):
        found = evaluate(schedule_for(name, dtype), np.array(x, dtype), np.array(y, dtype))
        assert found.tolist() == np.array(expected, dtype).tolist(), name

    info, whole = np.finfo(dtype), np.arange(1, 200)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    tens = np.arange(11 if dtype is np.float32 else 23)
    check("exp2", twos, np.ldexp(1.0, twos))
    check("log2", np.ldexp(1.0, twos), twos)
    check("pow", [2] * len(twos), np.ldexp(1.0, twos), twos)
    check("pow", [10] * len(tens), [10**n for n in tens.tolist()], tens)
    check("log10", [float(f"1e{n}") for n in range(-30, 31)], range(-30, 31))
    powers = [
        (base, n) for base in range(-40, 41) for n in range(30) if abs(base) ** n < 2 ** (info.nmant + 1)
    ]
    check("pow", [base for base, _ in powers], [base**n for base, n in powers], [n for _, n in powers])
    check("pow", whole**2, whole**3, 1.5)
    check("pow", whole**2, whole, 0.5)
    check("cbrt", -(whole**3), -whole)
    check("hypot", 3 * whole, 5 * whole, 4 * whole)
    check("gamma", tens + 1, special.factorial(tens))
    check("lgamma", [1, 2], [0, 0])
    check("atan2", [1, 1, 0], [math.pi / 4, math.pi / 2, math.pi], [1, 0, -1])
    for name, x, expected in [("exp", 0, 1), ("log", 1, 0), ("cos", 0, 1), ("acos", -1, math.pi)]:
        check(name, [x], [expected])
    for name, x, expected in [("sin", math.pi / 2, 1), ("cos", math.pi, -1), ("asin", 1, math.pi / 2)]:
        check(name, [x], [expected])
    if dtype is np.float64:
        check("exp", [1], [math.e])
        check("log", [math.e], [1])


def test_a_logarithm_to_a_base_is_whole_where_pythons_is():
    @ecs.system
    def logarithm(own: Read[Doubles], out: Write[Double]):
        out.value = math.log(own.x, own.y)

    pairs = [(float(base**n), base) for base in (2, 3, 5, 10) for n in range(23)]
    found = evaluate(ecs.Schedule(logarithm), *np.array(pairs).T)
    with mp.workprec(120):
        assert found.tolist() == [float(mp.log(x)) / float(mp.log(base)) for x, base in pairs]


@pytest.mark.parametrize(
    "x", [45.553093477052, 6381956970095103 * 2.0**797, 1e22, 2.0**20, 321307.9594422229]
)
def test_the_hardest_angles(x):
    for name in ("sin", "cos", "tan"):
        assert ulps(evaluate(schedule_for(name, np.float64), np.array([x]))[0], exactly(name, x)) <= 1


@each_float
def test_numpys_twins_and_operators_give_the_same_bits_on_scalars_and_arrays(dtype):
    (given, result), x = CLASSES[dtype], samples(dtype, 20)
    y = np.random.default_rng(0).permutation(x) / 8
    names = [name for name, twin in TWINS.items() if getattr(np, twin.__name__, None) is twin]

    @ecs.component
    class Results:
        items: ecs.Array[ecs.f32 if dtype is np.float32 else ecs.f64, len(names) + 1]

    calls = [f"np.{TWINS[name].__name__}(own.x{', own.y' * (name in BINARY)})" for name in names] + [
        "own.x ** own.y"
    ]
    expected = np.transpose([evaluate(schedule_for(name, dtype), x, y) for name in [*names, "pow"]])
    for declare, rows in ((ecs.system, ""), (ecs.chunk_system, ":, ")):
        scope = {"np": np, "Own": Read[given], "Out": Write[Results]}
        lines = "".join(f"    out.items[{rows}{number}] = {call}\n" for number, call in enumerate(calls))
        exec(f"def twins(own: Own, out: Out):\n{lines}", scope)
        world = ecs.World()
        world.spawn_batch(len(x), given(x, y), Results, result)
        ecs.Schedule(declare(scope["twins"])).run(world)
        assert same_bits(world.query(Results).column(Results, "items"), expected)


def test_a_constant_exponent_and_a_condition_change_no_bits():
    @ecs.system
    def powers(own: Read[Doubles], out: Write[Double]):
        if own.y == 2:
            out.value = own.x**2
        elif own.y == 0.5:
            out.value = own.x**0.5
        elif own.y == 3:
            out.value = own.x**3
        elif own.y == -1:
            out.value = own.x**-1
        elif own.y == 2.5:
            out.value = own.x**2.5

    x = samples(np.float64, 30)
    y = np.random.default_rng(0).choice([2, 0.5, 3, -1, 2.5], len(x))
    assert same_bits(evaluate(ecs.Schedule(powers), x, y), evaluate(schedule_for("pow", np.float64), x, y))


def test_the_constants_are_what_the_script_derives():
    assert derive.TARGET.read_text() == derive.source()
