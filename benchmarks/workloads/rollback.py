"""The game of examples/rollback.py: restoring and playing 8 frames again, beside a game that only goes on."""

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side, timed
from examples.rollback import FIRE, LEFT, THRUST, new_world, play_frame, schedule

FRAMES, ALONE = 8, "The frames alone"


def _under_way() -> ecs.World:
    world = new_world(0)
    for _ in range(100):
        play_frame(world, [FIRE | LEFT, FIRE | THRUST])
    return world


def measure(bench: Bench) -> None:
    world, twin, onward = _under_way(), _under_way(), _under_way()
    snapshot = world.snapshot()
    schedule.run(twin, frames=FRAMES)

    def roll_back() -> None:
        world.restore(snapshot)
        schedule.run(world, frames=FRAMES)

    race = bench.race(
        f"Restore and {FRAMES} frames, 500 entities",
        Side(
            OURS, timed(roll_back), lambda _: require(world.digest() == twin.digest(), "the replay differs")
        ),
        Side(ALONE, timed(lambda: schedule.run(onward, frames=FRAMES)), lambda _: onward.check()),
        pace=FINE_PACE,
    )
    bench.within(race, ALONE, 1.5)
