"""Replay and advice. Systems really run, and the test then sets their times, so answers are known by hand."""

import dataclasses
import itertools
from typing import Annotated

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import Body, Frozen, Health, Hit, Material, Position, Tally, Velocity
from schedules import random_case

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.profiling import replay, writes
from ecsjobs.profiling.analysis import Analysis
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.replay import Model
from examples import slow_schedule as example

MS = 1_000_000


def profile_with(costs, schedule, world, workers=2, **options):
    """The profile of a frame whose spans take `costs` ms, by name, and follow each other."""
    with ecs.record() as trace:
        schedule.run(world, workers=1, **{"fuse": False, **options})
    capture = trace._analysis().capture
    frame, *spans = rows = capture.rows.copy()
    clock = frame["start"]
    for span in spans:
        span["start"], span["serial"] = clock, 0
        span["end"] = clock = clock + max(int(costs.get(name_of(capture.labels[span["label"]]), 0) * MS), 1)
    frame["end"], frame["units"] = clock, workers
    return Analysis(dataclasses.replace(capture, rows=rows, compiles=[])).summary.profiles[0]


def stakes(profile):
    return {(advice.kind, *advice.systems): round(advice.stake_ns / MS, 2) for advice in profile.advice}


def words(profile, kind):
    return " ".join(f"{advice.problem} {advice.fix}" for advice in profile.advice if advice.kind == kind)


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity]):
    pos.x += vel.x


@ecs.job
def survey(places: Query[Read[Position]], tally: Write[Tally]):
    tally.value = len(places)


@ecs.job
def nurse(patients: Query[Write[Health]]):
    for health in patients:
        health.points += 1


@ecs.system
def cull(entity: Entity, health: Read[Health], commands: Commands):
    if health.points < 0:
        commands.despawn(entity)


@pytest.fixture
def crowd(world):
    """64 chunks."""
    world.spawn(Position, Velocity, Health)
    (table,) = (table for table in world._store.tables if len(table))
    world.spawn_batch((64 << table.chunk_shift) - 1, Position, Velocity, Health)
    return world


def test_the_advice_names_the_three_planted_problems_and_none_once_followed():
    costs = {"navigate": 4, "shine": 4, "listen": 6}
    slow, fixed = example.swarm(4096), example.swarm(4096)
    profile = profile_with(costs, example.slow, slow)
    # Now 4 + 4/2 + 6. Without the sync, `listen` runs beside the other two, and `shine` is shared at its end.
    planted = {("sync", "shine", "listen"): 5, ("serial", "listen"): 3, ("write", "shine"): 2}
    assert list(stakes(profile).items())[:3] == list(planted.items())
    assert "`pos: Read[Position]`" in words(profile, "write") and "beside `navigate`." in words(
        profile, "write"
    )
    assert "`noise: Write[Noise]`" in words(profile, "serial") and "`Sum[Noise]`" in words(profile, "serial")

    followed = profile_with(costs, example.fixed, fixed)
    assert not followed.advice and "`listen`, with 43% of the work" in followed.verdict
    assert (profile.predicted_ns[2], followed.predicted_ns[2]) == pytest.approx((12 * MS, 7 * MS), rel=1e-3)
    assert fixed.resource(example.Route) == slow.resource(example.Route)
    assert fixed.resource(example.Noise).loudness == pytest.approx(slow.resource(example.Noise).loudness)


def test_the_prediction_follows_amdahl_up_to_the_chunks_there_are(crowd):
    profile = profile_with({"move": 64, "survey": 3, "sync 1": 1}, ecs.Schedule(move, survey), crowd, 48)
    expected = {workers: (64 / workers + 4) * MS for workers in (1, 2, 4, 8, 16, 32, 64)} | {48: 6 * MS}
    assert profile.predicted_ns == pytest.approx(expected)
    assert profile.predicted_speed_up[64] == pytest.approx(68 / 5)


def test_work_too_small_to_share_is_predicted_to_gain_nothing(crowd):
    assert set(profile_with({"move": 0.004}, ecs.Schedule(move), crowd).predicted_speed_up.values()) == {1}


