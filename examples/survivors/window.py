"""The window: keys in, pictures out."""

import itertools
import statistics
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import pyray as ray
from pyray import KeyboardKey as Key

from . import bot, hud, sprites
from .batches import SpriteBatches, load_texture
from .data import Mode
from .game import Game, schedule
from .hud import HEIGHT, WIDTH

GROUND_SCALE = 2
FURTHEST_ZOOM = 1 / 16
# In a mode, a key leads to another mode.
KEYS = {
    (Mode.MENU, Key.KEY_ENTER): Mode.PLAYING,
    (Mode.PLAYING, Key.KEY_P): Mode.PAUSED,
    (Mode.PAUSED, Key.KEY_P): Mode.PLAYING,
}


class Scene:
    def __init__(self) -> None:
        self.zoom = 1.0
        self._batches = SpriteBatches()
        self._ground, self._vignette = load_texture(sprites.ground()), load_texture(sprites.vignette())
        ray.set_texture_filter(self._vignette, ray.TextureFilter.TEXTURE_FILTER_BILINEAR)
        ray.set_texture_wrap(self._vignette, ray.TextureWrap.TEXTURE_WRAP_CLAMP)

    def draw(self, game: Game) -> None:
        x, y = round(game.position.x), round(game.position.y)
        half_width, half_height = WIDTH / 2 / self.zoom, HEIGHT / 2 / self.zoom
        in_view = (x - half_width, y - half_height, 2 * half_width, 2 * half_height)
        _fill_screen(self._ground, *(length / GROUND_SCALE for length in in_view))
        if aura := float(game.powers.aura) * self.zoom:
            centre = (WIDTH / 2, HEIGHT / 2)
            ray.draw_ring(centre, 0, aura, 0, 360, 64, (255, 226, 130, 34))
            ray.draw_ring(centre, aura - 2, aura, 0, 360, 64, (255, 226, 130, 150))
        self._batches.draw(game.world, x, y, half_width, half_height)
        _fill_screen(self._vignette, 0, 0, self._vignette.width, self._vignette.height)


def _fill_screen(texture: ray.Texture, *source: float) -> None:
    ray.draw_texture_pro(texture, source, (0, 0, WIDTH, HEIGHT), (0, 0), 0, ray.WHITE)


def _held(*keys: int) -> bool:
    return any(map(ray.is_key_down, keys))


def _play_by_keys(game: Game, tapped: set[int]) -> None:
    for (mode, key), following in KEYS.items():
        if game.mode is mode and key in tapped:
            game.go_to(following)
            break
    for key, upgrade in zip((Key.KEY_ONE, Key.KEY_TWO, Key.KEY_THREE), game.offers, strict=False):
        if key in tapped and game.offers:
            game.choose(upgrade)
    game.step(
        _held(Key.KEY_D, Key.KEY_RIGHT) - _held(Key.KEY_A, Key.KEY_LEFT),
        _held(Key.KEY_S, Key.KEY_DOWN) - _held(Key.KEY_W, Key.KEY_UP),
    )


def play(
    game: Game, new_game: Callable[[], Game], scripted: bool, frames: int | None, screenshot: Path | None
) -> Game:
    """Play until the window is closed, or for so many frames. Returns the last game."""
    schedule.compile(game.world)
    ray.set_trace_log_level(ray.TraceLogLevel.LOG_WARNING)
    ray.init_window(WIDTH, HEIGHT, "Survivors")
    if not ray.is_window_ready():
        raise SystemExit("No window could be opened. Run on a display with OpenGL 3.3, or add --headless.")
    ray.set_target_fps(60)
    scene, seconds = Scene(), deque[float](maxlen=30)
    for frame in itertools.count(1):
        tapped = set(iter(ray.get_key_pressed, 0))  # `is_key_pressed` misses a tap within one slow frame
        if game.over and Key.KEY_R in tapped:
            game = new_game()
        scene.zoom = min(max(scene.zoom * 1.25 ** ray.get_mouse_wheel_move(), FURTHEST_ZOOM), 1)
        started = time.perf_counter()
        if scripted:
            bot.play_frame(game)
        else:
            _play_by_keys(game, tapped)
        seconds.append(time.perf_counter() - started)

        ray.begin_drawing()
        scene.draw(game)
        hud.draw_status(game)
        hud.draw_overlay(
            {
                "entities": f"{len(game.world):,}",
                "simulation": f"{statistics.median(seconds) * 1000:.1f} ms",
                "whole frame": f"{ray.get_frame_time() * 1000:.1f} ms",
                "workers": str(game.workers),
            }
        )
        hud.draw_menus(game)
        if frame == frames or ray.window_should_close():
            break
        ray.end_drawing()
    if screenshot:
        _save_screen(screenshot)
    ray.close_window()
    return game


def _save_screen(path: Path) -> None:
    ray.rl_draw_render_batch_active()
    if not ray.export_image(ray.load_image_from_screen(), str(path)):
        raise SystemExit(f"Could not write {path}. Give a file that you may write.")
