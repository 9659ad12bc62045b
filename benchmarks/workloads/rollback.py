"""The game of examples/rollback.py: restoring and playing 8 frames again, beside only those frames."""

import time

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side
from examples.rollback import FIRE, LEFT, THRUST, new_world, play_frame, schedule

FRAMES, ALONE = 8, "The frames alone"


def _under_way() -> ecs.World:
    world = new_world(0)
    for _ in range(100):
        play_frame(world, [FIRE | LEFT, FIRE | THRUST])
    return world


def _side(name: str, rolls_back: bool) -> Side:
    """Both time frames that have just been played once, since the processor learns their branches."""
    world, twin = _under_way(), _under_way()
    snapshot = world.snapshot()

    def run(times: int, _threads: int | None) -> float:
        seconds = 0.0
        for _ in range(times):
            if rolls_back:
                world.snapshot(into=snapshot)
            schedule.run(world if rolls_back else twin, frames=FRAMES, workers=1)
            start = time.perf_counter()
            if rolls_back:
                world.restore(snapshot)
            schedule.run(world, frames=FRAMES, workers=1)
            seconds += time.perf_counter() - start
        return seconds

    def check(times: int) -> None:
        schedule.run(straight := _under_way(), frames=times * FRAMES)
        require(world.digest() == straight.digest(), "it differs from a game that never rolled back")

    return Side(name, run, check)


def measure(bench: Bench) -> None:
    title = f"Restore and {FRAMES} frames, 500 entities"
    bench.within(bench.race(title, _side(OURS, True), _side(ALONE, False), pace=FINE_PACE), ALONE, 1.5)
