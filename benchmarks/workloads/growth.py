"""Each stage's time, and the memory, along three axes. Every row comes from a process of its own."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.processes import announce, in_new_process
from benchmarks.harness.resident import require_resident_bytes, resident_bytes
from benchmarks.harness.units import duration, number
from benchmarks.ours import particles
from benchmarks.ours.scene import Scene, runner
from benchmarks.reference.particles import Particles
from benchmarks.workloads import fragmented, tiny100
from ecsjobs.native import cache

# Odd in all with the first frame, since fragmented's frames undo each other in pairs.
STEADY_FRAMES = 40
STAGES = ["Spawning", "Planning", "First frame", "Compiled in it", "Steady frame", "Memory"]


@dataclass(frozen=True)
class Axis:
    title: str
    scene: Callable[[int], Scene]
    sizes: list[int]
    ratios_only: bool = False
    """Other workloads give the larger sizes' steady frame and memory, so here they are multiples."""


AXES = {
    "Entities": Axis(
        "Entities: frame8",
        lambda count: particles.scene(Particles(count)),
        [10_000, 100_000, 1_000_000, 10_000_000],
        ratios_only=True,
    ),
    "Systems": Axis(
        "Systems: each writes one of 10 components, on that component's 1,000 entities",
        lambda count: tiny100.scene(components=10, entities_each=1_000, systems_each=count // 10),
        [10, 100, 1_000],
    ),
    "Archetypes": Axis(
        "Archetypes: one system over 1M entities",
        lambda count: fragmented.scene(1_000_000, count),
        [1, 10, 100, 1_000, 10_000],
    ),
}


def row(name: str, size: int) -> tuple[list[str], float, float]:
    """The cells up to the first frame, the seconds of a steady frame, and the bytes of memory."""
    axis = AXES[name]
    # The smallest size first, so that loading the compiler and the pool is not charged to this one.
    axis.scene(axis.sizes[0]).side().run(1, None)
    scene = axis.scene(size)
    memory_before, compiled_before = resident_bytes(), cache.statistics.compiled

    started = time.perf_counter()
    world = ecs.World()
    ids = scene.populate(world)
    spawned = time.perf_counter()
    schedule = ecs.Schedule(*scene.systems)
    planned_systems = sum(len(stage.systems) for stage in schedule.plan.stages)
    planned = time.perf_counter()
    run = runner(schedule, world)
    first = run(1, None)
    compiled = cache.statistics.compiled - compiled_before
    steady = statistics.median(run(1, None) for _ in range(STEADY_FRAMES))
    memory = resident_bytes() - memory_before - ids.nbytes

    require(planned_systems == len(scene.systems), f"the plan has {planned_systems} systems")
    scene.check(world, ids, 1 + STEADY_FRAMES)
    setup = map(duration, (spawned - started, planned - spawned, first))
    return [f"{size:,}", *setup, str(compiled)], steady, memory


def measure(bench: Bench) -> None:
    require_resident_bytes()
    for name, axis in AXES.items():
        rows = []
        for size in bench.size(axis.sizes, axis.sizes[:1]):
            announce(f"{size:,} {name.lower()}")
            rows.append(row(name, size) if bench.quick else in_new_process(f"{__name__}:row", name, size))
        bench.table(axis.title, [name, *STAGES], list(_cells(axis, rows)))


def _cells(axis: Axis, rows: list[tuple[list[str], float, float]]) -> Iterator[list[str]]:
    first_cells, first_steady, first_memory = rows[0]
    for cells, steady, memory in rows:
        if axis.ratios_only and cells is not first_cells:
            yield [
                *cells,
                *(f"{number(r)}x the first" for r in (steady / first_steady, memory / first_memory)),
            ]
        else:
            yield [*cells, duration(steady), f"{number(memory / 1e6)} MB"]
