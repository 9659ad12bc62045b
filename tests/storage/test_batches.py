"""Commands played a column at a time leave the very rows that they leave one at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import Body, Burning, Frozen, Health, Mind, Position, Target

import ecsjobs as ecs
from ecsjobs import Changed, Commands, Entity, Query, Read, Rng, Write, i64
from ecsjobs.storage.commands import batches, transitions


@ecs.resource
class Orders:
    kind: i64
    odds: float


@ecs.component(storage="sparse")
class Aim:
    at: Entity
    steady: bool


@ecs.system
def obey(entity: Entity, health: Read[Health], orders: Read[Orders], rng: Rng, commands: Commands):
    if rng.random() < orders.odds:
        subject = entity + 1 if rng.random() < 0.02 else entity  # a neighbour, often in another table or dead
        if orders.kind == 0:
            commands.add(subject, Position(health.points, 2.0), Mind(awake=False))
        elif orders.kind == 1:
            commands.remove(subject, Position)
        elif orders.kind == 2:
            commands.add(subject, Burning(health.points))
        elif orders.kind == 3:
            commands.remove(subject, Burning)
        elif orders.kind == 4:
            commands.despawn(subject)
        elif orders.kind == 5:
            commands.add(subject, Aim(entity, True))
        elif orders.kind == 6:
            commands.remove(subject, Body)
        elif orders.kind == 8:
            commands.despawn(subject)
            for _ in range(rng.integers(0, 3)):
                made = commands.spawn(Health(health.points), Frozen)
                if rng.random() < 0.05:
                    commands.add(made, Target(made))
        elif orders.kind == 9:
            first = commands.spawn(Health(health.points), Target(entity))
            if rng.random() < 0.3:
                commands.spawn(Health(1), Target(first))
                commands.despawn(first if rng.random() < 0.5 else entity)


@ecs.job
def point_at_one_spawn(orders: Read[Orders], everyone: Query[Entity, Read[Health]], commands: Commands):
    if orders.kind == 7:
        made = commands.spawn(Frozen)
        for entity, _ in everyone:
            commands.add(entity, Target(made))


@ecs.system(Changed[Health])
def count_changes(health: Write[Health]):
    health.points += 1


SCHEDULES = [ecs.Schedule(obey, point_at_one_spawn), ecs.Schedule(obey, point_at_one_spawn, count_changes)]


def outcome(schedule, orders, batch_after):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transitions, "BATCH_AFTER", batch_after)
        world = ecs.World(chunk_bytes=1024)
        world.spawn_batch(1500, Health(np.arange(1500)), Body(weights=np.arange(4500).reshape(-1, 3)))
        world.spawn_batch(1300, Health(np.arange(1300)), Frozen)
        for kind, odds in orders:
            world.set_resource(Orders(kind, odds))
            schedule.run(world, workers=2)
    world.check()
    rows = [world.query(Read[kind]).entities().tolist() for kind in (Health, Burning, Aim)]
    return world.digest(), rows, world.dropped_commands, world.spawn_batch(2000).tolist()


@given(
    st.sampled_from(SCHEDULES),
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from([0.1, 0.6, 1.0])), min_size=2, max_size=8),
)
def test_batches_change_nothing_but_the_time(schedule, orders):
    assert outcome(schedule, orders, 1) == outcome(schedule, orders, 10**9)


def test_python_and_playback_spawn_the_same_ids_into_the_same_rows():
    batched, single = worlds = ecs.World(), ecs.World()
    for world in worlds:
        world.despawn(world.spawn_batch(9, Health)[[7, 2, 4]])
    ids = batched.spawn_batch(5, Health(np.arange(5))).tolist()
    assert ids == [single.spawn(Health(points)) for points in range(5)]
    assert batched.query(Entity).entities().tolist() == single.query(Entity).entities().tolist()
    assert batched.digest() == single.digest()
    batched.check()


def test_each_kind_of_batch_is_reached(monkeypatch):
    taken, choose = set(), transitions.batch_function
    monkeypatch.setattr(
        "ecsjobs.storage.commands.providing.batch_function", lambda m: taken.add(choose(m)) or choose(m)
    )
    outcome(SCHEDULES[0], [(0, 1.0), (2, 1.0), (3, 1.0), (8, 1.0)], 1)
    assert taken == {
        function.address
        for function in (
            batches.move_rows,
            batches.spawn_and_despawn,
            batches.put_sparse,
            batches.drop_sparse,
        )
    }
