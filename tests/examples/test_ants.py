"""The ants example."""

import subprocess
import sys

import numpy as np
from scipy import ndimage

import ecsjobs as ecs
from examples import ants


def test_no_system_runs_on_one_worker():
    assert "one worker" not in ants.schedule.explain().lower()


def test_the_nearest_ant_gets_a_contested_crumb():
    world = ants.colony(0)
    world.spawn(ants.Position(10, 10), ants.Claim)
    world.spawn_batch(4, ants.Position([9, 10.5, 11.2, 20], 10), ants.Ant)
    ecs.Schedule(ants.claim, ants.pick_up).run(world, workers=3)
    assert world.query(ants.Ant).column(ants.Ant, "laden").tolist() == [False, True, False, False]
    assert not len(world.query(ants.Claim))


def test_scent_diffuses_as_a_convolution():
    world, start = ants.colony(0), 1 + np.random.default_rng(0).random((ants.SIDE, ants.SIDE), np.float32)
    world.set_resource(ants.Scent(start.copy()))
    ecs.Schedule(ants.diffuse).run(world)
    side = ants.DIFFUSION / 4
    weights = ants.KEPT * np.array([[0, side, 0], [side, 1 - ants.DIFFUSION, side], [0, side, 0]])
    np.testing.assert_allclose(
        world.resource(ants.Scent).level, ndimage.convolve(start, weights, mode="wrap"), 1e-5
    )


def test_no_crumb_is_lost_or_doubled_and_any_workers_give_one_digest(tmp_path):
    digests = set()
    for workers in (1, 2, 64):
        world = ants.colony(1500)
        ants.schedule.run(world, frames=250, workers=workers)
        stored, carried = (
            world.resource(ants.Larder).crumbs,
            world.query(ants.Ant).column(ants.Ant, "laden").sum(),
        )
        assert stored > 100 and stored + carried + len(world.query(ants.Claim)) == 1500 * ants.CRUMBS_AN_ANT
        digests.add(world.digest())
    command = [sys.executable, ants.__file__, "--ants", "1500", "--frames", "250", "--picture", "ants.png"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=160)
    assert done.returncode == 0, done.stderr
    assert digests == {done.stdout.split()[-1]}
    assert (tmp_path / "ants.png").read_bytes().startswith(b"\x89PNG")
