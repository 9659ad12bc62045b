import itertools
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from kit import Position, Velocity

import ecsjobs as ecs
from ecsjobs import *
from ecsjobs.profiling import load
from ecsjobs.profiling.tuning import Tuning, default_counts


@ecs.system
def move(pos: Write[Position], vel: Read[Velocity]):
    pos.x += vel.x


def test_trials_alternate_over_the_same_frames_of_copies(world, monkeypatch):
    world.spawn_batch(300, Position, Velocity(1, 0))
    seen, counts, run = [], [], ecs.Schedule.run

    @ecs.job(python=True)
    def log(time: Read[Time]):
        seen.append((time.frame, time.dt))

    def spy(schedule, copy, frames, dt, workers, *more):
        counts.extend([workers] * (frames == 2))
        run(schedule, copy, frames, dt, workers, *more)

    monkeypatch.setattr(ecs.Schedule, "run", spy)
    digest = world.digest()
    with ecs.record() as trace:
        tuning = ecs.tune(ecs.Schedule(move, log), world, frames=2, dt=0.5, workers=[3, 1, 2, 1], trials=3)
    assert world.digest() == digest and not trace.spans
    assert counts[1:] == [1, 2, 3, 3, 2, 1, 1, 2, 3]
    assert seen == [(0, 0.5), (1, 0.5), (2, 0.5)] * 10
    assert {count: len(times) for count, times in tuning.trials.items()} == {1: 3, 2: 3, 3: 3}
    assert f"workers={tuning.workers}" in str(tuning) and "`log` in Python" in str(tuning)


def test_defaults_on_an_empty_world(world):
    tuning = ecs.tune(ecs.Schedule(move), world, frames=1)
    assert tuning.workers in tuning.trials and 1 in tuning.trials
    assert "Python" not in str(tuning)


@pytest.mark.parametrize(
    ("trials", "chosen"),
    [
        ({1: [100] * 3, 2: [55] * 3, 4: [30] * 3}, 4),
        ({1: [100] * 3, 2: [51] * 3, 4: [50] * 3}, 2),
        ({1: [100] * 3, 2: [45, 56, 70], 4: [40, 50, 65]}, 2),
        ({1: [100] * 3, 2: [56] * 3, 4: [50, 50, 50, 50, 900]}, 4),
        ({1: [10] * 3, 2: [12] * 3}, 1),
    ],
    ids=["clear gain", "within 3%", "within the spread", "an outlier", "a loss"],
)
def test_fewer_workers_win_a_tie(trials, chosen):
    assert Tuning(trials, 1).workers == chosen


def test_it_prints_as_a_table():
    assert str(Tuning({1: [2e6] * 3, 2: [0.9e6, 1e6, 1.1e6], 4: [0.99e6] * 3}, 20)).splitlines() == [
        "Workers    Frame  Spread  Speed-up",
        "1        2.00 ms    0.0%     1.00x",
        "2        1.00 ms   10.0%     2.00x  <- use this",
        "4         990 us    0.0%     2.02x  no clear gain",
        "Medians of 3 trials of 20 frames; spread is the interquartile range. Pass `workers=2`.",
    ]


def test_default_counts():
    assert [default_counts(cpus) for cpus in (1, 2, 10)] == [[1], [1, 2], [1, 2, 3, 4, 6, 8, 10]]


@pytest.mark.parametrize(
    "bad",
    [{"frames": 0}, {"trials": 0}, {"workers": []}, {"workers": 4}, {"workers": [0]}, {"dt": -1}],
    ids=str,
)
def test_bad_settings_are_named(bad, world):
    with pytest.raises(ValueError, match=f"`{next(iter(bad))}`"):
        ecs.tune(ecs.Schedule(move), world, **bad)


def test_swapped_arguments(world):
    with pytest.raises(ecs.DeclarationError, match="a Schedule and then a World"):
        ecs.tune(world, ecs.Schedule(move))


@pytest.mark.parametrize(
    "others, workers, warned", [(0.0, 2, False), (1.5, 2, True), (2.0, 2, False), (3.0, 2, True)]
)
def test_it_warns_when_other_processes_took_cpus_that_it_needed(monkeypatch, others, workers, warned):
    cpus, clock = 2 if others < 2 else 4, itertools.count()
    monkeypatch.setattr(
        load, "time", SimpleNamespace(process_time=lambda: 0.0, perf_counter=lambda: next(clock))
    )
    readings = iter([[0.0] * cpus, [others / cpus] * cpus])
    monkeypatch.setattr(load, "_busy_seconds", lambda: next(readings))
    tuning = ecs.tune(ecs.Schedule(), ecs.World(), frames=1, trials=1, workers=[1, workers])
    assert ("other processes disturbed the trials" in str(tuning)) == warned


def test_busy_processes_are_noticed():
    spin = [sys.executable, "-c", "print(flush=True)\nwhile True: pass"]
    spinners = [subprocess.Popen(spin, stdout=subprocess.PIPE) for _ in range(2)]
    try:
        for spinner in spinners:
            spinner.stdout.readline()
        others = load.OtherLoad()
        time.sleep(0.5)
        assert others.taken_from(os.cpu_count()) > 0
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.communicate()
