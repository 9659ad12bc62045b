"""Resident memory, each figure from a process of its own."""

from benchmarks.harness.bench import Bench
from benchmarks.harness.processes import announce, in_new_process
from benchmarks.harness.resident import require_resident_bytes, resident_bytes
from benchmarks.harness.units import amount
from benchmarks.ours import mortals
from benchmarks.ours.particles import scene
from benchmarks.reference.particles import FIELDS, Particles

MOST_BYTES_EACH = 1.5 * 4 * len(FIELDS) + 32
ID_BYTES = 8
# Over the full run, a leak of 12 bytes a frame exceeds this.
MOST_GROWTH_MB = 1


def bytes_each(count: int) -> float:
    # A small world first, so that the compiler's and the pool's memory is not charged to the entities.
    scene(Particles(10_000)).side().run(1, None)
    frame8 = scene(Particles(count))
    before = resident_bytes()
    side = frame8.side()
    side.run(3, None)
    used = resident_bytes() - before
    side.check(3)
    # The side keeps the ids for its check; the world doesn't need them.
    return used / count - ID_BYTES


def growth_over_churn(count: int, frames: int) -> int:
    """Bytes gained after the first tenth of the frames, in which buffers reach their size."""
    side = mortals.scene(count).side()
    side.run(frames // 10, None)
    before = resident_bytes()
    side.run(frames - frames // 10, None)
    gained = resident_bytes() - before
    side.check(frames)
    return gained


def measure(bench: Bench) -> None:
    require_resident_bytes()
    for count in bench.size([1_000_000, 10_000_000], [10_000]):
        title = f"frame8, {amount(count)} entities"
        announce(title)
        used = in_new_process(f"{__name__}:bytes_each", count)
        bench.at_most(f"{title}: memory for each", used, MOST_BYTES_EACH, "bytes")
    count, frames = bench.size((10_000, 100_000), (1_000, 50))
    title = f"churn, {amount(count)} entities, {amount(frames)} frames"
    announce(title)
    bench.at_most(f"{title}: growth", growth_over_churn(count, frames) / 1e6, MOST_GROWTH_MB, "MB")
