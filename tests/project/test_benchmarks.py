"""The benchmark suite: every workload's results at small sizes, and the harness. Never a time."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

# The suite lives in the checkout and is not installed with the package.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks import cli
from benchmarks.harness import results
from benchmarks.harness.bench import Bench
from benchmarks.harness.checks import WrongResult, require, require_close, require_identical
from benchmarks.harness.processes import ProcessFailed, in_new_process
from benchmarks.harness.race import Pace, race
from benchmarks.harness.results import Race, Result, Target, Timing
from benchmarks.harness.side import OURS, UNFUSED, Side
from benchmarks.harness.toolchain import CHECKOUT
from benchmarks.peers import native, numpy_frame8
from benchmarks.reference.particles import Particles
from benchmarks.report import page
from benchmarks.workloads import WORKLOADS

pytestmark = pytest.mark.timeout(160)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_quick_run_gives_the_right_results(workload):
    command = [sys.executable, "-m", "benchmarks", workload, "--quick"]
    run = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert f"{workload}: results checked" in run.stdout


def test_every_workload_module_is_listed():
    assert {path.stem for path in CHECKOUT.glob("benchmarks/workloads/[!_]*.py")} == set(WORKLOADS)


def test_a_failing_workload_is_reported_and_the_rest_run(monkeypatch, capsys):
    def run_workload(_function, name, _quick, **_options):
        if name == "churn":
            raise ProcessFailed("wrong state")
        return Result({})

    monkeypatch.setattr(cli, "in_new_process", run_workload)
    assert cli.main(["churn", "idle", "--quick"]) == 1
    printed = capsys.readouterr().out
    assert "wrong state" in printed
    assert "idle: results checked" in printed


@pytest.mark.parametrize("arguments", [["frame9"], ["--quick", "--write"], ["frame8", "--pages"]])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)


@pytest.mark.parametrize(
    ("function", "argument", "timeout", "message"),
    [
        ("math:sqrt", -1, 60, "ValueError"),
        ("os:_exit", 3, 60, "exit code 3"),
        ("time:sleep", 60, 0.2, "did not finish"),
    ],
)
def test_a_process_that_raises_dies_or_hangs_is_a_failure(function, argument, timeout, message):
    with pytest.raises(ProcessFailed, match=message):
        in_new_process(function, argument, timeout=timeout)


def test_sides_alternate_and_each_gets_its_best_median():
    calls = []

    def scripted(name, seconds):
        def run(_frames, threads):
            calls.append(name)
            return seconds[threads].pop()

        return Side(name, run, None, threads=list(seconds))

    sides = [scripted("a", {1: [4, 90, 5], 2: [3, 1, 80]}), scripted("b", {1: [6, 6, 6]})]
    outcome = race("", sides, Pace(rounds=3, round_seconds=0, round_frames=1, warm_frames=0))
    assert "".join(calls) == "aab" + "baa" + "aab"
    assert outcome.best() == [Timing("a", 2, 3), Timing("b", 1, 6)]
    assert outcome.ratio("b", "a") == 2


def test_a_wrong_result_names_its_side():
    lazy = Side("lazy", lambda frames, threads: 1.0, lambda frames: require(frames == 0, "nothing moved"))
    with pytest.raises(WrongResult, match=r"lazy, after \d+ frames: nothing moved"):
        Bench(quick=True).race("case", lazy)


def test_an_early_check_sees_what_two_frames_undo():
    def idle():
        return Side("idle", lambda frames, threads: 1.0, lambda frames: require(frames % 2 == 0, "no swap"))

    race("", [idle()], Pace(rounds=1, round_frames=1))
    with pytest.raises(WrongResult, match="after 1 frames: no swap"):
        race("", [idle()], Pace(rounds=1, round_frames=1, check_early=True))


def test_one_bit_fails_the_exact_check_only():
    expected = np.ones(5, np.float32)
    actual = np.nextafter(expected, 2, where=np.arange(5) == 3, out=expected.copy())
    require_close(actual, expected)
    with pytest.raises(WrongResult, match=r"1 of 5 values; at \[3\]"):
        require_identical(actual, expected)


def test_a_skipped_frame_fails_both_particle_checks():
    particles = Particles(100)
    side = numpy_frame8.side(particles)
    side.run(5, 1)
    side.check(5)
    with pytest.raises(WrongResult):
        side.check(6)
    with pytest.raises(WrongResult):
        particles.check_close(particles.start, 1)


def test_a_missing_compiler_skips_its_peers_and_their_targets(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", os.fspath(tmp_path / "absent"))
    bench = Bench(quick=True)
    ours = Side(OURS, lambda frames, threads: 1.0, None)
    bench.within(bench.race("case", ours, bench.peer(native.limit_frame8, Particles(10))), native.LIMIT, 1)
    assert "set CXX" in bench.result.skipped[0]
    assert bench.result.targets[0].verdict == "skipped"


@pytest.mark.parametrize(
    ("value", "at_least", "verdict"),
    [(3, True, "met"), (1, True, "missed"), (3, False, "missed"), (2, False, "met")],
)
def test_verdicts(value, at_least, verdict):
    assert Target("", value, 2, at_least, "x").verdict == verdict


@pytest.fixture
def checkout(tmp_path):
    """The manual's own pages, and no results."""
    pytest.importorskip("matplotlib")
    (tmp_path / "benchmarks").mkdir()
    shutil.copytree(CHECKOUT / "docs", tmp_path / "docs", ignore=shutil.ignore_patterns("images"))
    (tmp_path / "README.md").write_text("Above\n{}\nstale\n{}\nBelow\n".format(*page.markers("frame8")))
    return tmp_path


