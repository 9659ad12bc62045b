"""examples/models/schelling.py beside Mesa."""

from typing import Any

import ecsjobs as ecs
from benchmarks.harness import models
from benchmarks.harness.bench import Bench
from benchmarks.reference.models import segregation
from examples.models import schelling


def ours(world: ecs.World) -> list[float]:
    return segregation(*(world.query().column(schelling.Resident, name) for name in ("x", "y", "group")))


def theirs(model: Any) -> list[float]:
    return segregation(*zip(*((*agent.pos, agent.group) for agent in model.agents), strict=True))


def measure(bench: Bench) -> None:
    models.measure(bench, schelling, "Schelling", ours, theirs, factor=100, lines=30)
