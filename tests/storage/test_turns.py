"""Any call on a world, from any thread or signal handler, takes its turn or raises `BusyError`."""

import contextlib
import copy
import itertools
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import networkx as nx
import pandas as pd
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import BusyError, Entity, Query, Read, Write
from ecsjobs.native import linker
from ecsjobs.schema.layout import DECLARATION, layout_of
from ecsjobs.storage import turns
from ecsjobs.storage.commands.playback import play


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(turns, "FRAME_PATIENCE", 0)
    monkeypatch.setattr(turns, "CALL_PATIENCE", 0)


def together(*functions):
    """Each on a thread, with Python switching between them as often as it can."""
    interval, start = sys.getswitchinterval(), threading.Barrier(len(functions))
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(len(functions)) as threads:
            return list(threads.map(lambda function: (start.wait(), function())[1], functions))
    finally:
        sys.setswitchinterval(interval)


def elsewhere(function):
    return together(function)[0]


@ecs.system
def drift(position: Write[Position]):
    position.x += 1
    position.y += 1


@ecs.component
class Square:
    x: int
    y: int


class Scene:
    """A world with something of everything, and the live objects that it has handed out."""

    def __init__(self):
        world = self.world = ecs.World(chunk_bytes=256)
        self.ids = world.spawn_batch(3, Position, Body, Trail([1, 2]), Shield, Name)
        self.one, self.other = map(Entity, self.ids[:2])
        world.relate(self.one, Likes, self.other)
        world.send(Hit(1))
        world.receive(Hit)
        world.send(Hit(2))
        self.position, self.body = world.get(self.one, Position), world.get(self.one, Body)
        self.marks, self.tally = world.get(self.one, Trail).marks, world.resource(Tally)
        self.seen, self.query = world.resource(Notes).seen, world.query(Position)
        self.near = world.query(Entity, ecs.Grid(Position, cell=1.0))
        self.ranked = world.query(Position, ecs.SortedBy(Position, "x"))
        gone = world.spawn(Health, Name, Trail([4]))
        self.earlier = world.snapshot()
        world.despawn(gone)
        self.history, self.town = world.collect(Tally), world.query(ecs.Cells(Square, (3, 3)))
        (self.switch, *_) = world.query(ecs.Enabled[Shield])
        self.guest = ecs.World()
        self.guest.spawn(Position, Trail([3]))


X, Y = ecs.variables("x y")
TABLE, GRAPH = pd.DataFrame({"x": [1.0, 2.0]}), nx.path_graph(3, nx.DiGraph)
DRIFT = ecs.Schedule(drift)
READS = """
    len(world); repr(world); world._repr_html_(); world.dropped_commands; world.alive(one)
    world.has(one, Body); world.get(one, Body); world.enabled(one, Shield); world.query(Health)
    world.inspect(one); world.resource(Tally); world.targets(one, Likes); world.sources(Likes, other)
    world.link(one, Likes, other); world.solve((X, Likes, Y)); world.digest(); world.check(); world.copy()
    copy.deepcopy(world); pickle.dumps(world); guest.merge(world); world.save(path, allow_pickle=True)
    len(query); list(query); one in query; query[one]; query.entities(); query.column(Position, "x")
    list(query.arrays()); list(near.within(0, 0, 1)); near.nearest(0, 0, 1); near.offset(1, 1)
    position.x; body.place; body.weights; copy.copy(position); tally.value; len(marks); marks[0]; list(marks)
    marks.copy(); marks == []; repr(marks); 1 in marks; marks.__array__(); world.snapshot()
    world.snapshot(into=earlier); ecs.Worlds(world, [1]); len(history); history.to_arrow(); switch.value
    town.at(0, 0); town.count(0, 0); town.around(0, 0); town.random_empty(ecs.Rng())
    near.k_nearest(0, 0, 2); list(ranked); ranked.entities(); ranked.column(Position, "x"); ranked.to_arrow()
    world.to_networkx(Likes); world.state(Mood)
"""
WRITES = """
    world.spawn(Health); world.spawn(Trail([1]), Name); world.spawn(Material(1), Burning)
    world.spawn_batch(40, Position); world.spawn_batch(40, Name, Burning); world.despawn(one)
    world.despawn(ids); world.add(one, Frozen); world.add(ids, Health(3)); world.add(ids, Position(1, 2))
    world.remove(one, Name); world.remove(ids, Trail); world.disable(ids, Shield); world.enable(one, Shield)
    world.clone(one, 2); world.set_resource(Notes([1, 2])); world.send(Hit(3)); world.receive(Hit)
    world.forget("world.receive"); world.relate(other, Wields, one); world.relate(ids, Likes, one)
    world.unrelate(one, Likes, other); world.merge(guest); position.x = 1; body.place = 1, 2, 3
    body.place.x = 1; tally.value = 1; world.get(one, Trail).marks = [7] * 99; marks.extend(range(99))
    marks.append(1); marks.pop(); marks.remove(1); marks.insert(0, 5); marks[0] = 4; del marks[0]
    marks.reverse(); marks.sort(reverse=True); marks.clear(); seen.append(1); DRIFT.run(world, dt=0.0)
    world.restore(earlier); switch.value = False; history.close(); world.collect(Tally)
    world.spawn_table(TABLE, Position); world.spawn_graph(GRAPH, Likes, Position); world.set_state(Mood.ANGRY)
"""
READS, WRITES = (
    [call.strip() for call in text.strip().replace("\n", ";").split(";")] for text in (READS, WRITES)
)


