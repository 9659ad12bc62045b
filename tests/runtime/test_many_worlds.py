"""`Worlds`, and running them. The oracle is the same world run alone."""

import copy
import pickle
import signal
import sys
import threading
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from kit import *
from numpy.typing import NDArray

import ecsjobs as ecs
from ecsjobs import *


@ecs.resource
class Dials:
    gain: f32 = 2.0
    aim: Vec2 = (1, 2)
    mood: Mood = Mood.CALM
    route: Buffer[i32] = (7,)
    view: Annotated[NDArray[np.uint8], 2]


@ecs.resource(storage="object")
class Ledger:
    def __init__(self):
        self.lines = []


@ecs.system
def live(entity: Entity, health: Write[Health], rng: Rng, commands: Commands):
    health.points += rng.integers(-3, 3)
    if health.points < 0:
        commands.despawn(entity)
        commands.spawn(Health(5), Material(rng.integers(0, 3)))


@ecs.job
def divide(tally: Write[Tally]):
    tally.value = 60 // tally.value


@ecs.job
def gain(dials: Read[Dials], tally: Write[Tally]):
    tally.value = int(dials.gain + dials.aim.y) + len(dials.route) + dials.view.sum()


LIVE = ecs.Schedule(live)


@pytest.fixture
def template():
    world = ecs.World(chunk_bytes=256)
    world.spawn_batch(20, Health(3))
    return world


def digests(worlds):
    for world in worlds:
        world.check()
    return [world.digest() for world in worlds]


def alone(template, seeds, schedule=LIVE, **options):
    worlds = [template.copy(seed=seed) for seed in seeds]
    for world in worlds:
        schedule.run(world, **options)
    return digests(worlds)


def frames_of(worlds):
    return worlds.column(Time, "frame").tolist()


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 5}, {"compiled": False}, {"progress": True}])
def test_each_world_ends_as_it_would_alone(template, options):
    worlds = ecs.Worlds(template, range(40))
    held = worlds[3], worlds[20]  # these two are live, and the rest stored
    LIVE.run(worlds, frames=9, **options)
    assert held == (worlds[3], worlds[20])
    assert digests(worlds) == alone(template, range(40), frames=9) and len(set(digests(worlds))) == 40


def test_slices_masks_and_lists_are_over_the_same_worlds(template):
    worlds = ecs.Worlds(template, [5, 6, 7, -(2**70)])
    for some in (worlds[1:], worlds[::-2], worlds[np.array([False, False, False, True])], worlds[[]]):
        LIVE.run(some)
    LIVE.run(worlds[[-1, 0]][pd.Series([1])])
    assert frames_of(worlds) == [1, 2, 1, 3]
    assert worlds[1:][0] is worlds[np.int8(1)] and [world.seed for world in worlds] == [5, 6, 7, -(2**70)]
    assert worlds[[]].column(Dials, "aim").shape == (0, 2)


@pytest.mark.parametrize(
    ("index", "error"),
    [
        (4, IndexError),
        (2**80, (IndexError, TypeError)),
        ([0, -5], IndexError),
        ([True], IndexError),
        ([1, -3], ValueError),
        (1.0, TypeError),
        ([[0]], TypeError),
        ("a", TypeError),
        (True, TypeError),
    ],
)
def test_a_bad_index_is_refused(template, index, error):
    with pytest.raises(error):
        ecs.Worlds(template, range(4))[index]


def test_bad_seeds_and_templates_are_refused_and_change_nothing(template):
    worlds = ecs.Worlds(template, np.arange(2))
    LIVE.run(worlds)
    for seeds, error in [
        (3, TypeError),
        ([1], ValueError),
        ([1, 2.5], ValueError),
        (range(10**15), LimitError),
    ]:
        with pytest.raises(error, match=r"seed|at most"):
            worlds.reset(seeds)
    with pytest.raises(ValueError, match="chunk_bytes=256"):
        worlds.reset([1, 2], ecs.World())
    with pytest.raises(DeclarationError, match="template is a World"):
        ecs.Worlds(worlds, [1])
    with pytest.raises(DeclarationError, match=r"worlds\[i\]"):
        LIVE.steps(worlds)
    with pytest.raises(TypeError, match="list"):
        pickle.dumps(worlds)
    for _ in worlds[1].query(Health):
        for call in (lambda: worlds.reset([1, 2]), lambda: LIVE.run(worlds)):
            with pytest.raises(BusyError):
                call()
    assert frames_of(worlds) == [1, 1]


