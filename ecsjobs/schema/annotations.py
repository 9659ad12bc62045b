"""Evaluates annotations written as text, in the scope where they were written."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType
from typing import Any

from ecsjobs.schema.errors import DeclarationError


def visible_names(module_globals: Mapping[str, Any] | None = None) -> ChainMap[str, Any]:
    """The names that the code calling a decorator can see.

    A name used only in an annotation is in no closure, so it is sought in the frames that are running.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ecsjobs."):
        frame = frame.f_back
    if module_globals is None:
        module_globals = frame.f_globals if frame else {}
    scopes: list[Any] = []
    inner = None
    while frame is not None:
        code = frame.f_code
        encloses = inner is None or inner.startswith(code.co_qualname + ".")
        if frame.f_globals is module_globals and encloses:
            scopes.append(frame.f_locals)
            inner = code.co_qualname
        frame = frame.f_back
    return ChainMap(*scopes, module_globals)  # type: ignore[arg-type]


def evaluate(annotation: Any, names: Mapping[str, Any]) -> Any:
    for _ in range(2):  # text in quotes under `from __future__ import annotations` is text twice
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, {}, names)
            except NameError as error:
                raise DeclarationError(f"{error}. Define or import it before this declaration.") from None
    return annotation
