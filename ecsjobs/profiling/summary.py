"""A trace's figures and advice, as text."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator, Sequence

from ecsjobs.profiling.capture import Capture
from ecsjobs.profiling.profile import Profile
from ecsjobs.profiling.units import amount, counted, duration, table

_WIDTH = 100
_NAME_WIDTH = 48


class Summary(str):
    """The text, with its figures as attributes. `profiles` has one for each schedule and worker count."""

    profiles: Sequence[Profile]
    compile_ns: int
    lost_spans: int
    warnings: list[str]

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def summarize(capture: Capture, profiles: Sequence[Profile]) -> Summary:
    compile_ns = sum(end - start for start, end in capture.compiling())
    warnings = list(_warnings(capture))
    blocks = [textwrap.fill(warning, _WIDTH) for warning in warnings]
    blocks += ["\n".join(_lines(profile)) for profile in profiles] or ["No frame was recorded."]
    blocks.append(f"Compiling and loading code took {duration(compile_ns)}, which no time above includes.")
    made = Summary("\n\n".join(blocks))
    made.profiles, made.compile_ns, made.warnings = profiles, compile_ns, warnings
    made.lost_spans = sum(capture.lost.values())
    return made


def _warnings(capture: Capture) -> Iterator[str]:
    if capture.lost:
        yield (
            f"Overflow: {counted(sum(capture.lost.values()), 'span')} lost to full buffers. The figures "
            f"cover the first {counted(len(capture.whole_frames()), 'frame')}. Raise `spans_per_worker` to "
            "keep more."
        )
    if capture.unrecorded_runs:
        yield f"Left out: {counted(capture.unrecorded_runs, 'run')} that began during another."


def _lines(profile: Profile) -> Iterator[str]:
    frames, workers = counted(profile.frames, "frame"), counted(profile.workers, "worker")
    yield (title := f"{frames} on {workers}, ending with {profile.entities:,} alive")
    yield "=" * len(title)
    yield "Frame time: " + ", ".join(f"{name} {duration(ns)}" for name, ns in profile.frame_ns.items())
    yield textwrap.fill("Worker use: " + ", ".join(f"{share:.0%}" for share in profile.worker_use), _WIDTH)
    yield ""
    rows = [["System", "Work", "Elapsed", "Entities", "ns/entity", ""]]
    for row in sorted(profile.systems, key=lambda row: -row.work_ns):
        each = "-" if row.ns_per_entity is None else f"{row.ns_per_entity:,.{2 * (row.ns_per_entity < 100)}f}"
        first, *rest = textwrap.wrap(row.name, _NAME_WIDTH, break_long_words=False) or [row.name]
        times = duration(row.work_ns), duration(row.elapsed_ns)
        rows.append([first, *times, amount(row.entities), each, row.note])
        rows += [[f"  {line}", *[""] * 5] for line in rest]
    yield from table(rows)
    yield ""
    rows = [["Sync point", "Commands", "Applying", "Waiting", ""]]
    for sync in profile.syncs:
        times = duration(sync.applying_ns), duration(sync.waiting_ns)
        rows.append([sync.name, amount(sync.commands), *times, sync.reason])
    yield from table(rows)
    yield ""
    path = f"Critical path, {duration(profile.critical_ns)}: {' -> '.join(profile.critical_path)}"
    yield textwrap.fill(path, _WIDTH, subsequent_indent="  ")
    yield "\nPrediction, from replaying the trace (memory bandwidth is not modelled):"
    yield from table(
        [
            ["  Workers", *map(str, profile.predicted_ns), ""],
            ["  Frame", *map(duration, profile.predicted_ns.values()), ""],
            ["  Speed-up", *(f"{ratio:.2f}x" for ratio in profile.predicted_speed_up.values()), ""],
        ]
    )
    if not profile.advice:
        yield "\n" + textwrap.fill(f"Advice: {profile.verdict}", _WIDTH)
        return
    yield f"\nAdvice, with the time at stake in a frame on {profile.advice_workers} workers:"
    for advice in profile.advice:
        stake = f"{duration(advice.stake_ns):>9}  "
        yield textwrap.fill(
            f"{advice.problem} {advice.fix}", _WIDTH, initial_indent=stake, subsequent_indent=" " * 11
        )
    if profile.cap:
        yield "\n" + textwrap.fill(profile.cap, _WIDTH)
