"""States: any `IntEnum` class can be one. A world keeps it as a resource of two fields that users never see.

So a state is copied, saved, hashed and rewound as resources are, and its first member is their default.
"""

from __future__ import annotations

import enum
import sys
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from ecsjobs.schema import redeclaring
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.fieldtypes import FieldType
from ecsjobs.schema.layout import Declaration, Layout, alias
from ecsjobs.schema.terms import Term

PRESENT, ASKED = range(2)  # the columns. They are equal unless a change is pending
# It holds if the world is in some member of each tuple. A member is its state and its value.
Condition = tuple[tuple[tuple["StateLayout", int], ...], ...]

_layouts: dict[type, StateLayout] = {}
_registering = threading.RLock()


class StateLayout(Layout):
    def __init__(self, members: type[enum.IntEnum]) -> None:
        kind, first = FieldType(np.dtype(np.int64), enum=members), next(iter(members))
        body = {"__module__": members.__module__, "__qualname__": members.__qualname__}
        cls = type(members.__name__, (), body | {"present": first, "asked": first})
        super().__init__(cls, Declaration("resource", (("present", kind), ("asked", kind))))
        self.members, self.first = members, int(first)
        alias(cls, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return state_layout, (self.members,)


def can_be_state(given: Any) -> TypeGuard[type[enum.IntEnum]]:
    is_enum = isinstance(given, type) and issubclass(given, enum.IntEnum)
    return is_enum and len(given) > 0 and all(-(2**63) <= member < 2**63 for member in given)


def state_layout(given: Any) -> StateLayout:
    if isinstance(given, type) and given in _layouts:
        return _layouts[given]
    if isinstance(given, enum.IntEnum):
        raise DeclarationError(f"Expected a state's class, `{type(given).__name__}`, not one member of it.")
    if not can_be_state(given):
        raise DeclarationError(
            f"A state is an `enum.IntEnum` class with members of at most 64 bits, not {given!r:.80}."
        )
    with _registering:
        return _layouts.get(given) or _layouts.setdefault(given, _new_layout(given))


def _new_layout(members: type[enum.IntEnum]) -> StateLayout:
    """A notebook's cell that is run again names the same state, if its members are as before."""
    name = members.__name__
    if members.__module__ != "__main__" or getattr(sys.modules["__main__"], name, None) is not members:
        return StateLayout(members)
    spelt = list(members.__members__.items())
    earlier = (each for each in _layouts.values() if each.name == name and each.versions)
    layout = next((each for each in earlier if list(each.members.__members__.items()) == spelt), None)
    layout = layout or StateLayout(members)
    layout.members = members
    redeclaring.note_latest(layout)
    return layout


def checked_member(given: Any, taker: str) -> tuple[StateLayout, int]:
    if not isinstance(given, enum.IntEnum):
        raise DeclarationError(
            f"`{taker}` takes a member of an `enum.IntEnum`, as in `Mode.PAUSED`, not {given!r:.80}."
        )
    return state_layout(type(given)), int(given)


def condition_of(alternatives: Iterable[Iterable[enum.IntEnum]]) -> Condition:
    listed = (tuple((state_layout(type(each)), int(each)) for each in some) for some in alternatives)
    return tuple(filter(None, listed))


@dataclass(frozen=True, repr=False)
class PresentMember(Term):
    """`Read[Mode]`. A state changes only between frames, so this conflicts with nothing."""

    vectorizes = True
    layout: StateLayout

    def __repr__(self) -> str:
        return f"Read[{self.layout.name}]"

    def as_optional(self) -> Term:
        raise DeclarationError(
            f"A world is always in some {self.layout}, at first its first. Write `{self}`."
        )


def state_term(word: str, members: type[enum.IntEnum]) -> PresentMember:
    layout = state_layout(members)
    if word != "Read":
        raise DeclarationError(
            f"{layout} is a state, which changes only between frames. Take `Read[{layout}]`, and ask for a "
            "change with `commands.set_state(...)`."
        )
    return PresentMember(layout)
