"""Numbers, lists and tables as text."""

from __future__ import annotations

from collections.abc import Sequence


def duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1)):
        if ns >= 0.9995 * size:
            value = ns / size
            return f"{value:,.{(value < 9.995) + (value < 99.95)}f} {unit}"
    return f"{ns:.2g} ns"


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def counted(number: float, noun: str) -> str:
    return f"{amount(number)} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = 4) -> str:
    words = [f"`{name}`" for name in names[:most]] + [f"{len(names) - most} more"] * (len(names) > most)
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned lines. The first and last columns are text, set left; the others are numbers, set right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:-1], widths[1:]), row[-1]]).rstrip()
        for row in rows
    ]