def measured(ratio, ratios_only=False):
    seconds = {OURS: 0.002, UNFUSED: 0.001, "EnTT": 0.002 * ratio, native.FUSED_ENTT: 0.003}
    seconds |= {"numba, prange": 0.02, "numba, plain loops": 0.008}
    timings = [Timing(side, 1, time) for side, time in seconds.items()]
    return Result(
        {"CPU": "some"}, [Race("case", timings, ratios_only)], [Target("speed", ratio, 2, True, "x")]
    )


def read(checkout, name):
    return (checkout / name).read_text(encoding="utf-8")


def test_write_changes_only_its_regions_and_keeps_other_workloads(checkout):
    page.publish({"frame8": measured(3.25), "churn": measured(7.75)}, checkout)
    page.publish({"churn": measured(1.5)}, checkout)

    readme, summary = read(checkout, "README.md"), read(checkout, "docs/performance.md")
    begin, end = page.markers("frame8")
    assert readme.startswith(f"Above\n{begin}\n")
    assert readme.endswith(f"\n{end}\nBelow\n")
    assert "stale" not in readme
    # Neither variant counts as its namesake, and numba is the faster of its two.
    for text in readme, summary:
        assert "| case | 2.00 ms | 3.25x | 6.50x | 1.50x | not measured | 4.00x | not measured |" in text
    assert "#frame8) | speed | 3.25x | ≥ 2x | met |" in summary
    assert "#churn) | speed | 1.50x | ≥ 2x | **missed** |" in summary
    assert "#churn) | case | EnTT | 1.50x |" in summary
    assert "1 of 2 are met" in summary
    assert "7.75" not in summary + read(checkout, "docs/benchmarks.md")
    assert "EnTT" in read(checkout, "docs/images/benchmark-churn.svg")
    stored = results.load(checkout / "benchmarks" / "results.json")
    assert stored == {"frame8": measured(3.25), "churn": measured(1.5)}


def test_pages_come_from_the_stored_results_alone(checkout, monkeypatch):
    results.save({"collect": measured(3.25, ratios_only=True)}, checkout / "benchmarks" / "results.json")
    monkeypatch.setattr(page, "publish", functools.partial(page.publish, checkout=checkout))
    monkeypatch.delattr(cli, "in_new_process")
    assert cli.main(["--pages"]) == 0

    text = read(checkout, "docs/benchmarks.md")
    assert text.count("No result is recorded yet") == len(WORKLOADS) - 1
    assert "|  | EnTT | 1 | 3.25x |" in text
    assert "2.00 ms" not in text
    assert not (checkout / "docs" / "images" / "benchmark-collect.svg").exists()


def test_a_page_without_markers_is_named_and_the_results_are_kept(checkout):
    (checkout / "README.md").write_text("No markers")
    with pytest.raises(ValueError, match=r"README\.md needs a line <!-- frame8:begin -->"):
        page.publish({"idle": Result({"CPU": "some"})}, checkout)
    assert list(results.load(checkout / "benchmarks" / "results.json")) == ["idle"]
