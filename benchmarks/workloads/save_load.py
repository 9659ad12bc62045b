"""A world to a file and back, beside NumPy's uncompressed archive of the same columns."""

import os
import tempfile
from pathlib import Path

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require, require_identical
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.particles import LAYOUT, scene
from benchmarks.reference.particles import FIELDS, Particles

NUMPY = "NumPy"


def our_sides(particles: Particles, path: Path) -> tuple[Side, Side]:
    world, frame8 = ecs.World(), scene(particles)
    ids = frame8.populate(world)

    def load() -> ecs.World:
        return ecs.World.load(path, list(LAYOUT))

    def check(_times: int) -> None:
        loaded = load()
        frame8.check(loaded, ids, 0)
        require(loaded.digest() == world.digest(), "the loaded world has another digest")

    return Side(OURS, timed(lambda: world.save(path)), check), Side(OURS, timed(load), check)


def numpy_sides(particles: Particles, path: Path) -> tuple[Side, Side]:
    named = dict(zip(FIELDS, particles.start, strict=True))

    def load() -> list[np.ndarray]:
        with np.load(path) as archive:
            return [archive[field] for field in FIELDS]

    def check(_times: int) -> None:
        require_identical(np.stack(load()), particles.start)

    return Side(NUMPY, timed(lambda: np.savez(path, **named)), check), Side(NUMPY, timed(load), check)


def flushed_side(particles: Particles, path: Path) -> Side:
    """`save` waits for the disk and `numpy.savez` does not. This shows how much of the gap that is."""
    named = dict(zip(FIELDS, particles.start, strict=True))

    def save() -> None:
        with open(path, "wb") as file:
            np.savez(file, **named)
            file.flush()
            os.fsync(file.fileno())

    def check(_times: int) -> None:
        with np.load(path) as archive:
            require_identical(np.stack([archive[field] for field in FIELDS]), particles.start)

    return Side("NumPy, flushed to disk", timed(save), check)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 2_000)
    particles = Particles(count)
    with tempfile.TemporaryDirectory() as folder:
        ours = our_sides(particles, Path(folder, "world.ecs"))
        theirs = numpy_sides(particles, Path(folder, "columns.npz"))
        saving, loading = zip(ours, theirs, strict=True)
        flushed = flushed_side(particles, Path(folder, "flushed.npz"))
        for verb, sides in (("Saving", (*saving, flushed)), ("Loading", loading)):
            bench.within(bench.race(f"{verb} {amount(count)} entities", *sides), NUMPY, 2)