@pytest.mark.parametrize("extra", [Frozen, Name, Trail(range(2000))], ids=["small", "objects", "large"])
def test_reset_is_in_place_from_the_first_template_or_another(template, extra):
    template.add(template.query(Health).entities(), extra)
    worlds, original = ecs.Worlds(template, range(4)), template.copy()
    held, snapshot = worlds[0], worlds[0].snapshot()
    LIVE.run(template, frames=5)
    for root, expected in ((None, original), (template, template), (None, original)):
        worlds.reset([9, 8, 7, 6], root)
        LIVE.run(worlds, frames=4)
        assert digests(copy.copy(worlds)) == alone(expected, [9, 8, 7, 6], frames=4)
    assert worlds[0] is held and held.seed == 9
    held.restore(snapshot)
    LIVE.run(held, frames=4)
    assert digests([held]) == alone(original, [0], frames=4)


def test_one_of_the_worlds_can_be_the_new_template(template):
    worlds = ecs.Worlds(template, range(3))
    LIVE.run(worlds, frames=4)
    root = worlds[1].copy()
    worlds.reset([4, 5, 6], worlds[1])
    LIVE.run(worlds, frames=4)
    assert digests(worlds) == alone(root, [4, 5, 6], frames=4)


@pytest.mark.parametrize("live_ones", [[], [1], [0, 1, 2]])
def test_resources_are_set_and_read_across_the_worlds(template, live_ones):
    worlds, views = ecs.Worlds(template, range(3)), np.arange(18).reshape(3, 2, 3)
    held = list(worlds[live_ones])
    assert worlds.column(Dials, "route").tolist() == [[7]] * 3
    assert worlds.column(Dials, "view").shape == (3, 0, 0)
    worlds.set_resource(Dials(pd.Series([1, 2, 3]), (0, 10), Mood.ANGRY, [[], [1], [1, 2]], views))
    ecs.Schedule(gain).run(worlds)
    assert worlds.column(Tally, "value").tolist() == [11 + 15, 13 + 42 + 9, 15 + 87]
    assert (worlds.column(Dials, "view") == views).all() and worlds.column(Dials, "gain").dtype == np.float32
    with pytest.raises(FieldError, match="differs in shape"):
        worlds.column(Dials, "route")
    worlds[1:].set_resource(Dials(aim=[[5, 6], [7, 8]], view=np.ones((3, 2))))
    assert worlds.column(Dials, "aim").tolist() == [[0, 10], [5, 6], [7, 8]]
    with pytest.raises(FieldError, match="differs in shape"):
        worlds.column(Dials, "view")
    for wrong in (Dials(gain=[1, 2]), Dials(gain=9, mood=3), Dials(view=np.ones((2, 2, 2)))):
        with pytest.raises(FieldError):
            worlds.set_resource(wrong)
    worlds.column(Dials, "gain")[:] = 0
    assert [world.resource(Dials).gain for world in worlds] == [1, 2, 2] and held == list(worlds[live_ones])


def test_a_world_is_stored_again_only_once_nothing_of_it_is_held(template):
    template.set_resource(Dials(view=np.zeros((1, 1))))
    worlds, schedule = ecs.Worlds(template, range(8)), ecs.Schedule(live, gain)
    expected = [template.copy(seed=seed) for seed in range(8)]
    for group in (worlds, expected):
        for world in group:
            world.spawn_batch(world.seed, Health(world.seed), Frozen)
    whole, tally, query = worlds[0], worlds[1].resource(Tally), worlds[2].query(Health)
    snapshot, cells, worlds[5].name = worlds[3].snapshot(), worlds[4].resource(Dials).view, "five"
    cells[:] = expected[4].resource(Dials).view[:] = 3
    for _ in range(2):
        schedule.run(worlds)
        assert sorted(worlds._members.live) == [0, 1, 2, 3, 4, 5]
        cells += 1
    assert (whole is worlds[0], tally.value, len(query), worlds[5].name) == (True, 5, 22, "five")
    assert worlds[4].resource(Tally).value == 9 and worlds[3].restore(snapshot) is None
    del whole, snapshot, cells
    schedule.run(worlds[3:4], frames=2)
    for _ in range(40):
        schedule.run(worlds)
    assert sorted(worlds._members.live) == [1, 2, 5]
    expected[4].resource(Dials).view[:] = 5
    for world in expected:
        schedule.run(world, frames=42)
    assert digests(worlds) == digests(expected)


@ecs.resource
class Scores:
    last: Array[i32, 2]


@ecs.job
def score(scores: Write[Scores]):
    scores.last[0] += scores.last[1]


