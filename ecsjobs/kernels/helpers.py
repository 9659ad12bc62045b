"""Calls from an emitter to a Python function, which is compiled as a helper of the system at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ecsjobs.kernels.emitters import calling
from ecsjobs.native.extension import Emitter

# The first is for our own functions, and the last for the system being compiled; see `bodies.Translator`.
translators: list[Any] = []


def translated(value: Any) -> Any:
    return translators[-1](value)


def shared(function: Callable[..., Any]) -> Any:
    """One of our own functions, compiled as a helper is but once for all systems."""
    return translators[0](function)


def calling_helper(function: Callable[..., Any], *given: Any, **named: Any) -> Emitter:
    return calling(translated(function), *given, **named)


def note_use(field: Any) -> None:
    """The code being emitted reads a resource's array, or assigns a cell's field; see `cell_loops`."""
    translators[-1].fields_used.add(field)
