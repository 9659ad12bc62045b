"""Whatever the page does short of an edit, a program gets what it would get alone."""

import gc
import itertools
import random
import threading
import time
import weakref

import pytest
from explored import *
from kit import rows
from schedules import random_case

import ecsjobs as ecs
from ecsjobs.explorer import new_explorer
from ecsjobs.explorer.running.subjects import Subject

PANELS = ("map", "tables", "entities", "chart", "timing")


@ecs.event
class Tick:
    frame: i64


@ecs.job(python=True)
def tick(time: Read[Time], ticks: Send[Tick], commands: Commands, rng: Rng):
    ticks.send(Tick(time.frame))
    commands.spawn(Position(rng.random(), 0))


def rummage(program, seed, orders=("system", "system", "frame")):
    """Steps to the program's end, looking at anything on the way."""
    page, choose = program.page, random.Random(seed)

    def is_still(answer):
        return answer["status"]["holding"] or program.finished.is_set()

    for panel in itertools.cycle(PANELS):
        answer = page.look(is_still, panel="map", moment=0)
        drawn, ids = answer["map"], answer["map"].get("points", {}).get("ids", [])
        things = [each["selected"] for each in answer["resources"]] + [f"e{each}" for each in ids[:20]]
        view = {name: choose.choice(drawn[f"{name}s"] or [[""]])[0] for name in ("position", "colour")}
        view |= {"heat": choose.choice(drawn["arrays"] or [[""]])[0], "member": choose.randrange(4)}
        page.look(panel=panel, moment=choose.randrange(4), selected=choose.choice([*things, ""]), **view)
        if program.finished.is_set():
            return
        page.control(choose.choice(orders))


def calls_of_one_frame(world):
    return [schedule.run(world) for _ in range(4)]


def one_call(world):
    schedule.run(world, 4, dt=0.5, progress=True)


def until(world):
    schedule.run(world, until=lambda world: world.resource(Meadow).eaten >= 100)


def two_schedules_and_a_history(world):
    history, ticking, got = world.collect(Time), ecs.Schedule(tick), []
    for _ in range(3):
        ticking.run(world, dt=0)
        schedule.run(world)
        got += [each.frame for each in world.receive(Tick)]
    return got, len(history)


def many_worlds(world):
    worlds = ecs.Worlds(world, range(4))
    ecs.Schedule(east, tick).run(worlds, 2)
    schedule.run(worlds[1:3], 2)
    schedule.run(worlds, until=lambda each: each.resource(Time).frame > 3 + each.seed)
    return [each.digest() for each in worlds]


def worlds_that_fail(world):
    @ecs.job(python=True)
    def stumble(world: ecs.World):
        assert world.resource(Time).frame != world.seed

    worlds = ecs.Worlds(world, [9, 1, 9, 2])
    with pytest.raises(SystemFailed) as raised:
        ecs.Schedule(east, stumble).run(worlds, 4)
    return raised.value.world, raised.value.__notes__, [each.digest() for each in worlds]


def recording(world):
    with ecs.record() as trace:
        schedule.run(world, 3, workers=1)
        schedule.run(world, workers=1)
    return [(span.frame, span.name, span.entities) for span in trace.spans]


@pytest.mark.parametrize(
    "script",
    [
        calls_of_one_frame,
        one_call,
        until,
        two_schedules_and_a_history,
        many_worlds,
        worlds_that_fail,
        recording,
    ],
)
def test_each_shape_of_script_gets_what_it_would_alone(script):
    def outcome():
        world = pasture()[0]
        got.append((script(world), world.digest(), rows(world), world.spawn()))

    got = []
    outcome()
    with Program(outcome) as program:
        rummage(program, 1)
    with ecs.explore():
        outcome()
    assert got[0] == got[1] == got[2]


def test_a_random_schedule_keeps_its_digest(seed=0):
    (own, world), (_, twin) = random_case(seed), random_case(seed)
    own.run(twin, 4, compiled=False)
    with Program(lambda: own.run(world, 4, compiled=False)) as program:
        rummage(program, seed)
    assert (world.digest(), rows(world)) == (twin.digest(), rows(twin))
    world.check()


