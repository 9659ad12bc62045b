"""Rewinding frame8's world, beside copying and hashing as many bytes."""

import hashlib

import numpy as np

import ecsjobs as ecs
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side, timed
from benchmarks.harness.units import amount
from benchmarks.ours.particles import LAYOUT, scene
from benchmarks.reference.particles import Particles

COPY, SHA256 = "A plain copy", "hashlib.sha256"
ID_BYTES = 8


def copy_side(size: int) -> Side:
    source, target = (
        np.random.default_rng(0).integers(256, size=size, dtype=np.uint8),
        np.zeros(size, np.uint8),
    )
    return Side(
        COPY, timed(lambda: np.copyto(target, source)), lambda _: require((target == source).all(), "differs")
    )


def hash_side(particles: Particles) -> Side:
    """A digest hashes the living ids, and for each component its holders' ids and its fields."""
    content = particles.start.tobytes() + bytes(ID_BYTES * particles.start.shape[1] * (len(LAYOUT) + 1))
    return Side(SHA256, timed(lambda: hashlib.sha256(content).digest()), None)


def measure(bench: Bench) -> None:
    count = bench.size(1_000_000, 2_000)
    particles, world = Particles(count), ecs.World()
    frame8 = scene(particles)
    ids, snapshot, digest = frame8.populate(world), world.snapshot(), world.digest()

    def check(_times: int) -> None:
        world.despawn(ids[::2])
        world.restore(snapshot)
        frame8.check(world, ids, 0)
        require(world.digest() == digest, "the restored world has another digest")

    calls = {
        "snapshot(into=)": lambda: world.snapshot(into=snapshot),
        "restore": lambda: world.restore(snapshot),
    }
    for name, call in calls.items():
        race = bench.race(
            f"{name}, {amount(count)} entities", Side(OURS, timed(call), check), copy_side(snapshot.nbytes)
        )
        bench.within(race, COPY, 1.5)
    race = bench.race(
        f"digest, {amount(count)} entities", Side(OURS, timed(world.digest), check), hash_side(particles)
    )
    bench.within(race, SHA256, 1.3)
