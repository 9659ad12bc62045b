"""From launching Python to the end of the first frame, with the library installed from a wheel."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness.bench import PROCESS_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.toolchain import CHECKOUT
from benchmarks.ours import installs
from benchmarks.ours.scene import DEFAULT_WORKERS

IMPORTS = "import numba, networkx"
COLD, WARM, RELEASE = f"{OURS}, cold", f"{OURS}, warm", f"{OURS} at {installs.RELEASE}, cold"
FIRST_FRAME = ["-m", "benchmarks.ours.first_frame"]
SURVIVORS = ["-m", "examples.survivors", "--headless", "--frames=1"]
TIMEOUT = 240
# The imports take half a second, which one burst of another process's work can double.
FRAME8_PACE = dataclasses.replace(PROCESS_PACE, rounds=9)

# Given where the library is and a cache, it returns the seconds that a process took, and a value to check.
Launch = Callable[[Path, Path], tuple[float, str]]


def _run(arguments: list[str], home: Path, cache: Path) -> list[str]:
    # numba's own cache moves too, or a cold start could find compiled code beside the sources.
    folders = {"ECSJOBS_CACHE": str(cache / "ecsjobs"), "NUMBA_CACHE_DIR": str(cache / "numba")}
    environment = os.environ | folders | {"PYTHONDONTWRITEBYTECODE": ""}  # as for any installed package
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    require(done.returncode == 0, f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout.split()


def _first_frame(home: Path, cache: Path) -> tuple[float, str]:
    launched = time.time()
    finished, compiled = _run(FIRST_FRAME, home, cache)
    return float(finished) - launched, compiled


def _survivors(home: Path, cache: Path) -> tuple[float, str]:
    launched = time.time()
    digest = _run(SURVIVORS, home, cache)[-1]
    return time.time() - launched, digest


def _imports(*_: object) -> float:
    launched = time.time()
    return float(_run(["-c", f"{IMPORTS}, time; print(time.time())"], CHECKOUT, Path())[0]) - launched


def _side(name: str, launch: Launch, home: Path, caches: Path, results: dict[str, list[str]]) -> Side:
    """A cold side has a new cache for each process. The warm one takes the first that `COLD` left."""
    own = results[name] = []

    def run(*_: object) -> float:
        seconds, result = launch(home, caches / (f"{COLD} 0" if name == WARM else f"{name} {len(own)}"))
        own.append(result)
        return seconds

    return Side(name, run, lambda _: require(len(set(own)) == 1, f"{name} gave {own}"), DEFAULT_WORKERS)


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, counts = Path(name), dict[str, list[str]]()
        homes = {COLD: CHECKOUT} if bench.quick else installs.variants(folder, COLD)
        homes[WARM] = homes[COLD]
        sides = [_side(name, _first_frame, home, folder / "frame8", counts) for name, home in homes.items()]
        race = bench.race("frame8", *sides, Side(IMPORTS, _imports, check=None), pace=FRAME8_PACE)
        require(counts[COLD][0] != "0", "nothing was compiled")
        bench.at_most(f"Warm cache: time against `{IMPORTS}`", race.ratio(WARM, IMPORTS), 2.5)
        bench.at_most(f"Cold cache: time against `{IMPORTS}`", race.ratio(COLD, IMPORTS), 4)
        bench.at_most("Warm cache: compiled", int(counts[WARM][0]), 0, "kernels")
        if bench.quick:
            return
        sides = [_side(name, _survivors, homes[name], folder / "survivors", {}) for name in (COLD, WARM)]
        released = bench.peer(lambda: _side(RELEASE, _survivors, installs.release(folder), folder, {}))
        race = bench.race("Survivors", *sides, released, pace=PROCESS_PACE)
        bench.at_most(f"Survivors, cold: time against {installs.RELEASE}", race.ratio(COLD, RELEASE), 0.4)
