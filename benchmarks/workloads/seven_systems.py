"""ecs_benchmark's frame of seven systems: heroes and monsters move, steer, die, come back and are drawn."""

import dataclasses
import math

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.fighters import KINDS, SYSTEMS, Screen
from benchmarks.ours.scene import DEFAULT_WORKERS
from benchmarks.peers import native
from benchmarks.reference.fighters import DT, HEIGHT, WIDTH, Fighters, state

# Rounds of ten frames, since every tenth steers; and few frames, since entities drift off the screen.
PACE = Pace(rounds=25, round_seconds=math.inf, round_frames=10, warm_frames=20)
LAYOUT = {kind: [field.name for field in dataclasses.fields(kind)] for kind in KINDS}


def side(fighters: Fighters) -> Side:
    world, schedule = ecs.World(), ecs.Schedule(*SYSTEMS)
    parts = [kind(*(fighters.first[name] for name in names)) for kind, names in LAYOUT.items()]
    world.spawn_batch(fighters.start.shape[1], *parts)
    world.set_resource(Screen(np.zeros((HEIGHT, WIDTH), np.uint8)))

    def check(frames: int) -> None:
        query, screen = world.query(*(ecs.Read[kind] for kind in KINDS)), world.resource(Screen).cells
        fields = {name: query.column(kind, name) for kind, names in LAYOUT.items() for name in names}
        require_identical(state(fields, screen), state(*fighters.after(frames)))
        require_identical(screen, fighters.after(frames)[1], "the screen")

    return Side(OURS, timed(lambda: schedule.run(world, dt=DT)), check, DEFAULT_WORKERS)


def _entt_side(fighters: Fighters, way: str) -> Side:
    def check(actual: np.ndarray, frames: int) -> None:
        require_identical(actual, state(*fighters.after(frames)))

    threads = [1] if way == "views" else []
    return native.side(f"{native.ENTT}, {way}", "entt_fighters", way, fighters.start, check, threads)


def measure(bench: Bench) -> None:
    for count in bench.size([10_000, 100_000], [3_000]):
        fighters = Fighters(count)
        peers = [bench.peer(_entt_side, fighters, way) for way in ("views", "group")]
        bench.race(f"{amount(count)} entities", side(fighters), *peers, pace=PACE)
