"""What would hold a frame back on a machine with more CPUs than this one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ecsjobs.jobs.execute import SPINNING_NS
from ecsjobs.profiling import replay
from ecsjobs.profiling.advice import WORTH_A_REDESIGN, Advice, Adviser
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.replay import Model
from ecsjobs.profiling.timings import Timings

MANY = 16
CAPPED = 10  # a predicted speed-up on MANY workers below this needs explaining


def _capped(timings: Timings, models: list[Model]) -> tuple[float, float] | None:
    """The frame on MANY workers and its speed-up; if that is low, and not for want of work."""
    one, many = (replay.frame_ns(timings, models, workers) for workers in (1, MANY))
    work = one - timings.between_jobs_ns
    return (many, one / many) if work >= MANY * SPINNING_NS and one < CAPPED * many else None


def advice(
    timings: Timings, models: list[Model], paths: list[list[int]], given: list[Advice], workers: int
) -> Iterator[Advice]:
    """Findings that matter on MANY workers, and are not among those `given`. Stakes stay for `workers`."""
    if workers >= MANY or not (capped := _capped(timings, models)):
        return
    (frame_ns, speed_up), known = capped, {(each.kind, each.systems) for each in given}
    stakes = {(a.kind, a.systems): a.stake_ns for a in Adviser(timings, models, paths, workers, 0).advice()}
    for found in Adviser(timings, models, paths, MANY, frame_ns).advice():
        if (
            key := (found.kind, found.systems)
        ) not in known and found.stake_ns >= WORTH_A_REDESIGN * frame_ns:
            cap = (
                f"On {MANY} workers that is {found.stake_ns / frame_ns:.0%} of the frame, and caps the "
                f"speed-up at {speed_up:.1f}x."
            )
            yield replace(found, problem=f"{found.problem} {cap}", stake_ns=stakes.get(key, 0.0))


def verdict(timings: Timings, models: list[Model]) -> str | None:
    """Names the part that spreads worst, for when no single change is worth advising."""
    if not (capped := _capped(timings, models)):
        return None
    (frame_ns, speed_up), frames = capped, len(timings.frames)
    unspread = {"the time between jobs": timings.between_jobs_ns}
    for phase, model in zip(timings.phases, models, strict=True):
        unspread[f"`{name_of(phase.sync)}`"] = phase.sync_work.serial_ns / frames
        for place, job in enumerate(model.jobs):
            gain = replay.speed_up(max(model.units[:, place].max(), 1), MANY, model.serial_shares[place])
            unspread[f"`{name_of(job)}`"] = model.work[:, place].sum() * (1 / gain - 1 / MANY) / frames
    worst = max(unspread, key=unspread.__getitem__)
    return (
        f"On {MANY} workers the speed-up is capped at {speed_up:.1f}x, and no one change lifts that far. "
        f"What spreads worst is {worst}, with {min(unspread[worst] / frame_ns, 1):.0%} of that frame."
    )
