"""One game: its world, its schedules and the player's moves. Nothing here draws."""

import ecsjobs as ecs

from . import enemies, modes, motion, rewards, weapons
from .data import (
    Controls,
    Health,
    Mode,
    Offers,
    Player,
    Pose,
    Position,
    Powers,
    Renderer,
    Score,
    Speed,
    Sprite,
    Velocity,
)
from .modes import UPGRADES, Upgrade

DT = 1 / 60
PLAYER_SPEED = 150.0

schedule = ecs.Schedule(
    ecs.group(
        [motion.steer, enemies.chase, motion.move, motion.follow_player],
        [weapons.whirl, weapons.wound, weapons.spend_bolts, enemies.bite, rewards.bleed],
        [rewards.die, rewards.collect, motion.expire],
        [motion.animate, motion.face_forward, motion.face_player],
        [weapons.fire_wand, weapons.forge_blades, enemies.send_wave, modes.referee],
        during=Mode.PLAYING,
    )
)
# A state changes as a frame starts. A frame of this one takes no time, and lets the screen show it at once.
transitions = ecs.Schedule(
    ecs.group(modes.deal_offers, on_enter=Mode.LEVEL_UP),
    ecs.group(modes.withdraw_offers, on_exit=Mode.LEVEL_UP),
    ecs.group(modes.fall, on_enter=Mode.OVER),
)


class Game:
    def __init__(self, seed: int = 0, horde: int = 0, workers: int | None = None, menu: bool = False) -> None:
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
        enemies.spawn_horde(self.world, horde)
        self.go_to(Mode.MENU if menu else Mode.PLAYING)

    @property
    def mode(self) -> Mode:
        return self.world.state(Mode)

    @property
    def over(self) -> bool:
        return self.mode is Mode.OVER

    @property
    def offers(self) -> list[Upgrade]:
        """While there are any, the game waits for `choose`."""
        return [UPGRADES[number] for number in self.world.resource(Offers).numbers]

    @property
    def experience_needed(self) -> int:
        return modes.experience_needed(self.score.level)

    def go_to(self, mode: Mode) -> None:
        self.world.set_state(mode)
        transitions.run(self.world, dt=0, workers=1)

    def step(self, x: float, y: float) -> None:
        """Run one frame, with the player heading along (x, y). The clock runs only in play."""
        self.world.set_resource(Controls(x, y))
        schedule.run(self.world, dt=DT if self.mode is Mode.PLAYING else 0, workers=self.workers)
        transitions.run(self.world, dt=0, workers=1)

    def choose(self, upgrade: Upgrade) -> None:
        setattr(self.powers, upgrade.power, getattr(self.powers, upgrade.power) + upgrade.step)
        if self.mode is Mode.LEVEL_UP:
            self.go_to(Mode.PLAYING)

    def summary(self) -> str:
        return (
            f"{'Died' if self.over else 'Alive'} after {self.time.elapsed:.1f} s: level {self.score.level}, "
            f"{self.score.kills:,} kills, {len(self.world):,} entities"
        )