def test_any_array_that_is_held_keeps_showing_its_world(template):
    worlds, twin = ecs.Worlds(template, [0, 0, 0]), template.copy()
    last, points = worlds[0].resource(Scores).last, next(worlds[1].query(Read[Health]).arrays()).points
    for step in (2, 3):
        last[1] = step
        ecs.Schedule(score, live).run(worlds[:1])
    LIVE.run(worlds[1:])
    LIVE.run(twin)
    assert last[0] == 5 and points.tolist() == twin.query(Health).column(Health, "points").tolist()
    assert sorted(worlds._members.live) == [0, 1]


def test_each_world_gets_an_object_of_its_own(template):
    worlds = ecs.Worlds(template, range(2))
    worlds.set_resource(Ledger())
    worlds[0].resource(Ledger).lines.append(1)
    assert worlds[1].resource(Ledger).lines == []
    with pytest.raises(DeclarationError, match="object"):
        worlds.column(Ledger, "lines")


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 4}, {"workers": 64}, {"compiled": False}])
def test_when_bodies_raise_the_other_worlds_finish(template, options):
    worlds, schedule, values = ecs.Worlds(template, range(9)), ecs.Schedule(live, divide), np.ones(9)
    values[[2, 4, 7]] = 0, 61, 0
    worlds.set_resource(Tally(values))
    expected = list(copy.copy(worlds))
    with pytest.raises(SystemFailed, match="ZeroDivisionError") as caught:
        schedule.run(worlds[::-1], frames=4, **options)
    assert caught.value.world == 1 == pickle.loads(pickle.dumps(caught.value)).world
    assert frames_of(worlds) == [4, 4, 0, 4, 1, 4, 4, 0, 4]
    for world in expected:
        try:
            schedule.run(world, frames=4, workers=1)
        except SystemFailed as error:
            assert error.world is None
    if options == {"workers": 1}:  # with more, which other systems ran in the failed frame is open
        assert digests(copy.copy(worlds)) == digests(expected)
    worlds.set_resource(Tally(1))
    schedule.run(worlds)
    assert len(digests(worlds)) == 9


def test_any_error_of_one_world_names_it(template):
    worlds = ecs.Worlds(template, range(4))
    with pytest.raises(ZeroDivisionError) as caught:
        ecs.Schedule(ecs.group(live, run_if=lambda world: 1 / (world.seed - 2))).run(worlds, frames=2)
    assert caught.value.world == 2 and frames_of(worlds) == [2, 2, 0, 2]


def test_a_world_that_waits_for_python_holds_up_no_other(template):
    worlds, waited = ecs.Worlds(template, range(6)), []

    @ecs.job(python=True)
    def look(world: World):
        if not waited:  # another worker can only have come this far by itself
            others = [each._store.playback.native for each in list(worlds._members.live.values())]
            for _ in range(10_000):
                if all(each.played for each in others):
                    break
                threading.Event().wait(0.001)
            waited.append(all(each.played for each in others))

    @ecs.job
    def grow(commands: Commands):
        commands.spawn(Health)

    schedule = ecs.Schedule(grow, look)
    waited.append(True)
    schedule.run(worlds, workers=2)
    waited.clear()
    for world in worlds:
        world._store.playback.native.played = 0
    schedule.run(worlds, workers=2)
    assert waited == [True]


def test_a_system_cannot_reach_another_world_of_the_run(template):
    worlds = ecs.Worlds(template, range(2))

    @ecs.job(python=True)
    def peek(world: World):
        len(worlds[1 - world.seed])

    with pytest.raises(SystemFailed, match="BusyError"):
        ecs.Schedule(peek).run(worlds, workers=1)


def test_worlds_with_ever_new_shared_values_stay_right(template):
    @ecs.system
    def recolour(entity: Entity, health: Read[Health], rng: Rng, commands: Commands):
        commands.add(entity, Material(rng.integers(0, 10**6)))

    worlds, schedule = ecs.Worlds(template, range(16)), ecs.Schedule(recolour)
    for _ in range(3):
        schedule.run(worlds, frames=2, workers=2)
    assert digests(worlds) == alone(template, range(16), schedule, frames=6)


def test_new_templates_without_end_take_no_more_memory(template):
    worlds, entity = ecs.Worlds(template, range(2)), template.spawn(Material(0))
    for number in range(700):
        template.add(entity, Material(number))
        worlds[:1].reset([3], template)
    LIVE.run(worlds)
    assert len(worlds._members.catalogue.keys) < 400
    assert digests(worlds[:1]) == alone(template, [3]) and len(worlds[1]) == 20


