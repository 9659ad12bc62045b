"""The kernel cache: what a second process reuses, and what it must not."""

import gc
import importlib.machinery
import os
import py_compile
import shutil
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Write
from ecsjobs.native import cache, sources, toolchain

GAME = """
    import ecsjobs as ecs
    import physics
    from ecsjobs.native import cache

    @ecs.component
    class Level:
        value: ecs.f32

    @ecs.system
    def rise(level: ecs.Write[Level]):
        level.value = physics.grown(level.value)

    world = ecs.World()
    (entity,) = world.spawn_batch(1, Level(1.0))
    ecs.Schedule(rise).run(world, workers=1)
    print(world.get(entity, Level).value, cache.statistics.compiled)
"""
PHYSICS = """
RATE = {rate}

def scaled(value):
    return value {operator} RATE

def grown(value):
    return scaled(value) + 1
"""


@pytest.fixture
def folder(python, tmp_path, tmp_path_factory):
    """A cache of this test's own. It starts with the runtime's code, to save compiling that again."""
    (tmp_path / "physics.py").write_text(PHYSICS.format(rate=3, operator="*"))
    runtime = tmp_path_factory.getbasetemp() / "runtime-cache"
    if not runtime.exists():
        python(GAME.replace("physics.grown(level.value)", "0"), ECSJOBS_CACHE=runtime)
    return shutil.copytree(runtime, tmp_path / "cache", copy_function=shutil.copy)


def test_a_second_process_compiles_nothing_until_a_helper_or_constant_changes(python, folder, tmp_path):
    assert python(GAME, ECSJOBS_CACHE=folder) == "4.0 1"
    assert python(GAME, ECSJOBS_CACHE=folder) == "4.0 0"
    (tmp_path / "physics.py").write_text(PHYSICS.format(rate=5, operator="*"))
    assert python(GAME, ECSJOBS_CACHE=folder) == "6.0 1"
    (tmp_path / "physics.py").write_text(PHYSICS.format(rate=5, operator="+"))
    assert python(GAME, ECSJOBS_CACHE=folder) == "7.0 1"


def test_a_changed_field_type_is_compiled_anew(python, folder):
    assert python(GAME, ECSJOBS_CACHE=folder) == "4.0 1"
    assert python(GAME.replace("ecs.f32", "ecs.f64"), ECSJOBS_CACHE=folder) == "4.0 1"


def test_a_truncated_file_is_compiled_again(python, folder):
    runtime = set(folder.iterdir())
    python(GAME, ECSJOBS_CACHE=folder)
    (kernel,) = set(folder.iterdir()) - runtime
    kernel.write_bytes(kernel.read_bytes()[:-40])
    assert python(GAME, ECSJOBS_CACHE=folder) == "4.0 1"
    assert python(GAME, ECSJOBS_CACHE=folder) == "4.0 0"


def test_a_cache_that_cannot_be_written_costs_only_a_compile(python, folder):
    # Permissions do not stop root, so the script refuses writes as a read-only mount would.
    read_only = """
    import errno, sys
    def refuse(event, arguments):
        if event in ("os.mkdir", "tempfile.mkdtemp") and "cache" in str(arguments[0]):
            raise OSError(errno.EROFS, "Read-only file system")
    sys.addaudithook(refuse)
    """
    held = set(folder.iterdir())
    assert python(read_only + GAME, ECSJOBS_CACHE=folder) == "4.0 1"
    assert set(folder.iterdir()) == held


def test_eight_processes_race_on_an_empty_cache(python, folder, tmp_path):
    (tmp_path / "game.py").write_text(textwrap.dedent(GAME))
    empty = tmp_path / "empty"
    options = {"cwd": tmp_path, "env": os.environ | {"ECSJOBS_CACHE": str(empty)}, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "game.py"], text=True, **options) for _ in range(8)]
    assert [racer.communicate()[0].split()[0] for racer in racers] == ["4.0"] * 8
    assert python(GAME, ECSJOBS_CACHE=empty) == "4.0 0"
    assert {path.suffix for path in empty.iterdir()} == {cache.SUFFIX}


REDEFINED = """
import ecsjobs as ecs
@ecs.component
class Level:
    value: ecs.i32

world = ecs.World()
entity = world.spawn(Level)
@ecs.system
def rise(level: ecs.Write[Level]):
    level.value += 1

ecs.Schedule(rise).run(world)
@ecs.system
def rise(level: ecs.Write[Level]):
    level.value += 10

ecs.Schedule(rise).run(world)
print("level", world.get(entity, Level).value)
"""


def test_bodies_given_to_python_c(python):
    assert python(REDEFINED, as_file=False) == "level 11"


def test_bodies_typed_at_the_prompt():
    done = subprocess.run([sys.executable, "-i"], input=REDEFINED, capture_output=True, text=True)
    assert "level 11" in done.stdout, done.stderr


