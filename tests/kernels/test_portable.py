"""What could differ between threads, processes or machines gives one result, is refused, or is named."""

import cmath
import ctypes
import math
import platform

import numba
import numpy as np
import pytest
from kit import Position, Velocity, xs

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.native import float_mode, linker
from ecsjobs.native.entry import entry


@ecs.component
class Whole:
    value: i64


@entry
def swap_mode(new: int) -> int:
    old = float_mode.read()
    float_mode.write(old if new < 0 else new)
    return old


@ecs.system
def halve(pos: Write[Position]):
    pos.x *= 0.5
    pos.y += 1e-8


X86 = platform.machine().lower() in ("x86_64", "amd64")
MODES = {"flush to zero": 0x8040 if X86 else 1 << 24, "round up": 0x4000 if X86 else 1 << 22}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("workers", [1, 7])
def test_the_callers_floating_point_mode_reaches_no_body_and_is_kept(world, mode, workers):
    world.spawn_batch(3000, Position(2e-38, 1))
    schedule, usual, expected = ecs.Schedule(halve), swap_mode.call(-1), np.float32(2e-38) / 2 / 2 / 2 / 2
    schedule.compile(world)
    swap_mode.call(usual | MODES[mode])
    try:
        for _ in range(4):  # the later ones take the fast path
            schedule.run(world, workers=workers)
        kept = swap_mode.call(-1)
    finally:
        swap_mode.call(usual)
    assert kept & MODES[mode] == MODES[mode]
    assert set(xs(world)) == {expected} and set(world.query(Position).column(Position, "y")) == {1}


def test_strings_hash_alike_in_every_process(python):
    script = """
        import ecsjobs as ecs

        @ecs.resource
        class Seen:
            hashed: ecs.i64
            order: ecs.i64

        @ecs.job
        def look(seen: ecs.Write[Seen]):
            seen.hashed = hash("wolf") ^ hash(("sheep", 1))
            for name in {"a", "bb", "ccc", "dddd", "eeeee", "ffffff", "ggggggg", "hhhhhhhh", "iiiiiiiii"}:
                seen.order = 10 * seen.order + len(name)

        world = ecs.World()
        ecs.Schedule(look).run(world)
        print(world.resource(Seen).hashed == hash("wolf") ^ hash(("sheep", 1)), world.digest())
    """
    unsalted, salted = (python(script, PYTHONHASHSEED=seed).split() for seed in range(2))
    assert (unsalted[0], salted[0], salted[1]) == ("True", "False", unsalted[1])


def test_a_vectorized_helper_that_draws_is_refused(world):
    @numba.vectorize(["float32(float32)"])
    def jitter(x):
        return x + np.random.random()

    @ecs.system
    def shake(pos: Write[Position]):
        pos.x = jitter(pos.x)

    with pytest.raises(
        CompileError, match=r"(?s)`shake` calls a compiled helper that uses `random`.*rng: Rng"
    ):
        ecs.Schedule(shake).compile(world)


@ecs.system
def spoil(pos: Write[Position]):
    pos.x = -(pos.x * math.inf) * pos.y


@ecs.system
def read_sign(pos: Write[Position], vel: Write[Velocity]):
    vel.x, vel.y = (
        math.copysign(1.0, -pos.x) + np.copysign(2.0, pos.x),
        np.signbit(pos.x) + np.signbit(-pos.x),
    )


@ecs.chunk_system
def read_signs(pos: Write[Position]):
    pos.y = np.copysign(1.0, pos.x) + np.copysign(2.0, -pos.x) + np.signbit(pos.x) + np.signbit(-pos.x)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_nan_counts_as_positive_and_a_zero_keeps_its_sign(world, fuse):
    world.spawn_batch(1000, Position(0, 1), Velocity)
    zero = world.spawn(Position(-0.0, 0), Velocity, Whole)
    ecs.Schedule(ecs.system(Without[Whole])(spoil.function), read_sign, read_signs).run(world, fuse=fuse)
    found = world.query(Position, Velocity, Without[Whole])
    assert set(found.column(Velocity, "x")) == set(found.column(Position, "y")) == {3}
    assert set(found.column(Velocity, "y")) == {0}
    assert (world.get(zero, Velocity), world.get(zero, Position).y) == (Velocity(-1, 1), 2)


