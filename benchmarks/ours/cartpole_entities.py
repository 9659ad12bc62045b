"""CartPole as one world, with an entity for each environment."""

from collections.abc import Callable

import numpy as np

import ecsjobs as ecs
from ecsjobs import Array, Rng, Write, f32, f64, i32
from examples.cartpole import DT, MOST_ANGLE, MOST_STEPS, MOST_X, moved


@ecs.component
class Pole:
    x: f64
    speed: f64
    angle: f64
    spin: f64
    right: i32
    steps: i32
    seen: Array[f32, 4]
    reward: f64
    terminated: bool = False
    truncated: bool = True


@ecs.system
def push(pole: Write[Pole], rng: Rng) -> None:
    if pole.terminated or pole.truncated:
        pole.x, pole.speed = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        pole.angle, pole.spin = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
        pole.steps, pole.reward = 0, 0.0
    else:
        pole.x, pole.speed, pole.angle, pole.spin = moved(
            pole.x, pole.speed, pole.angle, pole.spin, pole.right
        )
        pole.steps, pole.reward = pole.steps + 1, 1.0
    pole.terminated = abs(pole.x) > MOST_X or abs(pole.angle) > MOST_ANGLE
    pole.truncated = pole.steps >= MOST_STEPS
    pole.seen[0], pole.seen[1], pole.seen[2], pole.seen[3] = pole.x, pole.speed, pole.angle, pole.spin


SCHEDULE = ecs.Schedule(push)


def stepper(world: ecs.World, count: int, workers: int) -> Callable[[np.ndarray], np.ndarray]:
    """Its steps copy out what a vector environment returns, and give the third."""
    world.spawn_batch(count, Pole)
    (poles,) = world.query(Pole).arrays()

    def step(actions: np.ndarray) -> np.ndarray:
        poles.right[:] = actions
        SCHEDULE.run(world, dt=DT, workers=workers)
        return [column.copy() for column in (poles.seen, poles.reward, poles.terminated, poles.truncated)][2]

    return step
