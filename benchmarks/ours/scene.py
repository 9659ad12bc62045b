"""A workload on ecsjobs, run as a user would: default options, and one `run` call a frame."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.side import OURS, Run, Side

DEFAULT_WORKERS = (None,)


@dataclass(frozen=True)
class Scene:
    systems: list
    populate: Callable[[ecs.World], np.ndarray]
    """Spawns the entities and returns their ids."""
    check: Callable[[ecs.World, np.ndarray, int], None]
    """Given the world, those ids, and the frames run."""

    def side(self, name: str = OURS, fuse: bool = True) -> Side:
        world = ecs.World()
        ids = self.populate(world)
        run = runner(ecs.Schedule(*self.systems), world, fuse)
        return Side(name, run, lambda frames: self.check(world, ids, frames), DEFAULT_WORKERS)


def runner(schedule: ecs.Schedule, world: ecs.World, fuse: bool = True) -> Run:
    def run(frames: int, workers: int | None) -> float:
        start = time.perf_counter()
        if workers is None and fuse:
            for _ in range(frames):
                schedule.run(world)
        else:
            for _ in range(frames):
                schedule.run(world, workers=workers, fuse=fuse)
        return time.perf_counter() - start

    return run