def test_an_array_of_floats_that_do_not_fit_becomes_what_a_field_would_store(world):
    @ecs.component
    class Cast:
        wide: i64
        narrow: i32
        field: i32

    @ecs.chunk_system
    def cast(pos: Read[Position], own: Write[Cast]):
        own.wide, own.narrow, own.field = pos.x.astype(np.int64), pos.x.astype(np.int32), pos.x

    world.spawn_batch(5, Position([math.nan, 1e30, -1e30, 3e9, -2.5], 0), Cast)
    ecs.Schedule(cast).run(world)
    found = world.query(Cast)
    assert found.column(Cast, "wide").tolist() == [0, 2**63 - 1, -(2**63), 3_000_000_000, -2]
    assert found.column(Cast, "narrow").tolist() == found.column(Cast, "field").tolist()


@numba.vectorize(["float32(float32)"], fastmath=True)
def hasty(x):
    return x * x + x


@numba.vectorize(["float32(float32)"])
def careful(x):
    return math.sin(x) + math.exp(x)


TWICE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: 2 * x)
EXPRESSIONS = {
    "np.dot(v, v)": "BLAS",
    "v @ v": "BLAS",
    "np.linalg.norm(v)": "BLAS",
    "hasty(pos.x)": "fastmath",
    "TWICE(pos.x)": "C function",
    "v.view(np.int64)[0]": "NaN",
    "(complex(pos.x, 1) ** 1.5).real": "complex",
    "careful(pos.x) + np.cbrt(v).sum() + np.logaddexp(v, v)[0] + np.sinc(v)[0]": None,
    "cmath.exp(1j * pos.x).real": None,
    "np.hypot(v, v).sum() % 2.0 + math.lgamma(pos.x) + Vec2(1, 2).dot(Vec2(pos.x, 1))": None,
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_explain_names_what_may_differ_between_machines(expression):
    if EXPRESSIONS[expression] == "BLAS":
        pytest.importorskip("scipy")
    scope = globals() | {"cmath": cmath}
    exec(f"def body(pos: Write[Position]):\n    v = np.ones(3) * pos.x\n    pos.y = {expression}", scope)
    for _ in range(2):  # compiled, and then loaded
        schedule = ecs.Schedule(ecs.system(scope["body"]))
        named = [
            line for line in schedule.explain().splitlines() if line.startswith("body may give other bits")
        ]
        assert [EXPRESSIONS[expression] in line for line in named] == [True] * bool(EXPRESSIONS[expression])
        assert repr(schedule.plan) == schedule.explain()


def test_explain_compiles_no_plain_body_and_leaves_errors_to_run(monkeypatch):
    @ecs.system
    def broken(pos: Write[Position]):
        pos.x = np.no_such_function(pos.x)

    assert "other bits" not in ecs.Schedule(broken).explain()
    monkeypatch.setattr(linker, "load", None)
    assert ecs.Schedule(halve, spoil).explain().startswith("Stage 1")


@ecs.resource
class Running:
    total: f32


@pytest.mark.parametrize("term", [Write, Sum])
def test_a_sum_of_vectorized_functions_is_still_added_in_order(term):
    @ecs.system
    def gather(pos: Write[Position], running: term[Running]):
        pos.y = math.sin(pos.x)
        running.total += pos.y

    world = ecs.World(chunk_bytes=1 << 20)
    world.spawn_batch(5000, Position(np.arange(5000) * 0.001, 0))
    ecs.Schedule(gather).run(world)
    assert world.resource(Running).total == np.cumsum(world.query(Position).column(Position, "y"))[-1]
