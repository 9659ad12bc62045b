"""`Rng`: Philox against its known answers, the distributions, and what fixes a stream."""

import hashlib
import math
import statistics
from types import SimpleNamespace

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.params import philox
from ecsjobs.storage.memories import stream_key

# The philox4x32-10 lines of Random123's kat_vectors: counter, key, result.
KNOWN_ANSWERS = [
    "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
    "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
    "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
]
COUNT = 200_000


@ecs.component
class Draws:
    unit: f64
    second: f64
    ranged: f64
    bell: f64
    die: i64
    wide: i64


@ecs.system
def draw(draws: Write[Draws], rng: Rng):
    draws.unit, draws.second = rng.random(), rng.random()
    draws.ranged, draws.bell = rng.uniform(-3, 5), rng.normal(10, sd=2)
    draws.die, draws.wide = rng.integers(-2, 4), rng.integers(-(2**61), 2**62)


DRAW = Schedule(draw)


def column(world, field="unit"):
    return world.query(Draws).column(Draws, field)


def drawn(seed=0, count=50, schedule=DRAW, **options):
    world = World(seed=seed)
    world.spawn_batch(count, Draws)
    schedule.run(world, **options)
    return world


@pytest.fixture(scope="module")
def sample():
    return drawn(count=COUNT)


def test_philox_gives_its_known_answers(world, run):
    @ecs.component
    class Block:
        given: Array[u32, 6]
        result: Array[u32, 4]

    @ecs.system
    def encrypt(block: Write[Block]):
        a, b, c, d, low, high = block.given
        block.result = philox.block(int(a), int(b), int(c), int(d), int(low), int(high))

    words = np.array([[int(word, 16) for word in line.split()] for line in KNOWN_ANSWERS])
    world.spawn_batch(3, Block(words[:, :6]))
    run(encrypt)
    assert world.query(Block).column(Block, "result").tolist() == words[:, 6:].tolist()


def test_a_stream_is_philox_keyed_by_seed_and_name_counting_draw_run_and_entity():
    """Saved worlds and published results depend on this staying as it is."""
    key = int.from_bytes(hashlib.blake2b(b"-7 draw", digest_size=8).digest())
    for entity, draws in drawn(seed=-7, frames=3).query(Entity, Draws):
        for number, value in enumerate((draws.unit, draws.second)):
            a, b, _, _ = philox.block(number, 2, entity.index, entity.generation, key % 2**32, key >> 32)
            assert value == ((a << 32 | b) >> 11) / 2**53


def test_compiled_and_plain_bodies_draw_the_same_numbers():
    compiled, plain = drawn(count=500, workers=3), drawn(count=500, compiled=False)
    for field in ("unit", "second", "ranged", "die", "wide"):
        assert column(compiled, field).tolist() == column(plain, field).tolist()
    np.testing.assert_allclose(column(compiled, "bell"), column(plain, "bell"), rtol=1e-14)


@pytest.mark.parametrize(
    ("field", "cumulative"),
    [
        ("unit", lambda x: x),
        ("ranged", lambda x: (x + 3) / 8),
        ("bell", np.vectorize(statistics.NormalDist(10, 2).cdf)),
        ("wide", lambda x: (x + 2**61) / (3 * 2**61)),  # a plain remainder would favour the first third
    ],
)
def test_draws_follow_their_distribution(sample, field, cumulative):
    shares = np.sort(cumulative(column(sample, field)))
    assert shares[0] >= 0 and shares[-1] < 1
    distance = np.abs(shares - (np.arange(COUNT) + 0.5) / COUNT).max()
    assert distance < 1.95 / math.sqrt(COUNT)  # Kolmogorov and Smirnov's bound for one in a thousand


def test_integers_are_even_and_leave_out_the_upper_end(sample):
    values, counts = np.unique(column(sample, "die"), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2, 3]
    assert ((counts - COUNT / 6) ** 2 / (COUNT / 6)).sum() < 20.5  # chi-squared, one in a thousand


