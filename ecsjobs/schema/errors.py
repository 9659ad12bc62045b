"""ecsjobs's own classes of error."""

from __future__ import annotations

import difflib
import itertools
import sys
import traceback
import warnings
from collections.abc import Iterable
from typing import Any


class EcsError(Exception):
    """The base of all ecsjobs errors."""

    world: int | None = None  # if it came from running a `Worlds`, the lowest index that failed
    results: Any  # only if it came from `sweep`, as is the next
    failures: dict[int, BaseException]


class DeclarationError(EcsError, TypeError):
    """A component, term or system is declared wrongly, or used as something it is not."""


class FieldError(EcsError, ValueError, TypeError):
    """A value does not fit its field, or names a field that does not exist."""


class CompileError(EcsError):
    """A system's body cannot be compiled."""


class ScheduleError(EcsError):
    """A schedule's systems cannot be put in order."""


class DeadEntityError(EcsError, LookupError):
    """The entity was despawned, or never existed."""


class MissingComponentError(EcsError, LookupError):
    """The entity lacks the component."""


class CycleError(EcsError, ValueError):
    """A link would close a cycle in an acyclic relation."""


class BusyError(EcsError, RuntimeError):
    """The world is being iterated, or is running a frame."""


class LimitError(EcsError, ValueError):
    """A request is past one of the limits in docs/limits.md."""


class SystemFailed(EcsError):
    """A body raised. The original exception is `__cause__`."""

    def __init__(self, message: str, system: str, entity: int | None) -> None:
        super().__init__(message)
        self.system = system
        self.entity = entity

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.system, self.entity), vars(self)


def warn(problem: str) -> None:
    """A warning that points at the user's line."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe()))
    ours = itertools.takewhile(lambda name: name.startswith("ecsjobs."), modules)
    warnings.warn(problem, RuntimeWarning, stacklevel=1 + len(list(ours)))


def suggestion(given: str, known: Iterable[str], noun: str = "fields") -> str:
    """A sentence that guesses the name meant, or lists the choices."""
    names = list(known)
    if close := difflib.get_close_matches(given, names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Its {noun} are: {', '.join(names)}." if names else f"It has no {noun}."
