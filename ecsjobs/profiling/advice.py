"""Advice on what to change. A finding's stake is the time that `replay` predicts the change to save."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ecsjobs.planning.conflicts import clashes
from ecsjobs.planning.ordering import LISTED_SYNC, Loop, Phase
from ecsjobs.profiling import replay, writes
from ecsjobs.profiling.capture import name_of
from ecsjobs.profiling.replay import Model
from ecsjobs.profiling.timings import Timings
from ecsjobs.profiling.units import counted, listed
from ecsjobs.systems.system import System

# The share of a frame below which a finding is left out: for a small edit, and for a redesign.
WORTH_AN_EDIT, WORTH_A_REDESIGN = 0.01, 0.1
TABLE_NS = 25  # about what a system pays to enter a table
FEW_ROWS, MANY_TABLES = 32, 16
EDGES_TRIED = 8  # in each phase
_HELD = "it runs on one worker"
_AT_ONCE = (
    "If the model allows its agents to act at once, remove that option. If not, use the cores for several "
    "runs, with `Worlds` or `sweep`."
)
_BY_EVENTS = " Otherwise make the query read-only, send the changes as events, and apply them in a job."


@dataclass(frozen=True)
class Advice:
    kind: str  # "write", "sync", "serial", "tables", "python", "job", "edge", "commands" or "chunks"
    systems: tuple[str, ...]
    problem: str
    fix: str
    stake_ns: float  # saved in each frame
    redesign: bool = False  # the program may need to be as it is


class Adviser:
    """`frame_ns` is the frame against which a stake is large or small."""

    def __init__(
        self, timings: Timings, models: list[Model], paths: list[list[int]], workers: int, frame_ns: float
    ) -> None:
        self.timings, self.models, self.paths, self.workers = timings, models, paths, workers
        self.plan, self.frames = timings.plan, len(timings.frames)
        self.frame_ns = frame_ns
        self.totals = [model.total_ns(workers) for model in models]

    def advice(self) -> list[Advice]:
        """Small edits first, then by the time at stake."""
        found = list(self._syncs(self.plan.frame))
        for number in range(len(self.models)):
            needless = list(self._writes(number, freed := set[str]()))
            explained = {name for advice in needless for name in advice.systems}
            others = self._serial(number, freed), self._edges(number, explained), self._tables(number)
            found += needless + [
                advice
                for advice in itertools.chain(*others, self._commands(number), self._chunks(number))
                if advice.stake_ns >= self.frame_ns * (WORTH_A_REDESIGN if advice.redesign else WORTH_AN_EDIT)
            ]
        return sorted(found, key=lambda advice: (advice.redesign, -advice.stake_ns))

    def _saving(self, changed: Model, *numbers: int) -> float:
        before = sum(self.totals[number] for number in numbers)
        return max(before - changed.total_ns(self.workers), 0.0) / self.frames

    def _writes(self, number: int, freed: set[str]) -> Iterator[Advice]:
        """It adds to `freed` each system that the advice would let onto more workers."""
        model, systems = self.models[number], self.plan.phases[number].systems
        suspects = [(system, suspect) for system in systems for suspect in writes.suspects(system)]
        for system, suspect in suspects:
            # Two needless writes of one component hold each other back, so they are lifted together.
            alike = {
                s.name: found.rewritten
                for s, found in suspects
                if found.is_plain and found.layout is suspect.layout
            }
            changed = replace(model, systems={**model.systems, **alike, system.name: suspect.rewritten})
            others = [
                other.name
                for other in systems
                if model.ends[other.name] != model.ends[system.name]
                and any(clashes(system, other))
                and not any(clashes(suspect.rewritten, changed.systems[other.name]))
            ]
            effects = [f"it cannot run beside {listed(others)}"] if others else []
            is_held = system.serial_reason and system.kind != "job" and not system.python  # by a parameter
            if is_held and not suspect.rewritten.serial_reason:
                place = model.place_of(system.name)
                changed = changed.spread(place, self.timings.phases[number].units[:, place])
                effects.append(_HELD)
            if not effects:
                continue
            stake = self._saving(changed, number)
            if (suspect.is_plain or stake >= WORTH_AN_EDIT * self.frame_ns) and suspect.is_confirmed():
                problem = f"`{system.name}` declares `{suspect.declared}` but only reads it, so "
                partners = [name for name in others if name in alike]
                fix = f"Declare it as `{suspect.reading}`"
                if partners:
                    fix += f", and likewise in {listed(partners)}"
                if _HELD in effects:
                    freed.add(system.name)
                yield Advice("write", (system.name,), f"{problem}{', and '.join(effects)}.", f"{fix}.", stake)

    def _syncs(self, loop: Loop) -> Iterator[Advice]:
        for inner in loop.body:
            if isinstance(inner, Loop):
                yield from self._syncs(inner)
        for phase, following in itertools.pairwise(loop.body):
            if not (isinstance(phase, Phase) and isinstance(following, Phase)):
                continue
            if phase.sync_reason != LISTED_SYNC or following.systems[0].runs_alone:
                continue
            number = self.plan.phases.index(phase)
            times, names = self.timings.phases[number], (phase.systems[-1].name, following.systems[0].name)
            stake = self._saving(self.models[number].joined(self.models[number + 1]), number, number + 1)
            where = f"The `sync` between `{names[0]}` and `{names[1]}` stops every worker"
            if not (givers := [system.name for system in phase.systems if system.gives_commands]):
                problem = f"{where}, and nothing ahead of it has `Commands`."
                yield Advice("sync", names, problem, "Remove it: conflicts keep systems in order.", stake)
            elif not times.commands and stake >= WORTH_AN_EDIT * self.frame_ns:
                fix = f"Remove it, if the commands of {listed(givers)} can wait for the next sync point."
                yield Advice("sync", names, f"{where}, and applied no command here.", fix, stake, True)

    def _serial(self, number: int, freed: set[str]) -> Iterator[Advice]:
        model, times = self.models[number], self.timings.phases[number]
        for place, job in enumerate(model.jobs):
            system = self.plan.systems[job.systems[0]]
            if job.kind != "systems" or not job.serial or system.name in freed:
                continue
            if job.python and not system.python:  # the run had `compiled=False`
                continue
            if times.work[:, place].sum() < WORTH_AN_EDIT * self.frame_ns * self.frames:
                continue
            if system.python:
                work = model.work.copy()
                work[:, place] = 0
                problem = f"`{system.name}` has `python=True`, so it runs uncompiled on the calling thread."
                fix = "Move its loop into a compiled system, or run it less often with `group(..., every=n)`."
                stake = self._saving(replace(model, work=work), number)
                yield Advice("python", job.systems, problem, fix, stake, True)
            elif system.kind == "job":
                problem = f"`{system.name}` is a job, so it runs on one worker while others wait."
                ways = dict.fromkeys(term.parallel_advice() for term in system.terms if term.serial_reason())
                fix = " ".join(["If it treats each entity by itself, make it a `@system`.", *ways])
                stake = self._saving(model.spread(place, self.workers), number)
                yield Advice("job", job.systems, problem, fix, stake, True)
            else:
                problem = f"`{system.name}` runs on one worker, because {system.serial_reason}."
                stake = self._saving(model.spread(place, times.units[:, place]), number)
                fix = _AT_ONCE
                if not system.is_random:
                    held = next(term for term in system.terms if term.serial_reason())
                    fix = held.parallel_advice() + _BY_EVENTS * held.writes_other_entities()
                yield Advice("serial", job.systems, problem, fix, stake)

    def _edges(self, number: int, explained: set[str]) -> Iterator[Advice]:
        model, work = self.models[number], self.models[number].work.sum(axis=0)
        pairs = sorted(itertools.pairwise(self.paths[number]), key=lambda pair: -work[list(pair)].min())
        for pair in pairs[:EDGES_TRIED]:
            firsts, seconds = (model.jobs[place].systems for place in pair)
            for edge in self.plan.edges[number]:
                names = edge.earlier.name, edge.later.name
                if names[0] in firsts and names[1] in seconds and firsts != seconds:
                    if explained.isdisjoint(names):
                        problem = f"`{names[1]}` waits for `{names[0]}` on the critical path: {edge.reason}."
                        stake = self._saving(replace(model, dropped=pair), number)
                        fix, redesign = self._way_apart(edge.earlier, edge.later)
                        yield Advice("edge", names, problem, fix, stake, redesign)
                    break

    def _way_apart(self, earlier: System, later: System) -> tuple[str, bool]:
        found = list(clashes(earlier, later))
        if not found:
            return "Remove the `after` or `before`, if their order does not matter.", False
        met = any({earlier.name, later.name} <= set(table.systems) for table in self.timings.tables)
        if not met and all(
            a in earlier.selection.accesses() and b in later.selection.accesses() for a, b in found
        ):
            for one, other in ((earlier, later), (later, earlier)):
                seen = [table.components for table in self.timings.tables if other.name in table.systems]
                marks = {layout.name for layout in one.selection.scope.present if not layout.enableable}
                if seen and (unseen := sorted(marks.difference(*seen))):
                    return f"They shared no entity here. Give `{other.name}` `Without[{unseen[0]}]`.", False
        subjects = listed(list(dict.fromkeys(access.layout.name for access, _ in found)))
        return f"If they use different fields of {subjects}, split it. Otherwise speed up either one.", True

    def _tables(self, number: int) -> Iterator[Advice]:
        times = self.timings.phases[number]
        for place, job in enumerate(times.jobs):
            visited = [t for t in self.timings.tables if t.rows and set(job.systems) & set(t.systems)]
            small = [table for table in visited if table.rows < min(FEW_ROWS, table.chunk_rows / 4)]
            if job.kind != "systems" or len(small) < MANY_TABLES:
                continue
            holders = collections.Counter(name for table in small for name in table.components)
            if splitters := [name for name, count in holders.most_common() if count < len(small)]:
                fix = f'They differ in {listed(splitters)}. `storage="sparse"` on those keeps rows together.'
            else:
                fix = "They differ only in shared values. Use an ordinary component for one with many values."
            rows = sum(table.rows for table in small) / len(small)
            problem = (
                f"`{name_of(job)}` visits {counted(len(visited), 'table')}, of which {len(small):,} are "
                f"nearly empty, with {rows:.1f} rows on average."
            )
            entries = sum(len(set(job.systems).intersection(table.systems)) for table in small)
            stake = times.work[:, place].clip(max=entries * TABLE_NS).sum() / self.frames
            yield Advice("tables", job.systems, problem, fix, float(stake))

    def _commands(self, number: int) -> Iterator[Advice]:
        times, systems = self.timings.phases[number], self.plan.phases[number].systems
        if times.commands:
            givers = [system.name for system in systems if system.gives_commands]
            work = times.sync_work
            share = work.serial_ns / max(work.serial_ns + work.shared_ns, 1)
            where = f"and {share:.0%} of that work is on one worker" if work.shared_ns else "on one worker"
            problem = (
                f"`{name_of(times.sync)}` applies {counted(times.commands / self.frames, 'command')} a frame "
                f"from {listed(givers)}, {where}."
            )
            fix = (
                'Declare components that come and go with `storage="sparse"` or `enableable=True`, and reset '
                "an entity in place of despawning it and spawning another."
            )
            stake = replay.sync_ns(work, self.workers) if share > 0.5 else work.serial_ns
            yield Advice("commands", tuple(givers), problem, fix, stake / self.frames, True)

    def _chunks(self, number: int) -> Iterator[Advice]:
        model, times = self.models[number], self.timings.phases[number]
        for place, job in enumerate(model.jobs):
            chunks, rows = (
                int(times.units[:, place].max(initial=0)),
                int(times.items[:, place].max(initial=0)),
            )
            if job.kind != "systems" or job.serial or not 0 < chunks < min(self.workers, rows):
                continue
            if times.work[:, place].sum() >= WORTH_A_REDESIGN * self.frame_ns * self.frames:
                problem = f"`{name_of(job)}` visits {counted(chunks, 'chunk')}, and a chunk has one worker."
                fix = "Give the world a smaller `chunk_bytes`."
                stake = self._saving(model.spread(place, min(rows, self.workers)), number)
                yield Advice("chunks", job.systems, problem, fix, stake, True)
