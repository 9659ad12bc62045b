"""Each stated limit refuses clearly, and running out of memory leaves the world whole."""

import os
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.schema import limits

TESTS = Path(__file__).parent


def with_fields(count):
    return ecs.component(type("Wide", (), {"__annotations__": {f"f{n}": u8 for n in range(count)}}))


def test_the_manual_states_every_limit():
    page = (TESTS.parent / "docs" / "limits.md").read_text(encoding="utf-8")
    values = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [name for name, value in values.items() if f"{value:,}" not in page] == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda world: world.spawn_batch(limits.ENTITIES, Position), "at most 2,147,483,646 entities"),
        (lambda world: world.spawn_batch(10**30, Name), "at most 2,147,483,646 entities"),
        (lambda world: world.clone(2**32, limits.ENTITIES), "at most 2,147,483,646 entities"),
        (lambda world: with_fields(257), "Wide has over 256 fields"),
        (lambda world: Array[u8, 65_537], "at most 65,536 items, not 65,537"),
        (lambda world: world.spawn(Trail(range(2**31))), "Trail.marks holds at most 2,147,483,647 items"),
        (lambda world: World(chunk_bytes=2**30 + 1), "`chunk_bytes` is at most 1,073,741,824"),
        (lambda world: Schedule().run(world, workers=1025), "`workers` is at most 1024"),
    ],
)
def test_a_request_past_a_limit_is_refused_and_changes_nothing(world, call, message):
    world.spawn(Position)
    before = world.digest()
    with pytest.raises(LimitError, match=message):
        call(world)
    assert world.digest() == before


def test_the_widest_component_and_the_longest_array_work(tmp_path):
    wide, world = with_fields(256), World(chunk_bytes=2**30)
    long = ecs.component(type("Long", (), {"__annotations__": {"items": Array[u16, 65_536]}}))
    entity = world.spawn(wide(*range(256)), long(np.arange(65_536)))
    world.save(tmp_path / "world.ecs")
    world = World.load(tmp_path / "world.ecs", [wide, long])
    assert (world.get(entity, wide).f255, world.get(entity, long).items[-1]) == (255, 65_535)


def test_a_full_world_refuses_single_spawns_and_commands_until_there_is_room(world, monkeypatch):
    @ecs.job(python=True)
    def one_more(commands: Commands):
        commands.spawn(Position)

    monkeypatch.setattr(limits, "ENTITIES", 20)
    ids = world.spawn_batch(20, Position)
    for call in (world.spawn, lambda: world.merge(world.copy()), lambda: Schedule(one_more).run(world)):
        with pytest.raises(LimitError, match="at most 20 entities"):
            call()
    world.despawn(ids[0])
    Schedule(one_more).run(world)
    assert len(world) == 20


def test_a_chunk_system_that_gathers_rows_names_at_most_62_components(world):
    tags = tuple(ecs.component(storage="sparse")(type(f"Tag{n}", (), {})) for n in range(62))

    @ecs.chunk_system(Without[tags], python=True)
    def picky(position: Read[Position]): ...

    with pytest.raises(LimitError, match="`picky` names over 62 components"):
        Schedule(picky).run(world)


@ecs.event
class Parcel:
    content: Array[u8, 1024]


