"""Derives ecsjobs/kernels/elementary/constants.py. To rewrite it: python -m tests.elementary.derive"""

from pathlib import Path

import mpmath as mp

TARGET = Path(__file__).parents[2] / "ecsjobs/kernels/elementary/constants.py"
HEADER = '''"""Written by `python -m tests.elementary.derive`. Polynomials list the constant term first."""

# fmt: off
from ecsjobs.kernels.elementary.pairs import Precise
'''
TWO_OVER_PI_BITS = 1161  # the largest exponent of a whole significand, 971, and 190 of the fraction


def fit(function, low, high, terms):
    """Interpolation at Chebyshev's nodes, which is within a bit of the best polynomial."""
    nudge = mp.mpf(2) ** -60  # so that no node falls on a 0 / 0
    return [float(term) for term in mp.chebyfit(function, [low + nudge, high], terms, asc=True)]


def parts(value, *widths):
    """Numbers of so many bits each that add up to the value. A short one times an integer is exact."""
    found = []
    for width in widths:
        with mp.workprec(width):
            part = +value
        found.append(float(part))
        value -= part
    return found


def of_square(function):
    return lambda square: function(mp.sqrt(square))


def erfc_factor(t):
    x = 4 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def stirling(inverse):
    z = 1 / inverse
    return z * (mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)


def polynomials():
    """For each: its name, its meaning, the function, the interval, and its terms at each precision."""
    half_ln2, quarter_turn = mp.log(2) / 2 + 1e-4, (mp.pi / 4 + 1e-6) ** 2
    atanh_bound, atan_bound = (3 - 2 * mp.sqrt(2)) ** 2 + 1e-8, mp.tan(mp.pi / 8) ** 2 + 1e-8

    def log_series(s):
        return (2 * mp.atanh(s) - 2 * s) / s**3

    return [
        (
            "EXP",
            "(exp(r) - 1 - r) / r**2",
            lambda r: (mp.expm1(r) - r) / r**2,
            -half_ln2,
            half_ln2,
            (5, 7, 11),
        ),
        ("LOG", "(2 atanh(s) - 2 s) / s**3, in s**2", of_square(log_series), 0, atanh_bound, (3, 5, 7)),
        (
            "LOG_TAIL",
            "(LOG - 2 / 3) / s**2",
            of_square(lambda s: (log_series(s) - mp.mpf(2) / 3) / s**2),
            0,
            atanh_bound,
            (0, 0, 8),
        ),
        (
            "SIN",
            "(sin(r) - r) / r**3, in r**2",
            of_square(lambda r: (mp.sin(r) - r) / r**3),
            0,
            quarter_turn,
            (3, 0, 7),
        ),
        (
            "COS",
            "(cos(r) - 1 + r**2 / 2) / r**4, in r**2",
            of_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
            0,
            quarter_turn,
            (3, 0, 6),
        ),
        (
            "ATAN",
            "(atan(t) - t) / t**3, in t**2",
            of_square(lambda t: (mp.atan(t) - t) / t**3),
            0,
            atan_bound,
            (0, 6, 12),
        ),
        ("ERF", "erf(x) / x - 1, in x**2", of_square(lambda x: mp.erf(x) / x - 1), 0, 0.25, (0, 0, 10)),
        (
            "ERFC",
            "(1 + 2 x) exp(x**2) erfc(x) - 1, in (x - 4) / (x + 4)",
            erfc_factor,
            -0.78,
            0.75,
            (0, 0, 24),
        ),
        (
            "STIRLING",
            "z times what Stirling's formula leaves out of lgamma(z), in 1 / z**2",
            of_square(stirling),
            0,
            0.01,
            (0, 0, 7),
        ),
        ("LGAMMA_1", "lgamma(1 + t) / t", lambda t: mp.loggamma(1 + t) / t, -0.125, 0.125, (0, 0, 15)),
        ("LGAMMA_2", "lgamma(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, -0.125, 0.125, (0, 0, 12)),
    ]


def listed(name, numbers):
    rows = (", ".join(map(repr, numbers[start : start + 4])) for start in range(0, len(numbers), 4))
    return f"{name} = (\n" + "".join(f"    {row},\n" for row in rows) + ")"


def reduction_lines():
    yield "\n# A constant in parts, of which all but the last are short."
    yield listed("LN2_PARTS_32", parts(mp.log(2), 15, 24))
    yield listed("LN2_PARTS_64", parts(mp.log(2), 41, 53))
    yield listed("HALF_PI_PARTS_32", parts(mp.pi / 2, 30, 53))
    yield listed("HALF_PI_PARTS_64", parts(mp.pi / 2, 33, 33, 33, 53))
    digits = f"{int(mp.ldexp(2 / mp.pi, TWO_OVER_PI_BITS)):x}"
    rows = "".join(f'    "{digits[start : start + 100]}"\n' for start in range(0, len(digits), 100))
    yield f"\nTWO_OVER_PI_BITS = {TWO_OVER_PI_BITS}\nTWO_OVER_PI = int(\n{rows[:-1]},\n    16,\n)"


@mp.workprec(400)
def source():
    lines = [HEADER]
    for name, value in {
        "PI": +mp.pi,
        "LN2": mp.log(2),
        "LOG2_E": 1 / mp.log(2),
        "LOG10_E": 1 / mp.log(10),
        "THIRD": mp.mpf(1) / 3,
        "HALF_LOG_TAU": mp.log(2 * mp.pi) / 2,
    }.items():
        lines.append("{} = Precise({!r}, {!r})".format(name, *parts(value, 53, 53)))
    with mp.workprec(1400):
        lines += reduction_lines()
    lines.append(
        "\n# _32 is for float32, _64 for float64, and _WIDE for a float32 result computed in float64."
    )
    for name, meaning, function, low, high, counts in polynomials():
        lines.append(f"\n# {meaning}")
        for suffix, terms in zip(("32", "WIDE", "64"), counts, strict=True):
            if terms:
                lines.append(listed(f"{name}_{suffix}", fit(function, low, high, terms)))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TARGET.write_text(source())
