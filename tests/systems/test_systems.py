"""Bodies of each kind, compiled and as plain Python."""

import math
import typing
from typing import Annotated

import numba
import numpy as np
import pytest
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *


def test_a_system_visits_each_matching_entity_once(world, run):
    @ecs.system(Without[Frozen])
    def move(pos: Write[Position], vel: Read[Velocity], time: Read[Time]):
        pos.x += vel.x * time.dt

    world.spawn_batch(100, Position(np.arange(100)), Velocity(2))
    world.spawn_batch(3, Position(7), Velocity(2), Frozen)
    world.spawn(Position(9))
    run(move, frames=2, dt=0.25)
    assert xs(world) == [*range(1, 101), 7, 7, 7, 9]


@pytest.mark.parametrize("decorator", [ecs.system, ecs.chunk_system])
def test_optional_terms_and_filters(world, run, decorator):
    @decorator(AnyOf[Frozen, Health, Burning])
    def push(
        pos: Write[Position],
        vel: Read[Velocity] | None,
        fire: Write[Burning] | None,
        shield: Read[Shield] | None,
    ):
        pos.x += 1
        if vel is not None:
            pos.x += vel.x
        if fire is not None:
            pos.x += fire.heat
            fire.heat *= 2
        if shield is not None:
            pos.x += 1000

    ids = [
        world.spawn(Position, *extra)
        for extra in [
            (),
            (Frozen,),
            (Health, Velocity(10)),
            (Burning(100),),
            (Frozen, Shield),
            (Frozen, Shield),
        ]
    ]
    world.disable(ids[-1], Shield)
    run(push)
    assert [world.get(e, Position).x for e in ids] == [0, 1, 11, 101, 1001, 1]
    assert world.get(ids[3], Burning).heat == 200


def test_a_chunk_system_sees_arrays_of_one_chunk(world, run):
    @ecs.chunk_system
    def number(ids: Entity, pos: Write[Position], vel: Read[Velocity], time: Read[Time]):
        pos.x += vel.x * time.dt * 0.1
        pos.y = len(ids)
        for row in range(len(pos)):
            pos.y[row] += ids[row] & 1

    speeds = np.linspace(0, 1, 20, dtype=np.float32)
    ids = world.spawn_batch(20, Position, Velocity(speeds))
    run(number)
    assert xs(world) == (speeds * (1 / 60) * 0.1).tolist()
    assert world.query(Position).column(Position, "y").tolist() == ([8] * 16 + [4] * 4 + (ids & 1)).tolist()


def test_a_chunk_system_gets_a_broken_chunk_in_one_call(world, run):
    @ecs.chunk_system(With[Shield])
    def count(pos: Write[Position], fire: Write[Burning]):
        pos.x = len(pos.x)
        fire.heat[:] = np.arange(len(pos.x))

    ids = world.spawn_batch(8, Position, Shield)
    world.add(ids[[6, 1, 3, 4]], Burning)
    world.disable(ids[3], Shield)
    run(count)
    assert xs(world) == [0, 3, 0, 0, 3, 0, 3, 0]
    assert [world.get(e, Burning).heat for e in ids[[1, 4, 6]]] == [0, 1, 2]


def test_enums_booleans_and_entities(world, run):
    @ecs.system
    def provoke(entity: Entity, mind: Write[Mind], target: Write[Target]):
        if mind.mood == Mood.CALM and mind.awake and target.entity == NO_ENTITY:
            mind.mood, target.entity = Mood.ANGRY, entity
        elif mind.mood is Mood.ANGRY:
            mind.mood = Mood(mind.mood.value - 5)
        mind.awake = not mind.awake

    calm, asleep, angry = (world.spawn(m, Target) for m in (Mind, Mind(awake=False), Mind(Mood.ANGRY)))
    run(provoke)
    assert [world.get(e, Mind) for e in (calm, asleep, angry)] == [
        Mind(Mood.ANGRY, False),
        Mind(),
        Mind(awake=False),
    ]
    assert world.get(calm, Mind).mood is Mood.ANGRY
    assert world.get(calm, Target).entity == calm


class Settings:
    gravity = -9.8


def damped(value, by=0.3):
    return value * (1 - by)


@numba.njit(fastmath=True)
def tripled(value):
    return value * 3.1


OFFSETS = (0.1, 0.7)