def caller(call, scene, **more):
    code, names = compile(call, "call", "exec"), globals() | vars(scene) | more
    return lambda: exec(code, names)


def is_refused(function):
    try:
        function()
    except BusyError:
        return True
    return False


def test_every_call_from_another_thread_is_refused_in_a_frame_that_waits_for_it(impatient, tmp_path):
    scene, allowed = Scene(), []
    for _ in range(50):
        DRIFT.run(scene.world, dt=0.0, workers=1)  # so that it takes the fast path
    calls = [*READS, *WRITES, "next(DRIFT.steps(world))", "DRIFT.watch(world, one)", "query.single()"]
    calls += ["commands.spawn()", "hits.send(Hit())", "list(given)"]

    @ecs.job(python=True)
    def wait(commands: ecs.Commands, hits: ecs.Send[Hit], given: Query[Read[Position]]):
        more = {"path": tmp_path / "w", "commands": commands, "hits": hits, "given": given}
        allowed.extend(elsewhere(lambda: [c for c in calls if not is_refused(caller(c, scene, **more))]))

    ecs.Schedule(wait).run(scene.world)
    assert allowed == []
    for call in READS:
        elsewhere(caller(call, scene, path=tmp_path / "w"))


@contextlib.contextmanager
def between_steps(act):
    """Act wherever a signal handler could: as a function starts, and as a built-in one ends."""

    def step(frame, event, _argument):
        if event in ("call", "c_return") and frame.f_globals.get("__name__", "").startswith("ecsjobs"):
            act()

    sys.setprofile(step)
    try:
        yield
    finally:
        sys.setprofile(None)


def ends_of(call):
    """The digests before and after the call, when nothing disturbs it."""
    scene = Scene()
    before = scene.world.digest()
    caller(call, scene)()
    return before, scene.world.digest()


def test_a_signal_handler_sees_the_world_before_or_after_a_call_or_is_refused():
    for call in WRITES:
        ends, scene, seen = ends_of(call), Scene(), set()
        steps = itertools.count()

        def look(scene=scene, seen=seen, steps=steps):
            if next(steps) % 3 == 0:
                with contextlib.suppress(BusyError):
                    seen.add(scene.world.digest())

        with between_steps(look):
            caller(call, scene)()
        scene.world.check()
        assert scene.world.digest() == ends[1] and seen <= set(ends), call


