"""Thousands of examples/arena.py's worlds, a frame to a call, beside one world's frames in native code."""

import copy
import time
from collections.abc import Callable

import ecsjobs as ecs
from benchmarks.harness.bench import PROCESS_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.processes import in_new_process
from benchmarks.harness.resident import require_resident_bytes, resident_bytes
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from examples.arena import START, STEP

NATIVE, LOOP, COPIES = "As many frames of one world, in one call", "A loop over worlds", "Copies"


def _template() -> ecs.World:
    START.run(world := ecs.World(), dt=0)
    return world


def _check(world: ecs.World, frames: int) -> None:
    STEP.run(alone := _template().copy(seed=world.seed), frames=frames, workers=1)
    require(world.digest() == alone.digest(), f"the world of seed {world.seed} differs from one run alone")


def _side(
    name: str, frame: Callable[[int | None], object], check: Callable[[int], None], *threads: int
) -> Side:
    return Side(
        name, lambda frames, workers: timed(lambda: frame(workers))(frames, None), check, threads or [1]
    )


def _batch_side(count: int) -> Side:
    worlds = ecs.Worlds(_template(), range(count))

    def check(frames: int) -> None:
        for world in copy.copy(worlds[:: max(count // 16, 1)]):
            _check(world, frames)

    return _side(OURS, lambda workers: STEP.run(worlds, workers=workers), check, 1, 2)


def _loop_side(count: int) -> Side:
    """So few worlds, run so often, that they stay in the cache."""
    worlds = [_template().copy(seed=seed) for seed in range(8)]

    def frame(_workers: int | None) -> None:
        for world in worlds * (count // 8):
            STEP.run(world, workers=1)

    return _side(LOOP, frame, lambda frames: _check(worlds[-1], frames * (count // 8)))


def _making_side(name: str, make: Callable[[], list[ecs.World] | list[ecs.Worlds]]) -> Side:
    """Binding happens in the first frame."""

    def run(times: int, _threads: int | None) -> float:
        start = time.perf_counter()
        for _ in range(times):
            for each in make():
                STEP.run(each, workers=1)
        return time.perf_counter() - start

    return Side(name, run, None)


def bytes_beyond_data(count: int) -> float:
    template = _template()
    STEP.run(ecs.Worlds(template, range(64)), frames=50)  # so that compiling and the pool are not counted
    before, worlds = resident_bytes(), ecs.Worlds(template, range(count))
    STEP.run(worlds, frames=50)
    used = resident_bytes() - before
    return used / count - sum(len(table) * table.row_bytes for table in template._store.tables)


def measure(bench: Bench) -> None:
    count, template, one = bench.size(4096, 16), _template(), _template()
    title = f"{amount(count)} worlds of {len(template)} entities"
    native = _side(NATIVE, lambda _: STEP.run(one, frames=count, workers=1), lambda _: one.check())
    race = bench.race(title, _batch_side(count), native, _loop_side(count))
    ours = {timing.threads: timing.seconds for timing in race.timings if timing.side == OURS}
    bench.at_most(
        "A world's frame on one worker: time against its native frame", ours[1] / race.seconds(NATIVE), 1.5
    )
    bench.at_least("Speed on two workers against one", ours[1] / ours[2], 1.8)

    together = _making_side(OURS, lambda: [ecs.Worlds(template, range(count))])
    apart = _making_side(COPIES, lambda: (template.copy(seed=seed) for seed in range(count)))
    bench.within(bench.race(f"Making and binding {title}", together, apart, pace=PROCESS_PACE), COPIES, 0.1)

    require_resident_bytes()
    beyond = in_new_process(f"{__name__}:bytes_beyond_data", count)
    bench.at_most("Memory for a world, beyond its ids and columns", beyond / 1024, 16, "KiB")
