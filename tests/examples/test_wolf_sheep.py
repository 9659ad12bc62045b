"""The wolves and sheep example."""

import subprocess
import sys

import ecsjobs as ecs
from examples import wolf_sheep as model


def test_the_strongest_wolf_gets_a_contested_sheep_and_the_others_nothing():
    world = ecs.World()
    near, far = world.spawn_batch(2, model.Sheep, model.Claim, model.Position([0.1, 50], 5))
    wolves = world.spawn_batch(
        3, model.Wolf(20), model.Position([0, model.SIDE - 0.2, 0.2], 5), model.Animal([3, 9, 4])
    )
    ecs.Schedule(model.hunt, model.devour).run(world, workers=3)
    assert [world.get(wolf, model.Animal).energy for wolf in wolves] == [3, 29, 4]
    assert (world.alive(near), world.alive(far)) == (False, True)


def test_the_command_prints_what_runs_in_this_process_give_and_plots_it(tmp_path):
    runs = [model.simulate(seed, 30, 300) for seed in range(2)]
    options = ["--gains", "0", "30", "--seeds", "2", "--frames", "300"]
    done = subprocess.run(
        [sys.executable, model.__file__, *options], cwd=tmp_path, capture_output=True, text=True, timeout=160
    )
    assert done.returncode == 0, done.stderr
    starving, fed = (line.split() for line in done.stdout.splitlines()[1:3])
    assert starving[2:] == ["0", "0", "of", "2"]
    assert fed == ["30", *(f"{mean:.0f}" for mean in sum(runs).mean(axis=1) / 2), "2", "of", "2"]
    assert (tmp_path / "wolf_sheep.png").read_bytes().startswith(b"\x89PNG")