def test_a_signal_handler_that_changes_the_world_leaves_it_whole(tmp_path):
    for call in [*READS, *WRITES]:
        scene, made = Scene(), []
        caller(call, Scene(), path=tmp_path / "w")()  # compiles

        def spawn(scene=scene, made=made):
            with contextlib.suppress(BusyError):
                made.extend(scene.world.spawn_batch(20, Velocity(len(made))))

        with between_steps(spawn):
            caller(call, scene, path=tmp_path / "w")()
        scene.world.check()
        found = scene.world.query(Velocity).column(Velocity, "x")
        first = len(made) - len(found) if "restore" in call else 0  # it undoes those that came before it
        assert found.tolist() == [number // 20 * 20 for number in range(first, len(made))], call


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # when it hits a finalizer
@pytest.mark.parametrize(
    "call",
    [
        call
        for call in WRITES
        if any(word in call for word in ("batch", "clone", "merge", "Notes", "99", "restore"))
    ],
)
def test_ctrl_c_leaves_the_world_as_before_or_after_a_call(call, impatient):
    ends, handler = ends_of(call), signal.signal(signal.SIGINT, signal.default_int_handler)
    steps = itertools.count()
    with between_steps(lambda: next(steps)):
        caller(call, Scene())()
    total = next(steps)
    try:
        for number in range(0, total, total // 30 + 1):
            scene, steps = Scene(), itertools.count(-number)
            press = between_steps(lambda steps=steps: next(steps) or signal.raise_signal(signal.SIGINT))
            with contextlib.suppress(KeyboardInterrupt), press:
                caller(call, scene)()
            scene.world.check()
            assert elsewhere(scene.world.digest) in ends, number
    finally:
        signal.signal(signal.SIGINT, handler)


def test_ctrl_c_in_the_compilers_locks_leaves_them_free_for_other_threads():
    code, finished = play._code, []
    for number in range(1000):
        steps = itertools.count(-number)

        def press(frame, event, _argument, steps=steps):
            in_lock = frame.f_code.co_name in ("__enter__", "__exit__", "acquire", "release")
            if in_lock and event in ("call", "c_return") and not next(steps):
                raise KeyboardInterrupt

        try:
            sys.setprofile(press)
            finished.append(code.address("words"))
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.setprofile(None)
    other = threading.Thread(target=lambda: finished.append(code.address("words")), daemon=True)
    other.start()
    other.join(60)
    assert number > 4 and finished == [play.address] * 2


def test_a_handler_of_ctrl_c_can_read_the_world_once_the_frame_ends(world):
    @ecs.job(python=True)
    def press(commands: ecs.Commands):
        commands.spawn(Position(len(seen)))
        signal.raise_signal(signal.SIGINT)

    seen = []
    handler = signal.signal(signal.SIGINT, lambda *_: seen.append(xs(world)))
    try:
        ecs.Schedule(press).run(world, 2)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert seen == [[0], [0, 1]]


@contextlib.contextmanager
def held_by_a_frame(world):
    started, done = threading.Event(), threading.Event()

    @ecs.job(python=True)
    def linger():
        started.set()
        done.wait(60)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(ecs.Schedule(linger).run, world)
        started.wait(60)
        try:
            yield done.set
        finally:
            done.set()
            running.result()


def test_a_call_waits_for_a_frame_to_end_and_ctrl_c_stops_the_wait(world, monkeypatch):
    monkeypatch.setattr(turns, "FRAME_PATIENCE", 60)
    queue = world._store.turn.queue

    def press():
        if queue:
            raise KeyboardInterrupt

    with held_by_a_frame(world) as end_frame:
        with pytest.raises(KeyboardInterrupt), between_steps(press):
            world.spawn()
        assert not queue
        with between_steps(lambda: queue and end_frame()):
            world.spawn()
    assert (len(world), world.resource(ecs.Time).frame) == (1, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_other_threads_use_a_world_or_compile_goes_on(world):
    def compiling():
        linker.load("test", "slow", lambda module: (began.set(), forking.wait(60), 1 / 0))

    began, forking, other = threading.Event(), threading.Event(), ecs.World()
    with held_by_a_frame(world), ThreadPoolExecutor(1) as thread:
        thread.submit(compiling)
        began.wait(60)
        threading.Timer(0.05, forking.set).start()
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                with pytest.raises(BusyError, match="forked"):
                    len(world)
                entity = other.spawn(Position)
                ecs.Schedule(drift).run(other, workers=2)
                os._exit(int(other.get(entity, Position).x))
            finally:
                os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_threads_that_spawn_and_despawn_leave_a_whole_world(world):
    def churn():
        for _ in range(200):
            world.despawn(world.spawn_batch(1000, Position))
            world.despawn(world.spawn(Trail([1]), Name))

    def count():
        return {len(world) for _ in range(300)}

    *_, counts = together(churn, churn, count)
    assert len(world) == 0 and counts <= {0, 1, 2, 1000, 1001, 2000}


def test_small_frames_that_look_entities_up_meet_spawns_from_another_thread():
    @ecs.system
    def seek(target: Read[Target], health: Write[Health], others: Query[Read[Position]]):
        health.points += target.entity in others

    world, schedule = ecs.World(), ecs.Schedule(seek)
    seeker = world.spawn(Target(world.spawn(Position)), Health(0))
    schedule.run(world, workers=1)
    together(
        lambda: [schedule.run(world, workers=1) for _ in range(2000)],
        lambda: [world.spawn_batch(200, Position, Material(number % 20)) for number in range(60)],
    )
    world.check()
    assert (world.get(seeker, Health).points, len(world)) == (2001, 12_002)


def test_copies_made_beside_a_running_thread_show_whole_frames(world):
    ids = world.spawn_batch(500, Position)
    DRIFT.run(world, workers=2)

    def is_whole(twin):
        query, frame = twin.query(Position), twin.resource(ecs.Time).frame
        return {*query.column(Position, "x"), *query.column(Position, "y")} == {frame}

    def look():
        handle = world.get(ids[0], Position)
        for _ in range(20):
            assert is_whole(world.copy()) and is_whole(pickle.loads(pickle.dumps(world)))
            assert (value := copy.copy(handle)).x == value.y

    together(look, lambda: [DRIFT.run(world, workers=2) for _ in range(300)])


def test_a_pickle_is_of_the_moment_that_it_took_its_turn(world):
    entity = world.spawn(Position(1))
    rebuild, arguments = world.__reduce__()
    world.get(entity, Position).x = 2
    assert xs(rebuild(*arguments)) == [1]


def test_a_pickle_is_refused_if_a_frame_runs_among_its_objects(world):
    class Slow:
        def __reduce__(self):
            elsewhere(lambda: DRIFT.run(world))
            return str, ()

    world.spawn(name := Name())
    twin, outside = pickle.loads(pickle.dumps((world, name)))
    assert twin.query(Name).single() is outside
    name.text = Slow()
    with pytest.raises(BusyError, match=r"Pickle a `world.copy\(\)`"):
        pickle.dumps(world)


def test_threads_that_share_a_buffer_lose_nothing(world):
    marks = world.get(world.spawn(Trail), Trail).marks

    def use(start):
        return lambda: [(marks.extend([n, -n]), marks.pop(0))[1] for n in range(start, start + 100)]

    first, second = together(use(1), use(101))
    assert sorted([*first, *second, *marks]) == [n for n in range(-200, 201) if n]


def test_two_worlds_merge_into_each_other_from_two_threads():
    one, other = ecs.World(), ecs.World()
    one.spawn(Position)
    merged = together(
        *(lambda a=a, b=b: [len(a.merge(b)) for _ in range(6)] for a, b in [(one, other), (other, one)])
    )
    one.check()
    other.check()
    assert [len(one), len(other)] == [1 + sum(merged[0]), sum(merged[1])]


def test_a_loop_and_steps_hold_rows_still_but_not_the_turn(world, impatient):
    entity = world.spawn(Position)
    for loop in (iter(world.query(Position)), world.query(Position).arrays(), DRIFT.steps(world)):
        next(loop)
        assert elsewhere(lambda: is_refused(world.spawn))
        elsewhere(lambda: setattr(world.get(entity, Position), "y", 7))
        assert elsewhere(lambda loop=loop: list(loop)) == []
        world.despawn(world.spawn())
    assert world.get(entity, Position) == Position(1, 7)


def test_arguments_and_the_users_own_code_may_use_the_world(world):
    @ecs.resource(storage="object")
    class Camera:
        def __init__(self):
            self.entity = world.spawn(Position(9))

        def __del__(self):
            world.despawn(self.entity)

    first = world.spawn(Position(2), Trail([1]))
    second = world.spawn(world.get(first, Position), world.get(first, Trail))
    world.relate((world.spawn(Position(1)) for _ in range(2)), Likes, first)
    world.get(second, Position).x = 0
    friends = world.get(first, Trail).friends
    friends.extend(entity for entity in world.query(Entity))
    friends.sort(key=lambda entity: world.get(entity, Position).x)
    assert (friends[0], friends[-1], len(friends)) == (second, first, 4)
    world.despawn(entity for entity, position in world.query(Entity, Position) if position.x == 1)
    world.resource(Camera)
    world.set_resource(Camera())
    assert sorted(xs(world)) == [0, 2, 9]


def test_threads_with_worlds_of_their_own_share_classes_and_a_schedule():
    declarations = {"__annotations__": {"n": ecs.i32}, "__module__": __name__}
    fresh = [ecs.component(type("Fresh", (), declarations)) for _ in range(10)]
    arrived = cloudpickle.loads(cloudpickle.dumps(ecs.Schedule(drift)))
    bare = [type("Bare", (), {DECLARATION: vars(cls)[DECLARATION], "n": 0}) for cls in fresh]

    def simulate():
        layouts, world = [layout_of(cls) for cls in bare], ecs.World()
        own = [ecs.component(type("Own", (), declarations)) for _ in range(10)]
        ids = [world.spawn(Position, cls(3)) for cls in fresh + own]
        arrived.compile(world)
        arrived.run(world, 3, workers=2)
        list(arrived.steps(world))
        assert xs(world) == [4] * 20
        assert [world.get(e, cls).n for e, cls in zip(ids, fresh + own, strict=True)] == [3] * 20
        return layouts, [layout_of(cls).key for cls in own]

    results = together(*[simulate] * 4)
    assert all(layouts == results[0][0] for layouts, _ in results)
    assert len({key for _, keys in results for key in keys}) == 40