@pytest.mark.parametrize("frames", [1, 10**5])
def test_a_running_program_can_be_paused_paced_and_seen_between_frames(frames):
    world, ids = pasture()

    def body():
        while not stop.is_set():
            schedule.run(world, frames, workers=1)

    stop = threading.Event()
    for _ in range(5):  # so that the fast path is ready to repeat it
        schedule.run(world, workers=1)
    with Program(body, paused=False) as program:
        page = program.page
        for _ in range(10):
            answer = page.look(lambda answer: answer["frame"] > 200, panel="map")
            points = answer["map"]["points"]
            assert points["ids"][0] == ids[0]
            assert points["y"][0] == 2 * points["x"][0] == answer["frame"] / 4

        def culprits(answer):
            return (shown(answer, "Position", "x")["changed"] or {}).get("by")

        assert culprits(page.look(culprits, selected=f"e{ids[0]}"))[:2] == ["`east`", "`north`"]
        page.look(lambda answer: culprits(answer) == ["`east`"], exact=True)
        page.control("pause")
        first = page.held()["frame"]
        assert page.step()["frame"] == first + 1
        page.control("pace", pace=100)
        start = time.perf_counter()
        page.control("play")
        last = page.look(lambda answer: answer["frame"] > first + 5)["frame"]
        assert last - first <= 3 + 100 * (time.perf_counter() - start)
        stop.set()
        page.look(selected="", exact=False)


def test_it_follows_only_its_own_thread_and_lists_its_worlds():
    (first, _), (second, _), (foreign, _) = pasture(1), pasture(2), pasture(3)
    worlds, inner = ecs.Worlds(first, range(3)), pasture(4)[0]

    @ecs.job(python=True)
    def nest():
        schedule.run(inner)

    def body():
        schedule.run(first)
        ecs.Schedule(nest).run(second, 2)
        schedule.run(worlds[2:], 3)

    with Program(body) as program:
        page = program.page
        page.held()
        schedule.run(foreign)  # is not paused
        program.finish()
        names = [each["name"] for each in page.look()["worlds"]]
        assert names == ["World 1, seed 1", "World 2, seed 2", "Worlds 3 (3 in all)"]
        seen = [
            page.look(world=world, member=member)["frame"]
            for world, member in ((1, 0), (2, 0), (3, 0), (3, 2))
        ]
        assert seen == [1, 2, 0, 3]
        page.look(selected=resource(page.look(), "Meadow"))
        assert page.edit("Meadow", "eaten", "-1") == ""
    assert worlds.column(Meadow, "eaten").tolist() == [0, 0, -1]


def test_a_thread_that_outlives_the_main_code_can_be_steered_and_is_let_go():
    world, _ = pasture()
    thread = threading.Thread(target=schedule.run, args=[world, 5], daemon=True)
    with new_explorer(0, True, "script", every_thread=True) as explorer:
        thread.start()
        explorer.end("The script has ended.")
        assert Page(explorer.url).held()["status"]["ending"] is None
    thread.join(100)
    assert world.resource(Time).frame == 5


def test_it_keeps_no_large_world_but_the_last():
    kept = []
    with ecs.explore():
        for _ in range(3):
            world = ecs.World()
            world.set_resource(Meadow(np.zeros((1500, 1500))))
            ecs.Schedule().run(world)
            kept.append(weakref.ref(world))
        gc.collect()
        assert [each() for each in kept] == [None, None, world]


def test_the_time_of_a_frame_is_the_slowest_schedules_without_its_compiling():
    subject = Subject(1, lambda: None)
    assert subject.frame_ns is None
    setup, play, menus = ("setup",), ("play",), ("menus",)
    subject.frame_seconds += [
        (setup, 9.0),
        (play, 8.0),
        (menus, 7.0),
        (play, 2.0),
        (menus, 0.5),
        (menus, 0.25),
    ]
    assert subject.frame_ns == 2e9
