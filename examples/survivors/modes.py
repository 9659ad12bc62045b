"""What moves the game from one `Mode` to another, and what happens as it does."""

import math
from typing import NamedTuple

import ecsjobs as ecs
from ecsjobs import Commands, Query, Read, Rng, With, Write

from .data import Health, Mode, Offers, Player, Pose, Powers, Score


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
    Upgrade("Might", "Every weapon hurts more", "might", 0.25, math.inf),
    Upgrade("Magnet", "Gems come from further away", "magnet", 50, 340),
    Upgrade("Boots", "You run faster", "haste", 0.125, 1.5),
    Upgrade("Heart", "You hold more health", "most_health", 25, math.inf),
    Upgrade("Troll blood", "You heal faster", "recovery", 0.5, math.inf),
)


def experience_needed(level: int) -> int:
    return 2 + 3 * level + level**2 // 3


@ecs.job
def referee(player: Query[Read[Health], With[Player]], score: Read[Score], commands: Commands) -> None:
    if player.single().points <= 0:
        commands.set_state(Mode.OVER)
    elif score.experience >= experience_needed(score.level):
        commands.set_state(Mode.LEVEL_UP)


@ecs.job(python=True)
def deal_offers(score: Write[Score], powers: Read[Powers], offers: Write[Offers], rng: Rng) -> None:
    score.experience -= experience_needed(score.level)
    score.level += 1
    for number in rng.permutation(len(UPGRADES)):
        upgrade = UPGRADES[number]
        if len(offers.numbers) < 3 and (upgrade.limit - getattr(powers, upgrade.power)) * upgrade.step > 0:
            offers.numbers.append(number)


@ecs.job(python=True)
def withdraw_offers(offers: Write[Offers]) -> None:
    offers.numbers.clear()


@ecs.system(With[Player], python=True)
def fall(pose: Write[Pose]) -> None:
    pose.angle, pose.flash = math.pi / 2, 0.0
