"""Reads the runtime's prebuilt code, which `ecsjobs.building` made as the package was built.

The archive has each function's LLVM code, for any machine, and each entry's machine code, for the one that
built it. Whatever it lacks is compiled here as if there were no archive.
"""

from __future__ import annotations

import functools
import importlib.resources
import io
import zipfile
import zlib

import llvmlite.binding as llvm

from ecsjobs.native import sources, structs, toolchain

ANY_KEY = "0" * 40  # stands for a module's key in the symbols of its LLVM code


def code_member(name: str) -> str:
    return f"llvm-{llvm.llvm_version_info[0]}-padding-{structs.LINE_WORDS}/{name}.ll"


def machine_code_member(key: str) -> str:
    return f"machine/{key}"


@functools.cache
def _opened() -> zipfile.ZipFile:
    content = (
        importlib.resources.files("ecsjobs").joinpath(sources.archive_name(toolchain.BUILD)).read_bytes()
    )
    return zipfile.ZipFile(io.BytesIO(content))


def read(member: str) -> bytes | None:
    try:
        return _opened().read(member)
    except (OSError, KeyError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):  # absent, or damaged
        return None
