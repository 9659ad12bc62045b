"""Runs the project on other platforms. Each is installed when it is first used.

python -m tests.platforms compare [PLATFORM ...]    the recorded digests, and each other's saved worlds
python -m tests.platforms run PLATFORM ARGS ...     Python with these arguments, as in `run windows -m pytest`
python -m tests.platforms install [PLATFORM ...]    install now
python -m tests.platforms record                    rewrite the starting worlds and the digests
"""

import argparse
import collections
import json
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.platforms.launch import PLATFORMS, ROOT, install, start

RECORDED = Path(__file__).parent / "digests.json"
LIBRARY, EXAMPLES = ["functions", "features"], ["survivors", "boids", "wolf-sheep", "ants"]


def digests(name, cases, folder, *others):
    started = time.monotonic()
    files = (
        folder.relative_to(ROOT) / f"{each}.ecs" for each in (name, *others)
    )  # Wine takes relative paths
    with start(name, "-m", "tests.platforms.program", ",".join(cases), *files) as process:
        output = process.stdout.read()
    if process.returncode:
        raise SystemExit(f"{name} failed:\n{output}")
    print(
        f"{name} ({PLATFORMS[name]}) ran {', '.join(cases)} in {time.monotonic() - started:.0f} s", flush=True
    )
    return json.loads(output.splitlines()[-1])


def compare(names, folder):
    """Every platform loads the world that this one saved, and this one then loads theirs."""
    others = sorted(set(names) - {"native"})
    for name in others:
        install(name)
    digests("native", ["features"], folder)
    # Arm takes longer than the rest together, so it has two runs: the first to start, and the last.
    runs = [(name, LIBRARY if name == "arm" else LIBRARY + EXAMPLES) for name in others]
    runs += [("arm", EXAMPLES)] * ("arm" in others)
    found = collections.defaultdict(dict)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for (name, _), own in zip(
            runs, pool.map(lambda run: digests(*run, folder, "native"), runs), strict=True
        ):
            found[name] |= own
    found["native"] = digests("native", LIBRARY + EXAMPLES, folder, *others)
    recorded = json.loads(RECORDED.read_text())
    wrong = [(name, case) for name, own in found.items() for case in recorded if own[case] != recorded[case]]
    for name, case in wrong:
        print(f"{name}, {case}: {found[name][case]}, and not {recorded[case]}")
    print(f"{len(wrong)} of {len(found) * len(recorded)} digests differ from the recorded ones")
    return bool(wrong)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["compare", "run", "install", "record"])
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=f"platforms are {', '.join(PLATFORMS)}")
    options = parser.parse_args()
    names = options.rest[:1] if options.command == "run" else options.rest or list(PLATFORMS)
    if not names or set(names) - set(PLATFORMS):
        parser.error(f"the platforms are {', '.join(PLATFORMS)}")
    if options.command == "install":
        return any(map(install, names))
    if options.command == "run":
        install(names[0])
        with start(*options.rest) as process:
            shutil.copyfileobj(process.stdout, sys.stdout, 1)
        return process.returncode
    os.environ["ECSJOBS_EAGER"] = "1"  # or such small worlds would run on the caller alone
    with tempfile.TemporaryDirectory(dir=ROOT, prefix=".platforms-") as folder:
        if options.command == "compare":
            return compare(names, Path(folder))
        from tests.platforms.program import write_starts

        write_starts()
        RECORDED.write_text(json.dumps(digests("native", LIBRARY + EXAMPLES, Path(folder)), indent=2) + "\n")


if __name__ == "__main__":
    sys.exit(main())
