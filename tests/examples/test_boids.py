"""The boids example, against the same rules over every pair of boids."""

import numpy as np

from ecsjobs import Read
from examples import boids

FIELD = np.array([boids.WIDTH, boids.HEIGHT])


def state(world):
    flock = world.query(Read[boids.Position], Read[boids.Velocity])
    place = np.column_stack([flock.column(boids.Position, axis) for axis in "xy"])
    return place.astype(float), flock.column(boids.Velocity, "value").astype(float)


def shortest(offsets):
    return (offsets + FIELD / 2) % FIELD - FIELD / 2


def test_a_frame_agrees_with_brute_force():
    world, dt = boids.new_world(1500), 1 / 60
    boids.schedule.run(world, frames=60)
    place, velocity = state(world)
    boids.schedule.run(world, dt=dt, workers=3)

    towards = shortest(place[None] - place[:, None])
    distance = np.linalg.norm(towards, axis=2, keepdims=True)
    seen, crowding = distance <= boids.SIGHT, (distance > 0) & (distance < boids.PERSONAL_SPACE)
    assert crowding.any() and (seen & (abs(place[None] - place[:, None]) > 100)).any(), "none across a seam"
    steering = (seen * (boids.COHESION * towards + boids.ALIGNMENT * velocity)).sum(1) / seen.sum(1)
    steering -= boids.SEPARATION * (crowding * towards / np.where(crowding, distance, 1)).sum(1)
    velocity += steering * dt
    velocity *= boids.SPEED / np.linalg.norm(velocity, axis=1, keepdims=True)

    new_place, new_velocity = state(world)
    np.testing.assert_allclose(new_velocity, velocity, atol=1e-3)
    np.testing.assert_allclose(shortest(new_place - place), velocity * dt, atol=1e-3)


def test_flocks_form_alike_on_any_worker_count():
    digests = set()
    for workers in (1, 2, 16):
        world = boids.new_world(5000)
        assert boids.alignment(world) < 0.05
        boids.schedule.run(world, frames=300, workers=workers)
        assert boids.alignment(world) > 0.1
        digests.add(world.digest())
    assert len(digests) == 1