def test_float32_stays_float32_through_helpers_and_constants(world, run):
    @ecs.system
    def mix(pos: Write[Position], health: Read[Health], time: Read[Time]):
        total = 0
        for part in OFFSETS:
            total += pos.x * part
        chosen = 1 if pos.x > 0.5 else pos.x
        pos.y = (
            damped(total) * math.pi / 7
            + Settings.gravity * time.dt * health.points
            - min(pos.x, 0.3) ** 2
            + chosen * 0.1
        )

    x = np.random.default_rng(0).random(200, np.float32)
    world.spawn_batch(200, Position(x), Health(3))
    run(mix)
    expected = (x * 0.1 + x * 0.7) * (1 - 0.3) * math.pi / 7 + -9.8 * (1 / 60) * 3 - np.minimum(x, 0.3) ** 2
    expected += np.where(x > 0.5, np.float32(1), x) * 0.1
    actual = world.query(Position).column(Position, "y")
    if run.compiled:
        assert expected.dtype == np.float32
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_an_njit_helper_is_compiled_like_a_body_whoever_called_it_first(world):
    @ecs.system
    def scale(pos: Write[Position]):
        pos.x = tripled(pos.x) + 0.1

    x = np.random.default_rng(1).random(100, np.float32)
    tripled(x[0])
    world.spawn_batch(100, Position(x))
    ecs.Schedule(scale).run(world)
    assert xs(world) == (x * 3.1 + 0.1).tolist()