def test_streams_are_unrelated_across_draws_entities_runs_seeds_and_names(sample):
    first = column(sample)
    others = [
        column(sample, "second"),
        np.roll(first, 1),
        column(drawn(count=COUNT, frames=2)),
        column(drawn(count=COUNT, seed=1)),
        column(drawn(count=COUNT, seed=2**64)),
        column(drawn(count=COUNT, schedule=Schedule(ecs.system(draw, name="draw2")))),
    ]
    for other in others:
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / math.sqrt(COUNT)


def test_an_entitys_stream_ignores_its_row_its_neighbours_and_the_chunk_size():
    expected, world = drawn(count=200), World(chunk_bytes=100)
    ids = world.spawn_batch(200, Draws)
    world.add(ids[::3], Frozen), world.despawn(ids[1::3])
    successor = world.spawn(Draws)
    DRAW.run(world, workers=3)
    assert all(world.get(e, Draws) == expected.get(e, Draws) for e in ids if world.alive(e))
    assert world.get(successor, Draws).unit not in column(expected)


def test_the_run_number_counts_the_systems_own_runs_in_that_world():
    expected = column(drawn(frames=3)).tolist()
    seldom = drawn(schedule=Schedule(group(draw, every=4)), frames=9)
    often = drawn(schedule=Schedule(group(draw, step=1)), dt=3)
    paused, handed_on = drawn(frames=3, dt=0), drawn(frames=2).copy()
    Schedule(draw).run(handed_on, compiled=False)
    assert [column(world).tolist() for world in (seldom, often, paused, handed_on)] == [expected] * 4


def test_a_chunk_has_its_first_entitys_stream_and_a_job_none(world, run):
    @ecs.chunk_system(name="draw")
    def by_chunk(draws: Write[Draws], rng: Rng):
        draws.unit[:] = rng.random()

    @ecs.job(name="draw")
    def once(query: Query[Write[Draws]], rng: Rng):
        for draws in query:
            draws.unit = rng.random()

    world.spawn_batch(50, Draws)
    run(by_chunk)
    assert column(world).tolist() == np.repeat(column(drawn(seed=1))[::4], 4)[:50].tolist()
    run(once)
    stream = SimpleNamespace(key=stream_key(1, "draw"), run=1, entity=NO_ENTITY, draws=0, ready=0)
    assert column(world).tolist() == [philox.random(stream) for _ in range(50)]


def test_ranges_of_one_value_work_and_empty_ones_raise(world, run):
    @ecs.system
    def pick(draws: Write[Draws], rng: Rng):
        draws.unit, draws.bell = rng.uniform(2, 2), rng.normal(3, 0)
        draws.die = rng.integers(draws.die, draws.wide)

    entity = world.spawn(Draws(die=-5, wide=-4))
    schedule = run(pick)
    assert world.get(entity, Draws) == Draws(unit=2, bell=3, die=-5, wide=-4)
    for low, high in ((1, 1), (2, 1), (-(2**63), 2**63 - 1)):
        world.add(entity, Draws(die=low, wide=high))
        with pytest.raises(SystemFailed, match="needs a < b"):
            run(schedule)


@ecs.system(order="random")
def draw_in_turn(draws: Write[Draws], rng: Rng, time: Read[Time]):
    """More draws in each frame, so that none, one and two of a turn's are made early."""
    if time.frame % 2:
        draws.bell += rng.normal() if draws.die % 5 == 0 else 0.0
    for _ in range(time.frame // 2 + (draws.die % 7 == 0)):
        draws.unit += rng.random()
        draws.die += rng.choice(((1, 2), (3, 4), (5, 6)))[1] if time.frame > 3 else 1


@pytest.mark.parametrize("tables", [1, 2])
def test_turns_in_random_order_draw_what_plain_python_does(tables):
    def digest(compiled):
        world = ecs.World(seed=5)
        ids = world.spawn_batch(203, Draws(die=np.arange(203)))
        world.despawn(ids[:50])
        world.spawn_batch(50, Draws)  # ids of a later generation
        world.add(ids[200:][: tables - 1], Frozen)
        ecs.Schedule(draw_in_turn).run(world, frames=7, compiled=compiled)
        return world.digest()

    assert digest(True) == digest(False)
