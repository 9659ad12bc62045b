"""The `ecsjobs` command, on scripts that know nothing of it."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ecsjobs.cli.commands import app

ROOT = Path(__file__).parents[2]
GAME = """
import os, sys
import ecsjobs as ecs

ticks = []

@ecs.job(python=True)
def populate(world: ecs.World):
    world.spawn_batch(7)

@ecs.job(python=True)
def tick():
    ticks.append(1)

world = ecs.World()
ecs.Schedule(populate).run(world, dt=0)
schedule = ecs.Schedule(tick)
"""
ENDLESS = """
try:
    while True:
        try:
            schedule.run(world, frames=3, progress=True)
        except Exception:
            break
finally:
    print("ticks", len(ticks), "frame", world.resource(ecs.Time).frame)
"""


@pytest.fixture
def ecsjobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ecsjobs(command, script=None, status=0):
        if script is not None:
            Path("game.py").write_text(GAME + textwrap.dedent(script))
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return ecsjobs


def frames_in(path):
    return sum(profile["frames"] for profile in json.loads(Path(path).read_text())["otherData"]["profiles"])


def test_profile_writes_the_report_of_particles(tmp_path):
    script = ROOT / "examples/particles.py"
    command = [sys.executable, "-m", "ecsjobs", "profile", script, "--entities", "3000", "--frames", "4"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "3,000 particles, 4 frames" in done.stdout and "5 frames on 1 worker" in done.stdout
    assert "fall + drag" in (tmp_path / "particles.profile.html").read_text(encoding="utf-8")


def test_a_script_runs_as_python_would_run_it(ecsjobs, tmp_path):
    Path("app").mkdir()
    Path("app/sibling_of_the_script.py").write_text("WORD = 'near'")
    tail = "import sibling_of_the_script as s; print(__name__, s.WORD, sys.argv); os.chdir('app')"
    Path("app/game.py").write_text(GAME + tail)
    arguments = list(sys.argv)
    printed = ecsjobs("profile -o a.json -o a.html app/game.py -o x --help")
    assert f"__main__ near {[str(Path('app/game.py')), '-o', 'x', '--help']}" in printed
    assert frames_in(tmp_path / "a.json") == 1 and (tmp_path / "a.html").exists()
    assert sys.argv == arguments


def test_a_package_runs_as_python_m_would_run_it(ecsjobs):
    Path("packaged_game").mkdir()
    Path("packaged_game/setting.py").write_text(GAME)
    Path("packaged_game/__main__.py").write_text("from .setting import *; print(__name__, sys.argv[1:])")
    assert "__main__ ['-m']" in ecsjobs("profile -m packaged_game -m")
    assert Path("packaged_game.profile.html").exists()
    assert "or `-m`" in ecsjobs("profile packaged_game", status=2)
    assert "No module named absent_game" in ecsjobs("explain -m absent_game", status=1)


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("sys.exit()", 0, ""),
        ("sys.exit(3)", 3, ""),
        ("sys.exit('no more')", 1, "no more"),
        ("raise KeyboardInterrupt", 130, ""),
        ("1 / 0", 1, 'last):\n  File "game.py"'),
    ],
)
def test_the_trace_is_kept_however_the_script_ends(ecsjobs, ending, status, said):
    assert said in ecsjobs("profile -o a.json game.py", f"schedule.run(world, 4)\n{ending}", status)
    assert frames_in("a.json") == 1 + 4


def test_profile_stops_an_endless_script(ecsjobs):
    assert "ticks 7 frame 7" in ecsjobs("profile --frames 7 -o a.json game.py", ENDLESS)
    assert frames_in("a.json") == 1 + 7
    assert "spans lost" in ecsjobs("profile --frames 7 --spans-per-worker 8 game.py")


def test_explain_stops_at_the_main_loop_unless_told(ecsjobs):
    printed = ecsjobs("explain game.py", ENDLESS)
    assert "ticks 1 " in printed and "Schedule(populate)\nStage 1: populate" in printed
    assert "tick runs on one worker" in printed
    assert "(populate, tick)" not in ecsjobs(
        "explain game.py", "schedule.run(world, 5); ecs.Schedule(populate, tick)"
    )
    assert "(populate, tick)" in ecsjobs("explain --whole game.py")


def test_tune_takes_the_main_loop_and_its_world(ecsjobs):
    printed = ecsjobs("tune --after 4 --frames 2 --trials 2 -w 1 -w 2 game.py", ENDLESS)
    assert "Tuning Schedule(tick) on copies of a world with 7 alive" in printed and "<- use this" in printed
    assert f"ticks {4 + (1 + 2 * 2) * (1 + 2)} frame 4" in printed
    assert "Tuning Schedule(tick)" in ecsjobs("tune --frames 1 game.py", "schedule.run(world)")


@pytest.mark.parametrize("command", ["profile", "explain", "tune"])
def test_scripts_that_give_nothing_to_work_on(ecsjobs, command):
    assert "does not exist" in ecsjobs(f"{command} missing.py", status=2)
    Path("idle.py").write_text("print('hello')")
    assert "Error: idle.py" in ecsjobs(f"{command} idle.py", status=1)
    Path("idle.py").write_text("def")
    assert "SyntaxError" in ecsjobs(f"{command} idle.py", status=1)
    assert not list(Path().glob("*.html"))


@pytest.mark.parametrize("output", ["a.txt", "missing/a.html", "."])
def test_a_bad_output_is_refused_before_the_script_runs(ecsjobs, output):
    assert "it ran" not in ecsjobs(f"profile -o {output} game.py", "print('it ran')", status=2)


def test_compare(ecsjobs):
    ecsjobs("profile -o a.json -o a.html game.py", "")
    assert ecsjobs("compare a.json a.html").count("+0%") == 5
    saved = json.loads(Path("a.json").read_text())
    (profile,) = saved["otherData"]["profiles"]
    for name, ns, system in (("a.json", 4e6, "old"), ("b.json", 1e6, "young")):
        profile["frame_ns"]["p50"] = ns
        profile["systems"] = [{"name": "both", "work_ns": 5e6 - ns}, {"name": system, "work_ns": 2e3}]
        Path(name).write_text(json.dumps(saved))
    lines = [" ".join(line.split()) for line in ecsjobs("compare a.json b.json").splitlines()]
    assert "frame p50 4.00 ms 1.00 ms -75%" in lines
    assert lines[-3:] == ["both 1.00 ms 4.00 ms +300%", "old 2.00 us - gone", "young - 2.00 us new"]


def test_a_file_that_is_not_a_trace(ecsjobs):
    ecsjobs("profile -o a.json game.py", "")
    good = Path("a.json").read_bytes()
    others = [b"", b"\xff\x00", b"[]", b"3", b"[" * 100_000, b"<html></html>", b'{"traceEvents": []}']
    for content in [
        *others,
        good[:-9],
        good.replace(b'"p50"', b'"p5"'),
        good.replace(b"trace 1", b"trace 0"),
    ]:
        Path("b.json").write_bytes(content)
        assert "b.json is not an ecsjobs trace" in ecsjobs("compare a.json b.json", status=1)


def test_cache_clears_only_its_own_files(ecsjobs, tmp_path, monkeypatch):
    monkeypatch.setenv("ECSJOBS_CACHE", str(folder := tmp_path / "cache"))
    assert ecsjobs("cache") == f"{folder}: 0 files, 0.0 MB\n"
    folder.mkdir()
    for name in ("a.kernel", "b.kernel", "notes.txt"):
        (folder / name).write_bytes(bytes(600_000))
    assert ecsjobs("cache") == f"{folder}: 2 files, 1.2 MB\n"
    (folder / "kernel-draft-of-a-dead-writer").mkdir()
    assert "deleted 2 files" in ecsjobs("cache --clear")
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
