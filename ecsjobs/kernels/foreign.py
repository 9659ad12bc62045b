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
    attributes: set[str]  # the names that `@overload_method` or the like gave to numba's own types
    overloads: list[Any]  # the templates of `@overload` and `@register_jitable`
    are_hidden: bool  # whether an operator or a builtin has one that leaves no trace for the linker


def _is_foreign(template: Any) -> bool:
    author = getattr(template, "_overload_func", None) or getattr(template, "generic", template)
    if getattr(author, "__qualname__", "").startswith(("type_callable.", "register_jitable.")):
        [author] = inspect.getclosurevars(author).nonlocals.values()  # what it wraps
    return (author.__module__ or "").split(".")[0] not in ("numba", "numpy", "ecsjobs")


def extensions() -> Extensions:
    return _extensions(len(builtin_registry.globals), len(builtin_registry.attributes))


@functools.lru_cache(maxsize=1)
def _extensions(*sizes: int) -> Extensions:
    """numba's registry only grows, so its sizes say whether it has changed."""
    functions, overloads, are_hidden = set(), [], False
    for function, kind in builtin_registry.globals:
        for template in filter(_is_foreign, getattr(kind, "templates", ())):
            author = getattr(template, "_overload_func", None)
            if author is not None:
                overloads.append(template)
            # Libraries overload `len` and `+` for their own types. The linker sees whether a body used one.
            if getattr(function, "__module__", None) in ("builtins", "_operator"):
                are_hidden |= author is not None and not template._inline.is_never_inline
            elif author is None or not author.__qualname__.startswith("register_jitable."):  # a plain helper
                functions.add(id(function))
    attributes = {
        template._attr
        for template in builtin_registry.attributes
        if hasattr(template, "_overload_func")
        and _is_foreign(template)
        and template.key.__module__.startswith("numba.")
    }
    return Extensions(functions, attributes, overloads, are_hidden)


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
