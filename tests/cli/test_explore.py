"""`ecsjobs explore`, in a process of its own."""

import contextlib
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ecsjobs.cli.commands import app

sys.path.insert(0, str(Path(__file__).parents[1] / "explorer"))

from explored import Page

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
SCRIPT = """
import sys
import ecsjobs as ecs

@ecs.job(python=True)
def first(): print("first")

@ecs.job(python=True)
def second(): print("second")

def main():
    world = ecs.World()
    world.spawn_batch(7)
    try:
        ecs.Schedule(first, second).run(world, 2)
    finally:
        print("frame", world.resource(ecs.Time).frame, sys.argv[1:])
    raise ValueError("<b>no</b>")

main()
"""


@contextlib.contextmanager
def exploring(folder, *arguments):
    (folder / "game.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "ecsjobs", "explore", "--no-browser", *arguments]
    with subprocess.Popen(
        command, cwd=folder, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            yield process, Page(re.search(r"http://\S+", process.stderr.readline())[0])
        finally:
            process.kill()


def test_a_script_that_raises_can_be_explored_until_ctrl_c(tmp_path):
    with exploring(tmp_path, "-m", "game", "--port") as (process, page):
        answer = page.look(lambda answer: answer["status"]["ending"])
        assert (answer["frame"], answer["alive"]) == (2, 7)
        assert answer["status"]["ending"]["failure"].endswith("ValueError: <b>no</b>\n")
        assert any("until Ctrl-C" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("frame 2 ['--port']\n")
        assert process.wait() == 1


def test_ctrl_c_in_a_pause_finishes_the_frame_and_stops_the_script(tmp_path):
    with exploring(tmp_path, "--paused", "--port", "0", "game.py") as (process, page):
        assert page.held()["frame"] == 0
        assert page.step("system")["status"]["place"] == "after `first`"
        process.send_signal(signal.SIGINT)
        assert process.communicate() == ("first\nsecond\nframe 1 []\n", "")
        assert process.returncode == 130


def test_a_missing_script_is_refused_before_anything_is_served(tmp_path):
    result = CliRunner().invoke(app, ["explore", str(tmp_path / "absent.py")])
    assert result.exit_code == 2
    assert "does not exist" in result.output