def test_python_cannot_send_more_than_may_be_pending(world, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_BYTES", 4096)
    for _ in range(4):
        world.send(Parcel())
    with pytest.raises(LimitError, match="Over 4,096 bytes of Parcel are pending"):
        world.send(Parcel())
    assert len(world.receive(Parcel)) == 4


def test_a_receiver_that_never_reads_gets_a_warning_and_then_stops_the_run(world):
    @ecs.job
    def flood(parcels: Send[Parcel]):
        for _ in range(2**14):
            parcels.send(Parcel())

    world.receive(Parcel)
    schedule = Schedule(flood)
    with pytest.warns(RuntimeWarning, match="world.receive"), pytest.raises(LimitError, match="forget"):
        schedule.run(world, frames=100)
    assert world.resource(Time).frame == 65  # of 16 MiB each
    world.forget("world.receive")
    schedule.run(world)


SHORT_OF_MEMORY = """
import contextlib
from resource import RLIMIT_AS, getpagesize, getrlimit, setrlimit
import numpy as np
import ecsjobs as ecs
from ecsjobs import *
from kit import *

# Python itself aborts if it has no room for an exception, so small holes are kept for small objects.
holes = [bytearray(8000) for _ in range(4000)][::2]

@contextlib.contextmanager
def only(spare_bytes):
    used = int(open("/proc/self/statm").read().split()[0]) * getpagesize()
    usual = getrlimit(RLIMIT_AS)
    setrlimit(RLIMIT_AS, (used + spare_bytes, usual[1]))
    try:
        yield
    finally:
        setrlimit(RLIMIT_AS, usual)
"""
# So that malloc keeps no spare memory, which would count as used.
TIGHT = {"MALLOC_MMAP_THRESHOLD_": 65536, "MALLOC_ARENA_MAX": 1, "MALLOC_TRIM_THRESHOLD_": 0}
TIGHT |= {"PYTHONMALLOC": "malloc", "PYTHONPATH": os.pathsep.join(map(str, (TESTS, TESTS.parent)))}
on_linux = pytest.mark.skipif(
    sys.platform != "linux" or bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    reason="other systems ignore RLIMIT_AS, and Python without the GIL cannot use malloc",
)

CALLS = """
def crowded(count):
    world = World()
    ids = world.spawn_batch(count, Position(np.arange(count)))
    world.add(ids[::2], Health, Burning)
    world.add(ids[1], Body)
    world.relate(ids[1:3], ChildOf, ids[0])
    world.save("world.ecs")
    return world, ids, world.copy()

calls = {
    "spawn_batch": lambda: world.spawn_batch(len(ids), Position, Body),
    "spawn_batch, sparse": lambda: world.spawn_batch(len(ids), Body, Burning, Shield),
    "spawn_batch, shared": lambda: world.spawn_batch(len(ids), Body, Material(1)),
    "spawn, buffer": lambda: world.spawn(Trail(many)),
    "add": lambda: world.add(ids, Body, Burning),
    "add, shared": lambda: world.add(ids, Body, Material(1)),
    "remove": lambda: world.remove(ids, Health),
    "despawn": lambda: world.despawn(ids),
    "relate": lambda: world.relate(ids, Likes, ids[::-1]),
    "clone": lambda: world.clone(ids[0], len(ids) // 3),
    "merge": lambda: world.merge(other),
    "set_resource": lambda: world.set_resource(Notes(many)),
    "copy": lambda: world.copy(),
    "load": lambda: World.load("world.ecs", [Position, Health, Burning, Body]),
}
for name, call in calls.items():
    (world, ids, other), many = crowded(20_000), np.ones(1, np.int32)
    call()  # compiles
    (world, ids, other), many = crowded(60_000), np.ones(400_000, np.int32)
    before, failures = world.digest(), 0
    while True:
        try:
            with only(int(2**17 * 1.4**failures)):
                call()
            break
        except MemoryError:
            failures += 1
        world.check()
        if world.digest() != before:
            assert name in ("spawn_batch, shared", "add, shared", "clone", "merge"), name  # may stop part-way
            break
    world.check()
    assert failures, name
print(len(calls))
"""


@on_linux
def test_a_call_that_runs_out_of_memory_leaves_the_world_whole(python):
    assert python(SHORT_OF_MEMORY + CALLS, **TIGHT) == "14"


FRAMES = """
@ecs.job
def commands_without_end(tally: Read[Tally], commands: Commands):
    for _ in range(tally.value):
        commands.spawn(Body)

@ecs.job
def events_without_end(tally: Read[Tally], hits: Send[Hit]):
    for _ in range(tally.value):
        hits.send(Hit())

@ecs.job
def items_without_end(tally: Read[Tally], notes: Write[Notes]):
    for number in range(tally.value):
        notes.seen.append(number)

@ecs.system(With[Body])
def doubling(commands: Commands):
    commands.spawn(Body, Burning)

# Parallel playback loads at its first use, and LLVM aborts if memory is short then (docs/limits.md).
(world := World()).spawn(Body)
Schedule(doubling).run(world, frames=18, workers=2)

for system in (commands_without_end, events_without_end, items_without_end, doubling):
    world, schedule = World(), Schedule(system)
    world.spawn(Body)
    world.set_resource(Tally(100))
    schedule.run(world, frames=8, workers=2)
    world.set_resource(Tally(10**12))
    try:
        with only(2**25):
            schedule.run(world, frames=100, workers=2)
    except (MemoryError, SystemFailed) as error:
        print(type(error.__cause__ or error).__mro__.count(MemoryError), end="")
    world.check()
    world.set_resource(Tally(1))
    schedule.run(world, workers=2)
    world.check()
"""


@on_linux
def test_a_frame_that_runs_out_of_memory_leaves_a_world_that_runs(python):
    assert python(SHORT_OF_MEMORY + FRAMES, **TIGHT) == "1111"
