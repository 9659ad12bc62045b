"""Races a model of examples/models against its twin on Mesa. A frame is a whole run, building included."""

import ast
import inspect
import itertools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.peers.optional import import_peer

MESA = "Mesa"
PACE = Pace(rounds=5, round_seconds=0.3)
Statistics = Callable[[Any], Sequence[float]]


def count_lines(model: ModuleType) -> int:
    """Its lines of code, imports included, down to where it plots."""
    source = inspect.getsource(model)
    _docstring, first, *_, plotting = ast.parse(source).body
    lines = [line.strip() for line in source.splitlines()[first.lineno - 1 : plotting.lineno - 1]]
    return sum(bool(line) and not line.startswith("#") for line in lines)


def _side(name: str, run: Callable[[int], Any], last: dict[str, Any]) -> Side:
    seeds = itertools.count()

    def frame() -> None:
        last[name] = run(next(seeds))

    return Side(name, timed(frame), None)


def measure(
    bench: Bench, model: ModuleType, peer: str, ours: Statistics, theirs: Statistics, factor: int, lines: int
) -> None:
    """`ours` and `theirs` give the same statistics of a finished run. Tests compare them over many seeds."""
    steps, last = bench.size(model.STEPS, 5), {}

    def run(seed: int) -> Any:
        model.schedule.run(world := model.build(seed), frames=steps)
        return world

    def on_mesa() -> Side:
        import_peer("mesa")
        from benchmarks.peers import mesa_models

        return _side(MESA, lambda seed: mesa_models.after(getattr(mesa_models, peer)(seed), steps), last)

    race = bench.race(f"{steps} steps", _side(OURS, run, last), bench.peer(on_mesa), pace=PACE)
    if MESA in last:
        found, expected = ours(last[OURS]), theirs(last[MESA])
        require(np.allclose(found, expected, rtol=0.5), f"its statistics are {found}, and Mesa's {expected}")
    bench.faster_than(race, MESA, factor)
    bench.at_most("Lines of code, imports included", count_lines(model), lines, "lines")
