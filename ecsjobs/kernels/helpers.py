"""Calls from an emitter to a Python function, which is compiled as a helper of the system at hand."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ecsjobs.kernels.emitters import calling
from ecsjobs.native.extension import Emitter

F = TypeVar("F", bound=Callable[..., Any])

# The first is for our own functions, and the last for the system being compiled; see `bodies.Translator`.
translators: list[Any] = []
_always_shared: set[Callable[..., Any]] = set()


def translated(value: Any) -> Any:
    return shared(value) if inspect.isfunction(value) and value in _always_shared else translators[-1](value)


def shared(function: Callable[..., Any]) -> Any:
    """One of our own functions, compiled as a helper is but once for all systems."""
    return translators[0](function)


def always_shared(function: F) -> F:
    """Marks one of ours that others call by name, and that every system would compile the same."""
    _always_shared.add(function)
    return function


def calling_helper(function: Callable[..., Any], *given: Any, **named: Any) -> Emitter:
    return calling(translated(function), *given, **named)


def note_use(field: Any) -> None:
    """The code being emitted reads a resource's array, or assigns a cell's field; see `cell_loops`."""
    translators[-1].fields_used.add(field)