@given(st.lists(st.integers(1, 50), min_size=3, max_size=3))
def test_the_prediction_and_the_critical_path_keep_to_their_bounds(costs):
    world = ecs.World(chunk_bytes=64)
    world.spawn_batch(4096, Position, Velocity, Health)
    moving, surveying, nursing = costs
    profile = profile_with(dict(zip(("move", "survey", "nurse"), costs, strict=True)), THREE, world)
    assert profile.critical_ns == pytest.approx(max(moving + surveying, nursing) * MS, rel=1e-4)
    if nursing != moving + surveying:
        assert profile.critical_path[:-1] == (
            ["nurse"] if nursing > moving + surveying else ["move", "survey"]
        )
    for workers, ns in profile.predicted_ns.items():
        work, chain = sum(costs) / workers, max(moving / workers + surveying, nursing)
        assert max(work, chain) * 0.999 <= ns / MS <= (work + chain) * 1.02


THREE = ecs.Schedule(move, survey, nurse)


def test_a_sync_is_questioned_only_when_it_applies_nothing(crowd):
    costs, schedule = {"survey": 5, "nurse": 5}, ecs.Schedule(survey, cull, ecs.sync, nurse)
    idle = profile_with(costs, schedule, crowd)
    assert stakes(idle)["sync", "cull", "nurse"] == 5 and "commands of `cull` can wait" in words(idle, "sync")
    crowd.spawn(Health(-5))
    busy = profile_with(costs | {"sync 1": 4}, schedule, crowd)
    assert not words(busy, "sync")
    assert stakes(busy)["commands", "cull"] == 4


def test_a_sync_that_would_stand_anyway_is_not_blamed(crowd):
    @ecs.job(python=True)
    def whole(world: World): ...

    for items in ([whole], [ecs.group(nurse, step=1 / 60)], []):
        assert not words(profile_with({"survey": 5}, ecs.Schedule(survey, ecs.sync, items), crowd), "sync")


def test_an_edge_is_blamed_with_its_component(crowd):
    @ecs.job(python=True)
    def draw(places: Query[Write[Position]]): ...

    profile = profile_with({"survey": 5, "draw": 3}, ecs.Schedule(survey, draw), crowd)
    assert stakes(profile) == {("edge", "survey", "draw"): 3, ("python", "draw"): 3, ("job", "survey"): 2.5}
    assert "`survey` reads Position, which `draw` writes" in words(profile, "edge")


def test_an_after_that_holds_the_frame_back(crowd):
    late = ecs.job(nurse.function, after=[survey])
    profile = profile_with({"survey": 5, "nurse": 3}, ecs.Schedule(survey, late), crowd)
    assert stakes(profile)["edge", "survey", "nurse"] == 3 and "Remove the `after`" in words(profile, "edge")


def test_systems_that_never_meet_are_told_how_to_say_so(world):
    def snap(pos: Write[Position]):
        pos.x = 0

    world.spawn(Position, Velocity)
    world.spawn(Position, Frozen)
    costs = {"move": 5, "snap": 3}
    profile = profile_with(costs, ecs.Schedule(move, ecs.system(With[Frozen])(snap)), world)
    assert stakes(profile) == {("edge", "move", "snap"): 3}
    assert "Give `snap` `Without[Velocity]`" in words(profile, "edge")
    followed = ecs.Schedule(move, ecs.system(With[Frozen], Without[Velocity])(snap))
    assert not profile_with(costs, followed, world).advice


def test_nearly_empty_tables():
    tags = [ecs.component(type(f"Tag{number}", (), {})) for number in range(6)]
    by_tags, by_value, together = ecs.World(), ecs.World(), ecs.World()
    for number, chosen in enumerate(itertools.product((0, 1), repeat=6)):
        by_tags.spawn_batch(2, Position, Velocity, *itertools.compress(tags, chosen))
        by_value.spawn_batch(2, Position, Velocity, Material(number))
        together.spawn_batch(2, Position, Velocity)
    tagged, valued, packed = (
        words(profile_with({"move": 0.003}, ecs.Schedule(move), world), "tables")
        for world in (by_tags, by_value, together)
    )
    assert "64 are nearly empty, with 2.0 rows" in tagged and "`Tag" in tagged and "`Position`" not in tagged
    assert "shared values" in valued
    assert not packed


