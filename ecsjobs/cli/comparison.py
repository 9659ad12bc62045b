"""Two saved traces side by side."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from pathlib import Path

from ecsjobs.profiling import figures
from ecsjobs.profiling.units import counted, duration, table
from ecsjobs.schema.errors import EcsError


@dataclass(frozen=True)
class Times:
    """Those of a trace's first profile: the schedule that took longest, on its most workers."""

    heading: str
    frame: dict[str, float]
    systems: dict[str, float]

    @classmethod
    def read(cls, path: Path) -> Times:
        try:
            saved = figures.read(path)
            if saved["profiles"] == []:
                raise EcsError(f"{path} is a trace of no frames, so there is nothing to compare.")
            profile = saved["profiles"][0]
            frame = {f"frame {name}": float(profile["frame_ns"][name]) for name in ("p50", "mean", "p99")}
            frame["sync points"] = sum(float(s["applying_ns"] + s["waiting_ns"]) for s in profile["syncs"])
            size = f"{counted(profile['frames'], 'frame')} on {counted(profile['workers'], 'worker')}"
            run = f"{path}, {size}, ending with {profile['entities']:,} alive."
            systems: dict[str, float] = collections.defaultdict(float)
            for row in profile["systems"]:  # older traces may have two rows of one name
                systems[str(row["name"])] += row["work_ns"]
            return cls(" ".join([run, *saved["warnings"]]), frame, dict(systems))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise EcsError(
                f"{path} is not an ecsjobs trace, or is damaged. Write one with `ecsjobs profile script.py` "
                "or `trace.save(path)`."
            ) from None


def comparison(before: Times, after: Times) -> str:
    old, new = before.systems, after.systems
    most_changed = sorted(old | new, key=lambda name: -abs(new.get(name, 0) - old.get(name, 0)))
    rows = [["", "Before", "After", "Change", ""]]
    rows += [_row(name, before.frame[name], after.frame[name]) for name in before.frame]
    rows += [[""] * 5, ["Work in a frame", *[""] * 4]]
    rows += [_row(name, old.get(name), new.get(name)) for name in most_changed]
    return "\n".join([f"Before: {before.heading}", f"After:  {after.heading}", "", *table(rows)])


def _row(name: str, old: float | None, new: float | None) -> list[str]:
    change = f"{new / old - 1:+.0%}" if old and new is not None else ""
    remark = "new" if old is None else "gone" if new is None else ""
    return [name, *("-" if ns is None else duration(ns) for ns in (old, new)), change, remark]
