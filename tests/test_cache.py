"""The kernel cache: what a second process reuses, and what it must not."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from kit import *

import ecsjobs as ecs
from ecsjobs import Write
from ecsjobs.native import cache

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
    return shutil.copytree(runtime, tmp_path / "cache")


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
