"""What a schedule lists besides systems: `sync` and groups."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ecsjobs.schema.arguments import whole_number
from ecsjobs.schema.errors import DeclarationError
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
        return f"group({', '.join(options)})"


def group(
    *items: Any,
    run_if: Callable[[Any], Any] | None = None,
    every: int = 1,
    step: float | None = None,
    max_steps: int = 8,
) -> Group:
    """Items that run only if `run_if(world)`, on every `every`th turn, or once per `step` seconds.

    While `run_if` is false the group's turns and time stand still. Time beyond `max_steps` is dropped.
    """
    every, max_steps = whole_number("every", every, 1), whole_number("max_steps", max_steps, 1)
    if step is not None and not (isinstance(step, numbers.Real) and 0 < step < math.inf):
        raise ValueError(f"`step` is a positive number of seconds, not {step!r}.")
    if run_if is not None and (not callable(run_if) or isinstance(run_if, System)):
        raise ValueError(f"`run_if` is a function of the world, as in `lambda world: ...`, not {run_if!r}.")
    return Group(flatten(items), run_if, every, step and float(step), max_steps)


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
