"""What a workload measured, and its form in results.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Timing:
    side: str
    threads: int | None
    seconds: float


@dataclass(frozen=True)
class Race:
    title: str
    timings: list[Timing]
    ratios_only: bool = False
    """Its baseline's time stands in another race, so the pages don't give a second one."""

    def best(self) -> list[Timing]:
        """Each side at its best thread count."""
        sides = dict.fromkeys(timing.side for timing in self.timings)
        return [min((t for t in self.timings if t.side == side), key=lambda t: t.seconds) for side in sides]

    def seconds(self, side: str) -> float | None:
        """The side's best time, or None if it was skipped. "EnTT" covers "EnTT, group" and its like."""
        times = [t.seconds for t in self.timings if t.side == side or t.side.startswith(f"{side}, ")]
        return min(times, default=None)

    def seconds_on(self, threads: int | None) -> float:
        """The best time at this thread count."""
        return min(timing.seconds for timing in self.timings if timing.threads == threads)

    def ratio(self, side: str, other: str) -> float | None:
        """`side`'s time over `other`'s, or None if either was skipped."""
        above, below = self.seconds(side), self.seconds(other)
        return None if above is None or below is None else above / below


@dataclass(frozen=True)
class Target:
    measure: str
    value: float | None
    bound: float
    at_least: bool
    unit: str

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "skipped"
        met = self.value >= self.bound if self.at_least else self.value <= self.bound
        return "met" if met else "missed"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass
class Result:
    machine: dict[str, str]
    races: list[Race] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def save(results: dict[str, Result], path: Path) -> None:
    stored = {name: asdict(result) for name, result in results.items()}
    path.write_text(json.dumps(stored, indent=1) + "\n", encoding="utf-8")


def load(path: Path) -> dict[str, Result]:
    if not path.exists():
        return {}
    return {
        name: Result(
            stored["machine"],
            [Race(**race | {"timings": [Timing(**t) for t in race["timings"]]}) for race in stored["races"]],
            [Target(**target) for target in stored["targets"]],
            [Table(**table) for table in stored["tables"]],
            stored["skipped"],
        )
        for name, stored in json.loads(path.read_text(encoding="utf-8")).items()
    }
