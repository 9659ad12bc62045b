"""The small examples print what their docstrings show."""

import runpy
import textwrap
from pathlib import Path

import pytest

IDEAS = sorted((Path(__file__).parents[2] / "examples" / "ideas").glob("*.py"))


@pytest.mark.parametrize("debug", ["0", "1"], ids=["compiled", "python"])
@pytest.mark.parametrize("path", IDEAS, ids=lambda path: path.stem)
def test_it_prints_its_stated_output(path, debug, capsys, monkeypatch):
    monkeypatch.setenv("ECSJOBS_DEBUG", debug)
    names = runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out == textwrap.dedent(names["__doc__"].split("Output:\n")[1])
