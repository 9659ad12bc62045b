"""Survive the night: your weapons fire by themselves, and gems buy better ones."""

import argparse
import importlib.util
from pathlib import Path

from joblib.externals.loky import cpu_count

from . import bot
from .game import DT, Game

HEADLESS_FRAMES = 3600


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.survivors", description=__doc__)
    parser.add_argument("--headless", action="store_true", help="the scripted player, with no window")
    parser.add_argument("--bot", action="store_true", help="watch the scripted player")
    parser.add_argument("--horde", type=count, default=0, help="start among this many enemies")
    parser.add_argument("--skip", type=count, default=0, help="seconds that the scripted player plays first")
    parser.add_argument("--frames", type=count, help=f"stop after this many (headless: {HEADLESS_FRAMES})")
    parser.add_argument("--seed", type=count, default=0)
    parser.add_argument("--workers", type=count, default=cpu_count())
    parser.add_argument("--screenshot", type=Path, help="save the window's last frame as this .png")
    options = parser.parse_args()
    if 0 in (options.workers, options.frames):
        parser.error("--workers and --frames are 1 or more")
    if options.headless and options.screenshot:
        parser.error("--screenshot needs the window. Use --bot in place of --headless")
    if options.screenshot and (options.screenshot.suffix != ".png" or not options.screenshot.parent.is_dir()):
        parser.error("--screenshot is a .png file in a folder that exists")
    if not options.headless and not importlib.util.find_spec("pyray"):
        parser.error("the window needs raylib. Run `pip install '.[raylib]'`, or add --headless")

    def new_game(menu: bool = False) -> Game:
        game = Game(options.seed, options.horde, options.workers, menu)
        bot.play(game, round(options.skip / DT))
        return game

    print("Starting. The first run compiles the systems, which later runs reuse.", flush=True)
    if options.headless:
        game = new_game()
        bot.play(game, options.frames or HEADLESS_FRAMES)
    else:
        from . import window

        first = new_game(menu=not (options.bot or options.skip))
        game = window.play(first, new_game, options.bot, options.frames, options.screenshot)
    print(game.summary())
    print(f"digest {game.world.digest()}")


if __name__ == "__main__":
    main()
