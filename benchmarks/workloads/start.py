"""From launching Python to the end of the first frame8 frame, beside importing the two big dependencies."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.bench import PROCESS_PACE, Bench
from benchmarks.harness.checks import require
from benchmarks.harness.side import OURS, Side
from benchmarks.harness.toolchain import CHECKOUT
from benchmarks.ours.scene import DEFAULT_WORKERS

IMPORTS = "import numba, networkx"
FIRST_FRAME = ["-m", "benchmarks.ours.first_frame"]
TIMEOUT = 240


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        caches: list[Path] = []
        cold_counts, warm_counts = [], []

        def cold(_frames: int, _threads: int | None) -> float:
            caches.append(Path(folder, str(len(caches))))
            return _first_frame(caches[-1], cold_counts)

        def warm(_frames: int, _threads: int | None) -> float:
            return _first_frame(caches[0], warm_counts)

        def imports(_frames: int, _threads: int | None) -> float:
            return _launch(["-c", f"{IMPORTS}, time; print(time.time())"], {})[0]

        # Cold goes first, and leaves the cache that warm uses.
        sides = [
            Side(
                f"{OURS}, cold",
                cold,
                lambda _: require(all(cold_counts), "nothing was compiled"),
                DEFAULT_WORKERS,
            ),
            Side(
                f"{OURS}, warm",
                warm,
                lambda _: require(not any(warm_counts), f"compiled {warm_counts}"),
                DEFAULT_WORKERS,
            ),
            Side(IMPORTS, imports, check=None),
        ]
        race = bench.race("A new process", *sides, pace=PROCESS_PACE)
    bench.at_most(f"Warm cache: time against `{IMPORTS}`", race.ratio(f"{OURS}, warm", IMPORTS), 2.5)
    bench.at_most(f"Cold cache: time against `{IMPORTS}`", race.ratio(f"{OURS}, cold", IMPORTS), 10)
    bench.at_most("Warm cache: compiled", max(warm_counts), 0, "kernels")


def _first_frame(cache: Path, compile_counts: list[int]) -> float:
    # numba's own cache moves too, or a cold start could find compiled code beside the sources.
    folders = {"ECSJOBS_CACHE": str(cache / "ecsjobs"), "NUMBA_CACHE_DIR": str(cache / "numba")}
    seconds, (compiled,) = _launch(FIRST_FRAME, folders)
    compile_counts.append(int(compiled))
    return seconds


def _launch(arguments: list[str], environment: dict[str, str]) -> tuple[float, list[str]]:
    """The seconds until the time that the program prints first, and whatever else it prints."""
    launched = time.time()
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=CHECKOUT,
        env=os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""},  # as for any installed package
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    require(process.returncode == 0, f"python {' '.join(arguments)} failed:\n{process.stderr}")
    finished, *rest = process.stdout.split()
    return float(finished) - launched, rest
