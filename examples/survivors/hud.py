"""What is drawn over the field: bars, the overlay and the menus."""

import pyray as ray

from .data import Mode
from .game import Game

WIDTH, HEIGHT = 1280, 720
INK, PANEL, SHADE = (16, 12, 26, 255), (22, 18, 40, 225), (10, 6, 20, 150)
PAPER, FAINT, GOLD = (250, 246, 232, 255), (170, 170, 200, 255), (255, 218, 84, 255)
BLUE, RED = (84, 146, 250, 255), (214, 56, 62, 255)

Colour = tuple[int, int, int, int]


def text(words: str, x: float, y: int, size: int, colour: Colour = PAPER, anchor: float = 0.5) -> None:
    """`anchor` is 0 to start at `x`, 0.5 to centre on it and 1 to end at it."""
    left = round(x - anchor * ray.measure_text(words, size))
    ray.draw_text(words, left + 2, y + 2, size, INK)
    ray.draw_text(words, left, y, size, colour)


def _bar(x: int, y: int, width: int, height: int, share: float, colour: Colour) -> None:
    ray.draw_rectangle(x - 2, y - 2, width + 4, height + 4, INK)
    filled = round(width * min(max(share, 0), 1))
    ray.draw_rectangle(x, y, filled, height, colour)
    ray.draw_rectangle(x, y, filled, height // 3, (255, 255, 255, 60))


def draw_status(game: Game) -> None:
    _bar(2, 2, WIDTH - 4, 24, game.score.experience / game.experience_needed, BLUE)
    _bar(WIDTH // 2 - 22, HEIGHT // 2 + 26, 44, 5, game.health.points / game.powers.most_health, RED)
    minutes, seconds = divmod(int(game.time.elapsed), 60)
    text(f"{minutes:02}:{seconds:02}", WIDTH / 2, 40, 40)
    text(f"LEVEL {game.score.level}", WIDTH - 12, 5, 20, anchor=1)
    text(f"{game.score.kills:,} slain", WIDTH - 12, 40, 20, GOLD, anchor=1)


def draw_overlay(lines: dict[str, str]) -> None:
    ray.draw_rectangle(12, 40, 250, 14 + 24 * len(lines), PANEL)
    for number, (label, value) in enumerate(lines.items()):
        text(label, 24, 49 + 24 * number, 20, FAINT, anchor=0)
        text(value, 250, 49 + 24 * number, 20, anchor=1)


def draw_menus(game: Game) -> None:
    if game.mode is not Mode.PLAYING:
        ray.draw_rectangle(0, 0, WIDTH, HEIGHT, SHADE)
    if game.mode is Mode.MENU:
        text("SURVIVORS", WIDTH / 2, 200, 100, GOLD)
        text("Your weapons fire by themselves, and gems buy better ones.", WIDTH / 2, 430, 20)
        text("Press Enter to begin", WIDTH / 2, 470, 30, GOLD)
    elif game.mode is Mode.PAUSED:
        text("PAUSED", WIDTH / 2, 230, 80)
        text("Press P to go on", WIDTH / 2, 430, 20, GOLD)
    elif game.mode is Mode.OVER:
        text("GAME OVER", WIDTH / 2, 230, 80, RED)
        text(game.summary(), WIDTH / 2, 410, 20)
        text("Press R to rise again", WIDTH / 2, 450, 20, GOLD)
    elif game.mode is Mode.LEVEL_UP:
        text("LEVEL UP", WIDTH / 2, 150, 60, GOLD)
        for number, upgrade in enumerate(game.offers):
            left, top = WIDTH // 2 - 240, 240 + 100 * number
            ray.draw_rectangle(left, top, 480, 84, PANEL)
            ray.draw_rectangle_lines(left, top, 480, 84, GOLD)
            text(str(number + 1), left + 40, top + 22, 40, GOLD)
            text(upgrade.title, left + 84, top + 14, 30, anchor=0)
            text(upgrade.text, left + 84, top + 50, 20, FAINT, anchor=0)
    elif game.time.elapsed < 6:
        text("Move with WASD or the arrows. Scroll to zoom. P pauses.", WIDTH / 2, HEIGHT - 60, 20)
