"""The build backend: that of setuptools, after `python -m ecsjobs.building` if its archive is out of date.

pip imports this file by itself, in the project's folder, before any dependency is installed.
"""

from __future__ import annotations

import importlib.machinery
import runpy
import shutil
import subprocess
import sys
import tomllib
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403 - the hooks that need nothing added


def _is_up_to_date() -> bool:
    sources = runpy.run_path("ecsjobs/native/sources.py")
    build = sources["hash_of_build"](importlib.machinery.PathFinder.find_spec("ecsjobs", ["."]))
    try:
        with zipfile.ZipFile(Path("ecsjobs", sources["archive_name"](build))) as archive:
            return archive.comment == sources["builder"]() and not archive.testzip()
    except (OSError, zipfile.BadZipFile, zlib.error):
        return False


def _requirements() -> list[str]:
    return (
        []
        if _is_up_to_date()
        else tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    )


def _prebuild() -> None:
    # It fails where a build has no dependencies, as with --no-build-isolation. The package still works.
    if not _is_up_to_date() and subprocess.run([sys.executable, "-m", "ecsjobs.building"]).returncode:
        warnings.warn("The runtime was not prebuilt, so the first run will compile it.", stacklevel=1)


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    return build_meta.get_requires_for_build_wheel(config_settings) + _requirements()


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:
    return build_meta.get_requires_for_build_editable(config_settings) + _requirements()


def build_wheel(*arguments: Any, **named: Any) -> str:
    _prebuild()
    # setuptools would ship whatever an earlier build left here, and a stray module changes the source's hash.
    shutil.rmtree("build/lib/ecsjobs", ignore_errors=True)
    return build_meta.build_wheel(*arguments, **named)


def build_editable(*arguments: Any, **named: Any) -> str:
    _prebuild()
    return build_meta.build_editable(*arguments, **named)