def test_integers_compute_in_64_bits_and_wrap_when_stored(world, run):
    @ecs.component
    class Numbers:
        small: u8 = 200
        signed: i8 = 100
        wide: i64 = 0
        huge: u64 = 2**64 - 1
        whole: i32 = 0

    @ecs.system
    def overflow(n: Write[Numbers]):
        n.wide = n.small * n.small * -n.signed // 7 % 1000 + (1 << 40) + (n.huge > -1)
        n.small += 100
        n.signed += 100
        n.huge += 3
        n.whole = -7.9

    entity = world.spawn(Numbers)
    run(overflow)
    assert world.get(entity, Numbers) == Numbers(44, -56, 200 * 200 * -100 // 7 % 1000 + 2**40 + 1, 2, -7)


def test_floats_follow_ieee(world, run):
    @ecs.system
    def divide(pos: Write[Position]):
        pos.x, pos.y = 1 / pos.x, pos.y / pos.y

    entity = world.spawn(Position)
    run(divide)
    assert world.get(entity, Position).x == math.inf
    assert math.isnan(world.get(entity, Position).y)


def test_vectors_and_arrays(world, run):
    up = Vec3(0, 1, 0)

    @ecs.system
    def steer(body: Write[Body]):
        before = body.place
        body.place += 2 * up - body.place / 2
        body.place.z += before.length()
        body.heading = body.heading.normalized() * -before.dot(up)
        body.weights[1] += body.weights.sum()
        x, _, z = before
        if x == 0:
            body.weights = (z, 2, 3.5)

    moving, still = world.spawn(Body((3, 4, 0), Vec2(0, 2), [1, 2, 3])), world.spawn(Body)
    run(steer)
    assert world.get(moving, Body) == Body((1.5, 4, 5), (0, -4), (1, 8, 3))
    assert world.get(still, Body) == Body((0, 2, 0), (0, 0), (0, 2, 3.5))


def test_vectors_and_arrays_in_a_chunk(world, run):
    @ecs.chunk_system
    def lift(body: Write[Body], material: Read[Material]):
        body.place[:, 1] += body.weights[:, 2] * material.id.astype(np.float32)
        body.heading *= 2

    world.spawn_batch(9, Body(heading=(1, 2), weights=np.arange(27).reshape(9, 3)), Material(2))
    run(lift)
    assert world.query(Body).column(Body, "place").tolist() == [[0, 6 * n + 4, 0] for n in range(9)]
    assert world.query(Body).column(Body, "heading").tolist() == [[2, 4]] * 9


def test_buffers_grow_inside_a_body(world, run):
    @ecs.system
    def walk(entity: Entity, trail: Write[Trail], health: Read[Health]):
        for step in range(health.points):
            trail.marks.append(step)
        if trail.marks:
            trail.marks[0] = trail.marks.pop() + trail.marks.pop(1) + trail.marks[-1]
        trail.marks.extend(trail.marks)
        if entity not in trail.friends:
            trail.friends = [entity, NO_ENTITY]

    long, empty = world.spawn(Trail, Health(500)), world.spawn(Trail, Health(0))
    run(walk)
    assert world.get(long, Trail) == Trail([499 + 1 + 498, *range(2, 499)] * 2, [long, 0])
    assert world.get(empty, Trail).marks == []


def test_a_components_methods_compile(world, run):
    @ecs.component
    class Disc:
        radius: f32
        area: f32
        SCALE = 0.5

        @property
        def diameter(self):
            return 2 * self.radius

        def grow(self, by):
            self.radius += by * self.SCALE

    @ecs.system
    def swell(disc: Write[Disc]):
        disc.grow(by=2)
        disc.area = disc.diameter

    entity = world.spawn(Disc(1))
    run(swell)
    assert world.get(entity, Disc) == Disc(2, 4)


def test_resources_hold_arrays(world, run):
    @ecs.resource
    class Terrain:
        heights: Annotated[NDArray[np.float32], 2]
        visits: NDArray[np.int64]
        scale: f32 = 2.0

    @ecs.system
    def settle(pos: Write[Position], terrain: Read[Terrain]):
        pos.y = terrain.heights[int(pos.x), 1] * terrain.scale

    @ecs.job
    def erode(terrain: Write[Terrain]):
        terrain.heights += 1
        terrain.visits[-1] += len(terrain.heights)

    entity = world.spawn(Position(x=2))
    world.set_resource(Terrain(np.arange(6.0).reshape(2, 3).T, [0, 0]))
    run(settle, erode, frames=2)
    assert world.get(entity, Position).y == 12
    assert world.resource(Terrain).visits.tolist() == [0, 6]


def test_a_system_that_writes_a_resource_goes_in_order(world, run):
    @ecs.system
    def number(health: Write[Health], tally: Write[Tally]):
        health.points = tally.value
        tally.value += 1

    world.spawn_batch(300, Health)
    schedule = run(number)
    assert world.query(Health).column(Health, "points").tolist() == list(range(300))
    assert "number runs on one worker: `tally: Write[Tally]`" in schedule.explain()


def test_a_query_reads_the_world_as_its_system_began(world, run):
    @ecs.system
    def copy_next(
        pos: Write[Position],
        trail: Write[Trail],
        target: Read[Target],
        others: Query[Read[Position], Read[Trail]],
    ):
        other, its_trail = others[target.entity]
        pos.x = other.x
        trail.marks.append(len(its_trail.marks))

    ids = world.spawn_batch(100, Position(np.arange(100)), Target, Trail)
    world.add(ids, Target(np.roll(ids, 1)))
    run(copy_next, frames=3)
    assert xs(world) == np.roll(np.arange(100), 3).tolist()
    assert [marks.tolist() for marks in world.query(Trail).column(Trail, "marks")] == [[0, 1, 2]] * 100


def test_a_query_that_writes_can_reach_the_visited_row(world, run):
    @ecs.system
    def pass_on(health: Write[Health], target: Read[Target], others: Query[Write[Health]]):
        health.points += 1
        others[target.entity].points += health.points
        health.points *= 2

    ids = world.spawn_batch(40, Health(1), Target)
    targets = np.random.default_rng(0).integers(0, 40, 40)
    targets[::5] = range(0, 40, 5)
    world.add(ids, Target(ids[targets]))
    expected = [1] * 40
    for own, other in enumerate(targets):
        expected[own] += 1
        expected[other] += expected[own]
        expected[own] *= 2
    assert "runs on one worker" in run(pass_on).explain()
    assert world.query(Health).column(Health, "points").tolist() == expected


def test_queries_in_a_job(world, run):
    @ecs.job
    def survey(
        q: Query[Entity, Read[Health], Read[Burning] | None, Without[Shield]],
        boss: Query[Read[Health], With[Frozen]],
        stone: Annotated[Query[Entity], Material(2)],
        out: Write[Notes],
    ):
        out.seen.extend((len(q), boss.single().points, len(stone), NO_ENTITY in q))
        for entity, health, fire in q:
            for other, _, _ in q:
                health_gap = q[other][1].points - health.points
                if fire is not None and entity in q:
                    out.seen.append(health_gap)

    world.spawn(Health(1), Material(2)), world.spawn(Health(5), Burning, Material(3))
    world.spawn(Health(9), Frozen, Shield)
    world.disable(world.spawn(Health(7), Shield), Shield)
    run(survey)
    assert notes(world) == [3, 9, 1, 0, -4, 0, 2]


def test_sums_and_extremes_combine_in_chunk_order(world, run):
    @ecs.resource
    class Total:
        x: f32
        count: i32
        histogram: Array[i64, 4]

    @ecs.resource
    class Low:
        x: f32
        points: i32

    @ecs.resource
    class High:
        place: Vec2

    @ecs.system
    def measure(pos: Read[Position], total: Sum[Total], low: Min[Low], high: Max[High]):
        total.x += pos.x
        total.count += 1
        total.histogram[int(pos.x * 4)] += 1
        low.x = min(low.x, pos.x)
        high.place.x = max(high.place.x, pos.x)

    x = np.random.default_rng(0).random(160, np.float32)
    world.spawn_batch(160, Position(x))
    run(measure, frames=2)
    in_order = np.cumsum(np.cumsum(x.reshape(-1, 16), axis=1)[:, -1])[-1]
    assert world.resource(Total) == Total(in_order, 160, np.bincount((x * 4).astype(int)))
    assert world.resource(Low) == Low(x.min(), 2**31 - 1)
    assert world.resource(High).place == Vec2(x.max(), -math.inf)
    world.despawn(world.query(Position).entities())
    run(measure)
    assert world.resource(Total) == Total()


@pytest.mark.parametrize("decorator", [ecs.system, ecs.chunk_system])
def test_a_switch_matches_on_and_off_alike(world, run, decorator):
    @decorator
    def flip(switch: Enabled[Shield], shield: Write[Shield]):
        switch.value = switch.value ^ True
        shield.power += 1

    @ecs.system(With[Shield])
    def mark(pos: Write[Position]):
        pos.x += 1

    ids = world.spawn_batch(40, Position, Shield)
    world.disable(ids[::2], Shield)
    run(flip, mark)
    assert xs(world) == [1, 0] * 20
    assert [world.get(e, Shield).power for e in ids] == [4] * 40


def test_sparse_holders_are_visited_in_the_order_of_their_rows(world, run):
    @ecs.system(With[Position])
    def list_them(entity: Entity, fire: Write[Burning], out: Write[Notes]):
        out.seen.append(entity)
        fire.heat += 1

    ids = np.concatenate([world.spawn_batch(3000, Position), world.spawn_batch(50, Position, Frozen)])
    world.spawn(Burning)
    for chosen in (np.random.default_rng(0).permutation(3050)[:count] for count in (60, 2000)):
        world.remove(ids, Burning)
        world.add(ids[chosen], Burning(chosen))
        run(list_them)
        assert notes(world) == ids[np.sort(chosen)].tolist()
        assert (
            world.query(Burning, Position).column(Burning, "heat").tolist() == (np.sort(chosen) + 1).tolist()
        )


def test_shared_values_filter_and_read(world, run):
    @ecs.system(Material(2))
    def paint(pos: Write[Position], material: Read[Material]):
        pos.x = material.id * 10

    world.spawn_batch(6, Position, Material([1, 2, 1, 2, 3, 2]))
    run(paint)
    assert xs(world) == [0, 0, 20, 20, 20, 0]


def test_python_systems_take_objects_with_the_same_signatures(world, run):
    @ecs.resource(storage="object")
    class Log(list): ...

    @ecs.system(python=True)
    def greet(name: Write[Name], pos: Read[Position], log: Write[Log]):
        name.text += "!"
        log.append((name.text, pos.x))

    @ecs.system(With[Name])
    def step(pos: Write[Position]):
        pos.x += 1

    world.spawn(Name("a"), Position), world.spawn(Position)
    run(step, greet, frames=2)
    assert world.resource(Log) == [("a!", 1), ("a!!", 2)]
    assert xs(world) == [2, 0]


def test_print_works_in_a_body(world, run, capfd):
    @ecs.system
    def speak(health: Read[Health], time: Read[Time]):
        print("points", health.points, time.dt)

    world.spawn(Health(4))
    run(speak, dt=0.5)
    assert capfd.readouterr().out == "points 4 0.5\n"


def test_a_system_under_a_second_name_keeps_its_filters_and_options(world, run):
    @ecs.system(Without[Frozen], order="random", unchecked=True, before="other")
    def step(pos: Write[Position]):
        pos.x += 1

    @ecs.chunk_system
    def sweep(pos: Write[Position]): ...

    with pytest.raises(ecs.ScheduleError, match=r'ecs.chunk_system\(sweep, name="sweep_again"\)'):
        ecs.Schedule(sweep, sweep)
    world.spawn(Position), world.spawn(Position, Frozen)
    run(again := ecs.system(step, name="step_again"))
    assert (xs(world), again.order, again.unchecked, again.before) == ([1, 0], "random", True, ())


@pytest.mark.parametrize(
    ("note", "message"),
    [(With[Frozen], "Give it to the decorator"), (ecs.Grid(Position, 1.0), "indexes a query")],
)
def test_a_filter_or_an_index_beside_a_plain_parameter_warns(note, message):
    def body(pos: typing.Annotated[Write[Position], "a remark", note]): ...

    with pytest.warns(RuntimeWarning, match=message):
        ecs.system(body)


def test_a_switch_beside_without_warns():
    def wake(switch: Enabled[Shield]): ...

    with pytest.warns(RuntimeWarning, match="test its `value`"):
        ecs.system(wake, Without[Shield])