def test_bodies_in_notebook_cells(capsys):
    namespace = {"__name__": "__main__"}
    for number, cell in enumerate(REDEFINED.split("\n\n")):
        exec(compile(cell, f"<ipython-input-{number}>", "exec"), namespace)
    assert capsys.readouterr().out == "level 11\n"


def test_closures_over_different_values_are_different_kernels(world):
    def rising(amount):
        @ecs.system
        def rise(pos: Write[Position]):
            pos.x += amount

        return rise

    world.spawn(Position)
    for amount in (1, 2.5, 1):
        ecs.Schedule(rising(amount)).run(world)
    assert xs(world) == [4.5]


def test_the_runtime_and_every_kind_of_system_are_cached(python):
    script = """
        import ecsjobs as ecs, schedules
        from ecsjobs.native import cache
        world = schedules.random_world(0)
        ecs.Schedule(schedules.SYSTEMS).run(world, frames=3, workers=2)
        print(cache.statistics.compiled)
    """
    python(script, PYTHONPATH=os.pathsep.join(sys.path))
    assert python(script, PYTHONPATH=os.pathsep.join(sys.path)) == "0"


def test_a_body_that_reaches_a_whole_library_is_answered(world):
    @ecs.system
    def check(pos: Write[Position]):
        assert pos.x == pos.y  # pytest rewrites this into calls of its own code

    with pytest.raises(ecs.CompileError, match="check"):
        ecs.Schedule(check).compile(world)


