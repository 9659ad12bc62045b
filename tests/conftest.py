import compileall
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import ecsjobs as ecs
from ecsjobs.runtime import sync_points
from ecsjobs.storage.commands import transitions

# Test worlds are small, so left to itself the pool would run them all on the caller.
os.environ["ECSJOBS_EAGER"] = "1"
transitions.BATCH_AFTER = 2  # and would never play commands in batches
sync_points.SHARED_BYTES, sync_points.PIECE_BYTES, sync_points.MOST_SKIPPED = 1, 1, 0  # or on many workers
for name in ("ECSJOBS_DEBUG", "ECSJOBS_WORKERS"):
    os.environ.pop(name, None)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_sessionstart(session):
    """Where Python may not write bytecode, each of hundreds of processes would compile the source again."""
    if not hasattr(session.config, "workerinput"):
        for folder in ("ecsjobs", "benchmarks", "examples"):
            compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=2)


@pytest.fixture
def world():
    """Small chunks, so that a few hundred entities spread over workers. Checked after the test."""
    made = ecs.World(seed=1, chunk_bytes=256)
    yield made
    made.check()


@pytest.fixture(params=[True, False], ids=["compiled", "python"])
def run(request, world):
    """Runs systems on `world`: once compiled, once as plain Python."""

    def run(*items, **options):
        schedule = items[0] if isinstance(items[0], ecs.Schedule) else ecs.Schedule(*items)
        schedule.run(world, **{"workers": 3, "compiled": request.param, **options})
        return schedule

    run.compiled = request.param
    return run


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, as a user would, and returns what it printed."""

    def python(source, *, as_file=True, **environment):
        source = textwrap.dedent(source)
        (tmp_path / "script.py").write_text(source, encoding="utf-8")
        variables = {name: value for name, value in os.environ.items() if name != "ECSJOBS_EAGER"}
        done = subprocess.run(
            [sys.executable, *(["script.py"] if as_file else ["-c", source])],
            cwd=tmp_path,
            env=variables | {"PYTHONDONTWRITEBYTECODE": "1"} | {k: str(v) for k, v in environment.items()},
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return python
