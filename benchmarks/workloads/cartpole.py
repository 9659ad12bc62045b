"""CartPole-v1 in thousands of environments, with random actions and the resets that follow."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.peers.optional import import_peer

ENVPOOL, NUMPY, ONE_WORLD = (
    "EnvPool",
    "Gymnasium's NumPy vector environment",
    "One world of ours, an entity each",
)
FALLS_AFTER = 18, 28  # steps, on average and with the one that resets, when pushed at random
Step = Callable[[np.ndarray], np.ndarray]  # from actions to which poles fell


def _side(name: str, count: int, make: Callable[[int], Step], threads: list[int]) -> Side:
    steps, falls = {each: make(each) for each in threads}, []
    actions = itertools.cycle(np.random.default_rng(0).integers(2, size=(97, count), dtype=np.int32))

    def run(frames: int, chosen: int | None) -> float:
        return timed(lambda: falls.append(np.count_nonzero(steps[chosen](next(actions)))))(frames, None)

    def check(_frames: int) -> None:
        run(300, threads[0])
        lasted = count * 200 / max(sum(falls[-200:]), 1)
        require(FALLS_AFTER[0] < lasted < FALLS_AFTER[1], f"a pole falls every {lasted:.1f} steps")

    return Side(name, run, check, threads)


def _stepping(env: Any) -> Step:
    env.reset()
    return lambda actions: env.step(actions)[2]


def _envpool_side(count: int) -> Side:
    envpool = import_peer("envpool")

    def make(threads: int) -> Step:
        return _stepping(envpool.make_gymnasium("CartPole-v1", num_envs=count, num_threads=threads))

    return _side(ENVPOOL, count, make, [1, 2])


def measure(bench: Bench) -> None:
    gymnasium, count = import_peer("gymnasium"), bench.size(4096, 64)
    from benchmarks.ours.cartpole_entities import stepper
    from examples import cartpole

    numpy_env = gymnasium.make_vec("CartPole-v1", count, "vector_entry_point")
    race = bench.race(
        f"{amount(count)} environments",
        _side(OURS, count, lambda workers: _stepping(cartpole.make(count, workers)), [1, 2]),
        bench.peer(_envpool_side, count),
        _side(NUMPY, count, lambda _: _stepping(numpy_env), [1]),
        _side(ONE_WORLD, count, lambda workers: stepper(ecs.World(), count, workers), [1, 2]),
    )
    bench.faster_than(race, ENVPOOL, 3)
    rows = [[timing.side, f"{count / timing.seconds / 1e6:.1f}M"] for timing in race.best()]
    bench.table("CartPole", ["Side", "Steps a second"], rows)
