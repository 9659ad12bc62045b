"""The headline workload against NumPy, bit for bit."""

import pytest

import ecsjobs as ecs
from benchmarks.ours.particles import scene
from benchmarks.reference.particles import Particles

FRAME8 = scene(Particles(50_001))
SCHEDULE = ecs.Schedule(FRAME8.systems)


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("workers", [1, 2, 16])
def test_frame8_equals_numpy(workers, fuse):
    world = ecs.World()
    ids = FRAME8.populate(world)
    SCHEDULE.run(world, frames=90, workers=workers, fuse=fuse)
    FRAME8.check(world, ids, 90)
