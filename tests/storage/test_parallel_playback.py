"""Commands played on many workers give the ids, rows and versions that plain Python's, played singly, do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import Body, Burning, Hit, Likes, Notes, Position, Tally, Target, notes

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits

STAY, DESPAWN, MOVE, SPAWN_FIRST, DESPAWN_OTHER, CHAIN = range(6)


@ecs.component
class Order:
    kind: u8 = STAY
    births: i64 = 0


@ecs.component
class Retired:
    at: f64


@ecs.component
class Ash:
    of: Entity


@ecs.component
class Watched:
    value: i32 = 0


@ecs.resource
class Rules:
    elsewhere: bool = False


@ecs.system(Without[Retired])
def obey(
    me: Entity,
    order: Read[Order],
    pos: Read[Position],
    aim: Read[Target],
    rules: Read[Rules],
    commands: Commands,
):
    if order.kind == DESPAWN:
        commands.despawn(me)
    elif order.kind == MOVE:
        commands.add(me, Retired(pos.x))
    elif order.kind == DESPAWN_OTHER:
        commands.despawn(aim.entity)
    elif order.kind == CHAIN:
        commands.spawn(Ash(commands.spawn(Ash(me))))
    for number in range(order.births):
        if rules.elsewhere:
            commands.spawn(Ash(me))
        else:
            body = Body(Vec3(pos.y, 1, 2), Vec2(3, number), (4.0, 5.0, pos.x))
            commands.spawn(Order(), Position(pos.x + number, pos.y + 1), Target(me), body)
    if order.kind == SPAWN_FIRST:
        commands.despawn(me)


@ecs.job
def look(watched: Query[Entity, Changed[Watched]], arrived: Query[Entity, With[Order]], seen: Write[Notes]):
    seen.seen.append(len(watched) + len(arrived))


OBEY = ecs.Schedule(obey)
WATCHING = ecs.Schedule(look, obey)


def populated(count, spare=0, chunk_bytes=512):
    """`spare` rows and slots are free."""
    world = ecs.World(chunk_bytes=chunk_bytes)
    ids = world.spawn_batch(count + spare, Order, Position(np.arange(count + spare), 0), Target(0), Body)
    world.despawn(ids[count:])
    return world


def give_orders(world, dice, weights, births):
    query = world.query(Write[Order], Write[Target], Without[Retired])
    ids = query.entities()
    kinds = dice.choice(len(weights), len(ids), p=np.divide(weights, sum(weights)))
    counts = dice.integers(births[0], births[1] + 1, len(ids)) * (kinds != STAY)
    if len(ids):
        world.add(ids, Order(kinds, counts), Target(dice.permutation(ids)))


def everything(world):
    """With the order of rows, each chunk's versions, and the order in which free slots will be taken."""
    world.check()
    store = world._store
    tables = [(t.ids[: len(t)].tolist(), t.versions[: t.chunks(len(t))].tolist()) for t in store.tables]
    return world.digest(), tables, world.copy().spawn_batch(store.state.free_count + 3, Ash(0)).tolist()


def played_in_parallel(trace):
    """The pieces, in each of three rounds."""
    capture = trace._analysis().capture
    spans = capture.rows[capture.is_kind(capture.rows, "playback")]
    return int(spans["units"].sum()), int(spans["rounds"].sum())


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    weights=st.tuples(
        st.sampled_from([1, 100, 1000]),
        *[st.sampled_from([0, 0, 100])] * 3,
        *[st.sampled_from([0, 0, 0, 1])] * 2,
    ),
    births=st.sampled_from([(0, 0), (1, 1), (0, 1), (0, 2), (1, 2)]),
    elsewhere=st.booleans(),
    spare=st.sampled_from([0, 20, 1000]),
    attached=st.sampled_from([0, 0, 3, 60]),
    schedule=st.sampled_from([OBEY, WATCHING]),
    workers=st.sampled_from([1, 2, 5]),
)
def test_any_mix_of_commands(seed, weights, births, elsewhere, spare, attached, schedule, workers):
    results = []
    for options in ({"compiled": False}, {"workers": workers}):
        world, dice = populated(150, spare), np.random.default_rng(seed)
        world.set_resource(Rules(elsewhere))
        if attached:
            chosen = dice.choice(world.query(Order).entities(), (3, attached))
            world.add(chosen[0], Burning)
            world.relate(chosen[1], Likes, chosen[2])
        results.append(frames := [])
        for _ in range(3):
            give_orders(world, dice, weights, births)
            schedule.run(world, **options)
            frames.append((everything(world), notes(world)))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "weights, births", [((4, 1), (1, 1)), ((4, 1), (0, 2)), ((9, 0, 1), (0, 0)), ((4, 0, 0, 1), (1, 1))]
)
@pytest.mark.parametrize("unrelated", [0, 1, 100])
def test_bulk_commands_are_really_shared_and_give_one_digest_on_any_workers(weights, births, unrelated):
    results = []
    for workers in (1, 2, 3, 64):
        world, dice = populated(4000, 2000), np.random.default_rng(0)
        if unrelated:
            others = world.spawn_batch(unrelated, Ash(0), Burning)
            world.relate(others, Likes, others[::-1])
        for _ in range(2):
            give_orders(world, dice, weights, births)
            with ecs.record() as trace:
                OBEY.run(world, workers=workers)
        units, rounds = played_in_parallel(trace)
        assert units > 500 and units > 3 * rounds
        results.append(everything(world))
    assert all(result == results[0] for result in results)


