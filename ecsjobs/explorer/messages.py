"""What the page may send, and how an answer is packed. A name in a message is only ever looked up."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

M = TypeVar("M")
_LARGEST = 2**31


def _number(default: int = 0, most: int = _LARGEST) -> Any:
    return field(default=default, metadata={"most": most})


@dataclass(frozen=True)
class LookMessage:
    """All that one page shows. An empty name leaves the choice to the server, and "none" asks for nothing."""

    wait: int = _number(most=5000)  # milliseconds before looking
    world: int = _number()  # a `Subject.number`, or 0 to follow the program
    member: int = _number()  # of a `Worlds`
    moment: int = _number()  # a `Moment.number`, or 0 for the present
    position: str = ""
    colour: str = ""
    heat: str = "none"
    layer: int = _number()  # of an array with three dimensions
    selected: str = ""  # "e" and an entity's id, or "r" and a resource's key
    exact: bool = False  # whether to run a system at a time, to see which one changes the selection
    panel: str = ""
    having: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)
    page: int = _number()
    series: str = ""


@dataclass(frozen=True)
class TimingMessage:
    """It asks for the latest sampled frames."""


@dataclass(frozen=True)
class ControlMessage:
    action: str = field(default="", metadata={"among": ("play", "pause", "frame", "system", "pace", "leave")})
    pace: int = _number(most=1000)  # frames a second, or 0 for no limit


@dataclass(frozen=True)
class EditMessage:
    world: int = _number()
    member: int = _number()
    selected: str = ""
    owner: str = ""  # the key of a component or resource
    name: str = ""  # of a field; or empty, for the component's switch
    part: int = _number()  # of a vector
    text: str = ""


def parse(kind: type[M], body: bytes) -> M:
    """Raises `ValueError` unless the body is a JSON object with this kind's fields and no others."""
    try:
        given = json.loads(body)
    except RecursionError:
        raise ValueError("The message is nested too deeply.") from None
    blank: Any = kind()
    fields = {each.name: each.metadata for each in dataclasses.fields(blank)}
    if not isinstance(given, dict) or not given.keys() <= fields.keys():
        raise ValueError(f"A message is a JSON object with some of: {', '.join(fields)}.")
    for name, rules in fields.items():
        value = given.get(name, default := getattr(blank, name))
        if (
            type(value) is not type(default)
            or ("most" in rules and not 0 <= value <= rules["most"])
            or ("among" in rules and value not in rules["among"])
            or (isinstance(value, list) and not all(isinstance(item, str) for item in value))
        ):
            raise ValueError(f"`{name}` cannot be {value!r:.40}.")
    return kind(**given)


class Attachments:
    """An answer is its arrays, each at a multiple of 8 bytes; then JSON; then where that starts."""

    def __init__(self) -> None:
        self._pieces: list[Any] = []
        self._size = 0

    def add(self, pieces: list[np.ndarray], dtype: Any) -> dict[str, Any]:
        """One array, end to end. The pieces may be the world's own memory, so `pack` in the same turn."""
        start, dtype = self._size, np.dtype(dtype)
        with np.errstate(all="ignore"):
            arrays = [np.ascontiguousarray(piece, dtype) for piece in pieces]
        count = sum(array.size for array in arrays)
        padding = bytes(-count * dtype.itemsize % 8)
        self._pieces += [*arrays, padding]
        self._size += count * dtype.itemsize + len(padding)
        return {"attached": dtype.name, "start": start, "count": count}

    def pack(self, answer: dict[str, Any]) -> bytes:
        text = json.dumps(answer, separators=(",", ":"), allow_nan=False).encode()
        return b"".join([*self._pieces, text, self._size.to_bytes(4, "little")])
