"""Imports a peer that may not be installed."""

import importlib
import importlib.util
from types import ModuleType

from benchmarks.harness.side import Unavailable


def import_peer(package: str) -> ModuleType:
    if importlib.util.find_spec(package) is None:
        raise Unavailable(f"{package}: not installed; `pip install {package}`")
    return importlib.import_module(package)
