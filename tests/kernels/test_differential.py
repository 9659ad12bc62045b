"""The quick, seeded part of `python -m tests.differential`."""

import pytest

from ecsjobs.kernels.arithmetic import integers
from tests.differential import generator, run
from tests.differential.harness import KINDS


@pytest.mark.parametrize("kind", KINDS)
def test_generated_bodies_give_what_plain_python_gives(kind):
    seed = next(seed for seed in range(1000) if run.cases_of(seed, 0)[0] == kind)
    report = run.compare(*run.cases_of(seed, 24), seed)
    assert (report.differences, report.refusals) == ([], [])
    assert report.counts["same"] > 10


def test_operators_agree_across_field_types():
    cases = [(source, 1) for source in generator.every_pair(by_column=False)[::37]]
    report = run.compare("system", cases, seed=0)
    assert (report.differences, report.refusals) == ([], [])
    assert report.counts["expressions"] > 80


def test_a_wrong_operator_is_found(monkeypatch, tmp_path):
    monkeypatch.setenv("ECSJOBS_CACHE", str(tmp_path))
    monkeypatch.setattr(integers, "_whole_power", lambda builder, base, exponent: builder.mul(base, exponent))
    report = run.compare("system", [("keep(log, (c.b % 5 + 3) ** 3)", 1)], seed=0)
    assert len(report.differences) == 1
