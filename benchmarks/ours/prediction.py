"""What a trace predicts for other worker counts."""

import statistics
from collections.abc import Callable

import ecsjobs as ecs

TRACES = 7


def predicted_ns(run: Callable[[], object]) -> dict[int, float]:
    """By worker count, the median over several traces of `run`."""
    predictions = []
    for _ in range(TRACES):
        with ecs.record() as trace:
            run()
        predictions.append(trace.summary().profiles[0].predicted_ns)
    return {count: statistics.median(each[count] for each in predictions) for count in predictions[0]}