def test_the_least_recently_used_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("ECSJOBS_CACHE", str(tmp_path))
    (tmp_path / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate("dcba"):
        cache.write(key, bytes(1000))
        os.utime(tmp_path / f"{key}.kernel", (0, 1000 - age))
    assert cache.read("a") == bytes(1000)
    monkeypatch.setattr(cache, "MOST_BYTES", 4500)
    cache.write("e", bytes(1000))
    assert {path.stem for path in tmp_path.iterdir()} == {*"acde", "notes"}
    monkeypatch.setattr(cache, "MOST_FILES", 3)
    cache.write("f", b"")
    assert {path.stem for path in tmp_path.iterdir()} == {*"aef", "notes"}


def test_a_write_deletes_what_dead_writers_left(tmp_path, monkeypatch):
    monkeypatch.setenv("ECSJOBS_CACHE", str(tmp_path))
    for name in ("kernel-draft-dead", "kernel-draft-live", "tmp_version", "tmp_someone"):
        (tmp_path / name).mkdir()
        (tmp_path / name / ("notes" if "someone" in name else "5e" * 20)).touch()
        if "live" not in name:
            os.utime(tmp_path / name, (0, 0))
    cache.write("a", b"")
    assert set(os.listdir(tmp_path)) == {"a.kernel", "kernel-draft-live", "tmp_someone"}


def build_in(folder, text, form):
    """The hash of a small stand-in for the package."""
    package = folder / "ecsjobs"
    for name in ("__init__", "native/__init__", "native/toolchain", "storage/__init__", "storage/table"):
        (source := package / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text if name == "storage/table" else "")
        if "bytecode" in form:
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(source, source.with_suffix(".pyc"), name, invalidation_mode=mode)
            source.unlink()
    place = shutil.make_archive(str(folder), "zip", folder) if "zip" in form else str(folder)
    return sources.hash_of_build(importlib.machinery.PathFinder.find_spec("ecsjobs", [place]))


@pytest.mark.parametrize("form", ["source", "bytecode", "zip", "zip of bytecode", "frozen"])
def test_only_equal_builds_share_a_key(tmp_path, monkeypatch, form):
    if form == "frozen":  # its importer gives code, and has no files
        loader = importlib.machinery.SourceFileLoader
        with monkeypatch.context() as patch:
            patch.setattr(loader, "get_data", lambda self, path: open(path + ".missing"))  # noqa: SIM115
            patch.setattr(
                loader, "get_code", lambda self, _: compile(Path(self.path).read_text(), "", "exec")
            )
            builds = [build_in(tmp_path / str(n), f"x = {x}", form) for n, x in enumerate((1, 2, 1))]
            patch.setattr(loader, "get_code", lambda self, _: None)
            assert build_in(tmp_path / "opaque", "", form) is None
    else:
        builds = [build_in(tmp_path / str(n), f"x = {x}", form) for n, x in enumerate((1, 2, 1))]
    assert None not in builds and builds[0] == builds[2] != builds[1]


def test_a_build_that_cannot_be_told_from_others_keeps_nothing(world, monkeypatch):
    monkeypatch.setattr(toolchain, "BUILD", None)
    for name in ("read", "write"):
        monkeypatch.setattr(cache, name, lambda *_: pytest.fail("it used the cache"))
    world.spawn(Position)
    ecs.Schedule(setting(71.0)).run(world)
    assert xs(world) == [71.0]


HOSTILE = {
    "BOUNDSCHECK": 0,
    "DEBUGINFO": 1,
    "DEBUG_JIT": 1,
    "DEVELOPER_MODE": 1,
    "DIFF_IR": 1,
    "DISABLE_JIT": 1,
    "EXTEND_VARIABLE_LIFETIMES": 1,
    "LLVM_REFPRUNE_PASS": 0,
    "LOOP_VECTORIZE": 0,
    "OPT": 0,
    "SLP_VECTORIZE": 1,
}


def test_numbas_settings_change_no_byte_of_the_cache(python, folder, tmp_path):
    hostile = {f"NUMBA_{name}": value for name, value in HOSTILE.items()}
    script = GAME.replace("physics.grown(level.value)", "0")
    assert python(script, ECSJOBS_CACHE=tmp_path / "empty", **hostile).startswith("0.0 ")
    made, usual = (
        {p.name: p.read_bytes() for p in place.iterdir()} for place in (tmp_path / "empty", folder)
    )
    assert made == usual


@pytest.fixture
def numba_settings(monkeypatch):
    """Sets variables in mid-process. Bodies are compiled, whatever the cache holds."""
    with monkeypatch.context() as patch:
        patch.setattr(toolchain, "BUILD", None)
        yield lambda **values: [patch.setenv(f"NUMBA_{name}", str(value)) for name, value in values.items()]
    numba.core.config.reload_config()


def test_settings_made_in_mid_process_are_only_the_users(world, numba_settings, capfd):
    @numba.njit
    def item(items, index):
        return items[index]

    @ecs.system
    def peek(body: Write[Body], health: ecs.Read[Health]):
        if np.sort(body.weights).max() > 0:
            raise ValueError("heavy")
        body.weights[0] = item(body.weights, health.points)

    world.spawn(Body, Health(3))
    ecs.Schedule(setting(1.0)).compile(world)
    for read_by_numba in (False, True):
        numba_settings(**HOSTILE)
        if read_by_numba:
            numba.core.config.reload_config()
        with pytest.raises(ecs.EcsError, match="IndexError"):
            ecs.Schedule(peek).run(world.copy())
        gc.collect()
    assert capfd.readouterr() == ("", "")
    assert numba.njit(xs) is xs  # DISABLE_JIT
    numba_settings(DISABLE_JIT=0, DEBUG_JIT=0, DEVELOPER_MODE=0, DEBUGINFO=0, BOUNDSCHECK=1)
    with pytest.raises(IndexError):
        item(np.zeros(9)[:3], 3)


def test_svml_is_set_aside(world, numba_settings, monkeypatch):
    @ecs.system
    def wave(pos: Write[Position]):
        pos.x = np.sin(np.float64(pos.y))

    world.spawn_batch(64, Position(0.0, 0.5))
    monkeypatch.setattr(numba.core.config, "USING_SVML", True)
    llvm.set_option("SVML", "-vector-library=SVML")  # as numba does where it finds that library
    try:
        ecs.Schedule(wave).run(world)
    finally:
        llvm.set_option("SVML", "-vector-library=none")
    assert set(xs(world)) == {np.float32(np.sin(0.5))}


def setting(value, name="put"):
    table = np.full(200_000, value)  # too large to be copied into the code

    def put(pos: Write[Position]):
        pos.x = table[int(pos.y)]

    return ecs.system(put, name=name)


def test_a_dropped_schedule_frees_its_code_and_arrays_but_none_that_another_shares(world):
    @ecs.system
    def copy(pos: Write[Position]):
        pos.y = pos.x - 72.0

    world.spawn_batch(600, Position)
    first, second = (ecs.Schedule(setting(72.0), copy) for _ in range(2))
    first.run(world)
    second.run(world)
    code = next(iter(first._kernels.values())).code
    held = [weakref.ref(code.engine._hidden[0]), weakref.ref(code.referents[0][0])]
    del first, code
    gc.collect()
    second.run(world)
    assert set(xs(world)) == {72.0} and all(reference() is not None for reference in held)
    del second
    ecs.Schedule().run(world)
    for _ in range(3):  # numba lets go of a function in one collection, and of its helpers in the next
        gc.collect()
    assert [reference() for reference in held] == [None, None]


def test_code_outlasts_the_finalizers_of_garbage_that_holds_it(world):
    schedule = ecs.Schedule(setting(74.0))
    schedule.run(ecs.World())

    class Owner:
        def __del__(self):
            self.schedule.run(world)

    world.spawn(Position)
    owner = Owner()
    owner.schedule, owner.cycle = schedule, owner
    del schedule, owner
    gc.collect()
    assert xs(world) == [74.0]


def test_an_array_is_printed_and_raised_and_outlasts_the_code(world, capsys):
    table = np.arange(75.0)

    @ecs.system
    def fail(pos: Write[Position]):
        print(table[int(pos.x) :])
        raise ValueError(table[int(pos.x) :])

    world.spawn(Position(73.0))
    with pytest.raises(ecs.EcsError) as caught:
        ecs.Schedule(fail).run(world)
    [array] = caught.value.__cause__.args
    assert array.flags.owndata and array.tolist() == [73.0, 74.0]
    assert capsys.readouterr().out == "[73. 74.]\n"
