"""What other code has taught numba. Such code runs as it compiles and may read anything, so is not cached."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numba
from numba.core.errors import NumbaError
from numba.core.typing.templates import builtin_registry


@dataclass(frozen=True)
class Extensions:
    functions: set[int]  # the ids of those with an `@overload` or the like
    attributes: set[str]  # the names given to `@overload_method` or the like
    overloads: list[Any]  # the templates of those with an `@overload`


def _is_foreign(template: Any) -> bool:
    author = getattr(template, "_overload_func", None) or getattr(template, "generic", template)
    if getattr(author, "__qualname__", "").startswith("type_callable."):  # it wraps the author's function
        author = inspect.getclosurevars(author).nonlocals["typing_func"]
    if author.__module__ is None:  # made by `exec`, as are those that give every jitclass `len` and `+`
        return not inspect.isbuiltin(template.key)
    return author.__module__.split(".")[0] not in ("numba", "ecsjobs")


def extensions() -> Extensions:
    return _extensions(len(builtin_registry.globals), len(builtin_registry.attributes))


@functools.lru_cache(maxsize=1)
def _extensions(*sizes: int) -> Extensions:
    """numba's registry only grows, so its sizes say whether it has changed."""
    functions = [
        (id(function), template)
        for function, kind in builtin_registry.globals
        for template in getattr(kind, "templates", ())
        if _is_foreign(template)
    ]
    overloaded = (template for template in builtin_registry.attributes if hasattr(template, "_overload_func"))
    return Extensions(
        {function for function, _ in functions},
        {template._attr for template in overloaded if _is_foreign(template)},
        [template for _, template in functions if hasattr(template, "_impl_cache")],
    )


@contextlib.contextmanager
def private_overloads() -> Iterator[None]:
    """Compile them anew, and only for us: numba's copies keep the globals and settings of their first use."""
    theirs = {template: template._impl_cache for template in extensions().overloads}
    try:
        for template in theirs:
            template._impl_cache = {}
        yield
    finally:
        for template, compiled in theirs.items():
            template._impl_cache = compiled


def has_type(value: Any) -> bool:
    """Whether numba could put the value itself into code."""
    try:
        return numba.typeof(value) is not None
    except (ValueError, NumbaError):
        return False


def is_jitclass(cls: type) -> bool:
    return type(cls).__module__.startswith("numba.")
