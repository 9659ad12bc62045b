"""What would hold a frame back on a machine with more CPUs than this one."""

from __future__ import annotations

from ecsjobs.jobs.execute import SPINNING_NS
from ecsjobs.profiling import replay
from ecsjobs.profiling.advice import WORTH_A_REDESIGN, Adviser
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.replay import Model
from ecsjobs.profiling.timings import Timings

MANY = 16
CAPPED = 10  # a predicted speed-up on MANY workers below this needs explaining
_CAUSES_NAMED = 2


def _capped(timings: Timings, models: list[Model]) -> tuple[float, float] | None:
    """The frame on MANY workers and its speed-up; if that is low, and not for want of work."""
    one, many = (replay.frame_ns(timings, models, workers) for workers in (1, MANY))
    work = one - timings.between_jobs_ns
    return (many, one / many) if work >= MANY * SPINNING_NS and one < CAPPED * many else None


def sentence(timings: Timings, models: list[Model], paths: list[list[int]]) -> str:
    """What caps the speed-up, and the way to lift that. Empty if nothing does."""
    if not (capped := _capped(timings, models)):
        return ""
    (frame_ns, speed_up), frames = capped, len(timings.frames)
    opening = f"On {MANY} workers the speed-up is capped at {speed_up:.1f}x."
    found = Adviser(timings, models, paths, MANY, frame_ns).advice()
    worthy = [each for each in found if each.stake_ns >= WORTH_A_REDESIGN * frame_ns]
    if causes := sorted(worthy, key=lambda each: -each.stake_ns)[:_CAUSES_NAMED]:
        costs = (f"That costs {each.stake_ns / frame_ns:.0%} of the frame there." for each in causes)
        return " ".join(
            [opening, *(f"{c.problem} {cost} {c.fix}" for c, cost in zip(causes, costs, strict=True))]
        )
    unspread = {"the time between jobs": timings.between_jobs_ns}
    for phase, model in zip(timings.phases, models, strict=True):
        unspread[f"`{name_of(phase.sync)}`"] = phase.sync_work.serial_ns / frames
        for place, job in enumerate(model.jobs):
            gain = replay.speed_up(
                max(model.units[:, place].max(initial=0), 1), MANY, model.serial_shares[place]
            )
            unspread[f"`{name_of(job)}`"] = model.work[:, place].sum() * (1 / gain - 1 / MANY) / frames
    worst = max(unspread, key=unspread.__getitem__)
    share = min(unspread[worst] / frame_ns, 1)
    return f"{opening} What spreads worst is {worst}, with {share:.0%} of the frame there."
