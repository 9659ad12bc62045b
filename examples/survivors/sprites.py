"""Makes every picture with NumPy: RGBA floats from 0 to 1, until `as_bytes`."""

import numpy as np

from . import drawings
from .data import Sprite

CELL, FRAMES = 32, 10
GROUND_PIXELS = 384
OUTLINE = (*np.divide(drawings.PALETTE["k"], 255), 1.0)

_DOWN, _ACROSS = np.mgrid[-1 : 1 : CELL * 1j, -1 : 1 : CELL * 1j]
_FROM_CENTRE = np.hypot(_ACROSS, _DOWN)


def atlas() -> np.ndarray:
    """A row of cells for each `Sprite`, and a column for each of its frames."""
    gems = [drawings.GEM.translate(str.maketrans("cbB", colours)) for colours in drawings.GEM_COLOURS]
    frames = {
        Sprite.PLAYER: _walking(*drawings.WIZARD),
        Sprite.ZOMBIE: _walking(*drawings.ZOMBIE),
        Sprite.SKELETON: _walking(*drawings.SKELETON),
        Sprite.DEMON: _walking(*drawings.DEMON),
        Sprite.BAT: [_over(_figure(text), _shadow(0.5)) for text in drawings.BAT],
        Sprite.GEM: [_over(_figure(text), _glow((0.5, 0.8, 1), 0.4 - _FROM_CENTRE)) for text in gems],
        Sprite.BLADE: [_over(_figure(drawings.BLADE), _glow((0.6, 0.9, 1), 0.75 - _FROM_CENTRE))],
        Sprite.DIGIT: [_figure(text.replace("w", "y")) for text in drawings.DIGITS],
        Sprite.SPARK: [_glow((1, 0.45, 0.3), 3 * (0.55 - _FROM_CENTRE))],
        Sprite.BOLT: [_comet()],
    }
    sheet = np.zeros((len(Sprite), CELL, FRAMES, CELL, 4))
    for sprite, pictures in frames.items():
        for number, picture in enumerate(pictures):
            sheet[sprite, :, number] = picture
    return as_bytes(sheet.reshape(len(Sprite) * CELL, FRAMES * CELL, 4))


def ground() -> np.ndarray:
    """A graveyard that tiles without a seam."""
    random, size = np.random.default_rng(5), GROUND_PIXELS
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(size)] * 2))
    hills = np.fft.ifft2(
        np.fft.fft2(random.normal(size=(size, size))) * np.exp(-((frequency * 55) ** 2))
    ).real
    height = hills / hills.std() + random.normal(0, 0.13, (size, size))
    shades = np.array([(46, 42, 46), (34, 50, 48), (37, 57, 51), (42, 65, 54), (55, 84, 64)]) / 255
    picture = np.ones((size, size, 4))
    picture[..., :3] = shades[np.digitize(height, (-1.25, -0.4, 0.8))]
    down, across = random.integers(2, size - 2, (2, 350))
    for rise, side in ((0, 0), (1, -1), (1, 1), (2, 1)):  # tufts of grass
        picture[down - rise, across + side, :3] = shades[-1]
    plots = size // CELL
    for number, plot in enumerate(random.permutation(plots**2)[:14]):
        top, left = np.multiply(divmod(plot, plots), CELL)
        place = picture[top : top + CELL, left : left + CELL]
        in_moonlight = _figure(drawings.SCENERY[number % len(drawings.SCENERY)]) * (0.7, 0.75, 0.8, 1)
        place[:] = _over(in_moonlight, place)
    return as_bytes(picture)


def vignette() -> np.ndarray:
    """The night, closing in at the edges of the screen."""
    return as_bytes(_glow((0.03, 0.01, 0.08), 0.75 * (_FROM_CENTRE - 0.45).clip(0) ** 1.3))


def as_bytes(picture: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((picture * 255).round(), np.uint8)


def _figure(text: str) -> np.ndarray:
    """A drawing, outlined, in the middle of a cell."""
    rows, picture = text.split(), np.zeros((CELL, CELL, 4))
    top, left = (CELL - len(rows)) // 2, (CELL - len(rows[0])) // 2
    for down, row in enumerate(rows):
        for across, letter in enumerate(row):
            if letter != ".":
                picture[top + down, left + across] = np.divide((*drawings.PALETTE[letter], 255), 255)
    solid = picture[..., 3] > 0
    beside = np.any([np.roll(solid, step, axis) for step in (-1, 1) for axis in (0, 1)], axis=0)
    picture[beside & ~solid] = OUTLINE
    return picture


def _walking(body: str, *legs: str) -> list[np.ndarray]:
    return [
        _over(np.roll(_figure(f"{body} {step}"), -bounce, axis=0), _shadow(0.45))
        for bounce, step in enumerate(legs)
    ]


def _glow(colour: tuple[float, float, float], opacity: np.ndarray) -> np.ndarray:
    return np.dstack([np.broadcast_to(colour, (CELL, CELL, 3)), opacity.clip(0, 1)])


def _shadow(down: float) -> np.ndarray:
    return _glow((0, 0, 0), 0.35 * (np.hypot(_ACROSS / 0.4, (_DOWN - down) / 0.14) < 1))


def _comet() -> np.ndarray:
    ahead = _ACROSS - 0.25
    distance = np.hypot(np.where(ahead < 0, ahead / 3, ahead), _DOWN)
    return _over(_glow((1, 1, 0.85), 9 * (0.2 - distance)), _glow((1, 0.55, 0.15), 3.5 * (0.42 - distance)))


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    top_share, bottom_share = top[..., 3:], bottom[..., 3:] * (1 - top[..., 3:])
    opacity = top_share + bottom_share
    colour = (top[..., :3] * top_share + bottom[..., :3] * bottom_share) / np.maximum(opacity, 1e-9)
    return np.dstack([colour, opacity])
