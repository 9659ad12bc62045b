"""Lays results out as tables of text."""

from collections import defaultdict

from benchmarks.harness.results import Race, Result, Table, Target, Timing
from benchmarks.harness.units import duration, number


def targets(results: dict[str, Result]) -> Table:
    rows = [
        ["" if place else name, *_target_row(target)]
        for name, result in results.items()
        for place, target in enumerate(result.targets)
    ]
    return Table("Targets", ["Workload", "Measure", "Measured", "Target", "Result"], rows)


def details(result: Result) -> list[Table]:
    if not result.races:
        return result.tables
    header = ["Case", "Side", "Threads", "Time", "Time against the first", "On other thread counts"]
    rows = [row for race in result.races for row in _race_rows(race)]
    used = [place for place in range(len(header)) if any(row[place] for row in rows)]
    header, *rows = ([row[place] for place in used] for row in [header, *rows])
    return [Table("", header, rows), *result.tables]


def machines(results: dict[str, Result]) -> list[Table]:
    """One table for each set-up, since a partial run keeps figures from earlier ones."""
    measured_on = defaultdict(list)
    for name, result in results.items():
        measured_on[tuple(result.machine.items())].append(name)
    return [
        Table(f"For {', '.join(names)}" if len(measured_on) > 1 else "", ["", ""], [list(f) for f in facts])
        for facts, names in measured_on.items()
    ]


def _target_row(target: Target) -> list[str]:
    unit = target.unit if target.unit in ("x", "%") else f" {target.unit}"
    measured = "" if target.value is None else number(target.value) + unit
    bound = f"{'≥' if target.at_least else '≤'} {target.bound:,g}{unit}"
    return [target.measure, measured, bound, target.verdict]


def _race_rows(race: Race) -> list[list[str]]:
    best = race.best()

    def ratio(timing: Timing) -> str:
        return f"{number(timing.seconds / best[0].seconds)}x"

    return [
        [
            race.title if timing is best[0] else "",
            timing.side,
            _threads(timing.threads),
            "" if race.ratios_only else duration(timing.seconds),
            ratio(timing),
            ", ".join(
                f"{_threads(other.threads)}: {ratio(other) if race.ratios_only else duration(other.seconds)}"
                for other in race.timings
                if other.side == timing.side and other is not timing
            ),
        ]
        for timing in best
    ]


def _threads(threads: int | None) -> str:
    return "default" if threads is None else str(threads)