def test_a_needless_write_of_a_resource_is_one_finding(crowd):
    @ecs.system
    def copy(health: Write[Health], tally: Write[Tally]):
        health.points = tally.value

    profile = profile_with({"copy": 8}, ecs.Schedule(copy), crowd)
    assert stakes(profile) == {("write", "copy"): 4} and "one worker" in words(profile, "write")


def test_two_needless_writes_that_hold_each_other_back(crowd):
    @ecs.job
    def one(tally: Write[Tally]): ...

    profile = profile_with({"one": 5, "two": 3}, ecs.Schedule(one, ecs.job(one.function, name="two")), crowd)
    assert stakes(profile).items() >= {("write", "one"): 3, ("write", "two"): 3}.items()
    assert "`tally: Read[Tally]`, and likewise in `two`." in words(profile, "write")


@pytest.mark.parametrize("fuse", [True, False])
def test_the_replayed_graph_orders_what_the_runtime_orders(fuse):
    for seed in range(12):
        schedule, world = random_case(seed)
        with ecs.record() as trace:
            schedule.run(world, fuse=fuse)
        for phase in trace._analysis().timings[0].phases:
            places = {job.number: place for place, job in enumerate(phase.jobs)}
            real = nx.DiGraph(
                (places[earlier], places[job.number]) for job in phase.jobs for earlier in job.predecessors
            )
            replayed = nx.DiGraph(dict(enumerate(Model.of(phase).successors)))
            bodies = [place for place, job in enumerate(phase.jobs) if job.kind == "systems"]
            assert set(nx.transitive_closure(real).subgraph(bodies).edges) == set(
                nx.transitive_closure(replayed).subgraph(bodies).edges
            )


def test_a_needless_write_within_a_fused_pass_holds_nothing_back(crowd):
    @ecs.system
    def aim(pos: Write[Position], vel: Write[Velocity]):
        pos.y = vel.y

    assert not profile_with({"move + aim": 8}, ecs.Schedule(move, aim), crowd, fuse=True).advice


def push(pos):
    pos.x += 1


def length(pos):
    return abs(pos.x)


def assigns(pos: Write[Position]):
    pos.x = 1


def adds(pos: Write[Position]):
    pos.x += 1


def swaps(pos: Write[Position]):
    pos.x, pos.y = pos.y, pos.x


def by_helper(pos: Write[Position]):
    push(pos)


def by_alias(pos: Write[Position]):
    other = pos
    other.x = 1


def by_closure(pos: Write[Position]):
    def inner():
        pos.x = 1

    inner()


def vector_part(body: Write[Body]):
    body.place.x = 1


def array_item(body: Write[Body]):
    body.weights[0] = 1


def in_place(pos: Write[Position]):
    np.sqrt(pos.x, pos.x)


def through_query(places: Query[Write[Position]]):
    for pos in places:
        pos.x = 1


def reads(pos: Write[Position], vel: Write[Velocity]):
    vel.x = pos.x


def reads_by_helper(pos: Write[Position], vel: Write[Velocity]):
    vel.x = length(pos)


def reads_query(places: Query[Write[Position], Write[Velocity]]):
    for pos, vel in places:
        vel.x = pos.x


def needless(system):
    return [str(suspect.reading) for suspect in writes.suspects(system) if suspect.is_confirmed()]


WRITERS = [
    (ecs.system, f) for f in (assigns, adds, swaps, by_helper, by_alias, by_closure, vector_part, array_item)
]
WRITERS += [(ecs.chunk_system, in_place), (ecs.job, through_query)]


@pytest.mark.parametrize("python", [False, True])
@pytest.mark.parametrize(("kind", "body"), WRITERS, ids=lambda value: value.__name__)
def test_a_write_that_happens_is_never_called_needless(kind, body, python):
    assert not needless(kind(body, python=python))


