"""Gymnasium's CartPole-v1 as two jobs, balanced in many worlds at once by a rule of thumb.

python examples/cartpole.py [--worlds N] [--steps N]
"""

import argparse
import math
import time

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv

import ecsjobs as ecs
from ecsjobs import Array, Episode, Read, Rng, Time, Write, f32, f64, i64

# From Barto, Sutton and Anderson (1983), as Gymnasium has them.
GRAVITY, CART_MASS, POLE_MASS, HALF_POLE, FORCE, DT = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
MOST_X, MOST_ANGLE, MOST_STEPS = 2.4, math.radians(12), 500


@ecs.resource
class Cart:
    x: f64
    speed: f64
    angle: f64
    spin: f64


@ecs.resource
class Push:
    right: i64


@ecs.resource
class Sight:
    state: Array[f32, 4]


def moved(x: float, speed: float, angle: float, spin: float, right: int) -> tuple[float, float, float, float]:
    sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
    shove = ((FORCE if right else -FORCE) + POLE_MASS * HALF_POLE * spin * spin * sin) / mass
    turning = (GRAVITY * sin - cos * shove) / (HALF_POLE * (4 / 3 - POLE_MASS * cos * cos / mass))
    speeding = shove - POLE_MASS * HALF_POLE * turning * cos / mass
    return x + DT * speed, speed + DT * speeding, angle + DT * spin, spin + DT * turning


def show(cart: Cart, sight: Sight) -> None:
    sight.state[0], sight.state[1], sight.state[2], sight.state[3] = cart.x, cart.speed, cart.angle, cart.spin


@ecs.job
def stand_up(cart: Write[Cart], sight: Write[Sight], rng: Rng) -> None:
    cart.x, cart.speed = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
    cart.angle, cart.spin = rng.uniform(-0.05, 0.05), rng.uniform(-0.05, 0.05)
    show(cart, sight)


@ecs.job
def push(
    cart: Write[Cart], action: Read[Push], sight: Write[Sight], episode: Write[Episode], now: Read[Time]
) -> None:
    cart.x, cart.speed, cart.angle, cart.spin = moved(cart.x, cart.speed, cart.angle, cart.spin, action.right)
    episode.reward = 1.0
    episode.terminated = abs(cart.x) > MOST_X or abs(cart.angle) > MOST_ANGLE
    episode.truncated = now.frame + 1 >= MOST_STEPS
    show(cart, sight)


START, STEP = ecs.Schedule(stand_up), ecs.Schedule(push)


def make(count: int, workers: int | None = None) -> VectorEnv:
    most = np.array([2 * MOST_X, np.inf, 2 * MOST_ANGLE, np.inf], np.float32)
    return ecs.vector_env(
        ecs.World(),
        count,
        start=START,
        step=STEP,
        action=Push,
        observation=Sight,
        action_space=spaces.Discrete(2),
        observation_space=spaces.Box(-most, most),
        dt=DT,
        workers=workers,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=1100)
    options = parser.parse_args()
    if min(options.worlds, options.steps) < 1:
        parser.error("--worlds and --steps are 1 or more")

    env = make(options.worlds)
    seen, _ = env.reset(seed=0)
    STEP.compile(ecs.World())
    fallen, lasted, start = 0, 0, time.perf_counter()
    for _ in range(options.steps):
        seen, _, terminated, truncated, _ = env.step(seen @ [0.1, 0.3, 3.0, 1.0] > 0)
        fallen, lasted = fallen + terminated.sum(), lasted + truncated.sum()
    rate = options.worlds * options.steps / (time.perf_counter() - start)
    print(f"{fallen:,} poles fell, and {lasted:,} stood for {MOST_STEPS} steps. {rate:,.0f} steps a second.")


if __name__ == "__main__":
    main()
