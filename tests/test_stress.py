"""The stress command passes a sound runtime and fails a faulty one."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHORT = ["--frames", "200", "--cases", "1", "--seed", "3"]


def stress(fault="", *options):
    script = f"from tests.stress import *\nkept, play = [], Round.play\n{fault}\nmain()"
    command = [sys.executable, "-c", script, *SHORT, *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=160)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
class TestCommand:
    @pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="its memory settles later")
    def test_a_short_run_passes(self):
        done = stress()
        assert done.returncode == 0, done.stderr
        for line in ("200 frames of 1 schedules", "digests compared: 10", "failures: ", "four threads: 3"):
            assert line in done.stdout

    @pytest.mark.parametrize(
        ("fault", "options", "complaint"),
        [
            ("self.world.spawn()", [], "gave the digest"),
            ("kept.append(b'x' * 2**23)", [], "it leaks resident bytes"),
            ("threading.Event().wait()", ["--patience", "0.1"], "Timeout"),
        ],
    )
    def test_a_fault_fails_it(self, fault, options, complaint):
        done = stress(f"Round.play = lambda self: ({fault}, play(self))", *options)
        assert done.returncode == 1 and complaint in done.stderr
