"""frame8 where each entity lacks each of five components one time in four."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.harness.bench import PROCESS_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.processes import announce, in_new_process
from benchmarks.harness.side import Side
from benchmarks.harness.units import amount
from benchmarks.ours.particles import scene
from benchmarks.peers import native
from benchmarks.reference.particles import Particles
from benchmarks.workloads import tiny100
from ecsjobs.native import cache


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 5_000)
    particles = Particles(count, mixed=True)
    race = bench.race(
        f"{amount(count)} entities", scene(particles).side(), bench.peer(native.entt_mixed8, particles)
    )
    bench.faster_than(race, native.ENTT, 2.5)
    if not bench.quick:
        _measure_compiling(bench)


def compile_runtime() -> None:
    """Compile what every schedule needs, which would otherwise hide the difference between two."""
    tiny100.scene(components=1).side().run(1, None)


def first_frame(mixed: bool) -> tuple[float, int]:
    """Its seconds, and how much it compiled."""
    compile_runtime()
    side = scene(Particles(10_000, mixed)).side()
    before = cache.statistics.compiled
    seconds = side.run(1, None)
    compiled = cache.statistics.compiled - before
    side.check(1)
    return seconds, compiled


def _measure_compiling(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as runtime_cache:
        announce("compiling the runtime")
        in_new_process(f"{__name__}:compile_runtime", environment={"ECSJOBS_CACHE": runtime_cache})
        sides = [_compiling(name, Path(runtime_cache)) for name in ("frame8", "mixed8")]
        race = bench.race("First frame, compiling its systems", *sides, pace=PROCESS_PACE)
    bench.at_most("Compile time against frame8", race.ratio("mixed8", "frame8"), 3)


def _compiling(name: str, runtime_cache: Path) -> Side:
    counts = []

    def run(_frames: int, _threads: int | None) -> float:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree(runtime_cache, folder, copy_function=shutil.copy, dirs_exist_ok=True)
            seconds, compiled = in_new_process(
                f"{__name__}:first_frame", name == "mixed8", environment={"ECSJOBS_CACHE": folder}
            )
        counts.append(compiled)
        return seconds

    return Side(name, run, lambda _: require(all(counts), "the systems came from a cache"), threads=(None,))
