"""A bee learns to sip flowers and dodge wasps, in a thousand arenas at once. Plots its reward.

python examples/arena.py [--worlds N] [--rounds N] [--plot FILE]
"""

import argparse
import importlib.util
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

import ecsjobs as ecs
from ecsjobs import Array, Commands, Entity, Episode, Grid, Query, Read, Rng, Time, With, Write, f32, i32

SIDE, FLOWERS, WASPS, EPISODE_STEPS = 24.0, 60, 9, 200
BEE_SPEED, WASP_SPEED, REACH, SIGHT = 0.5, 0.2, 0.6, 4.0
HEADINGS = ((1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0))


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Bee: ...


@ecs.component
class Flower:
    days: i32


@ecs.component
class Wasp:
    dx: f32
    dy: f32


@ecs.resource
class Move:
    heading: i32


@ecs.resource
class Senses:
    """The direction of the nearest flower, and that of the nearest wasp times how close it is."""

    values: Array[f32, 4]


Meadow = Annotated[Query[Read[Position], With[Flower]], Grid(Position, cell=SIGHT, wrap=(SIDE, SIDE))]


def sow(rng: Rng, commands: Commands) -> None:
    commands.spawn(Position(rng.uniform(0, SIDE), rng.uniform(0, SIDE)), Flower(rng.integers(20, 120)))


def across(difference: float) -> float:
    """The shorter way, since the arena wraps."""
    return (
        difference - SIDE
        if difference > SIDE / 2
        else difference + SIDE
        if difference < -SIDE / 2
        else difference
    )


@ecs.job
def populate(rng: Rng, commands: Commands) -> None:
    commands.spawn(Position(0, 0), Bee)
    for _ in range(FLOWERS):
        sow(rng, commands)
    for _ in range(WASPS):
        course = Wasp(rng.uniform(-WASP_SPEED, WASP_SPEED), rng.uniform(-WASP_SPEED, WASP_SPEED))
        commands.spawn(Position(rng.uniform(3, SIDE - 3), rng.uniform(3, SIDE - 3)), course)


@ecs.system(With[Bee])
def steer(pos: Write[Position], move: Read[Move]) -> None:
    dx, dy = HEADINGS[move.heading]
    pos.x, pos.y = (pos.x + BEE_SPEED * dx) % SIDE, (pos.y + BEE_SPEED * dy) % SIDE


@ecs.system
def patrol(pos: Write[Position], wasp: Read[Wasp]) -> None:
    pos.x, pos.y = (pos.x + wasp.dx) % SIDE, (pos.y + wasp.dy) % SIDE


@ecs.system
def wither(entity: Entity, flower: Write[Flower], rng: Rng, commands: Commands) -> None:
    flower.days -= 1
    if flower.days <= 0:
        commands.despawn(entity)
        sow(rng, commands)


@ecs.system(With[Bee])
def forage(
    pos: Read[Position],
    meadow: Meadow,
    flowers: Query[Write[Flower]],
    senses: Write[Senses],
    episode: Write[Episode],
) -> None:
    senses.values[0] = senses.values[1] = 0.0
    if (nearest := meadow.nearest(pos.x, pos.y, SIGHT)) != ecs.NO_ENTITY:
        dx, dy = meadow.offset(meadow[nearest].x - pos.x, meadow[nearest].y - pos.y)
        if (distance := (dx * dx + dy * dy) ** 0.5) < REACH:
            flowers[nearest].days = 0
            episode.reward += 1.0
        else:
            senses.values[0], senses.values[1] = dx / distance, dy / distance


@ecs.system(With[Bee])
def beware(
    pos: Read[Position],
    wasps: Query[Read[Position], With[Wasp]],
    senses: Write[Senses],
    episode: Write[Episode],
    time: Read[Time],
) -> None:
    least, senses.values[2], senses.values[3] = SIGHT**2, 0.0, 0.0
    for wasp in wasps:
        dx, dy = across(wasp.x - pos.x), across(wasp.y - pos.y)
        if (squared := dx * dx + dy * dy) < least:
            least, senses.values[2], senses.values[3] = squared, dx / (squared + 0.1), dy / (squared + 0.1)
    episode.terminated = least < REACH**2
    episode.truncated = time.frame + 1 >= EPISODE_STEPS
    episode.reward -= 5.0 if episode.terminated else 0.0


START = ecs.Schedule(populate, ecs.sync, forage, beware)
STEP = ecs.Schedule(steer, patrol, forage, beware, wither)


def make(count: int) -> Any:
    from gymnasium import spaces

    return ecs.vector_env(
        ecs.World(),
        count,
        start=START,
        step=STEP,
        action=Move,
        observation=Senses,
        action_space=spaces.Discrete(len(HEADINGS)),
        observation_space=spaces.Box(-2, 2, (4,)),
    )


def learn(
    env: Any, rounds: int, steps: int = 32, discount: float = 0.85, rate: float = 0.05
) -> Iterator[float]:
    """REINFORCE on a linear policy. Yields each round's mean reward for 100 steps."""
    random, weights = np.random.default_rng(0), np.zeros((4, len(HEADINGS)))
    seen, _ = env.reset(seed=0)
    for _ in range(rounds):
        history = []
        for _ in range(steps):
            chances = np.exp(seen @ weights)
            chances /= chances.sum(axis=1, keepdims=True)
            moves = (chances.cumsum(axis=1)[:, :-1] < random.random((env.num_envs, 1))).sum(axis=1)
            after, rewards, terminated, truncated, _ = env.step(moves)
            history.append((seen, np.eye(len(HEADINGS))[moves] - chances, rewards, terminated | truncated))
            seen = after
        returns, gradient = np.zeros(env.num_envs), np.zeros_like(weights)
        for senses, surprise, rewards, ended in reversed(history):
            returns = rewards + discount * returns * ~ended
            gradient += senses.T @ (surprise * (returns - returns.mean())[:, None])
        weights += rate * gradient / (np.abs(gradient).mean() + 1e-9)
        yield 100 * float(np.mean([rewards for _, _, rewards, _ in history]))


def plot(rewards: list[float], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    panel = figure.subplots()
    panel.plot(rewards)
    panel.set(xlabel="Round of learning", ylabel="Reward for 100 steps")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=80)
    parser.add_argument("--plot", default="arena.png", help="default: %(default)s")
    options = parser.parse_args()
    if min(options.worlds, options.rounds) < 1:
        parser.error("--worlds and --rounds are 1 or more")
    for library in ("gymnasium", "matplotlib"):
        if not importlib.util.find_spec(library):
            parser.error(f"it needs {library}. Run `pip install {library}`")

    rewards = []
    with Progress(console=Console(stderr=True)) as bar:
        task = bar.add_task("Compiling", total=options.rounds)
        for reward in learn(make(options.worlds), options.rounds):
            rewards.append(reward)
            bar.update(task, advance=1, description=f"Reward {reward:5.1f}")
    plot(rewards, options.plot)
    print(f"The reward for 100 steps went from {rewards[0]:.1f} to {rewards[-1]:.1f}. Wrote {options.plot}")


if __name__ == "__main__":
    main()
