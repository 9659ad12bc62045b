"""Copies of the library outside the checkout, for `start`. Python run in one of their folders imports it."""

import compileall
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from benchmarks.harness.processes import announce
from benchmarks.harness.side import Unavailable
from benchmarks.harness.toolchain import CHECKOUT

RELEASE = "e21e3b4"  # the last that compiled its runtime in the first run
_OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


def variants(folder: Path, name: str) -> dict[str, Path]:
    """A wheel as it installs here; as on a machine unlike the one that built it; and with no archive."""
    announce("building a wheel")
    pip, home = [sys.executable, "-m", "pip"], folder / "wheel"
    source = shutil.copytree(CHECKOUT, folder / "source", ignore=shutil.ignore_patterns(".*", "build"))
    subprocess.run([*pip, "wheel", *_OFFLINE, "--wheel-dir", folder, source], check=True)
    subprocess.run([*pip, "install", *_OFFLINE, "--target", home, *folder.glob("*.whl")], check=True)
    for programs in ("benchmarks", "examples"):
        compileall.compile_dir(shutil.copytree(source / programs, home / programs), quiet=1)
    elsewhere, bare = (shutil.copytree(home, folder / each) for each in ("elsewhere", "bare"))
    (archive,) = (path.relative_to(home) for path in home.glob("ecsjobs/runtime-*.zip"))
    (bare / archive).unlink()
    with zipfile.ZipFile(home / archive) as whole, zipfile.ZipFile(elsewhere / archive, "w") as part:
        for member in (each for each in whole.infolist() if each.filename.endswith(".ll")):
            part.writestr(member, whole.read(member))
    return {name: home, f"{name}, wheel from another CPU": elsewhere, f"{name}, not prebuilt": bare}


def release(folder: Path) -> Path:
    command = ["git", "archive", "--output", folder / "release.zip", RELEASE, "ecsjobs", "examples"]
    if not shutil.which("git") or subprocess.run(command, cwd=CHECKOUT, capture_output=True).returncode:
        raise Unavailable(f"comparing with {RELEASE} needs git, and a clone that has that commit")
    shutil.unpack_archive(folder / "release.zip", folder / "release")
    compileall.compile_dir(folder / "release", quiet=1)
    return folder / "release"