def test_with_fewer_worlds_than_workers_each_frame_is_spread(template):
    template.spawn_batch(200_000, Health(10**6))
    worlds = ecs.Worlds(template, range(2))
    with ecs.record() as trace:
        LIVE.run(worlds, frames=20, workers=4)
    assert len({span.worker for span in trace.spans if span.systems}) > 1
    assert digests(worlds) == alone(template, range(2), frames=20)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_trace_sums_over_the_worlds(template, workers):
    worlds, schedule = ecs.Worlds(template, range(50)), ecs.Schedule(live, ecs.sync, gain)
    with ecs.record() as trace:
        schedule.run(worlds, frames=4, workers=workers)
    (profile,) = trace.summary().profiles
    assert (profile.frames, profile.workers, profile.entities) == (4, workers, 1000)
    assert {system.name: system.entities for system in profile.systems}["live"] == 1000
    assert "from world to world" in str(trace.summary())
    assert profile.syncs[0].commands > 0 and "live" in str(trace.summary())
    assert digests(worlds) == alone(template, range(50), schedule, frames=4)


def test_tune_leaves_the_worlds_alone(template):
    worlds = ecs.Worlds(template, range(20))
    assert set(ecs.tune(LIVE, worlds, frames=2, workers=[1, 2], trials=2).trials) == {1, 2}
    assert frames_of(worlds) == [0] * 20


def test_ctrl_c_after_any_call_leaves_every_world_between_frames(template):
    calls, handler, interrupts = 0, signal.signal(signal.SIGINT, signal.default_int_handler), 0
    expected = {frames: alone(template, range(6), frames=frames) for frames in range(4)}

    def press(frame, event, _argument):
        nonlocal calls
        if event in ("call", "c_return") and frame.f_globals.get("__name__", "").startswith("ecsjobs"):
            calls -= 1
            if calls == -1:
                signal.raise_signal(signal.SIGINT)

    try:
        for place in range(0, 100_000, 97):
            worlds, calls = ecs.Worlds(template, range(6)), place
            worlds[0].note, _ = "this keeps it live", worlds[1].seed
            try:
                sys.setprofile(press)
                LIVE.run(worlds, frames=3, workers=2)
                break
            except KeyboardInterrupt:
                interrupts += 1
            finally:
                sys.setprofile(None)
            assert digests(worlds) == [expected[frames][n] for n, frames in enumerate(frames_of(worlds))]
    finally:
        signal.signal(signal.SIGINT, handler)
    assert interrupts > 10


STUCK = """
import os, signal, threading, time
import ecsjobs as ecs
from ecsjobs import *

@ecs.resource
class Dial:
    stuck: i64
    turns: i64

@ecs.component(storage="shared")
class Turn:
    number: i64

@ecs.system
def recolour(entity: Entity, turn: Read[Turn], commands: Commands):
    commands.add(entity, Turn(1 - turn.number))  # so each frame needs Python

@ecs.job
def spin(dial: Write[Dial], commands: Commands):
    commands.spawn()
    while dial.stuck:
        dial.turns += 1

def press(times):
    for _ in range(times):
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
worlds, schedule = ecs.Worlds(ecs.World(), range(8)), ecs.Schedule(spin)
held = worlds[7]
schedule.run(worlds, workers=3)
for stuck, times in (([0] * 8, 1), ([0, 0, 0, 0, 0, 1, 0, 0], 2), ([1] * 8, 2)):
    worlds.reset(range(8))
    worlds.set_resource(Dial(stuck))
    threading.Thread(target=press, args=(times,)).start()
    try:
        schedule.run(worlds, frames=10**12 if times == 1 else 1, workers=3)
    except KeyboardInterrupt:
        print("stopped")
    worlds.set_resource(Dial)
    schedule.run(worlds, workers=3)
    for world in __import__("copy").copy(worlds):
        world.check()
        assert len(world) == world.resource(Time).frame

(template := ecs.World()).spawn(Turn)
worlds, schedule = ecs.Worlds(template, range(4)), ecs.Schedule(recolour)
schedule.run(worlds, frames=3)
threading.Thread(target=press, args=(1,)).start()
try:
    schedule.run(worlds, frames=10**12)
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="os.kill cannot send Ctrl-C there")
def test_ctrl_c_stops_endless_frames_and_a_second_one_stuck_bodies(python):
    assert python(STUCK, ECSJOBS_EAGER=1).split() == ["stopped"] * 4
