"""Rollback netcode: two peers whose inputs come late and out of order predict, roll back, and agree.

python examples/rollback.py [--frames N] [--lag N] [--seed N]
"""

import argparse
import random
from typing import Annotated

import numpy as np

import ecsjobs as ecs
from ecsjobs import AddTo, Array, Commands, Entity, Grid, Query, Read, Rng, With, Write, f32, i32, u8

SIDE, ROCKS, SHOT_FRAMES, HIT = 100.0, 470, 30, 1.0
LEFT, RIGHT, THRUST, FIRE = 1, 2, 4, 8


@ecs.component
class Position:
    x: f32
    y: f32


@ecs.component
class Velocity:
    x: f32
    y: f32


@ecs.component
class Ship:
    player: i32
    heading: f32 = 0.0


@ecs.component
class Shot:
    player: i32
    frames: i32


@ecs.component
class Rock: ...


@ecs.resource
class Buttons:
    held: Array[u8, 2]


@ecs.resource
class Score:
    hits: Array[i32, 2]


Rocks = Annotated[Query[Entity, With[Rock]], Grid(Position, cell=4.0, wrap=(SIDE, SIDE))]


@ecs.system
def pilot(
    ship: Write[Ship], pos: Read[Position], vel: Write[Velocity], buttons: Read[Buttons], commands: Commands
) -> None:
    held = buttons.held[ship.player]
    ship.heading += (0.1 if held & LEFT else 0.0) - (0.1 if held & RIGHT else 0.0)
    dx, dy, thrust = np.cos(ship.heading), np.sin(ship.heading), 0.03 if held & THRUST else 0.0
    vel.x, vel.y = 0.95 * vel.x + thrust * dx, 0.95 * vel.y + thrust * dy
    if held & FIRE:
        commands.spawn(pos, Velocity(vel.x + dx, vel.y + dy), Shot(ship.player, SHOT_FRAMES))


@ecs.system
def drift(pos: Write[Position], vel: Read[Velocity]) -> None:
    pos.x, pos.y = (pos.x + vel.x) % SIDE, (pos.y + vel.y) % SIDE


@ecs.system
def strike(
    entity: Entity,
    shot: Write[Shot],
    pos: Read[Position],
    rocks: Rocks,
    score: AddTo[Score],
    rng: Rng,
    commands: Commands,
) -> None:
    shot.frames -= 1
    rock = rocks.nearest(pos.x, pos.y, HIT)
    if rock != ecs.NO_ENTITY:
        score.hits[shot.player] += 1
        commands.despawn(rock)
        commands.spawn(
            Rock, Position(rng.uniform(0, SIDE), 0), Velocity(rng.normal(0, 0.2), rng.normal(0, 0.2))
        )
    if rock != ecs.NO_ENTITY or shot.frames == 0:
        commands.despawn(entity)


schedule = ecs.Schedule(pilot, drift, strike)


def new_world(seed: int) -> ecs.World:
    world, numbers = ecs.World(seed=seed), np.random.default_rng(seed)
    world.spawn_batch(2, Ship([0, 1]), Position([25, 75], 50), Velocity)
    places, speeds = numbers.uniform(0, SIDE, (2, ROCKS)), numbers.normal(0, 0.2, (2, ROCKS))
    world.spawn_batch(ROCKS, Rock, Position(*places), Velocity(*speeds))
    return world


def play_frame(world: ecs.World, buttons: list[int]) -> None:
    world.set_resource(Buttons(buttons))
    schedule.run(world)


class Peer:
    """It never waits. Until the other player's buttons arrive, it takes them to be as they last were."""

    def __init__(self, player: int, seed: int, lag: int) -> None:
        self.player, self.world = player, new_world(seed)
        self.own: list[int] = []
        self.arrived: dict[int, int] = {}  # the other player's buttons, by frame
        self.assumed: list[int] = []  # those that each frame was last played with
        self.digests: list[str] = []
        self.confirmed = self.replayed = 0  # frames
        self.before = [self.world.snapshot() for _ in range(lag + 2)]  # a ring, by frame

    def catch_up(self) -> None:
        """Roll back to the first frame that was played with the wrong buttons, and play to the present."""
        played = len(self.assumed)
        wrong = (
            n
            for n in range(self.confirmed, played)
            if self.arrived.get(n, self.assumed[n]) != self.assumed[n]
        )
        if (first := next(wrong, played)) < played:
            self.world.restore(self.before[first % len(self.before)])
            self.replayed += played - first
            del self.assumed[first:], self.digests[first:]
        for frame in range(first, len(self.own)):
            self.world.snapshot(into=self.before[frame % len(self.before)])
            self.assumed.append(self.arrived.get(frame, self.assumed[-1] if frame else 0))
            buttons = [self.own[frame], self.assumed[frame]]
            play_frame(self.world, buttons[::-1] if self.player else buttons)
            self.digests.append(self.world.digest())
        while self.confirmed < len(self.own) and self.confirmed in self.arrived:
            self.confirmed += 1


def play(frames: int, lag: int, seed: int) -> list[Peer]:
    """Each message takes from 0 to `lag` frames, so a later one may overtake it."""
    chance, peers = random.Random(seed), [Peer(player, seed, lag) for player in (0, 1)]
    under_way: dict[int, list[tuple[Peer, int, int]]] = {}  # by when they arrive
    agreed = 0
    for now in range(frames + lag):
        for peer, other in zip(peers, peers[::-1], strict=True) if now < frames else ():
            peer.own.append(peer.own[-1] if now and chance.random() < 0.85 else chance.randrange(16))
            under_way.setdefault(now + chance.randint(0, lag), []).append((other, now, peer.own[now]))
        for peer, frame, buttons in under_way.pop(now, []):
            peer.arrived[frame] = buttons
        for peer in peers:
            peer.catch_up()
        while agreed < min(peer.confirmed for peer in peers):
            if peers[0].digests[agreed] != peers[1].digests[agreed]:
                raise SystemExit(f"The peers disagree about frame {agreed}.")
            agreed += 1
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1200)
    parser.add_argument("--lag", type=int, default=8, help="the most frames that a message takes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.frames < 1 or options.seed < 0 or not 0 <= options.lag <= 1000:
        parser.error("--frames is 1 or more, --seed 0 or more, and --lag from 0 to 1,000")

    peers = play(options.frames, options.lag, options.seed)
    for peer in peers:
        score = " to ".join(map(str, peer.world.resource(Score).hits))
        print(f"Peer {peer.player} played {peer.replayed:,} frames again: {score}, digest {peer.digests[-1]}")
    print(f"They agree on all {min(peer.confirmed for peer in peers):,} confirmed frames.")


if __name__ == "__main__":
    main()
