"""Entities move for ten frames, and are then replaced through `Commands`."""

from dataclasses import replace

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.units import amount
from benchmarks.ours.mortals import linked_scene, marked_scene, scene
from benchmarks.ours.prediction import predicted_ns
from benchmarks.peers import native
from benchmarks.reference.churn import LIFETIME

# Rows keep their first order only until every entity has been replaced.
PACE = Pace(warm_frames=2 * LIFETIME)
FINE_PACE = replace(PACE, rounds=41, round_frames=LIFETIME, round_seconds=0)


@ecs.component(storage="sparse")
class Selected: ...


@ecs.component
class Scenery: ...


def _beside(count: int, others: int, name: str, linked: bool) -> Side:
    """With `others` more entities, of another table, that have a sparse component or a parent."""
    plain = scene(count, others + 1)

    def populate(world: ecs.World) -> np.ndarray:
        ids, root, scenery = plain.populate(world), world.spawn(Scenery), world.spawn_batch(others, Scenery)
        if linked:
            world.relate(scenery, ecs.ChildOf, root)
        else:
            world.add(scenery, Selected)
        return ids

    return replace(plain, populate=populate).side(name)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 5_000)
    title, ways = f"{amount(count)} entities", ("views", "group")
    peers = [bench.peer(native.entt_churn, count, through) for through in ways]
    bench.faster_than(bench.race(title, scene(count).side(), *peers, pace=PACE), native.ENTT, 2)

    peers = [bench.peer(native.entt_marked_churn, count, through) for through in ways]
    bench.race(f"{title}, each with a sparse component", marked_scene(count).side(), *peers, pace=PACE)
    # EnTT has no links.
    sides = scene(count).side("with none"), linked_scene(count).side("with a parent")
    bench.race(f"{title}, each with a link", *sides, pace=PACE, ratios_only=True)

    sides = [
        _beside(count, others, f"beside {amount(others)} {what}", what == "linked")
        for others in (1, count // 100)
        for what in ("sparse", "linked")
    ]
    race = bench.race(f"{title}, and others", scene(count).side(), *sides, pace=FINE_PACE, ratios_only=True)
    for side in sides:
        bench.at_most(f"Time {side.name}, against none", race.ratio(side.name, OURS), 1.05)

    alone = scene(count).side()
    alone.advance(PACE.warm_frames, 1)
    predicted = predicted_ns(lambda: alone.advance(LIFETIME, 1))
    bench.at_least("Predicted speed-up on 16 workers", predicted[1] / predicted[16], 6)