def test_a_spent_slot_is_retired_in_parallel_too():
    results = []
    for compiled in (False, True):
        world = populated(200, 200)
        give_orders(world, np.random.default_rng(0), (1, 1), (1, 1))
        OBEY.run(world, workers=2, compiled=compiled)
        store, victim = world._store, int(world.query(Order).entities()[20])
        table, row = store.place(victim)
        store.entities.slots[victim & 0xFFFFFFFF, 0] = limits.GENERATIONS
        table.ids[row] = limits.GENERATIONS << 32 | victim & 0xFFFFFFFF
        world.add(world.query(Order).entities()[:60], Order(DESPAWN, 1))
        OBEY.run(world, workers=2, compiled=compiled)
        results.append(everything(world))
        assert victim & 0xFFFFFFFF not in world.query(Order).entities() & 0xFFFFFFFF
    assert results[0] == results[1]


def test_the_real_policy_shares_only_large_playbacks_and_agrees_with_python(python):
    output = python("""
        import numpy as np, ecsjobs as ecs
        from ecsjobs import *

        @ecs.component
        class Life:
            left: i32

        @ecs.system
        def age(me: Entity, life: Write[Life], commands: Commands):
            life.left -= 1
            if life.left == 0:
                commands.despawn(me)
                commands.spawn(Life(2))

        for count in (500, 30_000):
            digests = set()
            for options in ({"compiled": False}, {"workers": 1}, {"workers": 2}):
                world = ecs.World()
                world.spawn_batch(count, Life(1 + np.arange(count) % 2))
                with ecs.record() as trace:
                    ecs.Schedule(age).run(world, frames=3, **options)
                world.check()
                digests.add((world.digest(), world.query(Life).entities().tobytes()))
                print(any(span.kind == "playback" for span in trace.spans), end=" ")
            print(len(digests), trace.summary().profiles[0].syncs[0].commands)
    """)
    assert output.splitlines() == ["False False False 1 500.0", "False True True 1 30000.0"]


@ecs.system
def shout(me: Entity, order: Read[Order], hits: Send[Hit]):
    for number in range(order.births):
        hits.send(Hit(number, me))


@ecs.system
def echo(me: Entity, order: Read[Order], hits: Send[Hit]):
    hits.send(Hit(-order.births, me))


@ecs.job
def listen(hits: Receive[Hit], tally: Write[Tally]):
    for hit in hits:
        tally.value = (tally.value * 31 + hit.amount + hit.victim % 1000) % 1_000_003


@pytest.mark.parametrize(
    "listed", [(shout, echo, listen), (listen, shout, echo)], ids=["in a job", "at the sync point"]
)
@pytest.mark.parametrize("workers", [1, 3, 64])
def test_many_events_arrive_in_order(listed, workers):
    world = populated(3000)
    ids, births = world.query(Order).entities(), np.arange(3000) % 11
    world.add(ids, Order(STAY, births))
    assert not len(world.receive(Hit))
    ecs.Schedule(*listed).run(world, frames=2, workers=workers)
    sent = [(number, me) for me, count in zip(ids.tolist(), births, strict=True) for number in range(count)]
    sent += zip((-births).tolist(), ids.tolist(), strict=True)
    assert [(hit.amount, hit.victim) for hit in world.receive(Hit)] == sent * 2
    expected = 0
    for amount, victim in sent * (2 if listed[0] is shout else 1):
        expected = (expected * 31 + amount + victim % 1000) % 1_000_003
    assert world.resource(Tally).value == expected
