"""The arena example."""

import re
import sys

from examples import arena


def test_the_reward_rises_and_is_plotted(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(
        sys, "argv", ["arena", "--worlds", "128", "--rounds", "30", "--plot", str(tmp_path / "a.png")]
    )
    arena.main()
    first, last = map(float, re.search(r"from (\S+) to (\S+)\. ", capsys.readouterr().out).groups())
    assert last > 10 > 2 * first
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
