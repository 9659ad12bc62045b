"""Checks on the values that a saved file holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Damaged(Exception):
    """The file contradicts itself. The text says how."""


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise Damaged(otherwise)


def whole(value: Any, least: float = 0, most: float = 2**62) -> int:
    require(type(value) is int and least <= value <= most, f"{value!r:.40} is not from {least} to {most}")
    return value


def distinct(items: Sequence[Any], what: str) -> None:
    require(len(set(items)) == len(items), f"it lists {what} twice")
