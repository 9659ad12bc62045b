"""The same entities in one archetype, in many, and in many beside emptied ones."""

from dataclasses import replace

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.checks import require_identical
from benchmarks.harness.side import Side
from benchmarks.ours import columns
from benchmarks.ours.scene import Scene
from ecsjobs import Read, Time, Write, f32

ENTITIES_EACH = 100
TAGS = [columns.declare(f"Bit{bit}") for bit in range(14)]


@ecs.component
class Level:
    value: f32


@ecs.system
def double_or_halve(level: Write[Level], time: Read[Time]) -> None:
    if time.frame % 2 == 0:
        level.value *= 2.0
    else:
        level.value *= 0.5


def scene(count: int, archetypes: int, emptied: int = 0) -> Scene:
    start = 1 + np.random.default_rng(0).random(count, np.float32)

    def populate(world: ecs.World) -> np.ndarray:
        ids = []
        for number, values in enumerate(np.split(start, archetypes)):
            ids.append(world.spawn_batch(len(values), Level(values), *_tags(number)))
            # Emptied tables lie between the others, as they would after a long game.
            for extra in range(archetypes + number, archetypes + emptied, archetypes):
                world.despawn(world.spawn_batch(ENTITIES_EACH, Level, *_tags(extra)))
        return np.concatenate(ids)

    def check(world: ecs.World, ids: np.ndarray, frames: int) -> None:
        require_identical(columns.read(world, {Level: ["value"]}, ids)[0], start * (1 + frames % 2))

    return Scene([double_or_halve], populate, check)


def side(name: str, count: int, archetypes: int, emptied: int = 0) -> Side:
    plain = scene(count, archetypes, emptied).side(name)

    def check(frames: int) -> None:
        # Two frames undo each other, so one state alone could be that of a system that never ran.
        plain.check(frames)
        plain.run(1, None)
        plain.check(frames + 1)

    return replace(plain, check=check)


def measure(bench: Bench) -> None:
    many = bench.size(1024, 16)
    count = many * ENTITIES_EACH
    whole = side("one archetype", count, 1)
    split = side(f"{many:,} archetypes", count, many)
    littered = side(f"{many:,} and {4 * many:,} emptied", count, many, emptied=4 * many)
    race = bench.race(f"{count:,} entities", whole, split, littered, pace=FINE_PACE)
    bench.at_most("Time against one archetype", race.ratio(littered.name, whole.name), 4)
    bench.at_most(
        "Time with the emptied archetypes against without", race.ratio(littered.name, split.name), 1.05
    )


def _tags(number: int) -> list[type]:
    return [tag for bit, tag in enumerate(TAGS) if number >> bit & 1]
