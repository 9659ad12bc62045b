"""Finds the C++ compiler and EnTT, and builds shared libraries with them."""

import hashlib
import os
import re
import shlex
import subprocess
from pathlib import Path

from benchmarks.harness.processes import announce
from benchmarks.harness.side import Unavailable

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD_FOLDER = CHECKOUT / "benchmarks" / ".build"
# Without -fno-trapping-math the hand-fused loop may not vectorize.
FLAGS = ["-O3", "-march=native", "-DNDEBUG", "-std=c++17", "-fopenmp", "-fno-trapping-math"]
LIBRARY_FLAGS = ["-shared", "-fPIC", "-fvisibility=hidden"]


def compiler_version() -> str | None:
    output = _ask("--version")
    return output.splitlines()[0] if output else None


def entt_version() -> str | None:
    macros = _macros("entt/config/version.h", *_entt_flags())
    parts = [re.search(rf"ENTT_VERSION_{part} (\d+)", macros or "") for part in ("MAJOR", "MINOR", "PATCH")]
    return ".".join(part[1] for part in parts) if all(parts) else None


def build(source: Path, needs_entt: bool) -> Path:
    """The library built from `source`, reused until a source, the compiler, the CPU or EnTT changes."""
    # The predefined macros name the compiler's version and what -march=native found.
    macros = _macros("omp.h", *FLAGS)
    if macros is None:
        raise Unavailable(f"C++ peers: `{shlex.join(_compiler())}` is missing or lacks OpenMP; set CXX")
    entt = entt_version() if needs_entt else ""
    if entt is None:
        raise Unavailable("EnTT: no headers found; install conda-forge's `entt`, or set ENTT_INCLUDE")
    texts = [path.read_text() for path in (source, *sorted(source.parent.glob("*.hpp")))]
    key = hashlib.sha256(repr((texts, sorted(macros.splitlines()), entt, FLAGS, LIBRARY_FLAGS)).encode())
    library = BUILD_FOLDER / f"{source.stem}-{key.hexdigest()[:16]}.so"
    if not library.exists():
        announce(f"compiling {source.name}")
        BUILD_FOLDER.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}.part")
        command = [*_compiler(), *FLAGS, *LIBRARY_FLAGS, *_entt_flags(), str(source), "-o", str(unfinished)]
        compiled = subprocess.run(command, capture_output=True, text=True)
        if compiled.returncode:
            raise RuntimeError(f"{source.name} did not compile:\n{compiled.stderr}")
        unfinished.replace(library)
    return library


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")


def _entt_flags() -> list[str]:
    """No flag leaves the search to the compiler's default path."""
    named, conda = os.environ.get("ENTT_INCLUDE"), os.environ.get("CONDA_PREFIX")
    for folder in (named, conda and Path(conda, "include"), CHECKOUT / ".venv" / "entt" / "include"):
        if folder and Path(folder, "entt", "entt.hpp").exists():
            return ["-isystem", str(folder)]
    return []


def _macros(header: str, *flags: str) -> str | None:
    return _ask(*flags, "-x", "c++", "-E", "-dM", "-include", header, os.devnull)


def _ask(*arguments: str) -> str | None:
    try:
        return subprocess.run([*_compiler(), *arguments], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
