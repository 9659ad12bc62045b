"""One game: its world, its schedule and its level-ups. Nothing here draws."""

from typing import NamedTuple

import numpy as np

import ecsjobs as ecs

from . import enemies, motion, rewards, weapons
from .data import Controls, Health, Player, Pose, Position, Powers, Renderer, Score, Speed, Sprite, Velocity

DT = 1 / 60
PLAYER_SPEED = 150.0

schedule = ecs.Schedule(
    [motion.steer, enemies.chase, motion.move, motion.follow_player],
    [weapons.whirl, weapons.wound, weapons.spend_bolts, enemies.bite, rewards.bleed],
    [rewards.die, rewards.collect, motion.expire],
    [motion.animate, motion.face_forward, motion.face_player],
    [weapons.fire_wand, weapons.forge_blades, enemies.send_wave],
)


class Upgrade(NamedTuple):
    title: str
    text: str
    power: str
    """The field of `Powers` that it changes."""
    step: float
    limit: float


UPGRADES = (
    Upgrade("Whirling blade", "One more blade circles you", "blades", 1, 8),
    Upgrade("Twin bolt", "The wand fires one more bolt", "bolts", 1, 9),
    Upgrade("Holy aura", "A wider ring burns enemies", "aura", 32, 160),
    Upgrade("Piercing", "Bolts pass one more enemy", "pierce", 1, 8),
    Upgrade("Quick wand", "The wand fires sooner", "reload", -0.1, 0.25),
    Upgrade("Might", "Every weapon hurts more", "might", 0.25, np.inf),
    Upgrade("Magnet", "Gems come from further away", "magnet", 50, 340),
    Upgrade("Boots", "You run faster", "haste", 0.125, 1.5),
    Upgrade("Heart", "You hold more health", "most_health", 25, np.inf),
    Upgrade("Troll blood", "You heal faster", "recovery", 0.5, np.inf),
)


class Game:
    def __init__(self, seed: int = 0, horde: int = 0, workers: int | None = None) -> None:
        self.workers = workers
        self.world = ecs.World(seed=seed)
        self.powers, self.score = self.world.resource(Powers), self.world.resource(Score)
        self.time = self.world.resource(ecs.Time)
        player = self.world.spawn(
            Player,
            Position(0, 0),
            Velocity,
            Speed(PLAYER_SPEED),
            Health(self.powers.most_health),
            Renderer(Sprite.PLAYER, 80),
            Pose,
        )
        self.position, self.health = self.world.get(player, Position), self.world.get(player, Health)
        self.offers: list[Upgrade] = []
        """While there are any, the game waits for `choose`."""
        enemies.spawn_horde(self.world, horde)

    @property
    def over(self) -> bool:
        return bool(self.health.points <= 0)

    @property
    def experience_needed(self) -> int:
        return 2 + 3 * self.score.level + self.score.level**2 // 3

    def step(self, x: float, y: float) -> None:
        """Run one frame, with the player heading along (x, y)."""
        if self.over or self.offers:
            return
        self.world.set_resource(Controls(x, y))
        schedule.run(self.world, dt=DT, workers=self.workers)
        if self.score.experience >= self.experience_needed and not self.over:
            self._level_up()

    def _level_up(self) -> None:
        self.score.experience -= self.experience_needed
        self.score.level += 1
        left = [each for each in UPGRADES if (each.limit - getattr(self.powers, each.power)) * each.step > 0]
        dice = np.random.default_rng([self.world.seed, self.score.level])
        self.offers = [left[number] for number in dice.permutation(len(left))[:3]]

    def choose(self, upgrade: Upgrade) -> None:
        setattr(self.powers, upgrade.power, getattr(self.powers, upgrade.power) + upgrade.step)
        self.offers = []

    def summary(self) -> str:
        return (
            f"{'Died' if self.over else 'Alive'} after {self.time.elapsed:.1f} s: level {self.score.level}, "
            f"{self.score.kills:,} kills, {len(self.world):,} entities"
        )