def test_needless_writes_are_found_through_helpers_arrays_and_queries():
    @ecs.chunk_system
    def first(pos: Write[Position], vel: Write[Velocity]):
        vel.x[:] = pos.x[0]

    for system in (ecs.system(reads), ecs.system(reads, python=True), ecs.system(reads_by_helper), first):
        assert needless(system) == ["pos: Read[Position]"]
    assert needless(ecs.job(reads_query)) == ["places: Query[Read[Position], Write[Velocity]]"]


@ecs.system
def tally_up(health: Read[Health], tally: Write[Tally]):
    tally.value += health.points


@ecs.system
def strike(health: Read[Health], pos: Read[Position], me: Entity, others: Query[Write[Velocity]]):
    others[me].x += health.points


@pytest.mark.parametrize(
    "system, way",
    [(tally_up, "`Sum[Tally]`"), (strike, "`Query[AddTo[Velocity]]`"), (nurse, "`Query[AddTo[Health]]`")],
)
def test_what_hides_on_two_workers_is_named_as_the_cap_on_sixteen(crowd, system, way):
    @ecs.system
    def toil(pos: Write[Position], health: Write[Health], vel: Read[Velocity]):
        pos.x += vel.x
        health.points += 1

    profile = profile_with({"toil": 64, system.name: 4}, ecs.Schedule(toil, system), crowd)
    assert profile.predicted_speed_up[16] == pytest.approx(68 / 8, rel=1e-3)
    assert profile.cap.startswith(f"On 16 workers the speed-up is capped at 8.5x. `{system.name}` ")
    assert "47% of the frame" in profile.cap and way in profile.cap
    assert profile.cap in profile.verdict and "stands out" not in profile.verdict


def test_a_schedule_that_spreads_has_no_cap_and_one_with_few_chunks_is_told_so(crowd):
    profile = profile_with({"move": 64}, ecs.Schedule(move), crowd)
    assert not profile.cap and profile.verdict.startswith("Nothing in the schedule stands out")
    small = ecs.World(chunk_bytes=16 * 24)
    small.spawn_batch(64, Position, Velocity)
    cap = profile_with({"move": 64}, ecs.Schedule(move), small).cap
    assert "capped at 4.0x. `move` visits 4 chunks" in cap and "`chunk_bytes`" in cap


def test_a_cap_that_no_change_lifts_is_still_named(crowd):
    cap = profile_with({"move": 64, "sync 1": 12}, ecs.Schedule(move), crowd).cap
    assert "What spreads worst is `sync 1`, with 75% of the frame" in cap


def test_the_prediction_spreads_playback_that_the_runtime_spreads():
    @ecs.system
    def replace(me: Entity, health: Read[Health], commands: Commands):
        if health.points:
            commands.despawn(me)
            commands.spawn(Health(1))

    world, schedule = ecs.World(), ecs.Schedule(replace)
    world.spawn_batch(200_000, Health(np.arange(200_000) % 2))
    schedule.run(world, workers=1)
    world.add(ids := world.query(Health).entities(), Health(np.arange(len(ids)) % 2))
    with ecs.record() as trace:
        schedule.run(world, workers=1)
    work = trace._analysis().timings[0].phases[0].sync_work
    assert work.units > 16 and work.shared_ns and work.serial_ns
    assert replay.sync_ns(work, 1) == work.serial_ns + work.shared_ns
    # Units that don't divide by 16 leave some workers idle in the last turn.
    assert 8 < work.shared_ns / (replay.sync_ns(work, 16) - work.serial_ns) < 16.001


def test_no_two_rows_have_one_name(crowd):
    @ecs.event
    class Ping: ...

    Near = Annotated[Query[Read[Position]], Grid(Position, cell=1.0)]
    Moving = Annotated[Query[Read[Velocity]], Grid(Velocity, cell=1.0)]

    @ecs.job
    def send(hits: Send[Hit], pings: Send[Ping]):
        pings.send(Ping())

    @ecs.job
    def hear(hits: Receive[Hit], pings: Receive[Ping], near: Near, moving: Moving):
        pass

    names = [row.name for row in profile_with({}, ecs.Schedule(send, hear), crowd).systems]
    assert names == ["send", "hear (deliver)", "hear (deliver 2)", "hear (grid)", "hear (grid 2)", "hear"]
