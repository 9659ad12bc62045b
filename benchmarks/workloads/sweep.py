"""A sweep of short runs on warm processes, beside the same runs in a plain loop."""

import logging
import sys
import time
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.race import Pace
from benchmarks.harness.side import OURS, Side
from ecsjobs import Commands, Entity, Read, Rng, Sum, Write, f32, f64
from ecsjobs.jobs.pool import available_cpus

LOOP, LOCAL, DASK = "A plain loop", f"{OURS}, local processes", f"{OURS}, Dask"
PACE = Pace(rounds=3, round_seconds=0, round_frames=1, warm_frames=0)
RUN_SECONDS = 0.005
UPKEEP = 0.01


@ecs.component
class Place:
    x: f32
    y: f32


@ecs.component
class Forager:
    energy: f32 = 1.0


@ecs.resource
class Land:
    richness: f32


@ecs.resource
class Total:
    energy: f64


@ecs.system
def wander(place: Write[Place], rng: Rng) -> None:
    place.x += rng.uniform(-1.0, 1.0)
    place.y += rng.uniform(-1.0, 1.0)


@ecs.system
def forage(place: Read[Place], forager: Write[Forager], land: Read[Land]) -> None:
    forager.energy += land.richness / (1 + abs(place.x) + abs(place.y)) - UPKEEP


@ecs.system
def starve(entity: Entity, forager: Read[Forager], commands: Commands) -> None:
    if forager.energy < 0:
        commands.despawn(entity)
        commands.spawn(Place(), Forager())


@ecs.system
def count(forager: Read[Forager], total: Sum[Total]) -> None:
    total.energy += forager.energy


schedule = ecs.Schedule(wander, forage, starve, count)


def model(seed: int, richness: float, frames: int) -> float:
    world = ecs.World(seed=seed)
    world.set_resource(Land(richness))
    world.spawn_batch(500, Place, Forager(np.linspace(0, 1, 500)))
    schedule.run(world, frames=frames, workers=1)
    return float(world.resource(Total).energy)


def frames_for(seconds: float) -> int:
    """So many frames that a run takes this long on this machine, building included."""

    def run_seconds(frames: int) -> float:
        start = time.perf_counter()
        model(0, 0.02, frames)
        return time.perf_counter() - start

    short, long = (float(np.median([run_seconds(frames) for _ in range(25)])) for frames in (10, 510))
    return 10 + max(round(500 * (seconds - short) / (long - short)), 0)


def measure(bench: Bench) -> None:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])  # as a script's or a notebook's model travels
    frames, cpus = frames_for(RUN_SECONDS), available_cpus()
    runs = ecs.parameter_grid(seed=range(bench.size(500, 5)), richness=[0, 0.01, 0.02, 0.04], frames=frames)
    results: dict[str, list[float]] = {}

    def side(name: str, run_all: Callable[[list[dict[str, Any]]], list[float]]) -> Side:
        def run(_frames: int, _threads: int | None) -> float:
            start = time.perf_counter()
            results[name] = run_all(runs)
            return time.perf_counter() - start

        run_all(runs[: 20 * cpus])
        return Side(name, run, lambda _: require(results[name] == results[LOOP], "other results"), (None,))

    def race(name: str, executor: Any) -> None:
        loop = side(LOOP, lambda some: [model(**run) for run in some])
        swept = side(name, lambda some: ecs.sweep(model, some, executor, progress=False))
        outcome = bench.race(f"{len(runs):,} runs of 5 ms, {name.partition(', ')[2]}", loop, swept, pace=PACE)
        ratio = outcome.ratio(name, LOOP)
        bench.at_most(
            f"{outcome.title}: time against their work divided by the CPUs", ratio and ratio * cpus, 1.2
        )

    race(LOCAL, None)
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        return bench.skip("Dask is not installed: `pip install distributed`.")
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet}
    cluster = LocalCluster(n_workers=cpus, threads_per_worker=1, silence_logs=logging.ERROR, **options)
    with cluster, Client(cluster) as client:
        race(DASK, client)
