"""What a workload's `measure(bench)` works with."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from benchmarks.harness import machine
from benchmarks.harness.race import Pace, race
from benchmarks.harness.results import Race, Result, Table, Target
from benchmarks.harness.side import OURS, Side, Unavailable

T = TypeVar("T")

FULL_PACE = Pace()
# Margins of a few percent need more rounds than factors of two do.
FINE_PACE = Pace(rounds=25, round_seconds=0.02)
# For sides whose frame is a whole process.
PROCESS_PACE = Pace(rounds=3, round_seconds=0, round_frames=1, warm_frames=0)


class Bench:
    def __init__(self, quick: bool) -> None:
        self.quick = quick
        self.result = Result(machine.describe())

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def peer(self, build: Callable[..., Side], *arguments: Any) -> Side | None:
        """The side that `build` makes, or None and a message if this machine cannot run it."""
        try:
            return build(*arguments)
        except Unavailable as reason:
            self.skip(str(reason))
            return None

    def skip(self, reason: str) -> None:
        if reason not in self.result.skipped:
            self.result.skipped.append(reason)

    def race(
        self, title: str, *sides: Side | None, pace: Pace = FULL_PACE, ratios_only: bool = False
    ) -> Race:
        if self.quick:
            pace = replace(pace, rounds=1, round_frames=min(pace.round_frames, 8))
        outcome = race(title, [side for side in sides if side is not None], pace)
        outcome = replace(outcome, ratios_only=ratios_only)
        self.result.races.append(outcome)
        return outcome

    def at_least(self, measure: str, value: float | None, bound: float, unit: str = "x") -> None:
        self.result.targets.append(Target(measure, value, bound, True, unit))

    def at_most(self, measure: str, value: float | None, bound: float, unit: str = "x") -> None:
        self.result.targets.append(Target(measure, value, bound, False, unit))

    def faster_than(self, outcome: Race, peer: str, factor: float) -> None:
        self.at_least(f"{outcome.title}: speed against {peer}", outcome.ratio(peer, OURS), factor)

    def within(self, outcome: Race, peer: str, factor: float) -> None:
        self.at_most(f"{outcome.title}: time against {peer}", outcome.ratio(OURS, peer), factor)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        self.result.tables.append(Table(title, header, rows))


def run_workload(name: str, quick: bool) -> Result:
    bench = Bench(quick)
    try:
        importlib.import_module(f"benchmarks.workloads.{name}").measure(bench)
    except Unavailable as reason:
        bench.skip(str(reason))
    return bench.result
