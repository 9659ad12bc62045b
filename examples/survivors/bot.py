"""A scripted player. It decides from the world alone, so one seed always gives one game."""

import numpy as np

from ecsjobs import Read, With

from .data import Enemy, Gem, Position
from .game import Game
from .modes import UPGRADES

FEAR, WARY_WITHIN = 9_000.0, 130.0


def play(game: Game, frames: int) -> None:
    for _ in range(frames):
        if game.over:
            return
        play_frame(game)


def play_frame(game: Game) -> None:
    if game.offers:
        game.choose(min(game.offers, key=UPGRADES.index))
    game.step(*_heading(game))


def _heading(game: Game) -> tuple[float, float]:
    """Towards the nearest gem, and away from close enemies."""
    gems, enemies = _offsets(game, With[Gem]), _offsets(game, With[Enemy])
    close = enemies[abs(enemies) < WARY_WITHIN]
    heading = -FEAR * np.sum(close / (abs(close) ** 3 + 1))
    if len(gems):
        nearest = gems[np.argmin(abs(gems))]
        heading += 2 * nearest / (abs(nearest) + 1)
    return heading.real, heading.imag


def _offsets(game: Game, kind: object) -> np.ndarray:
    """From the player to each entity of a kind, as complex numbers."""
    found = game.world.query(Read[Position], kind)
    return (
        found.column(Position, "x") - game.position.x + 1j * (found.column(Position, "y") - game.position.y)
    )
