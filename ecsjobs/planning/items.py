"""What a schedule lists besides systems: `sync` and groups."""

from __future__ import annotations

import enum
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import DeclarationError
from ecsjobs.schema.states import checked_member
from ecsjobs.systems.system import System


class Sync:
    """A sync point: the commands given before it are applied."""

    def __repr__(self) -> str:
        return "sync"

    def __reduce__(self) -> str:
        return "sync"


sync = Sync()


@dataclass(frozen=True, eq=False)
class Group:
    items: tuple[System | Sync | Group, ...]
    run_if: Callable[[Any], Any] | None
    every: int
    step: float | None
    max_steps: int
    during: tuple[enum.IntEnum, ...] = ()
    on_enter: enum.IntEnum | None = None
    on_exit: enum.IntEnum | None = None

    def systems(self) -> Iterator[System]:
        for item in self.items:
            if isinstance(item, Group):
                yield from item.systems()
            elif isinstance(item, System):
                yield item

    def __str__(self) -> str:
        options = [f"run_if={getattr(self.run_if, '__name__', '...')}"] if self.run_if else []
        options += [f"every={self.every}"] * (self.every > 1)
        options += [f"step={self.step:g}"] if self.step else []
        if self.during:
            names = ", ".join(map(_named, self.during))
            options.append(f"during=({names})" if len(self.during) > 1 else f"during={names}")
        return f"group({', '.join(options + self.change)})"

    @property
    def change(self) -> list[str]:
        """Its `on_enter` or `on_exit` as written, if it has one."""
        given = {"on_enter": self.on_enter, "on_exit": self.on_exit}
        return [f"{option}={_named(member)}" for option, member in given.items() if member is not None]


def _named(member: enum.IntEnum) -> str:
    return f"{type(member).__name__}.{member.name}"


def group(
    *items: Any,
    run_if: Callable[[Any], Any] | None = None,
    every: int = 1,
    step: float | None = None,
    max_steps: int = 8,
    during: enum.IntEnum | Sequence[enum.IntEnum] | None = None,
    on_enter: enum.IntEnum | None = None,
    on_exit: enum.IntEnum | None = None,
) -> Group:
    """Items that run only if `run_if(world)`, on every `every`th turn, or once per `step` seconds.

    They run only `during` a state's member, or any of several; or once as one is entered or left. While they
    may not run, the group's turns and time stand still. Time beyond `max_steps` is dropped.
    """
    every, max_steps = whole_number("every", every, 1), whole_number("max_steps", max_steps, 1)
    if step is not None and not (isinstance(step, numbers.Real) and 0 < step < math.inf):
        raise ValueError(f"`step` is a positive number of seconds, not {step!r}.")
    if run_if is not None and (not callable(run_if) or isinstance(run_if, System)):
        raise ValueError(f"`run_if` is a function of the world, as in `lambda world: ...`, not {run_if!r}.")
    states = _checked_during(during)
    made = Group(flatten(items), run_if, every, step and float(step), max_steps, states, on_enter, on_exit)
    if on_enter is not None or on_exit is not None:
        _check_change(made)
    return made


def _checked_during(during: Any) -> tuple[enum.IntEnum, ...]:
    members = tuple(during) if isinstance(during, tuple | list) else () if during is None else (during,)
    if during is not None and not members:
        raise ValueError("`during` is empty, so the group would never run. List a member, or leave it out.")
    for member in members:
        checked_member(member, "during")
    return members


def _check_change(made: Group) -> None:
    for option, member in (("on_enter", made.on_enter), ("on_exit", made.on_exit)):
        if member is not None:
            checked_member(member, option)
    if len(made.change) > 1:
        raise ValueError("A group takes `on_enter` or `on_exit`, not both. Make a group for each.")
    if made.every > 1 or made.step:
        raise ValueError(f"A group with `{made.change[0]}` runs once, so it takes no `every` or `step`.")


def flatten(items: Iterable[Any]) -> tuple[System | Sync | Group, ...]:
    flat: list[System | Sync | Group] = []
    for item in items:
        if isinstance(item, System | Sync | Group):
            flat.append(item)
        elif isinstance(item, Iterable) and not isinstance(item, str | set | frozenset):
            flat += flatten(item)
        elif callable(item) and not isinstance(item, type):
            name = getattr(item, "__name__", item)
            raise DeclarationError(f"`{name}` is a plain function. Put `@ecs.system` or `@ecs.job` above it.")
        else:
            raise DeclarationError(f"A schedule lists systems, lists, `sync` and groups, not {item!r:.80}.")
    return tuple(flat)
