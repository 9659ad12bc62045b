"""The time of `uneven` on two workers: predicted from traces on one worker, and measured."""

from dataclasses import replace

import ecsjobs as ecs
from benchmarks.harness.bench import FINE_PACE, Bench
from benchmarks.harness.machine import cpu_count
from benchmarks.harness.side import Side, Unavailable
from benchmarks.harness.units import amount
from benchmarks.ours import logistic
from benchmarks.workloads import uneven


def measure(bench: Bench) -> None:
    if cpu_count() < 2 and not bench.quick:
        raise Unavailable("a prediction for two workers: this machine has one CPU")
    count = bench.size(100_000, 5_000)
    scene = logistic.scene(uneven.steps(count))
    alone, measured = scene.side(), replace(scene.side("measured"), threads=(2,))

    def predict(frames: int, workers: int | None) -> float:
        with ecs.record() as trace:
            alone.advance(frames, 1)
        return frames * trace.summary().profiles[0].predicted_ns[workers] / 1e9

    predicted = Side("predicted", predict, alone.check, threads=(2,))
    race = bench.race(
        f"uneven, {amount(count)} entities", predicted, measured, pace=FINE_PACE, ratios_only=True
    )
    error = abs(race.ratio(predicted.name, measured.name) - 1)
    bench.at_most("Error of the prediction for 2 workers", 100 * error, 15, "%")
