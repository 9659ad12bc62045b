"""Calls from an emitter to a Python function, which is compiled as a helper of the system at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ecsjobs.native.extension import Emitter, calling

# The last is that of the system being compiled; see `bodies.Translator`.
translators: list[Callable[[Any], Any]] = []


def translated(value: Any) -> Any:
    return translators[-1](value)


def calling_helper(function: Callable[..., Any], *given: Any, **named: Any) -> Emitter:
    return calling(translated(function), *given, **named)
