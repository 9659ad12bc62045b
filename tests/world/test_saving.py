"""`save`, `load` and pickle: nothing is lost, and classes may grow."""

import copy
import enum
import errno
import os
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import saved
import schedules
from kit import *
from saved import SCHEDULE, TYPES, Bell, Extremes, Roster, Terrain, full_world, members_of, world_with_objects

import ecsjobs as ecs
from ecsjobs import *

TESTS = Path(__file__).parents[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "world.ecs"


def reloaded(world, path, types=TYPES, **options):
    world.save(path, **options)
    return World.load(path, types, **options)


def declared(decorator=ecs.component, name="Thing", module=__name__, **fields):
    """A class as some version of a program has it. A field is a type, or a type and a default."""
    pairs = {field: kind if isinstance(kind, tuple) else (kind,) for field, kind in fields.items()}
    body = {field: pair[1] for field, pair in pairs.items() if len(pair) == 2}
    annotations = {field: pair[0] for field, pair in pairs.items()}
    return decorator(type(name, (), body | {"__annotations__": annotations, "__module__": module}))


@pytest.mark.parametrize("seed", range(16))
def test_a_loaded_world_goes_on_bit_for_bit(seed, path):
    schedule, world = schedules.random_case(seed)
    twin = schedules.random_world(seed)
    for frames in (1, 2, 4):
        twin = reloaded(twin, path, schedules.TYPES, allow_pickle=True)
        schedule.run(world, frames=frames, workers=1)
        schedule.run(twin, frames=frames, workers=3)
        assert (twin.digest(), twin.dropped_commands) == (world.digest(), world.dropped_commands)
    assert twin.query(Entity).entities().tolist() == world.query(Entity).entities().tolist()


def test_another_process_takes_over(python, path):
    schedule, world = schedules.random_case(2)
    schedule.run(world, frames=3)
    world.save(path, allow_pickle=True)
    schedule.run(world, frames=3)
    script = """
        from schedules import *
        world = World.load("world.ecs", TYPES[::-1], allow_pickle=True)
        random_schedule(2).run(world, frames=3)
        print(world.digest())
    """
    assert python(script, PYTHONPATH=os.pathsep.join(map(str, (TESTS, TESTS.parent)))) == world.digest()


def from_format_1(_world, _path):
    return World.load(TESTS / "format1.ecs", TYPES)


def pickled(world, _path):
    return pickle.loads(pickle.dumps(world))


@pytest.mark.parametrize("travel", [reloaded, from_format_1, pickled, lambda world, _: copy.deepcopy(world)])
def test_every_kind_of_data_arrives(travel, path):
    original = full_world()
    world = travel(original, path)
    crowd, hero = [2**32 + index for index in range(12)], 2**32 + 12
    assert (len(world), world.seed, world.chunk_bytes, world.resource(Time).frame) == (13, 5, 64, 2)
    assert world.get(crowd[11], Position) == Position(100, 0.5)
    assert world.get(hero, Mind).mood is Mood.ANGRY and not world.get(hero, Mind).awake
    assert world.get(hero, Body) == Body(Vec3(1, 2, 3), Vec2(4, 5), [6, 7, 8])
    assert world.get(hero, Extremes) == Extremes() and np.signbit(world.get(hero, Extremes).größe)
    assert world.get(hero, Target).entity == crowd[3]
    assert [world.get(e, Trail) for e in crowd[:2]] == [Trail([1, 2, 3], [hero]), Trail([], [hero, crowd[0]])]
    assert len(world.query(Frozen)) == len(world.query(Prefab)) == 1
    assert world.query(Entity, Material(7)).entities().tolist() == crowd[2:4]
    assert [world.enabled(entity, Shield) for entity in crowd[2:5]] == [True, False, True]
    assert world.query(Burning).single().heat == 2.5
    assert not world.alive(crowd[5]) and world.get(crowd[5], Socket).number == 80
    assert world.sources(ChildOf, hero).tolist() == [crowd[6], crowd[8]]
    assert world.targets(hero, Likes).tolist() == [crowd[10], crowd[0]]
    assert world.link(hero, Likes, crowd[0]).strength == 0.125
    assert world.resource(Terrain) == Terrain([[0, 1, 2], [3, 4, 5]], Vec2(1, -1), Mood.ANGRY)
    assert world.digest() == original.digest()

    for each in (world, original):
        SCHEDULE.run(each, frames=4)
    assert world.digest() == original.digest()
    assert notes(world) == [41, -1, crowd[4], crowd[5], crowd[7], crowd[9]]
    assert world.spawn_batch(4).tolist() == original.spawn_batch(4).tolist()
    world.check()


def test_a_pickle_from_the_first_release_goes_on_the_same():
    """The pickle names private classes, which must stay importable. Never write it anew."""
    world, fresh = pickle.loads((TESTS / "format1.pickle").read_bytes()), world_with_objects()
    assert world.digest() == fresh.digest() == "dacf29f4c32c8a8f44e92a9fc8ad0a3b"
    assert world.resource(Roster).names[0] is world.query(Name).single()
    for each in (world, fresh):
        SCHEDULE.run(each, frames=4)
    assert world.digest() == fresh.digest() == "1d44648dc79e0fb4c3272eba907e7e1b"
    assert world.spawn_batch(4).tolist() == fresh.spawn_batch(4).tolist()
    world.check()


def test_a_file_of_format_2_has_its_rotations_links_and_states():
    """Never write the file anew."""
    world, first = World.load(TESTS / "format2.ecs", saved.TYPES_OF_FORMAT_2), saved.format_2_world()
    one, other = world.query(saved.Pose).entities()
    assert world.digest() == first.digest() and world.get(other, saved.Pose).turn == Quat(0, 0.6, 0, 0.8)
    assert world.targets(other, saved.Touches).tolist() == [one] and world.state(Mood) is Mood.ANGRY
    staying = world.copy()
    staying.set_state(Mood.ANGRY), notes(staying), saved.MOODS.run(staying)
    assert notes(staying) == []  # the group has seen this member already
    world.send(Hit(8)), Schedule().run(world)
    assert world.state(Mood) is Mood.CALM
    world.set_state(Mood.ANGRY), notes(world), saved.MOODS.run(world)
    assert notes(world) == []  # the event was lost as the state ended


def test_an_empty_world_keeps_its_settings(path):
    world = reloaded(World(seed=-(2**100), chunk_bytes=1, strict=True), str(path), [])
    assert (len(world), world.seed, world.chunk_bytes, world.strict) == (0, -(2**100), 1, True)


def test_a_tag_can_be_the_only_component(world, path):
    ids = world.spawn_batch(3, Frozen)
    assert reloaded(world, path, [Frozen]).query(Entity, With[Frozen]).entities().tolist() == ids.tolist()


def test_events_that_python_has_not_received_are_kept(world, path):
    world.receive(Hit)
    world.send(Hit(1))
    Schedule().run(world, frames=5)
    world.send(Bell())
    world = reloaded(world, path)
    assert (world.receive(Hit), world.receive(Bell), world.receive(Hit)) == ([Hit(1)], [Bell()], [])


def test_a_retired_slot_stays_retired(world, path):
    world.despawn(world.spawn())
    world._store.entities.slots[0, 0] = -(2**31 - 2)
    world.despawn(last := world.spawn())
    world = reloaded(world, path)
    assert world.spawn() == 2**32 + 1 and not world.alive(last)


def test_the_file_is_an_npz_and_the_same_each_time(path):
    world = reloaded(full_world(), path)
    first = path.read_bytes()
    world.save(path)
    assert path.read_bytes() == first
    [column] = [array for name, array in members_of(path).items() if name.endswith(".Position/x.npy")]
    assert sorted(column) == [0, 1, 2, 3, 4, 6, 8, 10, 100]


def test_columns_longer_than_a_piece_arrive(path):
    world, count = World(), 300_001
    world.spawn_batch(count, Body(np.arange(3 * count).reshape(-1, 3)), Health(np.arange(count)), Shield)
    assert reloaded(world, path).digest() == world.digest()


def test_a_system_saves_only_if_it_has_the_whole_world(world, path):
    @ecs.job(python=True)
    def autosave(whole: World):
        whole.save(path)

    @ecs.job(python=True)
    def sneak():
        world.save(path)

    with pytest.raises(SystemFailed, match="between frames"):
        Schedule(sneak).run(world)
    world.spawn(Frozen)
    Schedule(autosave).run(world)
    assert len(World.load(path, [Frozen])) == 1


# Classes change

NEW_FIELDS = {"a": (f64, 1.5), "v": (Vec2, Vec2(1, 2)), "w": (Array[u8, 2], [3, 4]), "z": i16}


@pytest.mark.parametrize("storage", ["table", "sparse", "shared"])
def test_a_components_new_fields_take_their_defaults(world, path, storage):
    kind = ecs.component(storage=storage)
    lists = {} if storage == "shared" else {"b": (Buffer[i32], [5])}
    old, new = declared(kind, x=i32), declared(kind, **NEW_FIELDS, x=i32, **lists)
    ids = world.spawn_batch(3, old([1, 2, 2]))
    world = reloaded(world, path, [new])
    assert [world.get(entity, new) for entity in ids] == [new(x=1), new(x=2), new(x=2)]


@pytest.mark.parametrize("before", [{}, {"x": (i32, 9)}])
def test_so_do_those_of_resources_events_and_relations(world, path, before):
    kinds = {"R": ecs.resource, "E": ecs.event, "L": ecs.relation}
    old = [declared(kind, name, **before) for name, kind in kinds.items()]
    new = [declared(kind, name, **NEW_FIELDS, x=(i32, 4)) for name, kind in kinds.items()]
    world.set_resource(old[0]())
    world.send(old[1]())
    world.relate(source := world.spawn(), old[2], target := world.spawn())
    world = reloaded(world, path, new)
    found = [world.resource(new[0]), *world.receive(new[1]), world.link(source, new[2], target)]
    assert found == [cls(x=9 if before else 4) for cls in new]


def test_a_change_is_not_missed_when_a_new_field_regroups_the_chunks(world, path):
    old, new, seen = declared(x=i32), declared(x=i32, more=Array[f64, 8]), []

    def watching(cls):
        @ecs.system(Changed[cls], python=True)
        def watch(entity: Entity):
            seen.append(entity)

        return Schedule(watch)

    ids = world.spawn_batch(100, old)
    watching(old).run(world)
    world.get(ids[77], old).x = 1
    seen.clear()
    watching(new).run(reloaded(world, path, [new]))
    assert ids[77] in seen


Before = enum.IntEnum("Before", {"A": 0, "B": 1})


@pytest.mark.parametrize(
    ("now", "message"),
    [
        (lambda: [], r"uses Thing \(from test_saving\). Add it to `types`"),
        (lambda: [declared(e=Before)], "Thing.x, a field that Thing no longer has"),
        (lambda: [declared(x=f32, e=Before)], "Thing.x was saved as i64, but is now f32"),
        (lambda: [declared(x=Entity, e=Before)], "Thing.x was saved as i64, but is now Entity"),
        (lambda: [declared(x=i64, e=enum.IntEnum("E", {"B": 0, "A": 1}))], "Thing.e .* enum with A = 0"),
        (lambda: [declared(ecs.resource, x=i64, e=Before)], "Thing was saved with role='component'"),
        (lambda: [declared(ecs.component(storage="sparse"), x=i64, e=Before)], "with storage='table'"),
        (lambda: [declared(module=name, x=i64, e=Before) for name in "ab"], "cannot be told among"),
    ],
)
def test_a_class_that_does_not_fit_is_named(world, path, now, message):
    world.spawn(declared(x=i64, e=Before))
    with pytest.raises(EcsError, match=message):
        reloaded(world, path, now())


def test_a_class_may_move_and_an_enum_may_grow(world, path):
    entity = world.spawn(declared(module="__main__", e=Before)(Before.B))
    moved = declared(module="game.parts", e=enum.IntEnum("After", {"A": 0, "B": 1, "C": 2}))
    assert reloaded(world, path, [moved]).get(entity, moved).e.name == "B"


def test_namesakes_are_told_apart_by_module(world, path):
    entity = world.spawn(declared(module="a", x=i32)(1), declared(module="b", x=i32)(2))
    b, a = declared(module="b", x=i32), declared(module="a", x=i32)
    world = reloaded(world, path, [b, a])
    assert (world.get(entity, a).x, world.get(entity, b).x) == (1, 2)


@pytest.mark.parametrize("types", [Position, "Position", [Position()], [dict], None])
def test_types_is_a_list_of_declared_classes(world, path, types):
    with pytest.raises(DeclarationError):
        reloaded(world, path, types)


def test_a_pickle_is_refused_once_a_class_has_changed(world, monkeypatch):
    monkeypatch.setitem(globals(), "Thing", old := declared(x=i32))
    world.spawn(old)
    content = pickle.dumps(world)
    monkeypatch.setitem(globals(), "Thing", declared(x=i32, y=i32))
    with pytest.raises(EcsError, match="Thing has changed since this world was pickled"):
        pickle.loads(content)


# Objects


class Nickname(Name):
    pass


@ecs.resource(storage="object")
class Registry:
    def __init__(self, *names):
        self.names = names


class Loud:
    def __reduce__(self):
        return print, ("unpickled",)


def test_objects_keep_their_classes_and_their_references_to_each_other(world, path):
    ids = [world.spawn(name) for name in (Name("Ada"), Nickname("Bo"))]
    world.set_resource(Registry(world.get(ids[1], Name)))
    world = reloaded(world, path, [Name, Registry], allow_pickle=True)
    ada, bo = (world.get(entity, Name) for entity in ids)
    assert (ada.text, bo.text, type(bo)) == ("Ada", "Bo", Nickname)
    assert world.resource(Registry).names[0] is bo


def test_pickle_needs_consent_on_both_sides(world, path, capsys):
    world.spawn(Name(Loud()))
    with pytest.raises(EcsError, match=r"objects \(Name\).*allow_pickle=True"):
        world.save(path)
    assert not path.exists()
    world.save(path, allow_pickle=True)
    with pytest.raises(EcsError, match=r"objects \(Name\).*allow_pickle=True"):
        World.load(path, [Name])
    assert capsys.readouterr().out == ""
    World.load(path, [Name], allow_pickle=True)
    assert capsys.readouterr().out == "unpickled\n"


def test_an_object_that_does_not_pickle_is_named(world, path):
    world.spawn(Name(lambda: 0))
    with pytest.raises(EcsError, match="Cannot save Name, which does not pickle"):
        world.save(path, allow_pickle=True)


# The old file or the new one


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_save_that_fails_leaves_only_the_old_file(world, path, monkeypatch, failure):
    def fail(_descriptor):
        raise failure

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        world.save(path)
    assert (path.read_text(), os.listdir(path.parent)) == ("old", [path.name])


@pytest.mark.skipif(os.name != "posix", reason="needs modes and symbolic links")
def test_saving_keeps_a_files_permissions_and_follows_a_link(world, path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    world.save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert len(World.load(path)) == 0


def test_a_wrong_path_is_named(world, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+world\.ecs"):
        world.save(tmp_path / "absent" / "world.ecs")
    with pytest.raises(FileNotFoundError):
        World.load(tmp_path / "absent")
    with pytest.raises(EcsError, match="is a folder"):
        world.save(tmp_path)


KILLED = """
import itertools, os, signal, sys
import ecsjobs as ecs, ecsjobs.world.saving
from kit import Health

old, new = ecs.World(), ecs.World()
old.spawn_batch(5, Health)
new.spawn_batch(100_000, Health)
FILE_CALLS = {"open", "write", "seek", "flush", "chmod", "fsync", "__exit__", "close", "replace", "unlink"}

def save_until(steps):
    def step(frame, event, function):
        if event in ("c_call", "c_return") and function.__name__ in FILE_CALLS and not next(countdown):
            os.kill(os.getpid(), signal.SIGKILL)
    countdown = itertools.count(steps, -1)
    sys.setprofile(step)
    new.save("world.ecs")
    os._exit(0)

for steps in itertools.count():
    old.save("world.ecs")
    status = os.waitpid(os.fork() or save_until(steps), 0)[1]
    found = {5: "o", 100_000: "n"}[len(ecs.World.load("world.ecs", [Health]))]
    print(found if status else ".", end="", flush=True)
    if status != signal.SIGKILL:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_killed_before_or_after_any_file_operation_leaves_the_old_file_or_the_new(python):
    found = python(KILLED, PYTHONPATH=os.pathsep.join(map(str, (TESTS, TESTS.parent))))
    assert re.fullmatch(r"o{50,}n+\.", found), found


def test_saving_over_a_file_that_is_open_elsewhere_waits_and_then_says_what_to_do(world, path, monkeypatch):
    """As on Windows, which refuses to replace such a file."""
    from ecsjobs.storage.files import replacing

    world.save(path)
    old, refusals, replace = path.read_bytes(), 2, os.replace

    def refusing(source, target):
        nonlocal refusals
        if (refusals := refusals - 1) >= 0:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(replacing, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(replacing, "_RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setattr(os, "replace", refusing)
    world.spawn(Position)
    world.save(path)
    assert (new := path.read_bytes()) != old
    refusals = 100
    with pytest.raises(PermissionError, match=r"old file is unchanged.*has it open"):
        ecs.World().save(path)
    assert path.read_bytes() == new and list(path.parent.iterdir()) == [path]


def test_on_macos_a_save_asks_the_drive_to_flush(world, path, monkeypatch):
    from ecsjobs.storage.files import replacing

    asked = []
    monkeypatch.setattr(replacing, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(
        sys.modules, "fcntl", SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, what: asked.append(what))
    )
    world.save(path)
    assert asked == [51]
