"""The examples' windows, on a virtual display of this test's own."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from examples.survivors.drawings import PALETTE

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("pyray"), reason="needs raylib: pip install '.[raylib]'"
)


@pytest.fixture(scope="module")
def display():
    if not shutil.which("Xvfb"):
        pytest.skip("needs Xvfb and OpenGL: apt install xvfb libgl1 libgl1-mesa-dri")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield ":" + server.stdout.readline().strip()  # it prints a free number once it is ready
        finally:
            server.terminate()


def example(arguments, display=None):
    """The outcome of a run that can reach no display but the given one."""
    environment = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and k != "XDG_RUNTIME_DIR"}
    environment |= {"DISPLAY": display} if display else {}
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=150)


def last_lines(arguments, display=None):
    done = example(arguments, display)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()[-2:]


def test_survivors_draws_the_game_that_it_plays_headless(display, tmp_path):
    from PIL import Image

    game, path = ["examples.survivors", "--horde=500", "--skip=1", "--frames=10"], tmp_path / "frame.png"
    assert last_lines([*game, "--bot", "--screenshot", path], display) == last_lines([*game, "--headless"])

    with Image.open(path) as image:
        pixels = np.asarray(image.convert("RGB")).astype(int)

    def count(region, letter):
        return np.count_nonzero(abs(region - PALETTE[letter]).max(axis=2) < 20)

    assert pixels.shape == (720, 1280, 3)
    assert count(pixels[335:385, 615:665], "b") > 100, "no wizard's robe in the middle"
    assert count(pixels, "g") > 200 and count(pixels, "p") > 200, "no zombies or no bats"
    assert count(pixels[40:150, 140:262], "w") > 200, "no figures in the overlay"


def test_pong_opens(display):
    assert last_lines(["examples.pong", "--window", "--frames=6"], display) == [
        "ball at (65.0, 51.0)",  # a tenth of a second at (400, 260)
        "racket at (5.0, 26.0)",
    ]


def test_boids_fly_in_a_window_as_they_do_without(display):
    flock = ["examples.boids", "--boids=300", "--frames=5"]
    assert last_lines([*flock, "--window"], display) == last_lines(flock)


def test_both_fleets_are_drawn(display, tmp_path):
    from PIL import Image

    battle, path = ["examples.fleet", "--ships=300", "--skip=200", "--frames=2"], tmp_path / "frame.png"
    assert last_lines([*battle, "--window", "--screenshot", path], display) == last_lines(battle)
    with Image.open(path) as image:
        red, _, blue = np.asarray(image.convert("RGB")).astype(int).T
    assert min(np.count_nonzero(red > blue + 50), np.count_nonzero(blue > red + 50)) > 2000


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_a_missing_display_is_explained():
    done = example(["examples.pong", "--window"])
    assert done.returncode == 1 and "without --window" in done.stderr
