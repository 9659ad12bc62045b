"""examples/models/flocking.py beside Mesa."""

from typing import Any

import numpy as np

import ecsjobs as ecs
from benchmarks.harness import models
from benchmarks.harness.bench import Bench
from benchmarks.reference.models import order
from examples.models import flocking


def ours(world: ecs.World) -> list[float]:
    return order(*(world.query().column(flocking.Bird, name) for name in ("x", "y", "dx", "dy")))


def theirs(model: Any) -> list[float]:
    return order(*np.transpose([(*bird.pos, bird.dx, bird.dy) for bird in model.agents]))


def measure(bench: Bench) -> None:
    models.measure(bench, flocking, "Flocking", ours, theirs, factor=170, lines=45)
