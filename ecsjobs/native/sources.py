"""A hash of the modules that compiled code comes from.

It imports only the standard library, since the build backend reads it before anything is installed.
"""

from __future__ import annotations

import hashlib
import marshal
import pkgutil
import platform
import sys
from collections.abc import Iterator
from typing import Any

_COMPILED_LAYERS = ("schema", "native", "jobs", "storage", "systems", "kernels", "params", "runtime")


def compiled_modules(package: Any) -> Iterator[Any]:
    """Their specs, at any depth, without importing them."""
    for found in pkgutil.iter_modules(package.submodule_search_locations, f"{package.name}."):
        if found.name.split(".")[1] in _COMPILED_LAYERS:
            yield (spec := found.module_finder.find_spec(found.name))  # type: ignore[call-arg]
            if found.ispkg:
                yield from compiled_modules(spec)


def _content(spec: Any) -> bytes:
    try:
        return spec.loader.get_data(spec.origin)  # source or bytecode, in a folder or a zip
    except (AttributeError, OSError):  # a frozen application has no file for each module
        if (code := spec.loader.get_code(spec.name)) is None:
            raise
        return marshal.dumps(code, 2)  # later formats vary with reference counts


def hash_of_build(package: Any) -> str | None:
    """None if the importer doesn't show our code."""
    try:
        contents = {spec.name: _content(spec) for spec in compiled_modules(package)}
    except (AttributeError, ImportError, OSError):
        return None
    if "ecsjobs.native.toolchain" not in contents:
        return None
    return hashlib.sha256(marshal.dumps(sorted(contents.items()), 2)).hexdigest()


def builder() -> bytes:
    """An archive's comment. It suits other machines less well, so an install there builds another."""
    return f"{sys.platform} {platform.machine()}".encode()


def archive_name(build: str | None) -> str:
    """Of the prebuilt runtime, in the package's folder. After any edit, no file has this name."""
    return f"runtime-{str(build)[:32]}.zip"
