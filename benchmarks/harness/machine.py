"""The hardware and the versions that a figure was measured on."""

import os
import platform
import re
import sqlite3
from importlib import metadata
from pathlib import Path

import psutil

from benchmarks.harness import toolchain

PACKAGES = ("ecsjobs-runtime", "numpy", "numba", "networkx", "esper", "mesa")


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_counts() -> list[int]:
    """The powers of two below the CPU count, and that count."""
    cpus = cpu_count()
    return sorted({2**power for power in range(cpus.bit_length())} | {cpus})


def describe() -> dict[str, str]:
    facts = {
        "CPU": _cpu(),
        "Memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "System": f"{platform.system()} {platform.machine()}",
        "Python": platform.python_version(),
        **{package: _version(package) for package in PACKAGES},
        "SQLite": sqlite3.sqlite_version,
        "C++ compiler": toolchain.compiler_version(),
        "EnTT": toolchain.entt_version(),
    }
    return {name: fact for name, fact in facts.items() if fact}


def _cpu() -> str:
    path = Path("/proc/cpuinfo")
    info = path.read_text() if path.exists() else ""
    model = re.search(r"model name\s*: (.*)", info)
    vectors = [name for flag, name in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if flag in info.split()]
    return ", ".join([model[1] if model else platform.machine(), f"{cpu_count()} CPUs", *vectors[:1]])


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
