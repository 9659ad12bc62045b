"""A wheel and a git URL each install a copy that works away from the checkout. Nothing is downloaded."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ecsjobs.native import sources, toolchain

ROOT = Path(__file__).parents[2]
NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__", "build", "dist", "*.egg-info")
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]


def call(*command, folder, **variables):
    # A git hook's variables would point git at the checkout.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") and k != "PYTHONPATH"}
    environment |= {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_wheel(source):
    call(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", "..", ".", folder=source)
    (wheel,) = source.parent.glob("ecsjobs_runtime-*-py3-none-any.whl")
    return wheel


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    # A real clone lacks the archive, and building one takes half a minute. Setting up the tests has done it.
    for command in (
        "init",
        "add .",
        "add --force ecsjobs",
        "-c user.name=test -c user.email=test@example.com commit -m Source",
    ):
        call("git", *command.split(), folder=source, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{source.as_uri()}"


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in found}


@pytest.mark.parametrize("packaged", [as_wheel, as_git_url])
def test_an_installed_copy_runs_the_example_and_the_command(packaged, tmp_path):
    source, site, work = (
        shutil.copytree(ROOT, tmp_path / "source", ignore=NOT_SOURCE, copy_function=shutil.copy),
        tmp_path / "site",
        tmp_path / "work",
    )
    work.mkdir()
    shutil.copy(source / "examples" / "particles.py", work)
    call(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", site, packaged(source), folder=work)

    # An editable install beside this one could otherwise supply a missing module.
    expected = {path for path in files_in(source / "ecsjobs") if path.suffix != ".zip"}
    assert files_in(site / "ecsjobs") == expected | {Path(sources.archive_name(toolchain.BUILD))}
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "ecsjobs"}
    shutil.rmtree(source)

    def installed(*command):
        return call(*command, folder=work, PYTHONPATH=site)

    (work / "where.py").write_text("import ecsjobs\nprint(ecsjobs.__file__)\necsjobs.Schedule()")
    home, command = str(site / "ecsjobs" / "__init__.py"), site / "bin" / "ecsjobs"
    assert home in installed(sys.executable, "where.py")
    assert home in installed(command, "explain", "where.py")

    example = ["particles.py", "--entities=2000", "--frames=5"]
    digests = set(re.findall(r"digest ([0-9a-f]{16})", installed(sys.executable, *example)))
    assert len(digests) == 1
    assert digests.pop() in installed(command, "profile", "-o", "report.html", *example)
    report = (work / "report.html").read_text(encoding="utf-8")
    assert "renew" in report
    assert (site / "ecsjobs/profiling/assets/timeline.js").read_text(encoding="utf-8").strip() in report
