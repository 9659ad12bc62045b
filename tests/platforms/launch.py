"""Installs Python for each platform, on an x86-64 Debian with micromamba, and starts it there."""

import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import platformdirs

ROOT = Path(__file__).parents[2]
PLATFORMS = {
    "native": "this Python",
    "old-cpu": "this Python, with no AVX2 or FMA for numba or the C library",
    "free-threaded": "Python 3.14 without the GIL",
    "arm": "Python 3.12 for 64-bit Arm Linux, under QEMU",
    "windows": "Python 3.14 for Windows, under Wine",
}
FOR_TESTS = [
    "pytest",
    "pytest-timeout",
    "pytest-xdist",
    "hypothesis",
    "mpmath",
    "scipy",
    "pandas",
    "matplotlib",
    "setuptools",
    "colorama",
]
# Later ones need pydantic, which needs a library that Wine 8 lacks.
WINES_TYPER = ["typer<0.20", "click<8.3"]
ARM_WHEELS = ["manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"]


def home(name):
    return platformdirs.user_cache_path("ecsjobs-test-platforms") / name


def _run(*command, **options):
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options)


def _debian(program, *packages):
    if not shutil.which(program):
        _run("apt-get", "update", "-qq")
        _run("apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages)


def _python(name, *specification):
    _run("micromamba", "create", "-qy", "-p", home(name) / "python", "-c", "conda-forge", *specification)


def _requirements():
    return [*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], *FOR_TESTS]


def _wheels(python, *options):
    _run(python, "-m", "pip", "install", "-q", "--upgrade", "--only-binary=:all:", *options, *_requirements())


def install(name):
    """Arm and Windows need root, for Debian's QEMU and Wine."""
    folder, wanted = home(name), " ".join([PLATFORMS[name], *_requirements()])
    if name in ("native", "old-cpu") or (
        (folder / "ready").exists() and (folder / "ready").read_text() == wanted
    ):
        return
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not shutil.which("micromamba"):
        sys.exit(f"Installing `{name}` needs x86-64 Linux and micromamba.")
    print(f"Installing {PLATFORMS[name]}", file=sys.stderr)
    if name == "free-threaded":
        _python(name, "python-freethreading=3.14", "pip")
        _wheels(folder / "python/bin/python3")
    elif name == "arm":
        _debian("qemu-aarch64-static", "qemu-user-static", "libc6-arm64-cross", "libstdc++6-arm64-cross")
        _python(name, "--platform", "linux-aarch64", "python=3.12")
        tags = [f"--platform={tag}" for tag in ARM_WHEELS]
        _wheels(sys.executable, "--target", folder / "packages", "--python-version=3.12", *tags)
    else:
        _debian("wine", "wine", "wine64")
        _python(name, "--platform", "win-64", "python=3.14")
        target = folder / "python/Lib/site-packages"
        _wheels(
            sys.executable, "--target", target, "--python-version=3.14", "--platform=win_amd64", *WINES_TYPER
        )
        (folder / "python/DLLs/_wmi.pyd").unlink(missing_ok=True)  # it crashes under Wine
        _run("wine", "winecfg", "-v", "win10", env=_command(name)[1], stderr=subprocess.DEVNULL)
    (folder / "ready").write_text(wanted)


def _command(name):
    folder = home(name)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    if name != "native":  # so that one doesn't push another's code out of the cache
        environment["ECSJOBS_CACHE"] = str(folder / "kernels")
    if name == "old-cpu":
        environment |= {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-AVX2", "NUMBA_CPU_NAME": "generic"}
    elif name == "free-threaded":
        return [folder / "python/bin/python3"], environment | {"PYTHON_GIL": "0"}
    elif name == "arm":
        environment |= {
            "PYTHONPATH": f"{ROOT}:{folder / 'packages'}",
            "QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu",
        }
        # The default processor has SVE and pointer authentication, which take QEMU far longer.
        return ["qemu-aarch64-static", "-cpu", "neoverse-n1", folder / "python/bin/python3.12"], environment
    elif name == "windows":
        environment |= {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all", "PYTHONPATH": f"Z:{ROOT}"}
        environment["WINEDLLOVERRIDES"] = (
            "ucrtbase=n,b;winedbg.exe=d"  # Microsoft's C library, and no debugger
        )
        return ["wine", folder / "python/python.exe"], environment
    return [sys.executable], environment


def start(name, *arguments):
    """Its output, with its errors, comes through a pipe: Wine's console needs one."""
    command, environment = _command(name)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        [*command, *arguments], cwd=ROOT, env=environment, text=True, errors="replace", **pipes
    )
