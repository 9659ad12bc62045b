"""examples/models/wolf_sheep.py beside Mesa."""

from typing import Any

import ecsjobs as ecs
from benchmarks.harness import models
from benchmarks.harness.bench import Bench
from examples.models import wolf_sheep


def ours(world: ecs.World) -> list[float]:
    return [len(world.query(kind)) for kind in (wolf_sheep.Sheep, wolf_sheep.Wolf)]


def theirs(model: Any) -> list[float]:
    return [sum(type(agent).__name__ == kind for agent in model.agents) for kind in ("Sheep", "Wolf")]


def measure(bench: Bench) -> None:
    models.measure(bench, wolf_sheep, "WolfSheep", ours, theirs, factor=100, lines=70)
